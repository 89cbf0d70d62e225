"""`autoresearch` with no command, and `watch`."""

import sys
from argparse import Namespace
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from ...campaign.commands import Set, Stop
from ...campaign.settings import CONDITIONS, SETTABLE, changed, flag
from ...campaign.source import Attachment, Offer
from ...campaign.storage.folder import CampaignFolder
from ...campaign.storage.reader import CampaignReader
from ...errors import UsageError, UserError
from ...registry import DEFAULT_AGENT
from ...supervisor.client import CampaignClient
from ..locate import chosen_tag, existing_folder, find_folder
from ..options import given_options, typed_options
from ..sources import failed_to_start, open_source
from .control import send
from .init import ready_workspace


def watch(parsed: Namespace) -> None:
    source = open_source(parsed, parsed.path)
    _require_terminal("`autoresearch history` prints the table")
    if isinstance(source, CampaignReader):
        return _show(_watched(source))
    return _show(Attachment(source, identity=CampaignFolder(Path(parsed.path or ".").resolve()).identity))


def open_or_start(parsed: Namespace) -> None:
    _require_terminal("`autoresearch run` works without one")
    workspace = ready_workspace(parsed)
    tag, options = chosen_tag(parsed, workspace), given_options(parsed, workspace)
    folder = None if parsed.origin else find_folder(workspace, tag)
    campaign = CampaignReader(folder) if folder else None
    if not parsed.origin and (not campaign or (failed_to_start(campaign) and not campaign.alive)):
        from .first_run import FirstRun

        first = FirstRun(parsed, workspace, campaign, partial(_begun, workspace, tag))
        if offer := first.offer():
            return _show(offer)
        if answers := first.set_up():
            from ...tui.setup_screen import open_setup

            if attachment := open_setup(answers):
                return _show(attachment)
            return print("No campaign was started, and your files are as they were.")
    typed = {name: options[name] for name in typed_options(parsed)}
    if campaign and campaign.alive:
        _adjust(campaign, typed)
    elif not campaign or not campaign.state.stopped or campaign.state.stopped.failed or typed:
        campaign = _started(workspace, tag, options, parsed.origin)
    return _show(_attached(campaign))


def _require_terminal(alternative: str) -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError(f"The screen needs a terminal; {alternative}.")


def _show(attachment: Attachment) -> None:
    from ...tui.app import open_screen

    open_screen(attachment)


def _started(
    workspace: Path,
    tag: str | None,
    options: Mapping[str, object],
    origin: str | None,
    inherited: tuple[str, ...] = (),
) -> CampaignReader:
    from ...supervisor.storage.writer import Busy
    from .start import Start

    with suppress(Busy):  # another screen started it at the same moment
        return Start(workspace, tag, options, origin, inherited).detached()
    return CampaignReader(existing_folder(workspace, tag))


def _begun(
    workspace: Path, tag: str | None, options: Mapping[str, object], inherited: tuple[str, ...]
) -> Attachment:
    return _attached(_started(workspace, tag, options, None, inherited))


def _adjust(campaign: CampaignReader, typed: Mapping[str, object]) -> None:
    """Options given to a campaign that is running are applied, or refused; never ignored."""
    different = {
        name: value for name, value in typed.items() if value != getattr(campaign.state.settings, name)
    }
    if not different:
        return
    from ...supervisor.start import require_same_conditions

    require_same_conditions(campaign.state, changed(campaign.state.settings, different))
    if fixed := [flag(name) for name in different if name not in (*SETTABLE, *CONDITIONS)]:
        raise UserError(f"{fixed[0]} cannot change while the campaign runs. Stop it first: autoresearch stop")
    if settable := {name: _as_typed(value) for name, value in different.items() if name in SETTABLE}:
        send(campaign, Set(settable))


def _as_typed(value: object) -> str:
    """As `set` takes it."""
    if isinstance(value, tuple):
        return ", ".join(value) or "none"
    return "none" if value is None else str(value)


def _attached(campaign: CampaignReader) -> Attachment:
    return Attachment(
        campaign,
        CampaignClient(campaign.folder),
        partial(_agent_offers, campaign),
        campaign.folder.identity,
        lambda other: _attached(CampaignReader(other)),
    )


def _watched(campaign: CampaignReader) -> Attachment:
    return Attachment(
        campaign, identity=campaign.folder.identity, open_other=lambda other: _watched(CampaignReader(other))
    )


def _agent_offers(campaign: CampaignReader) -> tuple[Offer, ...]:
    """They depend on the device and the data, so there are none until those are known."""
    from ...agents.offers import available_agents

    state = campaign.state
    found = (
        available_agents(state.conditions)
        if state.conditions and state.settings.agent == DEFAULT_AGENT
        else []
    )
    return tuple(
        Offer(offer.title, offer.detail, partial(_switch_agent, campaign.folder, offer.options))
        for offer in found
    )


def _switch_agent(folder: CampaignFolder, options: Mapping[str, str]) -> Attachment:
    """Switch the agent; where the offer has other conditions too, in a new campaign from the best code."""
    from ...agents.base import make_agent

    campaign = CampaignReader(folder)
    make_agent(changed(campaign.state.settings, options)).check()
    if options.keys() <= {*SETTABLE}:
        send(campaign, Set(dict(options)))
        return _attached(campaign)
    send(campaign, Stop())
    return _attached(_started(folder.workspace, None, options, campaign.state.tag))
