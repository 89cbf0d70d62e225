"""What must hold between a campaign's journal and everything that is derived from it."""

import json
from itertools import pairwise

WORDS = {"kept": "keep", "reverted": "discard", "crashed": "crash"}


def assert_agreement(workspace):
    state, git, tag = workspace.state, workspace.git, workspace.tag
    refs = git("for-each-ref", "--format=%(refname:lstrip=3) %(objectname)", f"refs/autoresearch/{tag}/")
    assert dict(line.split() for line in refs.splitlines()) == {
        str(e.id): e.code.commit for e in state.experiments
    }
    decided = [row for row in state.experiments if row.status != "pending"]
    if decided:
        commits = (row.code.commit for row in decided)
        notes = git("log", "--no-walk=unsorted", f"--notes=autoresearch/{tag}", "--format=%N", *commits)
        noted = [json.loads(line) for line in notes.splitlines() if line]
        assert [(n["id"], n["status"], n["score"]) for n in noted] == [
            (e.id, e.status, e.score) for e in decided
        ]
        table = [line.split("\t") for line in workspace.folder.results.read_text().splitlines()[1:]]
        assert [(row[0], row[3]) for row in table] == [(e.code.commit[:7], WORDS[e.status]) for e in decided]
    if state.best:
        line = [state.experiments[number] for number in state.best_history]
        assert git("rev-list", "--reverse", state.branch, f"^{state.start}").split() == [
            e.code.commit for e in line
        ]
        assert all(later.code.base == earlier.id for earlier, later in pairwise(line))
        assert state.best.status == "kept"
    assert all(row.promoted for row in state.experiments if row.status == "kept")


def statuses(state):
    return [row.status for row in state.experiments]


def best_script(workspace):
    return workspace.git("show", f"autoresearch/{workspace.tag}:train.py")
