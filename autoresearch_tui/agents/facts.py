"""The facts of the task and of the best script's runs, which a model cannot read in the script."""

from ..campaign import metrics
from ..campaign.state import Experiment, State
from ..campaign.values import Conditions, Result
from ..judge.noise import noise
from ..judge.trials import trial_length
from ..text import compact, figure, one_line, rough_duration

METRICS_SHOWN = 20

_TEXTS = {
    "starter": "Python source code, the standard library's",
    "climbmix": "English web pages (ClimbMix)",
    "tinystories": "short children's stories in simple English (TinyStories)",
}


def conditions(state: State) -> str:
    """These hold for the whole campaign."""
    if not (here := state.conditions):
        return ""
    memory = f", with {here.memory_gb:.0f} GB of memory" if here.memory_gb else ""
    compiled = "yes" if here.compiled else "no"
    facts = {
        "Budget": _budget(here),
        "Device": here.device + memory,
        "Matrix products": here.precision,
        "Compiled": "" if state.settings.own_script else compiled,
        "Attention": here.attention,
        "Text": _TEXTS.get(here.data, here.data),
        "Training text": f"{compact(here.train_tokens)} tokens" if here.train_tokens else "",
        "Vocabulary": f"{here.vocab_size:,} BPE tokens; a document starts with BOS"
        if here.vocab_size
        else "",
        "Context": f"{here.context:,} tokens a row, and the score uses that length" if here.context else "",
        "Run with": state.settings.train_command,
        "An edit is measured only if this exits 0": state.settings.check,
        "An edit is reverted, whatever its score, unless its run has": " and ".join(state.settings.limit),
    }
    return "\n".join(f"- {name}: {one_line(fact)}" for name, fact in facts.items() if fact)


def _budget(here: Conditions) -> str:
    if not here.budget:
        return "the script's own"
    off_clock = "; starting, compiling and scoring are off the clock" * (not here.self_reported)
    return f"{here.budget:g} s of training, so faster code takes more steps{off_clock}"


def standing(state: State, best: Experiment) -> str:
    baseline = state.experiments[0]
    scores = (
        f"The best is #{best.id}, with {state.settings.metric} {figure(best.score) or 'not measured yet'}"
    )
    if best is not baseline and baseline.score is not None:
        scores += f"; the baseline had {figure(baseline.score)}"
    result = best.full_result() or Result()
    return " ".join(
        filter(
            None,
            (f"{scores}.", _run(state, result), _metrics(state, best), _cost(state, result), _noise(state)),
        )
    )


def _run(state: State, result: Result) -> str:
    text = state.conditions.train_tokens if state.conditions else None
    figures = (
        result.steps
        and f"{result.steps:,} steps" + (f" of {result.pace * 1e3:,.0f} ms" if result.pace else ""),
        result.tokens and f"{compact(result.tokens)} tokens",
        result.tokens and text and f"{result.tokens / text:.2g} epochs",
        result.parameters and f"{compact(result.parameters)} parameters",
        result.memory_gb and f"{result.memory_gb:.1f} GB of memory",
        result.mfu and f"{result.mfu:.0f}% MFU",
    )
    known = [part for part in figures if isinstance(part, str)]
    return f"Its run: {', '.join(known)}." if known else ""


def _metrics(state: State, best: Experiment) -> str:
    printed = list((best.full_result() or Result()).metrics)[:METRICS_SHOWN]
    names = dict.fromkeys([*metrics.limited_names(state), *printed])
    figures, broken = metrics.described(best.full_result(), names), metrics.broken_limit(state, best)
    over = f" It {broken}, so first bring it within the limits." if broken else ""
    return (f"Its other metrics: {figures}." if figures else "") + over


def _cost(state: State, result: Result) -> str:
    sentences = [f"A full run takes {rough_duration(result.seconds)} in all."] if result.seconds else []
    if not isinstance(length := trial_length(state), str):
        sentences.append(f"An idea gets a full run unless it loses to the best in a {length:.3g} s trial.")
    return " ".join(sentences)


def _noise(state: State) -> str:
    if (sigma := noise(state).sigma) is None:
        return "The noise has not been measured yet."
    if sigma == 0:
        return "Identical code scores the same."
    return f"Identical code varies by σ {figure(sigma)}; a smaller gain is likely to be luck."
