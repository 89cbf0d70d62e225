"""Runs one of autoresearch's own subcommands on the terminal, while the screen steps aside."""

import shlex
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from textual.app import App

from ..text import one_line


def run_subcommand(app: App[object], workspace: Path, arguments: Sequence[str]) -> None:
    # Ctrl+C is for the subcommand. It would inherit SIG_IGN, which it does not do with a handler.
    before = signal.signal(signal.SIGINT, lambda *_: None)
    with app.suspend():
        print(one_line(f"$ autoresearch {shlex.join(arguments)}", 1000), flush=True)
        command = [sys.executable, "-P", "-m", "autoresearch_tui", "-C", str(workspace), *arguments]
        subprocess.run(command, check=False)
        print("\nPress enter to return to the screen.", flush=True)
        sys.stdin.readline()
    signal.signal(signal.SIGINT, before)
