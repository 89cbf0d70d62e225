"""Weights to take away: a safetensors file whose metadata also has the tokenizer and the context length."""

import json
import shutil
from pathlib import Path

from harness.protocol import cache_root

from ..campaign.values import Conditions
from ..errors import UserError

_LENGTH = 8  # bytes at the start of the file, which give the length of its JSON header


def write_weights(source: Path, target: Path, conditions: Conditions) -> None:
    """The library could change the header only by loading every tensor, which takes torch."""
    extra = {"tokenizer": _tokenizer(conditions), "context": str(conditions.context)}
    draft = target.with_name(f".{target.name}.new")
    try:
        with source.open("rb") as stored, draft.open("wb") as file:
            header = json.loads(stored.read(min(int.from_bytes(stored.read(_LENGTH), "little"), 10**8)))
            text = json.dumps(header | {"__metadata__": header["__metadata__"] | extra}).encode()
            text += b" " * (-len(text) % _LENGTH)  # so that the tensors stay aligned
            file.write(len(text).to_bytes(_LENGTH, "little") + text)
            shutil.copyfileobj(stored, file)
        draft.replace(target)
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{source} is damaged. `autoresearch train best` makes new weights.") from None
    finally:
        draft.unlink(missing_ok=True)


def _tokenizer(conditions: Conditions) -> str:
    for manifest in cache_root().glob("data/*/manifest.json"):
        if json.loads(manifest.read_bytes())["tokenizer_fingerprint"] == conditions.fingerprints.get(
            "tokenizer"
        ):
            return (manifest.parent / "train" / "tokenizer.json").read_text()
    raise UserError(
        "The campaign's tokenizer, which goes with the weights, is no longer in the cache. "
        "`autoresearch prepare`, with the campaign's --data, makes it again."
    )
