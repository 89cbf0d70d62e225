"""The agent that needs no key: it tunes the editable files' constants, and explains each choice."""

from ...campaign.repository import editable
from ...campaign.settings import Settings
from ...errors import Cancelled
from ...text import figure, listed, one_line
from ..base import Broken, NoProposal, Proposal, Task
from .constraints import MANY_TIES, description
from .history import Move, Observation
from .plan import nothing_to_tune
from .search import Candidate, Search
from .space import purpose

SUGGESTIONS = 4


class Tuner:
    thinks_ahead = False  # it answers at once, and answers better for having seen the last result

    def __init__(self, settings: Settings) -> None:
        """The tuner has no settings."""

    def check(self) -> None:
        """It needs nothing but the files, which it sees with its first task."""

    def propose(self, task: Task) -> Proposal:
        state, search = task.campaign.state, Search(task)
        _check_tunable(task, search)
        _note_unread_messages(task)
        known = {experiment.code.fingerprint for experiment in state.experiments}
        known |= state.tried_before(task.base).keys()
        for candidate in search.candidates():
            if task.cancel.is_set():
                raise Cancelled
            files = candidate.applied(task.files)
            if editable.fingerprint(state.settings, files) not in known:
                task.transcript.add("text", _explanation(candidate, search))
                hypothesis = " ".join(_reason(move, search) for move in candidate.moves)
                return Proposal(files, one_line(description(candidate.moves)), hypothesis)
        if state.pending or task.drafts:
            raise NoProposal("The tuner is waiting for results: every untried setting is already in flight.")
        if tied := [one.name for one, ties in search.constraints.ties.items() if ties >= MANY_TIES]:
            raise Broken(
                f"The tuner has tried every setting that it may, and no change of {listed(tied)} moved the "
                "score. See that the command uses these values, or allow others with `# tune:` comments."
            )
        raise Broken(
            f"The tuner has tried every setting of {editable.names(state.settings)} that it may. "
            "Widen the range in a `# tune:` comment, or choose another --agent."
        )


def suggestions(task: Task) -> list[str]:
    """The changes that the tuner would make next, for another agent's prompt."""
    search = Search(task)
    search.seed = task.base  # the usual one changes with every experiment, whatever it showed
    return [f"{description([move])}. {_reason(move, search)}" for move in search.single_moves()[:SUGGESTIONS]]


def _check_tunable(task: Task, search: Search) -> None:
    problems = search.space.problems
    if not search.parameters:
        raise Broken(problems[0] if problems else nothing_to_tune(search.space, task.campaign.state.settings))
    for problem in problems:
        task.transcript.add("note", problem)


def _note_unread_messages(task: Task) -> None:
    unread = [message for message in task.campaign.state.messages if not (message.read or message.withdrawn)]
    if unread:
        task.transcript.add(
            "note",
            f"The tuner cannot follow messages, so “{one_line(unread[-1].text, 60)}” stays queued for a "
            "language model. To steer the tuner, reject or revert an idea, or edit a `# tune:` comment.",
        )


def _explanation(candidate: Candidate, search: Search) -> str:
    """Markdown."""
    lines = [f"- {_change(move)} {_reason(move, search)}" for move in candidate.moves]
    return "\n".join(
        [f"Trying, on #{search.history.task.base}:", "", *lines, "", _outlook(candidate, search), ""]
    )


def _reason(move: Move, search: Search) -> str:
    finished = [
        (observation, earlier)
        for observation in search.history.observations
        for earlier in observation.moves
        if observation.finished and earlier.parameter is move.parameter
    ]
    if not finished:
        return _first_reason(move, search)
    observation, last = finished[-1]
    parameter, others = move.parameter, " with other changes" if len(observation.moves) > 1 else ""
    tried = f"#{observation.experiment.id} tried {parameter.written(last.after)}{others}"
    return f"{tried} and {_result(observation)}, so this {_response(move, last)}."


def _change(move: Move) -> str:
    parameter = move.parameter
    what = one_line(purpose(parameter.constant), 100)
    change = f"`{parameter.name}` `{parameter.source}` → `{parameter.written(move.after)}`"
    return f"{change} ({what})." if what else f"{change}."


def _first_reason(move: Move, search: Search) -> str:
    conditions = search.history.task.campaign.state.conditions
    if move.parameter.prior_slope < 0 and move.steps < 0 and conditions and conditions.takes_budget:
        return "Not measured yet. In a short run, whatever buys more steps often wins."
    if move.parameter.importance > 1:
        return "Not measured yet, and such settings tend to matter most."
    return "Not measured yet."


def _result(observation: Observation) -> str:
    if observation.outcome != "scored":
        return observation.outcome
    if not observation.gain:
        return "made no difference"
    return f"{'gained' if observation.gain > 0 else 'lost'} {figure(abs(observation.gain))}"


def _response(move: Move, last: Move) -> str:
    if move.after == last.after:
        return "tries it in another combination"
    if move.parameter.options:
        return "tries another choice"
    onward = move.steps * last.steps > 0
    if last.after == move.before:
        return "goes further" if onward else "looks a little way back"
    if not onward:
        return "goes the other way"
    return "takes a shorter step" if abs(move.steps) < abs(last.steps) else "takes a longer step"


def _outlook(candidate: Candidate, search: Search) -> str:
    source = "Of the settings not yet tried, this one looks the most promising."
    if candidate.tpe_results:
        source = f"This was chosen from {candidate.tpe_results} earlier results on the same constants."
    if sum(observation.outcome == "scored" for observation in search.history.observations) < 3:
        return source
    chance = search.surrogate.probability_of_gain(candidate.moves)
    return f"{source} Its chance of a gain is about {chance:.0%}."
