"""A short but complete run, against the best's own, decides whether an idea earns a full one."""

from msgspec.structs import replace

from ..campaign.state import Experiment, State
from ..campaign.values import FIRST_SEED, RunSpec, Verdict
from .compare import Comparison, comparable, compare, is_shorter, latest_comparison
from .noise import Repeats, noise
from .runs import (
    TRIES,
    finished,
    for_verdicts,
    full_budget,
    recent_bests,
    repeat,
    result_of,
    runs_of,
    score_of,
    scored,
    undisturbed,
)

# Of the budget; the first that is long enough is used. On a CPU twenty steps rank ideas about as well
# as forty. That is not known of a GPU, or of another script.
CPU_LENGTHS, LENGTHS = (1 / 16, 1 / 8, 1 / 4), (1 / 8, 1 / 4)
FEWEST_STEPS = 15
FEWEST_SECONDS = 2.0  # with fewer, the steps of one script vary by up to a fifth
PASS = 0.5  # in standard errors, what a trial must gain; at 0, half of the ideas that do nothing would pass
MOST_ASKED = 2  # the same, in σ of a full run: a noisy trial must not cut an idea that seems to gain more
HEADROOM = 1.25  # the next winner may be further behind than any so far
FIRST_AUDIT, AUDIT_EVERY = 10, 40  # ideas that were cut
LATELY = 40  # experiments that all of this is learnt from
PAYS_BELOW = 0.95  # of a full run's time for each idea
EXPECTED_PASSES, EXPECTED_WEIGHT = 0.35, 8  # the share assumed at first, and how many trials it counts as
LOSSES = 8  # for each run of the best so far, before it is run again
MOST_LOSSES = 20


def trial_length(state: State) -> float | str:
    """The seconds of the next idea's trial, or why it gets none."""
    here, best, budget = state.conditions, state.best, full_budget(state)
    if not state.settings.trials:
        return "you turned them off"
    if not (here and here.takes_budget and budget):
        return "the script takes no budget"
    if not best or not (full := [result_of(run) for run in scored(runs_of(best))]):
        return "the best is not measured yet"
    steps = (state.experiments[0].full_result() or full[0]).steps or 0
    shares = CPU_LENGTHS if here.device_kind == "cpu" and not here.self_reported else LENGTHS
    enough = (share for share in shares if share * steps >= FEWEST_STEPS and share * budget >= FEWEST_SECONDS)
    length = budget * next(enough, shares[-1])
    trials = runs_of(best, length)
    if len(trials) >= TRIES and not scored(trials):
        return f"the best crashes in a run of {length:.3g} s"
    cost = min(filter(None, (_cost(each, length) for each in recent_bests(state)[-4:])), default=0.0)
    tried = _tried(state)
    passes = sum(any(run.kind != "trial" and run.purpose == "verdict" for run in it.runs) for it in tried)
    passing = (passes + EXPECTED_PASSES * EXPECTED_WEIGHT) / (len(tried) + EXPECTED_WEIGHT)
    if cost + passing >= PAYS_BELOW:
        return f"they save no time: one takes {cost:.0%} of a run, and {passing:.0%} pass"
    return length


def _cost(best: Experiment, length: float) -> float | None:
    """Its trial's time over its full run's, less compiling: an idea pays for that with or without a trial."""
    results = (map(result_of, scored(runs_of(best, budget))) for budget in (length, None))
    trial, full = (min(each, key=lambda result: result.seconds, default=None) for each in results)
    if not (trial and full and full.seconds):
        return None
    compiling = max(0.0, trial.phases.get("starting", 0.0) - full.phases.get("starting", 0.0))
    return (trial.seconds - compiling) / full.seconds


def trial_decision(state: State, idea: Experiment, base: Experiment) -> RunSpec | Verdict | None:
    """The next step of an idea that has no full run yet; None when that is to make one."""
    if idea.targets or any(run.kind != "trial" for run in idea.runs):
        return None  # the user asked for it again, or it passed before it was merged or repaired
    if idea.is_recipe:
        return None  # most recipes gain, and some only late in a run
    if own := scored(finished(idea)):
        return _weigh(Repeats(state, own[-1].budget), idea, base)
    if isinstance(length := trial_length(state), str):
        return None
    if not scored(runs_of(base, length)):  # code that cannot run this briefly must not look like a crash
        return repeat(state, base, "noise", length) if len(runs_of(base, length)) < TRIES else None
    return repeat(state, idea, "verdict", length, first_seed(base, length))


def first_seed(base: Experiment, trial: float | None) -> int:
    """That of the base's latest run. It changes with each repeat, so that no night is tuned to one seed."""
    return next((run.seed for run in reversed(for_verdicts(scored(runs_of(base, trial))))), FIRST_SEED)


def is_repeat_due(repeats: Repeats, best: Experiment) -> bool:
    """Whether so many ideas have lost since its last run, or three so alike, that it may have been lucky."""
    if not (runs := for_verdicts(runs_of(best, repeats.trial))):
        return False
    ideas = (idea for idea in repeats.state.experiments[-LATELY:] if idea.code.base == best.id)
    firsts = [own[0] for idea in ideas if (own := scored(runs_of(idea, repeats.trial)))]
    since = [score_of(run) for run in firsts if run.order > runs[-1].order]
    if len(since) >= min(LOSSES * len(runs), MOST_LOSSES):
        return True
    if len(since) < 3 or runs[-1].score is None:
        return False
    losses = [repeats.state.gain(score, score_of(runs[-1])) for score in since[-3:]]
    sigma = repeats.noise_near(runs[-1]).sigma or 0.0
    return min(losses) > max(3 * sigma, max(losses) / 2)


def _weigh(repeats: Repeats, idea: Experiment, base: Experiment) -> RunSpec | Verdict | None:
    state, length = repeats.state, repeats.trial
    own, all_theirs = runs_of(idea, length), runs_of(base, length)
    if not undisturbed(own[-1:]):
        return None
    theirs = comparable(repeats, own[-1], all_theirs)
    found = compare(repeats, own[-1:], theirs) if theirs else None
    if found and found.gain >= _bar(repeats, found, is_shorter(idea, base)):
        return None
    unsure = not found or (not found.noise.is_zero and (len(theirs) < 2 or is_repeat_due(repeats, base)))
    if unsure and sum(run.order > own[0].order for run in all_theirs) < TRIES:
        run = repeat(state, base, "noise", length, None if found else own[-1].seed)
        return replace(run, worker=repeats.groups.worker_for(own[-1]))
    if not found:
        return None
    if _is_audit_due(state):
        return repeat(state, idea, "audit", seed=first_seed(base, None))
    remark = ", too little for a full run" if found.gain > 0 else ""
    reason = f"{found.text(base)} in a {length:.3g} s trial{remark}"
    return Verdict("reverted", reason, gain=found.gain)


def _tried(state: State) -> list[Experiment]:
    ideas = (idea for idea in state.experiments[-LATELY:] if idea.status in ("kept", "reverted"))
    return [idea for idea in ideas if idea.kind == "idea" and idea.runs and idea.runs[0].kind == "trial"]


def _bar(repeats: Repeats, found: Comparison, shorter: bool) -> float:
    """A shorter script can be kept without a gain."""
    margin = min(PASS * found.error, MOST_ASKED * (noise(repeats.state).sigma or 0.0))
    usual = -margin if shorter else margin
    return min(usual, -behind) if (behind := _furthest_behind(repeats)) else usual


def _furthest_behind(repeats: Repeats) -> float:
    """Where an audit has shown that trials cut real winners, they allow for that much."""
    behind = [0.0]
    for idea in _tried(repeats.state):
        base = repeats.state.base_of(idea) if idea.evidence == "confirmed" else None
        if base and (found := latest_comparison(repeats, idea, base, final=False)):
            behind.append(-HEADROOM * (found.gain + found.error))
    return max(behind)


def _is_audit_due(state: State) -> bool:
    """An audit is a full run of an idea that failed its trial, to learn whether trials cut winners."""
    cut = 0
    for idea in reversed(_tried(state)):
        if any(run.purpose == "audit" for run in idea.runs):
            return cut >= AUDIT_EVERY - 1
        cut += idea.score is None
    return cut >= (FIRST_AUDIT if len(state.experiments) <= LATELY else AUDIT_EVERY) - 1
