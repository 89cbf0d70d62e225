"""Giving each repeat of the user's script another seed, even where the script sets its own."""

import re
from pathlib import Path

from ...campaign.repository.git import as_text, saved_like
from ...campaign.values import Seeding
from ...script.seeds import reseeded, sets_a_seed

VARIABLE = "AUTORESEARCH_SEED"
REMARKS: dict[Seeding, str] = {
    "rewritten": "The script sets its own seed, so repeats change it, in the run's copy only.",
    "fixed": f"The script's seed cannot be varied, so no gain can be confirmed. Have it read {VARIABLE}.",
}
_RANDOM = re.compile(
    r"^(?!import [\w, ]+$)[^#\n]*(\brandom\b|\brand\w*\(|shuffle|\b(torch|keras|tensorflow)\b)", re.MULTILINE
)
_TAKES_OURS = re.compile(rf"^[^#\n]*{VARIABLE}", re.MULTILINE)


def seeding_of(command: str, files: list[Path]) -> Seeding:
    texts = {file.name: as_text(file.read_bytes()) for file in files}
    if "{seed}" in command or any(map(_TAKES_OURS.search, (command, *texts.values()))):
        return ""
    if any(reseeded(name, text, 1) != text for name, text in {"": command, **texts}.items()):
        return "rewritten"
    if any(sets_a_seed(name, text) for name, text in texts.items()):
        return "fixed"
    return "unknown" if any(map(_RANDOM.search, texts.values())) else ""


def reseed(command: str, files: list[Path], shift: int) -> str:
    """Rewrites the files, and returns the command."""
    for file in files:
        text = as_text(data := file.read_bytes())
        if (changed := reseeded(file.name, text, shift)) != text:
            file.write_bytes(saved_like(data, changed))
    return reseeded("", command, shift)
