"""Loads the weights that `autoresearch export --weights` wrote, on any machine and without the data."""

from pathlib import Path

import safetensors
from torch import nn

from harness import script as scripts
from harness.channel import HarnessError
from harness.conditions import RunSetup, set_conditions
from harness.data.tokenizer import Tokenizer
from harness.model import load_weights, read_summary


def load(script: str | Path, weights: str | Path, device: str = "cpu") -> tuple[nn.Module, Tokenizer]:
    """The model in eval mode, and its tokenizer. The script is imported, with no sandbox."""
    constants = read_summary(Path(weights))["constants"]
    with safetensors.safe_open(weights, "pt") as file:
        metadata = file.metadata()
    if "tokenizer" not in metadata:
        raise HarnessError(f"{weights} has no tokenizer. Write it with `autoresearch export --weights`.")
    tokenizer = Tokenizer.from_json(metadata["tokenizer"])
    set_conditions(RunSetup(device, tokenizer.vocab_size, int(metadata["context"])))
    model: nn.Module = scripts.load(Path(script), constants).build_model().to(device)
    load_weights(model, Path(weights))
    return model.eval(), tokenizer
