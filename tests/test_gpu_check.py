"""The check that users paste into a bug report."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def gpu_check(**environment):
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.gpu_check", "--budget=2", "--data=starter"],
        cwd=Path(__file__).parents[1],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    block = re.search(r"```text\n(.*)\n```\n\Z", done.stdout, re.S)
    assert block, done.stderr
    return done.returncode, block[1]


def test_it_ends_with_one_block_of_the_machine_its_runs_and_its_checks():
    status, block = gpu_check(AUTORESEARCH_DEVICE="cpu")
    assert status == 0, block
    assert len(re.findall(r"tokens/s .* to start, .* val_bpb \d", block)) == 3
    assert "torch 2." in block and "Eight steps agree" in block


def test_a_machine_that_cannot_start_gets_its_block_too():
    status, block = gpu_check(AUTORESEARCH_ATTENTION="mistyped")
    assert status == 1 and "FAILED" in block and "'mistyped'" in block
