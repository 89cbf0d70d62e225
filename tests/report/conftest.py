import pytest

from tests.support import Workspace

IDEAS = [
    ("A = 1.0", "A = 0.5"),
    ("B = 1.0", "B = 2.0"),
    ("C = 1.0", "C = 0.75  # été"),
    ('GATE = ""', "GATE = 1 / 0"),
    ("B = 1.0", "B = 0.875"),
]


@pytest.fixture(scope="session")
def finished(tmp_path_factory, private_machine):
    """A real campaign, not to be changed: #1, #3 and #5 kept, #2 reverted, #4 crashed; then #3 taken out."""
    workspace = Workspace.create(tmp_path_factory.mktemp("night") / "work")
    workspace.cli("run", *workspace.options(*IDEAS))
    workspace.cli("revert", 3)
    workspace.cli("run", "--tag", workspace.tag)
    return workspace
