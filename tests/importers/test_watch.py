"""Watching another tool's loop."""

import os
import time

from autoresearch_tui.cli.output import experiment_json, status_text
from autoresearch_tui.importers import checkout
from autoresearch_tui.importers.open import open_path
from autoresearch_tui.report.write import write_report
from autoresearch_tui.tui.panes.diff import parse
from tests.support import Workspace


def look_at_everything(source, outside, scratch):
    before = outside.files()
    source.refresh()
    for experiment in source.state.experiments:
        experiment_json(source, experiment)
        source.transcript(experiment)
        source.files(experiment.code.commit)
        source.diff(experiment, source.state.experiments[0])
    status_text(source)
    write_report(source, scratch / "report", None)
    assert outside.files() == before
    return source.state.experiments


def losses(source, experiment):
    return [step.loss for step in source.steps(experiment, experiment.runs[-1])]


def test_a_loop_is_followed_and_its_checkout_stays_byte_for_byte(outside, tmp_path):
    source = open_path(outside.path, None, None)

    def look():
        return look_at_everything(source, outside, tmp_path)

    assert (look(), source.alive, source.refresh()) == ([], False, False)

    outside.train(0, 2, "w")
    assert [(row.status, losses(source, row)) for row in look()] == [("pending", [9, 8])]
    assert [(now.phase, now.experiment, now.fraction) for now in source.activities] == [("training", 0, 0.1)]
    outside.train(2, 3)
    outside.score(3)
    assert [(row.status, row.score) for row in look()] == [("pending", 3)]
    outside.record(3, "keep", "baseline")
    assert [(row.status, losses(source, row)) for row in look()] == [("kept", [9, 8, 7])]
    assert source.state.running_state(source.alive)[0] == "running"

    outside.edit("A = 1.0", "A = 2.0")
    assert "-A = 1.0\n+A = 2.0\n" in source.diff(look()[1])
    assert "A = 2.0" in source.files(look()[1].code.commit)["train.py"]
    outside.commit("Double A\n\nIt might help.")
    assert [row.description for row in look()] == ["baseline", "Double A"]
    outside.train(5, 7, "w")
    assert [losses(source, row) for row in look()] == [[9, 8, 7], [4, 3]]
    assert [source.log(row, row.runs[0]) for row in look()] == [None, outside.path / "run.log"]
    words = "".join(entry.text for entry in source.transcript(look()[1]))
    assert "It might help." in words and "step 00006" in words

    outside.score(4)
    outside.record(4, "discard", "double A")
    outside.reset()
    assert [(row.status, row.score) for row in look()] == [("kept", 3), ("reverted", 4)]
    assert "-A = 1.0\n+A = 2.0\n" in source.diff(look()[1])  # only the reflog holds it now
    assert (source.state.best_id, source.state.pending, source.refresh()) == (0, {}, False)


def test_an_edit_made_during_a_run_is_a_row_of_its_own(outside):
    outside.record(3, "keep", "baseline")
    outside.edit("A = 1.0", "A = 2.0")
    outside.commit("Double A")
    outside.train(0, 2, "w")
    outside.edit("B = 1.0", "B = 2.0")
    source = open_path(outside.path, None, None)
    running, edit = source.state.undecided()
    assert (running.description, list(source.state.in_flight)) == ("Double A", [running.id])
    assert "+B = 2.0" in source.diff(edit) and "+A = 2.0" not in source.diff(edit)


def test_viewing_runs_nothing_that_the_checkout_configures(outside, tmp_path):
    outside.record(3, "keep", "baseline")
    outside.experiment("A = 1.0", "A = 0.5", 2.5, "keep")
    outside.record(2.4, "keep", "a commit that only the promisor could have", commit="1234567" + "0" * 33)
    outside.edit("B = 1.0", "B = 2.0")
    marker, program = tmp_path / "marker", tmp_path / "program"
    program.write_text(f"#!/bin/sh\necho \"$@\" >> '{marker}'\n")
    program.chmod(0o755)
    (outside.path / ".gitattributes").write_text("* diff=x filter=x\n")
    commands = "core.fsmonitor core.pager core.sshCommand diff.external diff.x.textconv diff.x.command"
    commands += " filter.x.clean filter.x.smudge gpg.program remote.origin.uploadpack pager.rev-list"
    options = {
        "remote.origin.url": str(tmp_path),
        "remote.origin.promisor": "true",
        "log.showSignature": "true",
    }
    for name, value in (dict.fromkeys(commands.split(), str(program)) | options).items():
        outside.git("config", name, value)

    source = open_path(outside.path, None, None)
    rows = look_at_everything(source, outside, tmp_path)
    assert "+A = 0.5" in source.diff(rows[1]) and "+B = 2.0" in source.diff(rows[3])
    assert not marker.exists()
    outside.git("diff")
    assert marker.exists()  # as it would after any ordinary look


def test_commits_are_found_by_description_and_never_borrowed(outside):
    outside.record(3, "keep", "baseline", commit="baseline")
    outside.edit("A = 1.0", "A = 0.5")
    outside.git("add", "results.tsv")
    outside.commit("halve A")
    outside.record(2.5, "keep", "halve A", commit="exp001")
    outside.experiment("B = 1.0", "B = 0.5", 2, "keep")
    outside.record(2.2, "discard", "tried without a commit")
    outside.record(2.2, "discard", "long gone", commit="fffffff")
    source = open_path(outside.path, None, None)
    diffs = [source.diff(experiment) for experiment in source.state.experiments]
    assert "+A = 0.5" in diffs[1] and "results.tsv" not in diffs[1]
    assert diffs[3:] == [None, None]


def test_a_loop_that_went_quiet_is_stopped(outside):
    outside.train(0, 2, "w")
    for name in ("run.log", "results.tsv", "train.py"):
        os.utime(outside.path / name, (0, time.time() - checkout.QUIET - 1))
    source = open_path(outside.path, None, None)
    assert (source.state.running_state(source.alive)[0], source.activities) == ("stopped", [])
    outside.train(2, 3)
    assert source.refresh() and source.state.running_state(source.alive)[0] == "running"


def test_a_table_that_turns_unreadable_keeps_its_last_history(outside):
    outside.record(3, "keep", "baseline")
    source = open_path(outside.path, None, None)
    outside.write("results.tsv", "rewriting")
    assert source.refresh() and source.state.best.score == 3
    assert "last history that could be read" in source.warnings[0]


def test_a_later_log_of_recorded_code_adds_no_row(outside):
    outside.record(3, "keep", "baseline")
    outside.record(4, "discard", "wider", commit="bbbbbb2")
    outside.git("add", ".")
    outside.commit("Save the table")
    (outside.path / "run.log").write_text("val_bpb: 3.0\n")
    source = open_path(outside.path, None, None)
    assert (len(source.state.experiments), source.alive) == (2, False)


def test_a_character_that_the_locale_lacks_is_replaced(outside):
    outside.record(3, "keep", "naïve")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "na?ve" in Workspace(outside.path).cli("history", "results.tsv", env=ascii_only).stdout


def test_a_baseline_row_that_names_no_commit_still_gives_the_whole_diff(outside):
    outside.record(1.0, "keep", "as published", commit="baseline")
    outside.experiment("A = 1.0", "A = 0.5", 0.9, "keep")
    source = open_path(outside.path, None, None)
    assert "-A = 1.0\n+A = 0.5" in source.diff(source.state.best, source.state.experiments[0])


def test_a_diff_of_very_many_files_says_how_many_it_leaves_out(outside, monkeypatch):
    monkeypatch.setattr("autoresearch_tui.importers.repository.MOST_FILES", 1)
    outside.record(1.0, "keep", "baseline")
    outside.write("util.py", "B = 1\n")
    outside.git("add", "util.py")
    outside.experiment("A = 1.0", "A = 0.5", 0.9, "keep")
    source = open_path(outside.path, None, None)
    diff = source.diff(source.state.best, None)
    assert "+A = 0.5" in diff and diff.endswith("\n\\ Left out of this diff: 1 more file\n")
    assert parse(diff).blocks[-1].text == "Left out of this diff: 1 more file"


def test_a_table_and_a_log_that_appear_in_a_subfolder_are_followed(outside):
    header = (outside.path / "results.tsv").read_text()
    (outside.path / "results.tsv").unlink()
    source = open_path(outside.path, None, None)
    (outside.path / "autoresearch").mkdir()
    outside.write("autoresearch/results.tsv", header)
    source.refresh()
    outside.write("autoresearch/run.log", "step 00000 (0.0%) | loss: 9.0 | remaining: 1s    ")
    source.refresh()
    assert [losses(source, row) for row in source.state.experiments] == [[9]]


def test_a_very_small_score_keeps_its_curve(outside):
    outside.train(0, 2, "w")
    outside.score(0.000015)
    outside.record(0.000015, "keep", "baseline")
    source = open_path(outside.path, None, None)
    assert [losses(source, row) for row in source.state.experiments] == [[9, 8]]
