"""Brings everything that is derived from the journal up to it: refs, notes, branch, tables and weights."""

import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from ...campaign import events as e
from ...campaign.repository import refs
from ...campaign.repository.git import Git, GitFailed
from ...campaign.state import Experiment, State, Variant
from ...campaign.storage import derived
from ...campaign.storage.reader import CampaignReader
from ...files import keep_damaged, replace_file

log = logging.getLogger("autoresearch")


def checked_out_notice(git: Git, state: State) -> str:
    """Empty unless a worktree has the campaign's branch checked out."""
    if not (worktree := git.worktree_with(refs.branch_ref(state.tag))):
        return ""
    return f"{state.branch} is checked out in {worktree}, so it will not move until you switch away from it."


class GitSync:
    """`mark` notes what events have outdated and `flush` writes it. What fails stays marked."""

    def __init__(self, campaign: CampaignReader) -> None:
        self.state, self.git, self.folder = campaign.state, campaign.git, campaign.folder
        self._refs: dict[str, str] = {}
        self._notes: set[int] = set()
        self._rows: list[str] = []
        self._weights: set[int] = set()
        self._branch = self._results = self._manifest = False

    @property
    def behind(self) -> bool:
        return bool(self._refs or self._notes) or self._branch or self._results or self._manifest

    def find_stale(self) -> None:
        """Find what a kill, or the user, has left out of step."""
        state = self.state
        self._clear_locks()
        present = self.git.refs(refs.experiment_refs(state.tag), refs.earlier_refs(state.tag))
        wanted = self._start_ref() | self._variant_refs(state.variants)
        for experiment in state.experiments:
            wanted |= self._refs_of(experiment)
        self._refs = {name: commit for name, commit in wanted.items() if present.get(name) != commit}
        self._find_stale_notes()
        try:
            msgspec.toml.decode(self.folder.manifest.read_bytes())
        except (ValueError, msgspec.DecodeError):
            keep_damaged(self.folder.manifest, self.folder.path)
        except FileNotFoundError:
            pass
        self._rows = [derived.results_row(experiment) for experiment in state.experiments]
        self._weights = {
            int(path.parent.name) for path in self.folder.path.glob("[0-9]*/weights.safetensors")
        }
        self._branch = self._results = self._manifest = True

    def _find_stale_notes(self) -> None:
        ref = refs.notes_ref(self.state.tag)
        loose = self._git_folder() / ref
        try:
            if loose.is_file():  # `git notes list` takes a ref that it cannot read for an empty one
                self.git.run("rev-parse", "--verify", ref)
            stored = self.git.notes(ref)
        except GitFailed as error:  # such as after a `git gc --prune=now` during a write
            log.warning("%s is written again from the journal: %s", ref, error)
            if loose.is_file():
                keep_damaged(loose, self.folder.path)
                loose.unlink()  # git cannot delete a ref that it cannot read
            self.git.run("update-ref", "-d", ref)
            stored = {}
        self._notes = {
            experiment.id
            for experiment in self.state.experiments
            if stored.get(experiment.code.commit) != self._note(experiment)
        }

    def mark(self, events: Sequence[e.Event]) -> None:
        for event in events:
            match event:
                case e.Created() | e.Configured() | e.Prepared():
                    self._refs |= self._start_ref()
                    self._manifest = True
                case e.Opened():
                    self._rows.append("")
                    self._refs |= self._refs_of(self.state.experiments[event.experiment])
                case e.Amended():
                    self._refs |= self._refs_of(self.state.experiments[event.experiment])
                case e.Decided() | e.RunFinished() | e.Reassessed():
                    self._mark_verdict(self.state.experiments[event.experiment])
                case e.VariantMade():
                    self._refs |= self._variant_refs(
                        self.state.variants[-len(events) :]
                    )  # at most so many are new
                case e.Promoted():
                    self._branch = True

    def _mark_verdict(self, experiment: Experiment) -> None:
        self._weights.add(experiment.id)
        row = derived.results_row(experiment)
        if row or self._rows[experiment.id]:
            self._rows[experiment.id], self._results = row, True
            self._notes.add(experiment.id)

    def flush(self) -> None:
        if self.folder.journal.exists():
            self._prune_weights()
            self._write_files()
        if self._refs:
            updates = "".join(f"update {name} {commit}\n" for name, commit in self._refs.items())
            self.git.run("update-ref", "--stdin", data=updates.encode())
            self._refs.clear()
        if self._branch:
            self._branch = not self._move_branch()
        try:
            for number in sorted(self._notes):
                self._write_note(self.state.experiments[number])
                self._notes.remove(number)
        except GitFailed:
            self._find_stale_notes()
            raise

    def _write_files(self) -> None:
        if self._manifest:
            replace_file(self.folder.manifest, derived.manifest(self.state))
        if self._results:
            replace_file(
                self.folder.results, "".join([derived.results_header(self.state), *self._rows]).encode()
            )
        self._manifest = self._results = False

    def _prune_weights(self) -> None:
        """Keep those of undecided experiments, of the best, and of each best that `undo` can bring back."""
        state, weights = self.state, self.folder.weights
        wanted = set(state.pending)
        for number in reversed(state.best_history):
            wanted.add(number)
            if state.experiments[number].kind not in ("revert", "undo"):
                break
        if best := state.best:
            for number in best.restores:
                if weights(number).exists() and not weights(best.id).exists():
                    weights(best.id).parent.mkdir(exist_ok=True)
                    weights(number).replace(weights(best.id))
        for number in self._weights - wanted:
            weights(number).unlink(missing_ok=True)
            self._weights.remove(number)

    def _move_branch(self) -> bool:
        """False while the user has the branch checked out: moving it would show as changes in their tree."""
        if not self.state.best:
            return True
        name, commit = refs.branch_ref(self.state.tag), self.state.best.code.commit
        tip = self.git.refs(name).get(name, "")
        notice = checked_out_notice(self.git, self.state) if tip not in ("", commit) else ""
        self._give_notice(notice)
        if tip == commit or notice:
            return not notice
        if tip and not self.git.is_ancestor(tip, commit):
            self.git.run("update-ref", f"{name}-yours-{tip[:7]}", tip)  # the user committed on our branch
        self.git.run("update-ref", "-m", f"keep #{self.state.best.id}", name, commit, tip)
        return True

    def _give_notice(self, notice: str) -> None:
        path = self.folder.branch_notice
        if not notice:
            path.unlink(missing_ok=True)
        elif self.folder.journal.exists() and not path.exists():
            log.warning("%s", notice)
            replace_file(path, os.fsencode(notice))

    def _start_ref(self) -> dict[str, str]:
        return {f"{refs.earlier_refs(self.state.tag)}start": self.state.start}

    def _refs_of(self, experiment: Experiment) -> dict[str, str]:
        earlier = f"{refs.earlier_refs(self.state.tag)}{experiment.id}"
        names = {f"{earlier}-{n}": code.commit for n, code in enumerate(experiment.earlier, 1)}
        return names | {f"{refs.experiment_refs(self.state.tag)}{experiment.id}": experiment.code.commit}

    def _variant_refs(self, variants: list[Variant]) -> dict[str, str]:
        made = (variant for variant in variants if variant.without and variant.code.commit)
        return {
            f"{refs.earlier_refs(self.state.tag)}variant-{each.number}": each.code.commit for each in made
        }

    def _note(self, experiment: Experiment) -> bytes | None:
        if experiment.status == "pending":
            return None
        return msgspec.json.encode(refs.note_for(self.state, experiment))

    def _write_note(self, experiment: Experiment) -> None:
        notes, note = ("notes", "--ref", refs.notes_ref(self.state.tag)), self._note(experiment)
        if note:
            self.git.run(*notes, "add", "--force", "--file=-", experiment.code.commit, data=note)
        else:
            self.git.run(*notes, "remove", "--ignore-missing", experiment.code.commit)

    def _git_folder(self) -> Path:
        return self.git.workspace / self.git.text("rev-parse", "--git-common-dir")

    def _clear_locks(self) -> None:
        """We hold the campaign's lock, so a lock on one of its refs was left by a crash."""
        root, tag = self._git_folder(), self.state.tag
        for prefix in (refs.branch_ref(tag), refs.notes_ref(tag)):
            with suppress(FileNotFoundError, NotADirectoryError):  # with reftable, refs/heads is a file
                (root / f"{prefix}.lock").unlink()
        for prefix in (refs.experiment_refs(tag), refs.earlier_refs(tag)):
            for path in root.glob(f"{prefix}*.lock"):
                path.unlink(missing_ok=True)
