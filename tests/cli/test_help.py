"""--help, and completion."""

import os
import re
import shlex
import shutil
import subprocess
from importlib import import_module
from pathlib import Path

import pytest

from autoresearch_tui.campaign.settings import OPTIONS, flag
from autoresearch_tui.cli.help import COMMAND_GROUPS, EXAMPLES
from autoresearch_tui.cli.parser import parse, whole_grammar
from tests.support import AUTORESEARCH, REPOSITORY

COMMANDS = [*whole_grammar().commands.choices]


def help_of(capsys, *command):
    with pytest.raises(SystemExit):
        parse([*command, "--help"])
    return capsys.readouterr().out


def test_the_help_has_every_command_and_option_within_80_columns(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    assert sorted(" ".join(COMMAND_GROUPS.values()).split()) == sorted(COMMANDS)
    texts = {name: help_of(capsys, *name.split()) for name in ("", *COMMANDS)}
    assert all(flag(option) in texts[name] for option in OPTIONS for name in ("", "run"))
    assert all(
        f"autoresearch {name}".strip() in text.partition("Examples:")[2] for name, text in texts.items()
    )
    assert [line for text in texts.values() for line in text.splitlines() if len(line) > 80] == []
    reference = (REPOSITORY / "docs/reference.md").read_text()
    assert [name for name in COMMANDS if f"`{name}" not in reference] == []


def test_every_example_parses():
    for name, text in EXAMPLES.items():
        for example in re.findall(r"\bautoresearch\b([^|)\n]*)", text):
            assert parse(shlex.split(example)).command == name or not name


def test_no_argument_is_taken_for_a_setting_of_the_same_name():
    for parser in whole_grammar().commands.choices.values():
        for action in parser._actions:
            assert action.dest not in OPTIONS or flag(action.dest) in action.option_strings


def test_the_folder_and_values_may_come_anywhere():
    assert parse(["status", "-C", "there"]).directory == parse(["-C", "there", "status"]).directory == "there"
    assert parse(["try", "A=1", "-m", "both", "B=2"]).idea == ["A=1", "B=2"]


@pytest.mark.slow
@pytest.mark.parametrize("shell", ["bash", "fish"])
def test_a_shell_completes_commands_values_and_tags(workspace, tmp_path, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    workspace.cli("run", *workspace.options(), "--experiments", 0)
    (program := tmp_path / "autoresearch").write_text(f'#!/bin/sh\nexec {shlex.join(AUTORESEARCH)} "$@"\n')
    program.chmod(0o755)
    script = {
        "fish": 'autoresearch completion fish | source; complete -C "$LINE"',
        "bash": 'eval "$(autoresearch completion bash)"; COMP_LINE=$LINE COMP_POINT=${#LINE}; '
        '_python_argcomplete autoresearch; printf "%s\\n" "${COMPREPLY[@]}"',
    }[shell]

    def completed(line):
        environment = {
            "PATH": f"{tmp_path}:{os.environ['PATH']}",
            "LINE": f"autoresearch {line}",
            "HOME": str(tmp_path),
        }
        output = subprocess.check_output(
            [shell, "-c", script], env=os.environ | environment, text=True, cwd=tmp_path
        )
        return [Path(row.split()[0]).name for row in output.splitlines()]

    assert completed("hist") == ["history"]
    assert completed("run --ask k") == completed("set hours 2 ask k") == ["keep"]
    assert completed("-C work status --tag t") == completed("delete -C work t") == ["test"]
    assert completed("try work/tr") == ["train.py"]


def test_every_subcommand_has_its_handler():
    grammar = whole_grammar()
    for parser in (grammar.root, *grammar.commands.choices.values()):
        module, function = parser.get_default("handler").split(".")
        assert callable(getattr(import_module(f"autoresearch_tui.cli.subcommands.{module}"), function))
