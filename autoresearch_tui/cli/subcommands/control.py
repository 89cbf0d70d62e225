"""The subcommands that send a command to the campaign, as the screen's keys do."""

from argparse import Namespace

from ...campaign import commands as c
from ...campaign.preconditions import last_revert
from ...campaign.settings import SETTABLE, Settings, changed, flag
from ...campaign.state import Experiment, State
from ...campaign.storage.reader import CampaignReader
from ...errors import UsageError, UserError
from ...supervisor.client import CampaignClient
from ...text import clean
from ..locate import experiment_number, require_folder

NO_SUPERVISOR = "No supervisor is running; `autoresearch run --detach` starts one."


def send(campaign: CampaignReader, command: c.Command) -> c.Reply:
    """A refusal is an error."""
    reply = CampaignClient(campaign.folder, campaign).send(command)
    if not reply.ok:
        raise UserError(reply.message)
    return reply


def control(parsed: Namespace) -> None:
    campaign = CampaignReader(require_folder(parsed))
    command = _command(parsed, campaign.state)
    print(clean(send(campaign, command).message))
    if not campaign.alive and not isinstance(command, c.Stop | c.Pause):
        print(NO_SUPERVISOR)


def _command(parsed: Namespace, state: State) -> c.Command:
    match parsed.command:
        case "abort":
            running = [state.experiments[number] for number in state.in_flight]
            ideas = [
                experiment
                for experiment in state.undecided()
                if experiment.kind == "idea" and running and not experiment.question
            ]
            return c.Abort(_named_or_only(parsed, state, ideas or running, "running").id)
        case "approve":
            experiment = _named_or_only(parsed, state, state.waiting(), "waiting for approval")
            # For one that was ever put to the user, a plain `approve` may be a late answer.
            unasked = (
                experiment.status == "reverted"
                and experiment.by == "judge"
                and not experiment.may_run
                and not state.waiting()
            )
            return c.Approve(experiment.id, experiment.code.commit, overrule=parsed.overrule or unasked)
        case "reject":
            return c.Reject(
                _named_or_only(parsed, state, state.waiting(), "waiting for approval").id, parsed.message
            )
        case "revert":
            return c.Revert(experiment_number(parsed.number), parsed.rewind)
        case "retry":
            return c.Retry(experiment_number(parsed.number))
        case "undo":
            return c.Undo(last_revert(state).id)
        case "say":
            return _say(parsed)
        case "set":
            return _set(parsed.pairs)
    return {"pause": c.Pause, "resume": c.Resume, "stop": c.Stop}[parsed.command]()


def _named_or_only(parsed: Namespace, state: State, candidates: list[Experiment], doing: str) -> Experiment:
    if parsed.number is not None:
        return state.experiment(experiment_number(parsed.number))
    if not candidates:
        raise UserError(f"Nothing is {doing}.")
    if len(candidates) > 1:
        names = ", ".join(f"#{experiment.id}" for experiment in candidates)
        raise UsageError(f"{names} are {doing}. Name one: autoresearch {parsed.command} ID")
    return candidates[0]


def _say(parsed: Namespace) -> c.Command:
    if bool(parsed.words) == (parsed.withdraw is not None):
        raise UsageError("Give either the text of a message or --withdraw N.")
    if parsed.once and not parsed.words:
        raise UsageError("--once and --withdraw do not go together.")
    text = clean(" ".join(parsed.words))
    return c.Say(text, parsed.once) if parsed.words else c.Withdraw(parsed.withdraw)


def _set(words: list[str]) -> c.Set:
    if len(words) % 2:
        raise UsageError(
            f"`set` takes an option and its value. The options: {', '.join(map(flag, SETTABLE))}."
        )
    options = {name.replace("-", "_"): value for name, value in zip(words[::2], words[1::2], strict=True)}
    changed(Settings(), options)  # a mistyped name or value is wrong use, and never reaches the campaign
    return c.Set(options)
