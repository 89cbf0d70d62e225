"""The commands that take a path, as the manual gives them."""

import json
from pathlib import Path

from tests.support import Workspace


def test_show_reads_a_log(tmp_path):
    lines = "epoch 1 | loss: 0.9 | val_loss: 0.52", "epoch 2 | loss: 0.4 | val_loss: 0.31"
    (tmp_path / "run.log").write_text("\n".join(lines) + "\n")
    cli = Workspace(tmp_path).cli
    shown = cli("show", "run.log", "--metric", "val_loss").stdout.splitlines()
    assert {"steps: 2", "score: 0.31", f"line: {lines[1]}"} <= set(shown)
    assert json.loads(cli("show", "run.log", "--metric", "loss", "--json").stdout)["score"] == 0.4
    assert cli("show", "run.log", "--log").stdout.splitlines() == [*lines]


def test_show_history_and_report_read_a_checkout_from_elsewhere(outside, tmp_path):
    outside.record(1.0, "keep", "baseline")
    outside.experiment("A = 1.0", "A = 0.5", 0.9, "keep")
    outside.experiment("B = 1.0", "B = 2.0", 0.95, "discard")
    before, cli = outside.files(), Workspace(tmp_path).cli
    assert "+A = 0.5" in cli("show", outside.path, "--diff").stdout
    assert "+B = 2.0" in cli("show", outside.path, 2, "--diff").stdout
    assert "0.95" in cli("show", outside.path / "results.tsv", 2).stdout
    rows = json.loads(cli("history", outside.path, "--json").stdout)
    assert [row["status"] for row in rows] == ["kept", "kept", "reverted"]
    cli("report", outside.path, "-o", "pages")
    assert "A = 0.5" in Path(tmp_path, "pages", "report.html").read_text(encoding="utf-8")
    assert outside.files() == before
