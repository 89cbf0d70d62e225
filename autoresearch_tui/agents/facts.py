"""The facts of the task and of the best script's runs, which a model cannot read in the script."""

from ..campaign import metrics
from ..campaign.state import Experiment, State
from ..campaign.values import Conditions, Result
from ..judge.noise import noise
from ..judge.trials import trial_length
from ..text import compact, figure, one_line, rough_duration
from .outcome import run_figures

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
    vocabulary = f"{here.vocab_size:,} BPE tokens; a document starts with BOS" if here.vocab_size else ""
    facts = {
        "Budget": _budget(here),
        "Device": here.device + memory,
        "Matrix products": here.precision,
        "Compiled": "" if state.settings.own_script else compiled,
        "Attention": here.attention,
        "Text": _TEXTS.get(here.data, here.data),
        "Training text": f"{compact(here.train_tokens)} tokens" if here.train_tokens else "",
        "Vocabulary": vocabulary,
        "Context": f"{here.context:,} tokens a row, and the score uses that length" if here.context else "",
        "Run with": state.settings.train_command,
        "An edit is measured only if this exits 0": state.settings.check,
        "An edit is reverted, whatever its score, unless its run has": " and ".join(state.settings.limit),
    }
    return "\n".join(f"- {name}: {one_line(fact)}" for name, fact in facts.items() if fact)


def _budget(here: Conditions) -> str:
    if not here.budget:
        return "the script's own"
    off_clock = "" if here.self_reported else "; starting, compiling and scoring are off the clock"
    return f"{here.budget:g} s of training, so faster code takes more steps{off_clock}"


def of_best(state: State, best: Experiment) -> str:
    result = best.full_result() or Result()
    figures = ", ".join(run_figures(state, result))
    run = f"Its run: {figures}." if figures else ""
    sentences = _scores(state, best), run, _metrics(state, best), _cost(state, result), _noise(state)
    return " ".join(filter(None, sentences))


def _scores(state: State, best: Experiment) -> str:
    baseline, score = state.experiments[0], figure(best.score) or "not measured yet"
    text = f"The best is #{best.id}, with {state.settings.metric} {score}"
    if best is not baseline and baseline.score is not None:
        text += f"; the baseline had {figure(baseline.score)}"
    return f"{text}."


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
