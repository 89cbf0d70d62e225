"""The commands of docs/harness.md. Each imports only what it needs: torch alone takes a second."""

import argparse
import errno
import math
import os
import sys
import traceback
from pathlib import Path
from typing import Literal

from harness.channel import Cheat, Diverged, HarnessError, conclude, send
from harness.conditions import conditions
from harness.protocol import CheatRecord, ErrorRecord, cache_root, unwritable_cache

# Each command's purpose and options. A `!` marks an option that it requires.
COMMANDS = {
    "prepare": ("Prepare the data and probe the device.", "data script cores tflops"),
    "facts": ("Report on this machine, downloading nothing.", "data"),
    "train": ("Train and save the weights.", "script weights! seed budget! share reference set"),
    "dry-run": ("Train briefly, profile a step and check the model.", "script seed budget! reference"),
    "evaluate": ("Check and score saved weights.", "script weights! share"),
    "sample": ("Write text with saved weights.", "script weights! seed prompt tokens temperature cpu"),
    "run": ("Prepare, train and score, at this device's sizes.", "data script weights seed budget"),
}


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def natural(text: str) -> int:
    if not 0 <= int(text) < 2**63:
        raise ValueError(text)
    return int(text)


def absolute(text: str) -> Path:
    return Path(text).resolve()


def parser() -> argparse.ArgumentParser:
    options: dict[str, dict[str, object]] = {
        "data": {"help": "starter, climbmix, tinystories, a path or hf:OWNER/NAME"},
        "script": {"type": absolute, "default": "trainer/train.py"},
        "weights": {"type": absolute, "help": "a safetensors file"},
        "seed": {"type": natural, "default": 42},
        "budget": {"type": positive, "help": "seconds of training"},
        "share": {"type": positive, "default": 1.0, "help": "of a full run, for a trial"},
        "reference": {"type": float, "help": "the usual seconds of a reference step; 0 for the wall clock"},
        "cores": {"type": natural, "nargs": "+", "help": "those that a run gets, if not all"},
        "tflops": {"type": positive, "help": "the speed to size a GPU for, in place of its measured one"},
        "set": {"action": "append", "default": [], "metavar": "NAME=VALUE", "help": "replace a constant"},
        "cpu": {"action": "store_true", "help": "leave the GPU alone"},
        "prompt": {"default": ""},
        "tokens": {"type": natural, "default": 200},
        "temperature": {"type": float, "default": 0.8},
    }
    top = argparse.ArgumentParser("python -m harness")
    commands = top.add_subparsers(dest="command", required=True)
    for name, (purpose, names) in COMMANDS.items():
        aliases = ["referee"] if name == "evaluate" else []
        command = commands.add_parser(name, aliases=aliases, help=purpose, description=purpose)
        command.set_defaults(command=name)
        for option in names.split():
            key = option.rstrip("!")
            command.add_argument(f"--{key}", required=option != key, **options[key])  # type: ignore[arg-type]
    return top


def usual_step(given: argparse.Namespace) -> float | None:
    return (conditions().reference_seconds if given.reference is None else given.reference) or None


def dispatch(given: argparse.Namespace) -> int:
    match given.command:
        case "prepare":
            from harness.prepare import prepare, with_usual_speed

            conclude(with_usual_speed(prepare(given.data, given.script, tflops=given.tflops), given.cores))
        case "facts":
            from harness.prepare import facts

            conclude(facts(given.data))
        case "train":
            from harness.clock import Budget
            from harness.training import train

            constants = {name: value for name, _, value in (each.partition("=") for each in given.set)}
            train(
                given.script,
                constants,
                given.weights,
                given.seed,
                Budget(given.budget, given.share, usual_step(given)),
            )
        case "dry-run":
            from harness.clock import Budget
            from harness.dry_run import SHARE, dry_run

            dry_run(given.script, given.seed, Budget(given.budget, SHARE, usual_step(given)))
        case "evaluate":
            from harness.evaluate import evaluate

            evaluate(given.script, given.weights, given.share)
        case "sample":
            from harness.sample import move_to_cpu, sample

            if given.cpu:
                move_to_cpu()
            sample(given.script, given.weights, given.prompt, given.tokens, given.temperature, given.seed)
        case "run":
            from harness.standalone import run

            return run(given.script, given.data, given.budget, given.seed, given.weights)
    return 0


def main(arguments: list[str]) -> int:
    given = parser().parse_args(arguments)
    try:
        return dispatch(given)
    except Cheat as cheat:
        print(cheat, file=sys.stderr)
        send(CheatRecord(str(cheat)))
        return 3
    except Diverged as error:
        print("FAIL", flush=True)
        return fail("diverged", str(error))
    except HarnessError as error:
        return fail("problem", str(error))
    except SystemExit as error:
        return fail("exception", f"The script exited early, with status {error.code}.")
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        message = f"{type(error).__name__}: {error}".strip().splitlines()[0]
        if isinstance(error, OSError) and given.command in ("prepare", "facts", "run"):
            return fail("problem", cache_problem(error) or message)  # or a full disk
        traceback.print_exc()
        send(ErrorRecord("oom" if is_out_of_memory(error) else "exception", message))
        return 1


def cache_problem(error: OSError) -> str | None:
    path = Path(str(error.filename))
    if error.errno in (errno.EACCES, errno.EROFS) and path.is_relative_to(cache_root()):
        return unwritable_cache(next(filter(os.path.isdir, path.parents)), error)
    return None


def is_out_of_memory(error: Exception) -> bool:
    phrases = ("out of memory", "can't allocate memory", "not enough memory", "_alloc_failed")
    return isinstance(error, MemoryError) or any(phrase in str(error).lower() for phrase in phrases)


def fail(cause: Literal["diverged", "exception", "problem"], message: str) -> int:
    print(message, file=sys.stderr)
    send(ErrorRecord(cause, message))
    return 1
