"""What a quick command loads. The layers are held by import-linter, in pyproject.toml."""

import subprocess
import sys


def test_status_loads_nothing_heavy(workspace):
    workspace.cli("run", *workspace.options(("A = 1.0", "A = 0.5")))
    code = "from autoresearch_tui.cli.main import main; import sys; main(['status']); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=workspace.path, text=True)
    loaded = printed.splitlines()[-1].split()
    assert "msgspec" in loaded
    assert not {"rich", "textual", "numpy", "optuna", "openai", "jinja2"} & set(loaded)
