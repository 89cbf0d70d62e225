"""Loads the weights that `autoresearch export --weights` wrote, on any machine and without the data."""

import os
from pathlib import Path

import safetensors
from torch import nn

from harness import script as scripts
from harness.channel import HarnessError
from harness.conditions import RunSetup, conditions
from harness.data.tokenizer import Tokenizer
from harness.model import check_same_weights, read_summary, weights_of


def load(script: str | Path, weights: str | Path, device: str = "cpu") -> tuple[nn.Module, Tokenizer]:
    """The model in eval mode, and its tokenizer. The script is imported, with no sandbox."""
    constants = read_summary(Path(weights))["constants"]
    with safetensors.safe_open(weights, "pt") as file:
        metadata, stored = file.metadata(), {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    if "tokenizer" not in metadata:
        raise HarnessError(f"{weights} has no tokenizer. Write it with `autoresearch export --weights`.")
    tokenizer = Tokenizer.from_json(metadata["tokenizer"])
    os.environ.update(RunSetup(device, tokenizer.vocab_size, int(metadata["context"])).as_environment())
    conditions.cache_clear()
    model: nn.Module = scripts.load(Path(script), constants).build_model().to(device)
    wanted = weights_of(model)
    check_same_weights(wanted, stored)
    for name, tensor in wanted.items():
        tensor.copy_(stored[name])
    return model.eval(), tokenizer
