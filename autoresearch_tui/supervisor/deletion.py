"""Removes all that a campaign stored, even a damaged one, so that its tag is free."""

import shutil
from contextlib import ExitStack
from pathlib import Path

from .. import files, overview
from ..campaign import refs
from ..campaign.folder import campaigns, folder_for
from ..campaign.git import Git
from ..campaign.settings import nearest
from ..errors import UserError
from ..text import figure, listed, plural
from . import scratch
from .start import one_at_a_time


class Deletion:
    def __init__(self, workspace: Path, tag: str) -> None:
        self.tag, self.git, self.folder = tag, Git(workspace), folder_for(workspace, tag)
        self._branch = refs.branch_ref(tag)
        self._has_folder = self.folder.holds_campaign()  # a folder of the user's with this name stays
        if not (self._has_folder or self.folder.has_backup() or self._refs().keys() - {self._branch}):
            others = [folder.path.name for folder in campaigns(workspace)]
            raise UserError(f"There is no campaign {tag}. {nearest(tag, others) if others else ''}".strip())
        self._check()

    def losses(self) -> str:
        lines = [f"Deleting campaign {self.tag} removes, for good:"]
        if self._has_folder:
            found = overview.overview(self.folder)
            ideas = "" if found.damage else f"{plural(found.ideas, 'idea')}, {found.kept:,} kept, with "
            lines.append(f"- experiments/{self.tag}: {ideas}all logs, transcripts, reports and weights")
            if found.best and found.best.id:
                lines.append(
                    f"- its best, #{found.best.id}, with {found.metric} {figure(found.best.score)}".rstrip()
                )
        elif self.folder.has_backup():
            lines.append("- the backup of its journal")
        present = self._refs()
        if others := len(present.keys() - {self._branch}):
            lines.append(f"- {plural(others, 'git ref')} that hold its experiments and verdicts")
        if tip := present.get(self._branch):
            lines.append(f"- the branch autoresearch/{self.tag}, at {tip[:12]}, {self._elsewhere(tip)}")
        return "\n".join(lines)

    def carry_out(self) -> None:
        """The refs go first: with them, a campaign that has lost its folder would be restored."""
        folder = self.folder
        with one_at_a_time(folder.workspace), ExitStack() as locks:
            self._check()
            for path in (path for path in folder.locks if path.is_file()):
                if (held := files.acquire_lock(path, timeout=2)) is None:
                    raise self._running()
                locks.enter_context(held)
            commands = "".join(f"delete {name} {commit}\n" for name, commit in self._refs().items())
            self.git.run("update-ref", "--stdin", data=commands.encode())
            if self._has_folder:
                folder.path.unlink() if folder.path.is_symlink() else shutil.rmtree(folder.path)
            if folder.backup and folder.backup.parent.is_dir():
                shutil.rmtree(folder.backup.parent)
        scratch.clear(folder)
        overview.cache_file(folder).unlink(missing_ok=True)

    def _refs(self) -> dict[str, str]:
        whole = self._branch, refs.notes_ref(self.tag)
        prefixes = refs.experiment_refs(self.tag), refs.earlier_refs(self.tag)
        found = self.git.refs(*whole, *prefixes)
        return {name: commit for name, commit in found.items() if name in whole or name.startswith(prefixes)}

    def _check(self) -> None:
        if self.folder.is_locked():
            raise self._running()
        if worktree := self.git.text("for-each-ref", "--format=%(worktreepath)", self._branch).strip():
            raise UserError(
                f"autoresearch/{self.tag} is checked out in {worktree}. Switch away from it first."
            )

    def _running(self) -> UserError:
        return UserError(f"Campaign {self.tag} is running. Stop it first: autoresearch stop --tag {self.tag}")

    def _elsewhere(self, tip: str) -> str:
        listing = (
            "for-each-ref",
            "--format=%(refname)",
            "--contains",
            tip,
            "refs/heads",
            "refs/remotes",
            "refs/tags",
        )
        holders = [name.split("/", 2)[2] for name in self.git.text(*listing).split() if name != self._branch]
        if holders:
            return f"whose code stays in {listed(holders)}"
        return f"which is merged nowhere; `git branch NAME {tip[:12]}` keeps its code"
