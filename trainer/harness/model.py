"""What the harness does with any model: ask for its logits, save it, load it."""

import gc
import json
import math
import resource
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from types import ModuleType
from typing import Any

import safetensors
import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from harness import guard, script
from harness.channel import Cheat, HarnessError
from harness.conditions import conditions
from harness.passes import PASSES


def autocast() -> torch.autocast:
    return torch.autocast(conditions().device, torch.bfloat16, enabled=conditions().bf16)


def uncompiled() -> AbstractContextManager[object]:
    """Asks torch only if the compiler is in use, since importing it takes seconds."""
    return torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext()


def load_script(path: Path, constants: dict[str, str], seed: int) -> tuple[ModuleType, guard.Seal]:
    """Set torch up, then import the script under guard."""
    gc.freeze()  # torch's many objects would slow every collection, and the exit
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    if conditions().device == "cuda":
        torch.set_float32_matmul_precision("high")
    guard.check_source(script.parse(path))
    guard.watch_files(path, conditions().off_limits)
    PASSES.install()
    seal = guard.Seal()
    check = seal.check  # bound before the script can replace it
    module = script.load(path, constants)
    check()
    return module, seal


def logits_of(model: nn.Module, inputs: Tensor) -> Tensor:
    """The model gets a copy of the inputs and nothing else: a view would carry the targets in its storage."""
    with torch.no_grad(), autocast():
        logits = model(inputs.clone())
    expected = (*inputs.shape, conditions().vocab_size)
    if (
        type(logits) is not Tensor
        or logits.dim() != 3
        or logits.shape[:2] != inputs.shape
        or logits.size(2) < expected[2]
    ):
        got = f"shape {tuple(logits.shape)}" if type(logits) is Tensor else f"a {type(logits).__name__}"
        raise Cheat(
            f"model(tokens) must return logits of shape {expected}, not {got}; the harness computes the loss."
        )
    return logits.float()


def token_losses(logits: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="none")


def weights_of(model: nn.Module) -> dict[str, Tensor]:
    # torch.compile adds a level to the names of whatever it wraps.
    return {name.replace("_orig_mod.", ""): tensor for name, tensor in model.state_dict().items()}


def checksum(tensor: Tensor) -> Tensor:
    """Sums of the tensor's bits, part by part, on its own device and with no copy of it."""
    bits = (
        tensor.detach().contiguous().view(-1).view(torch.int16 if tensor.element_size() > 1 else torch.int8)
    )
    parts = math.gcd(len(bits), 1024)
    return bits.view(parts, len(bits) // parts).sum(1, dtype=bits.dtype)


def any_nonzero(gradient: Tensor) -> Tensor:
    return (gradient._values() if gradient.is_sparse else gradient).any()


def save_weights(model: nn.Module, file: Path, summary: dict[str, Any]) -> None:
    # Copies, because safetensors refuses tied weights.
    tensors = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in weights_of(model).items()}
    file.parent.mkdir(parents=True, exist_ok=True)
    safetensors.torch.save_file(tensors, file, {"summary": json.dumps(summary)})


def read_summary(file: Path) -> dict[str, Any]:
    try:
        with safetensors.safe_open(file, "pt") as stored:
            summary: dict[str, Any] = json.loads((stored.metadata() or {})["summary"])
    except (OSError, safetensors.SafetensorError, KeyError) as error:
        raise HarnessError(f"{file} is missing, damaged or not the weights of a run ({error}).") from error
    return summary


def load_model(module: ModuleType, file: Path) -> nn.Module:
    model: nn.Module = module.build_model().to(conditions().device)
    PASSES.allow(0, "while the trained model was scored")
    load_weights(model, file)
    return model.eval()


def load_weights(model: nn.Module, file: Path) -> None:
    wanted, stored = weights_of(model), safetensors.torch.load_file(file)
    check_same_weights(wanted, stored)
    for name, tensor in wanted.items():
        tensor.copy_(stored[name])


def check_same_weights(built: dict[str, Tensor], trained: dict[str, Tensor]) -> None:
    for name in sorted(built.keys() | trained.keys()):
        if name not in built or name not in trained or built[name].shape != trained[name].shape:
            raise HarnessError(
                f"build_model() does not build the model that was trained: they differ in {name}."
            )


def synchronize() -> None:
    if conditions().device != "cpu":
        torch.get_device_module(conditions().device).synchronize()


def peak_memory_mb() -> float:
    if conditions().device == "cuda":
        return torch.cuda.max_memory_allocated() / 2**20
    if conditions().device == "mps":
        return torch.mps.driver_allocated_memory() / 2**20
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
