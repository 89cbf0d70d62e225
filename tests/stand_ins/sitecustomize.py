"""With this folder on PYTHONPATH, a campaign finds an H100, and its runs compute on the CPU."""

import json
import math
import os
import sys


def in_the_supervisor():
    from autoresearch_tui.judge import compare, trials
    from autoresearch_tui.runner import devices, interference
    from autoresearch_tui.supervisor import health
    from tests.stand_ins.nvml import SharedGpu

    library = SharedGpu("NVIDIA H100 80GB HBM3")
    library.use = {-1: 20, -2: 0}  # the run, by its number outside a container, and an idle process
    devices.nvml = interference.nvml = lambda: library
    # A CPU's speed varies as a GPU's does not, and with it the score of so short a run.
    interference.LOST = health.UNSTEADY = compare.JUMP = math.inf
    interference.Interference.load = 0.0  # or else busy cores could leave no two runs to compare
    trials.PAYS_BELOW = math.inf  # with so short a budget, a trial would save no time


def in_prepare():
    from harness import attention_probe, device
    from harness.protocol import FULL_TFLOPS, cache_root
    from tests.stand_ins.kernel import kernel_build
    from tests.stand_ins.machine import Machine, stand_in_for

    stand_in_for(Machine(), cache_root() / "root")
    attention_probe.install = lambda _: kernel_build(cache_root() / "hub")
    device.LARGE_GPU = device.Sizes(512, 32, 2**11, 1.0, 2**7, "starter", {"HEAD_SIZE": "32"})
    device.BY_SPEED["cuda"] = {FULL_TFLOPS: (1, 7)}


if setup := os.environ.get("AUTORESEARCH_SETUP"):
    os.environ["AUTORESEARCH_SETUP"] = json.dumps(json.loads(setup) | {"device": "cpu"})
elif "autoresearch_tui" in sys.orig_argv:
    in_the_supervisor()
elif "prepare" in sys.orig_argv:
    in_prepare()
