"""The best settings that others have published for our trainer on a large GPU, as a campaign's first idea."""

from ..campaign.state import State
from ..script.constants import apply_sizes, changed_constants, literal, read_constants
from .base import Proposal

DESCRIPTION = "The published best settings"

# By constant: the original's value, and the published one.
_SIZES = {"TOTAL_BATCH": ("2**19", "2**18"), "DEPTH": ("8", "9")}  # depth 9 rounds up to width 640
_SETTINGS = {
    "WINDOW_PATTERN": ('"SSSL"', '"SSSSL"'),
    "SHORT_WINDOW_DIVISOR": ("2", "8"),
    "ROTARY_BASE": ("10_000", "200_000"),
    "INIT_SCALE": ("1.0", "0.68"),
    "X0_INIT": ("0.1", "0.05"),
    "EMBEDDING_LR": ("0.6", "0.9"),
    "HEAD_LR": ("0.004", "0.005"),
    "EMBEDDING_DECAY": ("0.0", "0.001"),
    "VALUE_EMBEDDING_DECAY": ("0.0", "0.003"),
    "HEAD_DECAY": ("0.0", "0.01"),
    "WARMDOWN": ("0.5", "0.75"),
    "FINAL_LR": ("0.0", "0.05"),
}


def head_start(state: State, script: str) -> Proposal | None:
    """None unless this is the first idea, on a CUDA GPU, with our trainer. The user's own values stay."""
    on_gpu = state.conditions is not None and state.conditions.device_kind == "cuda"
    constants = read_constants(script)
    if (
        state.ideas
        or not on_gpu
        or state.settings.own_script
        or not constants.keys() >= {*_SIZES, *_SETTINGS}
    ):
        return None
    edited = with_published_settings(script)
    if not (changes := changed_constants(script, edited)):
        return None
    hypothesis = f"Others measured gains from each of these on an H100: {', '.join(changes)}."
    return Proposal(edited, DESCRIPTION, hypothesis)


def with_published_settings(script: str) -> str:
    constants = read_constants(script)
    full_size = all(constants[name].value == literal(original) for name, (original, _) in _SIZES.items())
    return apply_sizes(script, _SETTINGS | (_SIZES if full_size else {}))
