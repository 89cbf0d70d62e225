import pytest

from tests.supervisor.agreement import assert_agreement


def test_stale_winners_are_each_measured_once_more_largest_gain_first(workspace):
    script = workspace.path / "train.py"
    script.write_text(script.read_text().replace("C = 1.0\n", "C = 1.0\nD = 1.0\n").replace("+ C", "+ C + D"))
    ideas = [
        (f"{name} = 1.0", f"{name} = {value}") for name, value in zip("BCD", (0.9, 0.5, 0.7), strict=True)
    ]
    child = workspace.start(
        *workspace.options(("A = 1.0", "A = 0.0"), *ideas), "--workers", 4, "--ask", "keep"
    )
    state = workspace.wait(lambda state: len(state.waiting()) == 4)
    ids = {row.description[0]: row.id for row in state.waiting()}
    workspace.cli("pause")
    workspace.cli("approve", ids["A"])
    workspace.wait(lambda state: state.best_id == ids["A"])
    workspace.cli("set", "ask", "never")
    workspace.cli("resume")
    assert child.wait() == 0
    state = workspace.state
    first, *rest = state.best_history[2:]  # the first came free before the others were answered
    assert rest == [ids[name] for name in "CDB" if ids[name] != first]
    merged = [state.experiments[ids[name]] for name in "CDB"]
    assert [len(idea.earlier) for idea in merged] == [1, 1, 1]
    assert_agreement(workspace)


@pytest.mark.slow
def test_a_stale_winner_does_not_bring_back_a_keep_that_the_user_reverted(workspace):
    ideas = ("A = 1.0\nB = 1.0", "A = 0.5\nB = 0.5"), ("B = 0.5", "B = 0.25")
    child = workspace.start(*workspace.options(*ideas), "--ask", "keep")
    workspace.wait(lambda state: state.experiments[1].question)
    workspace.cli("approve", 1)
    workspace.wait(lambda state: state.experiments[2].question)
    workspace.cli("revert", 1)
    workspace.cli("set", "ask", "never")
    assert child.wait() == 0
    assert "A = 1.0\nB = 1.0" in workspace.git("show", "autoresearch/test:train.py")
    assert "conflicts with #3" in workspace.state.experiments[2].reason
