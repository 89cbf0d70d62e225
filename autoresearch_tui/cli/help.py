"""What --help prints: commands and options in groups, and examples."""

import textwrap
from argparse import Action, ArgumentParser, HelpFormatter
from collections.abc import Iterable, Iterator, Mapping

COMMAND_GROUPS = {
    "Start": "init run train prepare doctor",
    "Look": "status history show watch list",
    "Steer": "try say retry approve reject revert undo abort pause resume stop set",
    "Check and use the result": "verify ablate report export sample",
    "Housekeeping": "delete skill completion",
}
# By `dest`. Whatever is in no group comes first, under "Options".
OPTION_GROUPS = {
    "Agent": "agent agent_command model base_url max_cost recipes tune",
    "Runs": "budget data trials timeout workers ray",
    "When to stop": "experiments hours target patience",
    "What is kept": "ask ask_timeout check limit",
    "Your own script": "train_command file metric metric_pattern metric_aggregate goal",
    "Held-out score": "holdout_command holdout_path",
    "Sandbox": "allow_read allow_write allow_env allow_network allow_unsandboxed",
}
FEW_OPTIONS = 12  # so many need no groups
EXAMPLES = {
    "": """
        # In an empty folder: start, and watch it work
        autoresearch
        # Improve your own script for eight hours
        autoresearch --train-command 'python fit.py' --file fit.py --hours 8
        # In the morning
        autoresearch report""",
    "init": "autoresearch init my-night",
    "run": """
        # All night, with no screen
        autoresearch run --agent claude --hours 8 --max-cost 20 --detach
        # Your own script
        autoresearch run --train-command 'python fit.py' --file fit.py --metric acc
        # From an earlier campaign's best, with longer runs
        autoresearch run --from jan4 --budget 600""",
    "train": """
        # The files on disk, in your terminal
        autoresearch train
        # The best code for an hour, keeping what it saves
        autoresearch train best --budget 3600 -o model/""",
    "prepare": "autoresearch prepare --data tinystories",
    "doctor": "autoresearch doctor --agent claude",
    "status": "autoresearch status -C ~/my-night --json",
    "history": """
        autoresearch history --column memory
        # Another tool's table
        autoresearch history results.tsv""",
    "show": "autoresearch show best --diff\nautoresearch show 12 --log",
    "watch": "autoresearch watch ../another-checkout",
    "list": "autoresearch list --json",
    "try": """
        # New values, waiting for the verdict
        autoresearch try LR=0.003 model.depth=6 --wait
        # What you have edited on disk
        autoresearch try -m 'Use GELU'
        # An edited copy, or a patch
        autoresearch try idea.py
        git diff | autoresearch try -""",
    "say": """
        # It holds for every edit
        autoresearch say 'Leave the optimizer alone'
        # An idea for one edit
        autoresearch say --once 'Try a cosine schedule'""",
    "retry": "autoresearch retry 12",
    "approve": "autoresearch approve\nautoresearch approve 12",
    "reject": "autoresearch reject 12",
    "revert": "autoresearch revert 12",
    "undo": "autoresearch undo",
    "abort": "autoresearch abort",
    "pause": "autoresearch pause",
    "resume": "autoresearch resume",
    "stop": "autoresearch stop --tag jan4",
    "set": "autoresearch set ask keep hours 2\nautoresearch set experiments none",
    "verify": """
        autoresearch verify --runs 5
        # Does the gain last in a longer run?
        autoresearch verify --budget 1200""",
    "ablate": "autoresearch ablate\nautoresearch ablate --drop",
    "report": "autoresearch report -o ~/reports",
    "export": """
        autoresearch export --patch | git am
        autoresearch export -o best.py --weights best.safetensors""",
    "sample": "autoresearch sample 'Once upon a time' --tokens 100",
    "delete": "autoresearch delete jan4",
    "skill": "autoresearch skill .claude/skills",
    "completion": """
        # In ~/.bashrc, or with zsh in ~/.zshrc after compinit
        eval "$(autoresearch completion bash)"
        # In config.fish
        autoresearch completion fish | source""",
}


def overview(root: ArgumentParser, summaries: Mapping[str, str]) -> str:
    commands = (
        _section(title, (f"{name:<12}{summaries[name]}" for name in names.split() if name in summaries))
        for title, names in COMMAND_GROUPS.items()
    )
    (_, general), *others = _grouped(root._actions)
    flags = (
        textwrap.fill(
            " ".join(action.option_strings[0] for action in actions),
            76,
            initial_indent=f"{title:<17}",
            subsequent_indent=" " * 17,
            break_on_hyphens=False,
        )
        for title, actions in others
    )
    parts = (
        f"usage: autoresearch [COMMAND] [OPTIONS]\n\n{textwrap.fill(root.description or '', 78)}\n",
        *commands,
        _arguments(root, [("Options", general)]),
        _section("Options of a campaign, which `autoresearch run --help` explains", flags),
        _examples(""),
        "`autoresearch COMMAND --help` says more about each.\n",
    )
    return "\n".join(parts)


def command_help(parser: ArgumentParser) -> str:
    positional = [action for action in parser._actions if not action.option_strings]
    names = (_as_typed(action) for action in positional)
    groups = [("Arguments", [action for action in positional if action.help]), *_grouped(parser._actions)]
    parts = (
        f"usage: {' '.join([parser.prog, *names])} [OPTIONS]\n",
        textwrap.fill(parser.description or "", 78) + "\n",
        _arguments(parser, groups),
        _examples(parser.prog.split()[-1]),
    )
    return "\n".join(parts)


def _as_typed(action: Action) -> str:
    name = str(action.metavar or "|".join(action.choices or ()))
    return f"[{name}]" if action.nargs in ("?", "*") else name + " ..." * (action.nargs == "+")


def _grouped(actions: Iterable[Action]) -> Iterator[tuple[str, list[Action]]]:
    options = {action.dest: action for action in actions if action.option_strings}
    groups = {
        title: [options.pop(name) for name in names.split() if name in options]
        for title, names in (OPTION_GROUPS if len(options) > FEW_OPTIONS else {}).items()
    }
    yield "Options", sorted(options.values(), key=lambda action: action.dest in ("tag", "directory", "help"))
    yield from groups.items()


def _arguments(parser: ArgumentParser, groups: Iterable[tuple[str, list[Action]]]) -> str:
    formatter = HelpFormatter(parser.prog, max_help_position=30)
    for title, actions in groups:
        formatter.start_section(title)
        formatter.add_arguments(actions)
        formatter.end_section()
    return formatter.format_help()


def _examples(command: str) -> str:
    return _section("Examples", textwrap.dedent(EXAMPLES[command]).strip().splitlines())


def _section(title: str, lines: Iterable[str]) -> str:
    return f"{title}:\n" + "".join(f"{textwrap.indent(line, '  ')}\n" for line in lines)
