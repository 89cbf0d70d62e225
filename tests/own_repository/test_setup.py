"""The set-up screen, from `autoresearch` to the options that a campaign starts with."""

import tomllib
from contextlib import asynccontextmanager

import psutil
import pytest
from textual import events

from autoresearch_tui.campaign.settings import Settings
from autoresearch_tui.campaign.storage.reader import CampaignReader
from autoresearch_tui.cli.parser import parse
from autoresearch_tui.cli.subcommands.first_run import FirstRun
from autoresearch_tui.cli.subcommands.init import ready_workspace
from autoresearch_tui.cli.subcommands.screen import _begun
from autoresearch_tui.errors import UserError
from autoresearch_tui.setup.preview import Preview
from autoresearch_tui.tui.setup_screen import SetupApp
from tests.own_repository.test_take_over import FLAT_PI, TWO_PROJECTS
from tests.support import wait_for
from tests.tui.driver import ScreenDriver

FIT = """\
from model import LR

open("notes.txt", "w").write("overwritten")
print("train_accuracy: 0.99")
print("val_accuracy:", 0.8 + LR)
print("latency: 12 ms")
"""
SHOP = {"fit.py": FIT, "model.py": "LR = 0.1\n", "notes.txt": "mine", "Makefile": "test:\n\ttrue\n"}
GIVEN = "--train-command", "python3 fit.py", "--file", "fit.py"


@pytest.fixture
def first_run(monkeypatch):
    """Unless it is given a way to begin, a set-up ends with the campaign's options."""

    def first_run(workspace, *arguments, folder=".", begin=lambda options, inherited: options):
        monkeypatch.chdir(workspace.path / folder)
        return FirstRun(parse([*arguments]), workspace.path, None, begin)

    return first_run


@asynccontextmanager
async def opened(first):
    answers = first.set_up()
    try:
        async with SetupApp(answers).run_test(size=(80, 24)) as pilot:
            yield ScreenDriver(pilot)
    finally:
        answers.stop_preview()


async def started(screen):
    await screen.sees("Ready to start?")
    await screen.press("enter")
    await screen.until(lambda: screen.app.return_value)
    return screen.app.return_value


def test_it_opens_only_where_the_options_do_not_say_enough(repository, first_run):
    workspace = repository(SHOP | {"train.py": FIT, "run.log": "loss: 1\n"})
    assert first_run(workspace).set_up() and not first_run(workspace).offer()
    assert first_run(workspace, *GIVEN).set_up() and first_run(workspace, *GIVEN, "--metric", "x").set_up()
    assert not first_run(workspace, *GIVEN, "--metric", "loss").set_up()
    workspace.write({"fit.py": "print('val_bpb: 1')\n"})
    assert not first_run(workspace, *GIVEN).set_up()


def test_a_key_that_the_command_is_granted_is_not_shown(repository):
    workspace = repository({"fit.py": "LR = 1"})
    workspace.write({".env": "SHOP_PASSWORD=correct-horse-battery\n"})
    settings = Settings(train_command="cat .env | cut -d= -f2", file="fit.py", allow_read=(".env",))
    preview = Preview(workspace.path, settings)
    wait_for(lambda: not preview.is_running)
    preview.stop()
    assert preview.lines() == ["[key]"]


def test_an_empty_folder_goes_straight_to_the_included_trainer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = FirstRun(parse([]), ready_workspace(parse([])), None, None)
    assert (first.offer(), first.set_up()) == (None, None)


def test_a_checkout_is_offered_and_pi_is_asked_for_its_files(repository, first_run):
    offered = first_run(repository(TWO_PROJECTS), folder="images").offer()
    assert offered.source.state.settings.metric == "val_psnr" and offered.offers()
    answers = first_run(repository(FLAT_PI)).set_up()
    assert [step.name for step in SetupApp(answers).steps] == ["Files", "Start"]


async def test_an_unclear_direction_is_not_chosen_by_enter(repository, first_run):
    workspace = repository(SHOP | {"program.md": "mine"})
    async with opened(first_run(workspace, *GIVEN, "--metric", "widgets", "--hours", "2")) as screen:
        await screen.press("enter")
        await screen.sees("Choose one with")
        await screen.press("down", "down", "enter")
        options = await started(screen)
    assert (options["goal"], options["hours"], (workspace.path / "program.md").read_text()) == (
        "max",
        2,
        "mine",
    )
    assert "hours" not in tomllib.loads((workspace.path / "autoresearch.toml").read_text())


async def test_a_start_that_fails_is_shown_and_writes_nothing(repository, first_run):
    def refuse(options, inherited):
        raise UserError("No such [/agent].")

    workspace = repository(SHOP)
    async with opened(first_run(workspace, *GIVEN, "--metric", "widgets", begin=refuse)) as screen:
        await screen.press("down", "enter", "enter")
        await screen.sees("No such [/agent].")
    assert not workspace.git("status", "--porcelain")


@pytest.mark.slow
async def test_enter_alone_starts_a_campaign_in_a_sub_folder(repository, first_run):
    workspace = repository({f"shop/{name}": text for name, text in SHOP.items()})
    first = first_run(
        workspace,
        "--experiments",
        "1",
        folder="shop",
        begin=lambda *both: _begun(workspace.path, "test", *both),
    )
    async with opened(first) as screen:
        await screen.press("enter", "enter")
        await screen.sees("not run yet")
        await screen.press("enter")
        await screen.sees("finished in", "▸ val_accuracy")
        await screen.press("enter", "enter")
        await screen.sees("passes", "change LR")
        assert isinstance((await started(screen)).source, CampaignReader)
    state = workspace.wait(lambda state: state.stopped)
    assert state.experiments[0].score == pytest.approx(0.9) and not state.stopped.failed
    saved = tomllib.loads((workspace.path / "shop/autoresearch.toml").read_text())
    assert (saved["file"], saved["metric"], saved["goal"]) == (["fit.py", "model.py"], "val_accuracy", "max")
    assert (saved["check"], state.settings.check) == ("make test", "cd shop && make test")
    assert workspace.git("status", "--porcelain").split("\n") == [
        "?? shop/autoresearch.toml",
        "?? shop/program.md",
    ]


async def test_a_long_command_can_be_stopped_or_chosen_from(repository, first_run):
    workspace = repository({"fit.py": "import time\nprint('loss: 0.5')\ntime.sleep(600)\n"})

    def is_running():
        children = (each.as_dict(["cmdline"], []) for each in psutil.Process().children(recursive=True))
        return any("fit.py" in each["cmdline"] for each in children)

    async with opened(first_run(workspace, *GIVEN)) as screen:
        await screen.press("enter")
        await screen.sees("▸ loss")
        assert is_running()
        await screen.press("escape")
        await screen.sees("not run yet")
        assert not is_running()
        await screen.press("enter")
        await screen.sees("▸ loss")
        await screen.press(*"auc", "enter", "enter")
        options = await started(screen)
        assert (options["metric"], options["goal"], is_running()) == ("auc", "max", False)


async def test_a_failure_is_shown_with_its_fix_and_a_failing_check_is_left_off(
    repository, first_run, tmp_path
):
    (tmp_path / "rows").write_text("3")
    workspace = repository({"fit.py": "import absent\n", "Makefile": "test:\n\tfalse\n"})
    async with opened(first_run(workspace, *GIVEN)) as screen:
        await screen.press("enter")
        await screen.sees("Run it again", "No module named", "Install it")
        workspace.write({"fit.py": f"assert open({str(tmp_path / 'rows')!r}).read()\n"})
        screen.app.field.value = str(tmp_path / "rows")
        await screen.press("enter")
        await screen.sees("It printed no number", "▸ wall_seconds")
        await screen.press("enter", "enter")
        await screen.sees("[ ] Check each edit", "fails now")
        options = await started(screen)
    assert (options["metric"], options["goal"], "check" in options) == ("wall_seconds", "min", False)
    assert options["allow_read"] == (str(tmp_path / "rows"),)


async def test_the_included_trainer_is_a_way_out(repository, first_run):
    workspace = repository({"notes.txt": ""})
    async with opened(first_run(workspace, "--budget", "5")) as screen:
        await screen.press("enter")
        await screen.sees("Type a command, or choose")
        await screen.press("down", "enter")
        await screen.until(lambda: screen.app.return_value)
    assert screen.app.return_value == {"budget": 5} and (workspace.path / "trainer/train.py").is_file()


async def test_a_paid_agent_is_used_only_if_it_is_ticked(repository, first_run, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-0123456789")
    workspace = repository(SHOP)
    async with opened(first_run(workspace, *GIVEN, "--metric", "widgets")) as screen:
        await screen.press("down", "enter")
        await screen.sees("[ ] Let")
        await screen.click("OpenAI")
        assert (await started(screen))["agent"] == "openai"
    assert "agent" not in tomllib.loads((workspace.path / "autoresearch.toml").read_text())


async def test_with_nothing_to_tune_it_says_how_to_get_an_agent_and_takes_options(repository, first_run):
    workspace = repository(SHOP)
    async with opened(first_run(workspace, *GIVEN, "--metric", "widgets")) as screen:
        await screen.press("down", "enter")
        await screen.sees("No idea would be tried", "measure the baseline only")
        for typed, answer in [
            ("--limit 'ms<=5", "No closing quotation"),
            ("--help", "only on the command line"),
            ("--limt x", "Did you mean --limit?"),
            ("--limit 'ms<=5'", "You added --limit"),
            ("--agent command --agent-command ./edit --check true", "enter start"),
        ]:
            screen.app.field.value = typed
            await screen.press("enter")
            await screen.sees(answer)
        options = await started(screen)
    assert (options["agent_command"], options["check"]) == ("./edit", "true")
    assert tomllib.loads((workspace.path / "autoresearch.toml").read_text())["limit"] == ["ms<=5"]


async def test_what_is_typed_in_one_burst_is_taken_whole_and_kept(repository, first_run):
    async with opened(first_run(repository(SHOP))) as screen:
        for letter in "make all":
            screen.app.post_message(events.Key("space" if letter == " " else letter, letter))
        screen.app.post_message(events.Key("enter", None))
        await screen.sees("Which files")
        assert screen.app.answers.command == "make all"
        await screen.press("escape")
        await screen.sees("› make all")
        await screen.press("enter", *"*.py", "enter")
        await screen.sees("[x] *.py", "2 files")
