"""Calling git."""

import os
import signal

import pytest

from autoresearch_tui.campaign.repository.git import Git

# Git calls it with the refs locked. It presses Ctrl-C, and holds git up until git has gone.
HOOK = """\
#!/bin/sh
[ "$1" = prepared ] || exit 0
exec >/dev/null 2>&1
sleep 0.1
kill -INT {pid}
while kill -0 $PPID; do sleep 0.02; done
"""


def test_ctrl_c_leaves_no_lock_in_the_repository(workspace, tmp_path):
    hook = tmp_path / "reference-transaction"
    hook.write_text(HOOK.format(pid=os.getpid())), hook.chmod(0o755)
    workspace.git("branch", "other")
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            Git(workspace.path).run(
                "update-ref", "-d", "refs/heads/other", config=[f"core.hooksPath={tmp_path}"]
            )
    finally:
        signal.signal(signal.SIGINT, handler)
    assert not list((workspace.path / ".git").rglob("*.lock"))
