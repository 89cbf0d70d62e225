"""One cold process that trains and scores, as the original's does: python cold_run.py SCRIPT OPTION ...

The harness wants training and scoring apart, so training gets a fork, and torch is still imported only once.
"""

import os
import sys
import tempfile

import torch  # noqa: F401

from harness import cli


def main(script: str, *options: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        shared = [f"--script={script}", f"--weights={folder}/weights.safetensors"]
        if not (child := os.fork()):
            os._exit(cli.main(["train", *shared, *options]))
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) or cli.main(["evaluate", *shared])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
