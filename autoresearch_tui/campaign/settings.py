"""The options of a campaign. The command line, autoresearch.toml and `set` all come from this table."""

import math
import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import msgspec
import msgspec.inspect
from msgspec import Meta

from ..errors import UsageError
from ..redact import HIDDEN, redact
from ..registry import AGENTS, DEFAULT_AGENT, AgentKind
from ..text import clean

if TYPE_CHECKING:
    AgentName = str
else:
    AgentName = Literal[*AGENTS]
Ask = Literal["never", "keep", "always"]
Goal = Literal["min", "max"]
Aggregate = Literal["last", "median", "mean", "min", "max"]
Positive = Annotated[float, Meta(gt=0)]
Count = Annotated[int, Meta(ge=0)]
AtLeastOne = Annotated[int, Meta(ge=1)]
Dollars = Annotated[float, Meta(ge=0)]

SETTINGS_FILE = "autoresearch.toml"
TEMPLATE_SCRIPT = "trainer/train.py"
HARNESS = "trainer/harness"
PROGRAM = "program.md"
ORDERS = (PROGRAM, ".auto/prompt.md", "autoresearch.md")  # the last two are pi-autoresearch's
ROOM_FOR_RECIPES = 20  # with fewer --experiments, they would leave a model few ideas or none


class Limit(NamedTuple):
    """A --limit: a bound on one of a run's metrics."""

    name: str
    sign: str  # <= or >=
    bound: float

    def __str__(self) -> str:
        return f"{self.name}{self.sign}{self.bound:.12g}"

    def allows(self, value: float) -> bool:
        return value <= self.bound if self.sign == "<=" else value >= self.bound


def _parse_limit(text: str) -> Limit:
    if not (found := re.fullmatch(r"\s*([^<>=\s][^<>=]*?)\s*([<>]=)\s*(\S.*)", text)):
        raise UsageError(f"--limit cannot be {text!r}: write 'NAME<=NUMBER' or 'NAME>=NUMBER', in quotes.")
    try:
        bound = float(found[3])
    except ValueError:
        bound = math.nan
    if not math.isfinite(bound):
        raise UsageError(
            f"--limit cannot be {text!r}: expected a plain number, in the unit that the baseline prints."
        )
    return Limit(found[1], found[2], bound)


def _help(text: str) -> Meta:
    return Meta(description=text)


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    agent: Annotated[AgentName, _help("who proposes the edits")] = DEFAULT_AGENT
    agent_command: Annotated[str | None, _help("the command of --agent command or acp")] = None
    model: Annotated[str | None, _help("the language model")] = None
    base_url: Annotated[str | None, _help("an OpenAI-compatible server")] = None
    budget: Annotated[Positive | None, _help("seconds of training a run (default: by device)")] = None
    data: Annotated[str | None, _help("climbmix, tinystories, starter, a path or hf:OWNER/NAME")] = None
    experiments: Annotated[Count | None, _help("stop once this many ideas are decided")] = None
    hours: Annotated[Positive | None, _help("stop this many hours from now")] = None
    target: Annotated[float | None, _help("stop once the best has this score, or a better one")] = None
    patience: Annotated[AtLeastOne | None, _help("stop after this many ideas in a row with no keep")] = None
    max_cost: Annotated[Dollars, _help("dollars a campaign, after which the tuner carries on")] = 25.0
    ask: Annotated[Ask, _help("wait for approval before a keep, or before each run too")] = "never"
    ask_timeout: Annotated[Positive, _help("seconds until an unanswered keep falls to the judge")] = 600.0
    trials: Annotated[bool, _help("give each idea a short run first")] = True
    recipes: Annotated[bool | None, _help("try known improvements first (default: by agent)")] = None
    tune: Annotated[tuple[str, ...], _help("a value that the tuner may change; may be repeated")] = ()
    allow_unsandboxed: Annotated[bool, _help("run a language model's code where no sandbox works")] = False
    allow_read: Annotated[tuple[str, ...], _help("a further path that runs may read")] = ()
    allow_write: Annotated[tuple[str, ...], _help("a further path that runs may write")] = ()
    allow_env: Annotated[tuple[str, ...], _help("a further environment variable that runs get")] = ()
    allow_network: Annotated[bool, _help("let runs use the network")] = False
    train_command: Annotated[str | None, _help("run your own script with this command")] = None
    file: Annotated[str | tuple[str, ...], _help("a file, folder or glob that agents edit")] = TEMPLATE_SCRIPT
    metric: Annotated[str, _help("the score's name in the output, or wall_seconds")] = "val_bpb"
    metric_pattern: Annotated[str | None, _help("a regular expression whose group is the score")] = None
    metric_aggregate: Annotated[Aggregate | None, _help("what to take of a score printed many times")] = None
    timeout: Annotated[Positive | None, _help("seconds that a run may take (default: by the baseline)")] = (
        None
    )
    goal: Annotated[Goal, _help("which way is better (default: by its name)")] = "min"
    holdout_command: Annotated[str | None, _help("prints the metric on held-out data, after training")] = None
    holdout_path: Annotated[str | tuple[str, ...], _help("data that only --holdout-command may read")] = ()
    check: Annotated[str | None, _help("a command that must exit 0 before an edit is measured")] = None
    limit: Annotated[tuple[str, ...], _help("a bound that a keep's run must meet; may be repeated")] = ()
    workers: Annotated[int, Meta(ge=1, le=256), _help("experiments at once, one a device")] = 1
    ray: Annotated[str | None, _help("the address of a Ray cluster to run on")] = None

    @property
    def agent_kind(self) -> AgentKind:
        return AGENTS[self.agent]

    @property
    def patterns(self) -> tuple[str, ...]:
        """Each --file. A single one is stored as text."""
        return (self.file,) if isinstance(self.file, str) else self.file

    @property
    def held_out(self) -> tuple[str, ...]:
        """Each --holdout-path."""
        return (self.holdout_path,) if isinstance(self.holdout_path, str) else self.holdout_path

    @property
    def limits(self) -> list[Limit]:
        return [_parse_limit(text) for text in self.limit]

    def is_held_out(self, path: str) -> bool:
        return any(f"{path}/".startswith(f"{name}/") for name in self.held_out)

    @property
    def tries_recipes(self) -> bool:
        """By default not for the user's own command, which expects the script as they wrote it."""
        if self.recipes is not None:
            return self.recipes
        has_room = self.experiments is None or self.experiments >= ROOM_FOR_RECIPES
        return self.agent == DEFAULT_AGENT or (self.agent_kind.language_model and has_room)

    @property
    def times_command(self) -> bool:
        """True where the score is the time that the command takes."""
        return self.metric == "wall_seconds" and not self.metric_pattern

    @property
    def own_script(self) -> bool:
        """True where the user's script, not our harness, keeps the clock and reports the score."""
        return self.train_command is not None


OPTIONS = Settings.__struct_fields__
CONDITIONS = (
    "budget",
    "data",
    "train_command",
    "file",
    "metric",
    "metric_pattern",
    "metric_aggregate",
    "goal",
)  # changing one takes a new campaign
_RUN_COMMANDS = ("train_command", "check")
AGENT_OPTIONS = ("agent", "agent_command", "model", "base_url")
ENDINGS = ("experiments", "hours", "target", "patience")  # reaching one stops the campaign
SETTABLE = (
    *AGENT_OPTIONS,
    *ENDINGS,
    "limit",
    "timeout",
    "max_cost",
    "ask",
    "ask_timeout",
    "trials",
    "recipes",
)
# What is run, edited and measured. The rest says who proposes, for how long and where.
PROJECT_OPTIONS = (
    *CONDITIONS,
    "check",
    "limit",
    "target",
    "tune",
    "timeout",
    "holdout_command",
    "holdout_path",
)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def nearest(word: str, valid: Iterable[str]) -> str:
    """A hint that names the valid word closest to a mistyped one, or a short list if none is close."""
    from difflib import get_close_matches

    choices = list(valid)
    close = get_close_matches(word, choices, n=1, cutoff=0.6 if len(choices) <= 30 else 0)
    return f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(choices)}."


def changed(settings: Settings, options: Mapping[str, object]) -> Settings:
    """The settings with these options applied; values may be text, as typed."""
    values = msgspec.structs.asdict(settings)
    for name, value in options.items():
        values[name] = _checked(name, value)
    return Settings(**values)


def reconfigured(settings: Settings, options: Mapping[str, object]) -> Settings:
    """The settings with these options. One agent's model means nothing to another, so it is dropped."""
    switched = options.get("agent", settings.agent) != settings.agent
    forgotten = {"model": None} if switched and settings.agent_kind.language_model else {}
    return changed(settings, {**forgotten, **options})


def _checked(name: str, value: object) -> object:
    if name not in OPTIONS:
        raise UsageError(f"There is no option {name!r}. {nearest(name, OPTIONS)}")
    if value == "none" and getattr(Settings(), name) is None:
        return None
    if name == "limit" and value in ("none", ["none"]):
        return ()
    if name == "limit" and isinstance(value, str):
        value = value.split(",")
    try:
        checked = getattr(msgspec.convert({name: value}, Settings, strict=False), name)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise UsageError(f"{flag(name)} cannot be {value!r}: {_expectation(name, error)}.") from None
    if isinstance(checked, float) and not math.isfinite(checked):
        raise UsageError(f"{flag(name)} cannot be {value!r}: expected a finite number.")
    if isinstance(checked, str):
        _check_text(name, checked)
    if name == "limit":
        _check_text(name, " ".join(checked))
        return tuple(dict.fromkeys(str(_parse_limit(text)) for text in checked))
    if name == "file" and isinstance(checked, tuple):
        if not checked:
            raise UsageError("--file cannot be an empty list: agents need a file to edit.")
        patterns = tuple(_checked(name, pattern) for pattern in dict.fromkeys(checked))
        return patterns if patterns[1:] else patterns[0]
    return checked


def _check_text(name: str, text: str) -> None:
    if name == "metric_pattern":
        try:
            re.compile(text)
        except (re.error, OverflowError) as error:
            raise UsageError(f"--metric-pattern is no regular expression: {error}.") from None
    if name == "check":
        _check_command(text)
    if name == "base_url" and ("?" in text or "@" in "".join(text.split("/")[:3])):
        raise UsageError("--base-url is stored with the campaign, so put the key in OPENAI_API_KEY instead.")
    if (shown := redact(text)) != text:
        named = re.search(rf"\b([A-Z_]+)=['\"]?{re.escape(HIDDEN)}", shown)
        variable = named[1] if named else "NAME"
        grant = f", and pass it to runs with --allow-env {variable}" if name in _RUN_COMMANDS else ""
        raise UsageError(
            f"{flag(name)} is stored with the campaign, and seems to hold a key: {shown!r}. "
            f"Take it out, and export it as the environment variable {variable}{grant}."
        )
    if clean(text) != text:
        raise UsageError(f"{flag(name)} cannot be {text!r}: it has characters that are not text.")


def _check_command(text: str) -> None:
    try:
        words = shlex.split(text, comments=True)
    except ValueError as error:
        raise UsageError(f"--check cannot be read by a shell: {str(error).lower()}.") from None
    if not words:
        raise UsageError("--check is empty. Give a command, or `none`.")


def _expectation(name: str, error: Exception) -> str:
    kind = described()[name][0]
    if isinstance(kind, msgspec.inspect.LiteralType):
        return "choose from " + ", ".join(map(str, kind.values))
    words = str(error).split(" - at ")[0].removesuffix(", got `str`").replace(" | null", "")
    return words.replace("`float`", "a number").replace("`int`", "a whole number").lower()


def described() -> dict[str, tuple[msgspec.inspect.Type, str]]:
    """Each option's type and its line of help."""
    info: Any = msgspec.inspect.type_info(Settings)
    return {f.name: (f.type.type, f.type.extra_json_schema["description"]) for f in info.fields}


def read_options(folder: Path) -> dict[str, object]:
    """The checked keys of the folder's autoresearch.toml, `tag` included."""
    path = folder / SETTINGS_FILE
    if not path.is_file():
        return {}
    import tomllib

    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        options = {key.replace("-", "_"): value for key, value in table.items()}
        for name in options.keys() - {"tag", *OPTIONS}:
            raise UsageError(f"There is no key {name!r}. {nearest(name, ['tag', *OPTIONS])}")
        return {
            name: str(value) if name == "tag" else _checked(name, value) for name, value in options.items()
        }
    except (ValueError, UsageError) as error:
        raise UsageError(f"{SETTINGS_FILE}: {error}") from None
