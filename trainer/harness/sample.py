"""Text from saved weights."""

import re
import sys
from dataclasses import replace
from pathlib import Path

import torch
from torch import nn

from harness.channel import send
from harness.conditions import conditions, set_conditions
from harness.data.tokenizer import Tokenizer
from harness.model import load_model, load_script, logits_of, read_summary
from harness.protocol import SampleRecord

CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # a model can spell a terminal's escapes


def move_to_cpu() -> None:
    """Leaves the GPU to a run that is being measured."""
    set_conditions(replace(conditions(), device="cpu", bf16=False, compiles=False, attention="sdpa"))


def sample(script: Path, weights: Path, prompt: str, count: int, temperature: float, seed: int) -> None:
    summary = read_summary(weights)
    module, _ = load_script(script, summary["constants"], summary["seed"])
    model = load_model(module, weights)
    torch.manual_seed(seed)
    bpe = Tokenizer.load(Path(conditions().train_folder))
    context = conditions().context
    shortest = 1 if takes_short_rows(model) else context
    tokens: list[int] = bpe.encode(prompt.encode(errors="replace").decode()).tolist()
    for _token in range(count):
        recent = tokens[-context:]
        padded = recent + [bpe.bos] * (shortest - len(recent))  # harmless, since the model is causal
        logits = logits_of(model, torch.tensor([padded], device=conditions().device))
        last = logits[0, len(recent) - 1, : len(bpe.pieces)].cpu()
        chances = ((last - last.max()) / max(temperature, 1e-6)).softmax(-1)
        tokens.append(int(torch.multinomial(chances, 1)))
    text = CONTROL_CHARACTERS.sub("\ufffd", bpe.decode(tokens))
    sys.stdout.buffer.write(f"{text}\n".encode())  # whatever the locale
    send(SampleRecord(text))


def takes_short_rows(model: nn.Module) -> bool:
    """A model need only take full rows, but short ones are much quicker."""
    try:
        for length in (1, 3):
            logits_of(model, torch.zeros(1, length, dtype=torch.long, device=conditions().device))
    except (RuntimeError, AssertionError, IndexError, ValueError):
        return False
    return True
