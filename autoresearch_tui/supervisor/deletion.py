"""Removes all that a campaign stored, even a damaged one, so that its tag is free."""

from contextlib import ExitStack
from pathlib import Path

from .. import files
from ..campaign.repository import refs
from ..campaign.repository.git import Git
from ..campaign.settings import nearest
from ..campaign.storage.folder import campaigns, folder_for
from ..errors import UserError
from ..summaries import overview
from ..text import figure, listed, plural
from . import scratch
from .start import one_at_a_time


class Deletion:
    def __init__(self, workspace: Path, tag: str) -> None:
        """Raises UserError where there is no such campaign, or it may not be deleted now."""
        self.tag, self.git, self.folder = tag, Git(workspace), folder_for(workspace, tag)
        self._branch = refs.branch_ref(tag)
        self._has_folder = self.folder.holds_campaign()  # a folder of the user's with this name stays
        self._worktree = _other_worktree(self.git, tag)
        # Without a .git here, git would find a repository further up, whose refs are not this copy's.
        self._owns_refs = (workspace / ".git").exists() and not self._worktree
        tags = [folder.path.name for folder in campaigns(workspace)]
        # Where the file system ignores case, that would be the other campaign's folder.
        differs_in_case = tag not in tags and tag.lower() in map(str.lower, tags)
        has_remains = self._has_folder or self.folder.has_backup() or self._refs().keys() - {self._branch}
        if differs_in_case or not has_remains:
            raise UserError(f"There is no campaign {tag}. {nearest(tag, tags) if tags else ''}".strip())
        self._require_unused()
        if self._worktree and not self._has_folder:
            raise UserError(f"Campaign {tag} belongs to the worktree {self._worktree}. Delete it there.")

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
            self._require_unused()
            for path in filter(Path.is_file, folder.locks):
                if (held := files.acquire_lock(path, timeout=2)) is None:
                    raise self._running()
                locks.enter_context(held)
            self._delete_refs()
            if self._has_folder:
                files.remove(folder.path)
            if folder.backup and self._owns_refs:
                files.remove(folder.backup.parent)
            scratch.clear(folder)
        overview.cache_file(folder).unlink(missing_ok=True)

    def _delete_refs(self) -> None:
        present = self._refs()
        if present.pop(self._branch, None):  # git refuses this in a rebase or a bisection of the branch
            self.git.run("branch", "-D", f"autoresearch/{self.tag}")
        if commands := "".join(f"delete {name} {commit}\n" for name, commit in present.items()):
            self.git.run("update-ref", "--no-deref", "--stdin", data=commands.encode())

    def _refs(self) -> dict[str, str]:
        if not self._owns_refs:
            return {}
        whole = self._branch, refs.notes_ref(self.tag)
        prefixes = refs.experiment_refs(self.tag), refs.earlier_refs(self.tag)
        found = self.git.refs(*whole, *prefixes)
        return {name: commit for name, commit in found.items() if name in whole or name.startswith(prefixes)}

    def _require_unused(self) -> None:
        if self.folder.is_locked():
            raise self._running()
        if self._owns_refs and (worktree := self.git.worktree_with(self._branch)):
            raise UserError(
                f"autoresearch/{self.tag} is checked out in {worktree}. Switch away from it first."
            )

    def _running(self) -> UserError:
        return UserError(f"Campaign {self.tag} is running. Stop it first: autoresearch stop --tag {self.tag}")

    def _elsewhere(self, tip: str) -> str:
        found = self.git.refs(f"--contains={tip}", "refs/heads", "refs/remotes", "refs/tags")
        if holders := [name.split("/", 2)[2] for name in found if name != self._branch]:
            return f"whose code stays in {listed(holders)}"
        return f"which is merged nowhere; `git branch NAME {tip[:12]}` keeps its code"


def _other_worktree(git: Git, tag: str) -> Path | None:
    """One that has a folder of this campaign. All worktrees share the refs and the journal's backup."""
    worktrees = git.worktrees() if (git.workspace / ".git").exists() else []
    others = (path for path in worktrees if path.resolve() != git.workspace.resolve())
    return next((path for path in others if folder_for(path, tag).holds_campaign()), None)
