"""A user in front of the screen, under Pilot."""

import asyncio
import time
from contextlib import asynccontextmanager

from autoresearch_tui.campaign.source import Attachment
from autoresearch_tui.campaign.storage.reader import CampaignReader
from autoresearch_tui.supervisor.client import CampaignClient
from autoresearch_tui.tui.app import Autoresearch


class ScreenDriver:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def lines(self):
        return [strip.text for strip in self.app.screen._compositor.render_strips()]

    @property
    def text(self):
        return "\n".join(self.lines)

    def pane(self, name):
        region = self.app.main_screen.query_one(f"#{name}").region
        return "\n".join(line[region.x : region.right] for line in self.lines[region.y : region.bottom])

    async def press(self, *keys):
        await self.pilot.press(*keys)

    async def type(self, text):
        await self.press(*("space" if letter == " " else letter for letter in text))

    async def click(self, words, times=1):
        await self.sees(words)
        y, line = next((y, line) for y, line in enumerate(self.lines) if words in line)
        await self.pilot.click(offset=(line.index(words), y), times=times)

    async def until(self, condition):
        deadline = time.monotonic() + 90
        while not condition():
            assert time.monotonic() < deadline, self.text
            await asyncio.sleep(0.02)

    async def sees(self, *phrases, pane=None):
        await self.until(
            lambda: all(phrase in (self.pane(pane) if pane else self.text) for phrase in phrases)
        )

    async def sees_no(self, phrase, pane=None):
        await self.until(lambda: phrase not in (self.pane(pane) if pane else self.text))

    async def select(self, number):
        await self.press("4", "g")
        while self.app.main_screen.view.selected > number:
            await self.press("j")


@asynccontextmanager
async def opened(attachment, size=(120, 36)):
    async with Autoresearch(attachment).run_test(size=size) as pilot:
        yield ScreenDriver(pilot)


def controlling(folder, **more):
    return Attachment(CampaignReader(folder), CampaignClient(folder), **more)


def watching(folder, **more):
    return Attachment(CampaignReader(folder), **more)
