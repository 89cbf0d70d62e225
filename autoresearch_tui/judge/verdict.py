"""What to do next with a pending experiment: another run, or its verdict."""

from msgspec.structs import replace

from ..campaign.metrics import broken_limit
from ..campaign.state import Experiment, Run, State
from ..campaign.values import RunKind, RunSpec, Verdict
from .compare import Comparison, across_loads, comparable, compare, is_shorter, latest_comparison, nearest
from .noise import Repeats
from .rules import check_verdict, limit_verdict
from .runs import TRIES, finished, for_verdicts, new_seed, repeat, result_of, runs_of, scored, unpaired_seed
from .trials import first_seed, is_repeat_due, trial_decision

# In standard errors of the gain. benchmarks/judge_simulation.py shows what they cost.
KEEP = 0.7  # an idea whose first run gains at all earns a second, and the two together must gain this much
FREE = 0.5  # what a shorter script may seem to cost, likewise
MOST_RUNS = 6  # of an idea, and of its base for its sake, where runs crash or cannot be compared

SIMPLER_IN_A_ROW = 16  # past this many, a shorter script may cost nothing at all


def judge(state: State, experiment: Experiment) -> RunSpec | Verdict:
    """For a pending experiment with no run in flight. Ask again after each run, until a Verdict.

    The run may be another experiment's, such as the best's.
    """
    if settled := check_verdict(experiment) or _trouble(experiment) or limit_verdict(state, experiment):
        return settled
    base = state.base_of(experiment) if experiment.kind == "idea" else None
    runs = scored(runs_of(experiment))
    if not runs:
        # A base that breaks a limit can lose to a worse score, which a trial would throw out.
        decision = trial_decision(state, experiment, base) if base and not broken_limit(state, base) else None
        return decision or repeat(state, experiment, "verdict", seed=first_seed(base, None) if base else None)
    if base is None:
        return Verdict("kept", "the score to beat", "noisy" if result_of(runs[-1]).spoiled else None)
    return _against_base(Repeats(state), experiment, base, runs[-1])


def _trouble(experiment: Experiment) -> RunSpec | Verdict | None:
    """A spoiled run is made again once; any other with no score is a crash."""
    if not (runs := finished(experiment)):
        return None
    last, result = runs[-1], result_of(runs[-1])
    if (
        result.spoiled
        and sum(bool(result_of(run).spoiled) for run in runs if run.budget == last.budget) < TRIES
    ):
        kind: RunKind = "trial" if last.kind == "trial" else "rerun"
        return RunSpec(experiment.id, kind, last.purpose, last.seed, last.budget)
    if result.score is None:
        facts = result.cause or "no score", result.spoiled, result.detail
        return Verdict("crashed", ": ".join(filter(None, facts)))
    return None


def _against_base(repeats: Repeats, idea: Experiment, base: Experiment, latest: Run) -> RunSpec | Verdict:
    state, own, all_theirs = repeats.state, runs_of(idea), for_verdicts(runs_of(base))
    since = [run for run in all_theirs if run.order > own[0].order]
    may_repeat = len(since) < MOST_RUNS and len(since) - len(scored(since)) < TRIES

    def again(experiment: Experiment, seed: int) -> RunSpec:
        run = repeat(state, experiment, "verdict" if experiment is idea else "noise", seed=seed)
        return replace(run, worker=repeats.groups.worker_for(latest))

    if not (theirs := comparable(repeats, latest, all_theirs)):  # another device, load or software
        if may_repeat and not any(run.order > latest.order for run in since):
            return again(base, latest.seed)
        if len(own) <= TRIES:
            return again(idea, latest.seed)
        earlier = latest_comparison(repeats, idea, base, final=False)
        if not (earlier := earlier or across_loads(repeats, own, all_theirs)):
            return Verdict(
                "reverted", f"#{base.id} has no run on the same device and load to compare it with"
            )
        return _verdict(repeats, idea, base, earlier)
    # A jump among the idea's runs is the machine's only if the base's runs show one too.
    has_jumped = len(theirs) < len(nearest(repeats, latest, all_theirs))
    found = compare(repeats, (comparable if has_jumped else nearest)(repeats, latest, own), theirs)
    if found.noise.is_zero or len(own) >= MOST_RUNS:
        return _verdict(repeats, idea, base, found)
    hopeful = found.gain > 0 or _is_simpler(repeats, idea, base, found)
    if hopeful and len(found.ours) < 2:
        # Only the harness's clock rules out a change in the machine; an own script's base runs again too.
        if (seed := unpaired_seed(own, since if state.settings.own_script else theirs)) is not None:
            return again(idea, seed)
        return again(base if may_repeat else idea, new_seed(own, all_theirs))
    if (
        idea.author == "user"
        and found.gain > 0
        and found.noise.sigma == 0
        and found.evidence == "within noise"
    ):
        # Too few repeats have tied to call the script exact, and no spare run may follow the user's idea.
        return again(idea, new_seed(own, all_theirs))
    if not hopeful and may_repeat and (len(theirs) < 2 or is_repeat_due(repeats, base)):
        return again(base, new_seed(own, all_theirs))
    return _verdict(repeats, idea, base, found)


def _verdict(repeats: Repeats, idea: Experiment, base: Experiment, found: Comparison) -> Verdict:
    if found.gain > KEEP * found.error and (len(found.ours) > 1 or not found.error):
        return Verdict("kept", found.text(base), found.evidence, found.gain)
    if _is_simpler(repeats, idea, base, found):
        reason = f"{base.code.size - idea.code.size} tokens shorter than #{base.id}, at no measurable cost"
        return Verdict("kept", reason, "simpler", found.gain)
    reason = found.text(base) + (", too little to tell from noise" if found.gain > 0 else "")
    return Verdict("reverted", reason, "noisy" if found.evidence == "noisy" else None, found.gain)


def _is_simpler(repeats: Repeats, idea: Experiment, base: Experiment, found: Comparison) -> bool:
    """Clearly shorter, and no worse than any best back to the last that won on its score: losses add up."""
    if not is_shorter(idea, base):
        return False
    gain, earlier = found.gain, base
    for _ in range(SIMPLER_IN_A_ROW):
        if earlier.evidence != "simpler" or not (before := repeats.state.base_of(earlier)):
            return gain >= -FREE * found.error and found.evidence != "noisy"
        earlier = before
        if other := latest_comparison(repeats, idea, earlier, final=False):
            gain = min(gain, other.gain)
    return gain >= 0
