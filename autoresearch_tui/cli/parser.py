"""The command line's grammar. It imports no command, so that each pays only for what it uses."""

import os
from argparse import SUPPRESS, Action, ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NoReturn

from msgspec import inspect

from ..campaign.settings import CONDITIONS, OPTIONS, Settings, described, flag, nearest
from ..errors import UsageError

_METAVARS = {  # otherwise the last word of the option's name
    **dict.fromkeys(("budget", "timeout", "ask_timeout"), "SECONDS"),
    **dict.fromkeys(("experiments", "patience", "workers"), "N"),
    **dict.fromkeys(("file", "allow_read", "allow_write"), "PATH"),
    **dict.fromkeys(("metric", "allow_env"), "NAME"),
    "ask": "WHEN",
    "check": "COMMAND",
    "data": "NAME|PATH",
    "limit": "'NAME<=X'",
    "max_cost": "USD",
    "metric_pattern": "REGEX",
    "ray": "ADDRESS",
    "target": "SCORE",
    "tune": "NAME[=RANGE]",
}
_GRANTS = tuple(name for name in OPTIONS if name.startswith("allow_"))


class _Parser(ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(allow_abbrev=False, add_help=False, **keywords)
        self.summaries: dict[str, str] = {}  # of its commands
        self.add_argument("-C", dest="directory", default=SUPPRESS, metavar="DIR", help="work in this folder")
        self.add_argument("-h", "--help", action="help", help="print this help")

    def format_help(self) -> str:
        from .help import command_help, overview

        return overview(self, self.summaries) if self.summaries else command_help(self)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")

    def _check_value(self, action: Action, value: Any) -> None:
        if action.dest == "command" and action.choices and value not in action.choices:
            raise UsageError(f"There is no command {value!r}. {nearest(value, action.choices)}")
        super()._check_value(action, value)

    def flags(self) -> set[str]:
        return set(self._option_string_actions)

    def takes_value(self, word: str) -> bool:
        return word in self._option_string_actions and self._option_string_actions[word].nargs != 0


class _Version(Action):
    def __call__(self, parser: ArgumentParser, *_: object) -> None:
        from importlib.metadata import version

        print(version("autoresearch-tui"))
        parser.exit()


class _Grammar:
    def __init__(self) -> None:
        self.options = described()
        self.root = _Parser(
            prog="autoresearch",
            description="An agent edits a training script, and each edit is measured, then kept or reverted. "
            "One such line of research is a campaign. With no command, the screen opens on the latest "
            "campaign, or starts one.",
        )
        self.root.set_defaults(handler="screen.open_or_start", tag=None, origin=None, directory=None)
        self.root.add_argument("--version", action=_Version, nargs=0, help="print the version")
        self.commands = self.root.add_subparsers(dest="command", metavar="COMMAND", prog="autoresearch")
        self.add_run_options(self.root)

    def command(self, name: str, handler: str, summary: str, *, tag: bool = True) -> _Parser:
        self.root.summaries[name] = summary
        parser = self.commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        parser.set_defaults(handler=handler)
        if tag:
            parser.add_argument(
                "--tag", default=SUPPRESS, metavar="TAG", help="which campaign (default: the latest)"
            )
        return parser

    def add_run_options(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--tag", default=SUPPRESS, metavar="TAG", help="which campaign; a new one is named for the date"
        )
        parser.add_argument(
            "--from",
            dest="origin",
            metavar="TAG",
            default=SUPPRESS,
            help="start anew from that one's best code",
        )
        self.add_options(parser, OPTIONS)

    def add_options(self, parser: ArgumentParser, names: Iterable[str]) -> None:
        for name in names:
            (kind, summary), default = self.options[name], getattr(Settings(), name)
            how: dict[str, Any] = {"metavar": _METAVARS.get(name, name.rpartition("_")[2].upper())}
            if isinstance(kind, inspect.BoolType) or name == "recipes":
                how = {"action": BooleanOptionalAction}
            elif isinstance(kind, inspect.VarTupleType) or name in ("file", "holdout_path"):
                how["action"] = "append"
            elif isinstance(kind, inspect.LiteralType):
                summary += ": " + ", ".join(map(str, kind.values))
            if default and name != "goal":
                summary += f" (default: {'on' if default is True else default})"
            action = parser.add_argument(flag(name), default=SUPPRESS, help=summary, **how)
            vars(action)["values"] = getattr(kind, "values", ())  # to complete; the settings check them


def _add_work(grammar: _Grammar) -> None:
    init = grammar.command("init", "init.init", "make a workspace from the template", tag=False)
    init.add_argument("folder", nargs="?", default=".", metavar="DIR")
    run = grammar.command(
        "run", "start.run", "start or resume a campaign, with log lines and no screen", tag=False
    )
    run.add_argument("--detach", action="store_true", help="return once it is up")
    grammar.add_run_options(run)
    train = grammar.command("train", "train.train", "train once: the files on disk, or an experiment's code")
    train.add_argument(
        "number", nargs="?", metavar="ID|best", help="its code runs in the sandbox, as in the campaign"
    )
    train.add_argument("-o", "--output", metavar="DIR", help="with an ID, where the files that it saves go")
    grammar.add_options(train, (*CONDITIONS, "timeout", *_GRANTS))
    prepare = grammar.command("prepare", "train.prepare", "fetch and tokenize the data", tag=False)
    grammar.add_options(prepare, ["data"])
    verify = grammar.command("verify", "verify.verify", "measure the gain over the baseline with new seeds")
    verify.add_argument("--runs", type=int, metavar="N", help="of each of the two (default: 3)")
    verify.add_argument(
        "--budget", dest="seconds", type=float, metavar="SECONDS", help="train this long, to see if it lasts"
    )
    ablate = grammar.command("ablate", "verify.ablate", "measure the best without each keep in turn")
    ablate.add_argument("--runs", type=int, metavar="N", help="new seeds for each keep (default: 3)")
    ablate.add_argument("--drop", action="store_true", help="take out the keeps that are worth nothing")
    for parser in (verify, ablate):
        parser.add_argument("--json", action="store_true", help="print JSON")
    doctor = grammar.command("doctor", "doctor.doctor", "check this machine, and say how to fix it")
    grammar.add_options(
        doctor, ("agent", "agent_command", "model", "base_url", "data", "train_command", "file")
    )


def _add_reading(grammar: _Grammar) -> None:
    status = grammar.command("status", "read.status", "what the campaign is doing")
    history = grammar.command("history", "read.history", "every experiment")
    show = grammar.command("show", "read.show", "one experiment, or a log file")
    watch = grammar.command("watch", "screen.watch", "the screen, read-only, also on another tool's campaign")
    report = grammar.command("report", "results.report", "write the report, as HTML and Markdown")
    report.add_argument("-o", "--output", metavar="DIR", help="where to write it")
    history.add_argument("--column", action="append", default=[], metavar="NAME", help="show this metric too")
    show.add_argument("subject", metavar="ID|best|PATH")
    show.add_argument("number", nargs="?", metavar="ID", help="with a PATH, which of its experiments")
    parts = show.add_mutually_exclusive_group()
    for part in ("diff", "log", "transcript"):
        parts.add_argument(f"--{part}", action="store_true", help=f"print its {part}")
    for parser in (history, watch, report):
        parser.add_argument("path", nargs="?", metavar="PATH", help="a campaign, checkout, table or log")
    for parser in (history, show, watch, report):
        grammar.add_options(parser, ("metric", "goal"))
    grammar.add_options(show, ("metric_pattern", "metric_aggregate"))
    for parser in (status, history, show):
        parser.add_argument("--json", action="store_true", help="print JSON")
    export = grammar.command(
        "export", "results.export", "write the best code, the kept changes, or the weights"
    )
    export.add_argument("--patch", action="store_true", help="a patch series for `git am`")
    export.add_argument(
        "-o", "--output", metavar="PATH", help="write it to a file, or several files to a folder"
    )
    export.add_argument("--weights", metavar="FILE", help="write the best model's weights, as safetensors")
    campaigns = grammar.command("list", "campaigns.list_campaigns", "the campaigns, side by side", tag=False)
    campaigns.add_argument("--json", action="store_true", help="print JSON")
    delete = grammar.command("delete", "campaigns.delete", "remove a stopped campaign", tag=False)
    delete.add_argument("name", metavar="TAG")
    delete.add_argument("--yes", action="store_true", help="do not ask first")
    skill = grammar.command("skill", "skill.skill", "print the skill for your coding agent", tag=False)
    skill.add_argument("folder", nargs="?", metavar="DIR", help="install it in this folder of skills")
    shells = grammar.command(
        "completion", "completion.print_script", "print a shell's completion script", tag=False
    )
    shells.add_argument("shell", choices=("bash", "zsh", "fish"))
    sample = grammar.command("sample", "results.sample", "write text with the best model")
    sample.add_argument("prompt", nargs="?", default="")
    sample.add_argument("--tokens", type=int, default=200, metavar="N", help="how much to write")


def _add_control(grammar: _Grammar) -> None:
    def control(name: str, summary: str) -> _Parser:
        return grammar.command(name, "control.control", summary)

    control("pause", "start no more runs; those in flight finish")
    control("resume", "carry on after a pause")
    control("stop", "stop the supervisor now")
    control("undo", "take back the last revert")
    abort = control("abort", "end the current run, and revert its experiment")
    approve = control("approve", "say yes to what is waiting, or keep what the judge reverted")
    approve.add_argument("--overrule", action="store_true", help="keep it even if it was put to you before")
    reject = control("reject", "say no to what is waiting")
    reject.add_argument("-m", "--message", default="", metavar="TEXT", help="tell the agent why")
    for parser in (abort, approve, reject):
        parser.add_argument("number", nargs="?", metavar="ID")
    revert = control("revert", "take a kept experiment out of the best code")
    revert.add_argument(
        "--rewind", action="store_true", help="go back to just before it, dropping later keeps"
    )
    for parser in (revert, control("retry", "try a rejected idea again on top of the best")):
        parser.add_argument("number", metavar="ID")
    say = control("say", "tell the agent something; it stands until withdrawn")
    say.add_argument("words", nargs="*", metavar="TEXT")
    say.add_argument("--withdraw", type=int, metavar="N", help="withdraw message N (`status` lists them)")
    say.add_argument("--once", action="store_true", help="queue it as the idea for one edit")
    idea = grammar.command("try", "try_edit.try_edit", "try your own edit on top of the best")
    idea.add_argument(
        "idea",
        nargs="*",
        metavar="NAME=VALUE ... | FILE | PATCH",
        help="new values, an edited copy of an editable file, or a patch "
        "(- reads one from stdin); with none, your edits on disk",
    )
    idea.add_argument("-m", "--message", default="", metavar="TEXT", help="its name in the history")
    idea.add_argument(
        "--wait", action="store_true", help="wait for the verdict; with no supervisor, run it here"
    )
    idea.add_argument("--force", action="store_true", help="run it even if it changes a seed or locked code")
    idea.add_argument("--json", action="store_true", help="print its row of the history, as JSON")
    options = control("set", "change the agent, model, limits or --ask of a campaign")
    options.add_argument("pairs", nargs="+", metavar="OPTION VALUE")


def _as_pair(word: str) -> list[str]:
    """For `set`, an option may be written as it is for `run`: --ask keep, --ask=keep, --no-trials."""
    option, equals, value = word.partition("=")
    if word in ("--trials", "--no-trials", "--recipes", "--no-recipes"):
        return [word.rpartition("-")[2], str(not word.startswith("--no-"))]
    return [option[2:], *([value] if equals else [])] if option in map(flag, OPTIONS) else [word]


def whole_grammar() -> _Grammar:
    grammar = _Grammar()
    for add in (_add_work, _add_reading, _add_control):
        add(grammar)
    return grammar


def parse(arguments: list[str]) -> Namespace:
    grammar = whole_grammar()
    if "_ARGCOMPLETE" in os.environ:
        from .completion import complete

        complete(grammar.root)
    place = _place_of_command(grammar, arguments)
    name = "" if place is None else arguments[place]
    parser = grammar.commands.choices.get(name, grammar.root)
    if name == "set" and place is not None:
        arguments[place + 1 :] = (part for word in arguments[place + 1 :] for part in _as_pair(word))
    known = grammar.root.flags().union(*(each.flags() for each in grammar.commands.choices.values()))
    for word in arguments[: arguments.index("--") if "--" in arguments else None]:
        if word.startswith("--") and " " not in word and (option := word.partition("=")[0]) not in known:
            raise UsageError(f"There is no option {option}. {nearest(option, parser.flags())}")
    parsed, rest = grammar.root.parse_known_args(arguments)
    if name == "try" and not any(word.startswith("-") for word in rest):  # values after an option
        parsed.idea, rest = parsed.idea + rest, []
    # An option of the plain `autoresearch` parses before any command, also one that would ignore it.
    foreign = grammar.root.flags() - parser.flags() - {"--tag"}
    rest += [word for word in arguments[: place or 0] if word.partition("=")[0] in foreign]
    if rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return parsed


def _place_of_command(grammar: _Grammar, arguments: list[str]) -> int | None:
    """A word that follows an option is its value, as in `--tag status`."""
    for place, (before, word) in enumerate(pairwise(["", *arguments])):
        if word in grammar.commands.choices and not grammar.root.takes_value(before):
            return place
    return None
