"""Makes the README's picture from a real campaign.

    python docs/screenshot.py WORKSPACE_OR_CAMPAIGN [--keys j j] [--size 132x38] [--output docs/screen.svg]

On a campaign that is running, it waits until an idea's full run is past halfway. Nothing is changed.
"""

import argparse
import asyncio
import os
import re
import tempfile
import time
from pathlib import Path

from autoresearch_tui.campaign.source import Attachment
from autoresearch_tui.campaign.storage.folder import CampaignFolder, campaigns
from autoresearch_tui.campaign.storage.reader import CampaignReader
from autoresearch_tui.errors import UserError
from autoresearch_tui.supervisor.client import CampaignClient
from autoresearch_tui.tui.app import Autoresearch

PATIENCE = 900  # seconds
_TEXT = re.compile(
    r'<text class="(?P<style>[^"]+)" x="(?P<x>[\d.]+)" y="(?P<y>[\d.]+)" textLength="(?P<width>[\d.]+)"'
    r"[^>]*>(?P<words>[^<\n]+)</text>"
)


def is_mid_run(campaign: CampaignReader) -> bool:
    for number, run in campaign.state.in_flight.items():
        experiment = campaign.state.experiments[number]
        steps = campaign.steps(experiment, run)
        if experiment.status == "pending" and run.kind != "trial" and steps:
            return 0.55 < (steps[-1].progress or 0) < 0.85
    return False


def wait_for_a_run(campaign: CampaignReader) -> None:
    deadline = time.monotonic() + PATIENCE
    while campaign.alive and not is_mid_run(campaign) and time.monotonic() < deadline:
        time.sleep(0.3)
        campaign.refresh()


async def picture(campaign: CampaignReader, size: tuple[int, int], keys: list[str]) -> str:
    app = Autoresearch(Attachment(campaign, CampaignClient(campaign.folder)))
    async with app.run_test(size=size) as pilot:
        await pilot.press(*keys)
        await pilot.pause(0.3)
        await app.workers.wait_for_complete()
        await pilot.pause()
        return app.export_screenshot()


def pinned(svg: str) -> str:
    """Each character gets its own place, so that charts line up in any font, and no font is fetched."""

    def pin(text: re.Match[str]) -> str:
        characters = re.findall(r"&#?\w+;|.", text["words"])
        left, cell = float(text["x"]), float(text["width"]) / len(characters)
        placed = (
            f'<tspan x="{left + cell * index:.1f}">{character}</tspan>'
            for index, character in enumerate(characters)
            if character != "&#160;"
        )
        return f'<text class="{text["style"]}" y="{text["y"]}">{"".join(placed)}</text>'

    return _TEXT.sub(pin, re.sub(r"@font-face\s*{.*?}", "", svg, flags=re.DOTALL))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("path", type=Path)
    parser.add_argument("--keys", nargs="*", default=[], help="keys to press first")
    parser.add_argument("--size", default="132x38")
    parser.add_argument("--output", type=Path, default=Path(__file__).with_name("screen.svg"))
    options = parser.parse_args()
    path, (width, height) = options.path.resolve(), map(int, options.size.split("x"))
    try:
        campaign = CampaignReader(next(iter(campaigns(path)), CampaignFolder(path)))
    except UserError as error:
        parser.error(str(error))
    wait_for_a_run(campaign)
    with tempfile.TemporaryDirectory() as cache:  # the default theme, whatever this user has chosen
        os.environ.update(
            AUTORESEARCH_CACHE=cache, COLORFGBG="", COLORTERM="truecolor", TERM="xterm-256color"
        )
        os.environ.pop("NO_COLOR", None)
        svg = asyncio.run(picture(campaign, (width, height), options.keys))
    options.output.write_text(pinned(svg), encoding="utf-8")


if __name__ == "__main__":
    main()
