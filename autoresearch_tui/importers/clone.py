"""One of our campaigns in a clone that has its git refs but not its folder."""

import re
from pathlib import Path

import msgspec

from ..campaign.events import Stopped
from ..campaign.repository import editable
from ..campaign.repository.git import AUTHOR_EMAIL, GitFailed
from ..campaign.repository.refs import Note, branch_ref, experiment_refs, notes_ref
from ..campaign.settings import TEMPLATE_SCRIPT, Settings
from ..campaign.state import Experiment, Run, State
from ..campaign.storage.folder import CampaignFolder
from ..campaign.streams import Activity, Entry, Step
from ..campaign.values import Code
from ..script.edits import Files
from .repository import Repository

FETCH = (
    "git fetch origin '+refs/autoresearch/*:refs/autoresearch/*' "
    "'+refs/notes/autoresearch/*:refs/notes/autoresearch/*'"
)
MOST_EXPERIMENTS = 1_000_000
_NUMBERED = re.compile(r"(.*) \(#(\d{1,6})\)")  # the subject of one of our commits


def find_tags(repository: Repository) -> list[str]:
    """The campaigns that git has, the latest first. The original names its branches as we do."""
    patterns = "refs/autoresearch/", "refs/heads/autoresearch/", "refs/remotes/*/autoresearch/*"
    listing = repository.ask(
        "for-each-ref", "--sort=-committerdate", "--format=%(refname) %(authoremail)", *patterns
    )
    ours = (line.split()[0] for line in listing.splitlines() if line.endswith(f"<{AUTHOR_EMAIL}>"))
    return list(dict.fromkeys(name.partition("/autoresearch/")[2].partition("/")[0] for name in ours))


class Clone:
    """A CampaignSource. Git has verdicts, scores and diffs, but no transcripts or logs."""

    alive = False

    def __init__(self, repository: Repository, tag: str) -> None:
        self.repository, self.git = repository, repository.git
        self.activities: list[Activity] = []
        self.warnings: list[str] = []
        self.state = state = State(imported=True, tag=tag, stopped=Stopped("read from git alone"), version=1)
        on_branch, notes = self._on_branch(), self._notes()
        known = on_branch | self._referenced()
        # A verdict that was overruled leaves its note on the commit that a merge replaced.
        in_order = sorted(notes.items(), key=lambda noted: noted[1].decided or 0.0)
        known |= {note.id: _noted(commit, note) for commit, note in in_order}
        state.experiments = [
            known.get(number) or _unknown(number) for number in range(max(known, default=-1) + 1)
        ]
        kept = [experiment.id for experiment in state.experiments if experiment.status == "kept"]
        self._set_best_history(list(on_branch) or kept, bool(notes))
        state.settings = self._settings(next(iter(notes.values()), None))
        folder = CampaignFolder(repository.folder / "experiments" / tag)
        if folder.has_backup() and not folder.path.exists():
            self.warnings.append(
                f"Its folder was deleted. `autoresearch run --tag {tag}` restores it and carries on."
            )
        if not notes:
            self.warnings.append(
                f"The scores and verdicts are in git notes, which are not here. Try: {FETCH}"
            )

    def _on_branch(self) -> dict[int, Experiment]:
        """The branch's experiments, oldest first."""
        tag, ask = self.state.tag, self.repository.ask
        names = branch_ref(tag), f"refs/remotes/*/autoresearch/{tag}"
        tip = ask("for-each-ref", "--sort=-committerdate", "--count=1", "--format=%(objectname)", *names)
        line: dict[int, Experiment] = {}
        listing = ask("rev-list", "--first-parent", "--format=%H %s", tip, "--") if tip else ""
        for entry in listing.split("\n")[1::2]:
            if (experiment := _committed(entry)) is not None:
                line[experiment.id] = experiment
                if experiment.id == 0:
                    break
        return dict(reversed(line.items()))

    def _referenced(self) -> dict[int, Experiment]:
        prefix = experiment_refs(self.state.tag)
        listing = self.repository.ask("for-each-ref", "--format=%(objectname) %(subject)", prefix)
        found = map(_committed, listing.split("\n"))
        return {experiment.id: experiment for experiment in found if experiment is not None}

    def _notes(self) -> dict[str, Note]:
        """By commit."""
        ref, notes = notes_ref(self.state.tag), {}
        try:
            stored = self.git.notes(ref) if self.git.resolve(ref) else {}
        except GitFailed as error:
            self.warnings.append(f"{ref} is damaged: {error}")
            return {}
        for commit, text in stored.items():
            try:
                notes[commit] = msgspec.json.decode(text, type=Note)
            except ValueError:
                self.warnings.append(f"The note on {commit[:7]} could not be read.")
        return {commit: note for commit, note in notes.items() if 0 <= note.id < MOST_EXPERIMENTS}

    def _set_best_history(self, line: list[int], has_notes: bool) -> None:
        state = self.state
        state.best_history, state.best_id = line, line[-1] if line else None
        state.start = state.experiments[0].code.commit if state.experiments else ""
        state.ideas = sum(experiment.kind == "idea" for experiment in state.experiments)
        for number in line:
            state.experiments[number].promoted = True
            if not has_notes:
                state.experiments[number].status, state.experiments[number].reason = "kept", ""
        for experiment in state.experiments:
            if experiment.code.base is not None and not 0 <= experiment.code.base < len(state.experiments):
                experiment.code = Code(commit=experiment.code.commit)

    def _settings(self, note: Note | None) -> Settings:
        if note:
            return Settings(file=note.file, metric=note.metric, goal=note.goal)
        best = self.state.best.code.commit if self.state.best else ""
        has_template = self.git.read_bytes(best, TEMPLATE_SCRIPT)
        return Settings() if has_template else Settings(file="train.py", metric="score")

    def refresh(self) -> bool:
        return False

    def files(self, commit: str) -> Files | None:
        return editable.read(self.git, self.state.settings, commit)

    def diff(self, experiment: Experiment, against: Experiment | None = None) -> str | None:
        commit = experiment.code.commit
        old = against.code.commit if against else self.git.resolve(f"{commit}^")
        return self.git.diff(old or "", commit)

    def transcript(self, experiment: Experiment) -> list[Entry]:
        at, message = self.repository.message(experiment.code.commit) if experiment.code.commit else (0.0, "")
        return [Entry(at, "text", message)] if message else []

    def thinking(self, slot: int) -> list[Entry]:
        return []

    def steps(self, experiment: Experiment, run: Run) -> list[Step]:
        return []

    def log(self, experiment: Experiment, run: Run) -> Path | None:
        return None


def _unknown(number: int) -> Experiment:
    return Experiment(
        id=number, code=Code(commit=""), description="", status="other", reason="not in this clone"
    )


def _committed(entry: str) -> Experiment | None:
    """From a commit's hash and subject."""
    commit, _, subject = entry.partition(" ")
    if not (found := _NUMBERED.fullmatch(subject)):
        return None
    return Experiment(
        id=int(found[2]),
        code=Code(commit=commit),
        description=found[1],
        kind="idea" if int(found[2]) else "baseline",
        status="other",
        reason="git has no verdict on it",
    )


def _noted(commit: str, note: Note) -> Experiment:
    return Experiment(
        id=note.id,
        code=Code(commit=commit, base=note.base),
        description=note.description,
        kind=note.kind,
        author=note.author,
        score=note.score,
        status=note.status,
        by=note.by,
        reason=note.reason,
        evidence=note.evidence,
        decided=note.decided,
    )
