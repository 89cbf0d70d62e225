"""`verify`: measures the campaign's gain with seeds that no verdict used."""

import sys
import time
from argparse import Namespace
from contextlib import suppress
from dataclasses import asdict

import msgspec

from ..campaign.commands import Verify
from ..campaign.reader import CampaignReader
from ..errors import UsageError, UserError
from ..judge.headline import headline, verification_run
from ..judge.holdout import holdout
from ..summary import describe_gain, describe_holdout
from ..supervisor.client import CampaignClient
from ..supervisor.loop import supervise
from ..supervisor.writer import Busy, writing
from .locate import require_folder


def verify(parsed: Namespace) -> None:
    if parsed.runs is not None and parsed.runs < 2:
        raise UsageError("--runs must be at least 2: one pair of runs gives no interval.")
    campaign = CampaignReader(require_folder(parsed))
    state = campaign.state
    reply = CampaignClient(campaign.folder, campaign).send(Verify(parsed.runs))
    if not reply.ok:
        raise UserError(reply.message)
    print(reply.message, file=sys.stderr, flush=True)
    best = state.best_id
    if not campaign.alive:
        with suppress(Busy), writing(campaign.folder) as writer:
            supervise(writer, verify_only=True)
    campaign.refresh()
    while campaign.alive and verification_run(state, state.pairs_asked):
        time.sleep(0.1)
        campaign.refresh()
    if state.best_id != best:
        raise UserError(f"#{state.best_id} became the best meanwhile. Pause the campaign, and verify again.")
    if verification_run(state, state.pairs_asked) or not (found := headline(state)):
        raise UserError("Too few verification runs gave a score. `autoresearch show 0` lists the baseline's.")
    if parsed.json:
        facts = asdict(found) | ({"holdout": holdout(state)} if state.settings.holdout_command else {})
        print(msgspec.json.format(msgspec.json.encode(facts)).decode())
        return
    print(describe_gain(state))
    if held_out := describe_holdout(state):
        print(f"Held out: {held_out}")
