"""Git through its plumbing, so that the user's working tree, index, hooks and signing are never involved."""

import codecs
import errno
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path

from ..errors import UserError

_CONFIG = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "core.sparseCheckout=false",
    "core.quotePath=false",
    "core.fsync=committed",  # the journal names commits, so they must outlive a power cut too
    "commit.gpgSign=false",
    "log.showSignature=false",
    "i18n.commitEncoding=UTF-8",
    "gc.auto=0",
    "maintenance.auto=false",
    "protocol.allow=never",  # a partial clone would fetch a missing object, running the configured commands
)
_ENVIRONMENT = {
    "GIT_AUTHOR_NAME": "autoresearch",
    "GIT_AUTHOR_EMAIL": "autoresearch@localhost",
    "GIT_COMMITTER_NAME": "autoresearch",
    "GIT_COMMITTER_EMAIL": "autoresearch@localhost",
    "GIT_ALLOW_PROTOCOL": "",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_OPTIONAL_LOCKS": "0",
}
_HASH = re.compile(r"[0-9a-f]{4,64}")


class GitFailed(UserError):
    pass


class Git:
    def __init__(self, workspace: Path) -> None:
        self.workspace = workspace

    def run(self, *arguments: str, data: bytes = b"", index: Path | None = None) -> bytes:
        os.environ.setdefault("GIT_PYTHON_REFRESH", "quiet")
        import git

        command = ["git", *(part for setting in _CONFIG for part in ("-c", setting)), *arguments]
        environment = _ENVIRONMENT | ({"GIT_INDEX_FILE": str(index)} if index else {})
        try:
            child = git.Git(self.workspace).execute(
                command, istream=subprocess.PIPE, as_process=True, env=environment, start_new_session=True
            )
        except git.GitCommandNotFound:
            raise UserError("git was not found. Install it and try again.") from None
        assert child.proc
        output, errors = child.proc.communicate(data)
        if b"No space left on device" in errors or b"Disk quota exceeded" in errors:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.workspace))
        if child.proc.returncode:
            raise GitFailed(f"git {arguments[0]} failed: {' '.join(errors.decode(errors='replace').split())}")
        return bytes(output)

    def text(self, *arguments: str, data: bytes = b"", index: Path | None = None) -> str:
        return os.fsdecode(self.run(*arguments, data=data, index=index)).removesuffix("\n")

    def resolve(self, name: str) -> str | None:
        try:
            return self.text("rev-parse", "--verify", "--quiet", "--end-of-options", name)
        except GitFailed:
            return None

    def refs(self, *prefixes: str) -> dict[str, str]:
        lines = self.text("for-each-ref", "--format=%(refname) %(objectname)", *prefixes).splitlines()
        return dict(line.split(" ") for line in lines)

    def notes(self, ref: str) -> dict[str, bytes]:
        """The first line of each note under a ref, by commit. A note of ours has no other."""
        listing = self.run("notes", "--ref", ref, "list")
        commits = set(listing.split()[1::2])
        lines = self.run("cat-file", "--batch=%(rest)", data=listing).split(b"\n")
        return {commit.decode(): note for commit, note in pairwise(lines) if commit in commits}

    def is_ancestor(self, old: str, new: str) -> bool:
        return not self.text("rev-list", "--max-count=1", old, "--not", new, "--")

    def read(self, commit: str, path: str) -> str | None:
        """A file as Python reads it: no BOM, and lines that end in \\n."""
        return as_text(data) if (data := self.read_bytes(commit, path)) is not None else None

    def read_bytes(self, commit: str, path: str) -> bytes | None:
        try:
            return self.run("cat-file", "blob", f"{commit}:{path}") if _HASH.fullmatch(commit) else None
        except GitFailed:
            return None

    def diff(self, old: str, new: str, *paths: str) -> str | None:
        if not (_HASH.fullmatch(old) and _HASH.fullmatch(new)):
            return None
        try:
            return as_text(
                self.run("diff-tree", "-p", "--no-ext-diff", "--no-textconv", old, new, "--", *paths)
            )
        except GitFailed:
            return None

    def commit(self, parent: str, files: Mapping[str, bytes], message: str) -> str:
        """A commit that is its parent with these files replaced. No ref moves."""
        with self._index(parent) as index:
            for path, data in files.items():
                mode = self.text("ls-files", "--stage", "--", path, index=index)[:6]
                blob = self.text("hash-object", "-w", "--no-filters", "--stdin", data=data)
                entry = ("100755" if mode == "100755" else "100644", blob, path)
                self.run("update-index", "--add", "--cacheinfo", *entry, index=index)
            return self._commit_index(index, parent, message)

    def snapshot(self, untracked: Sequence[str], message: str) -> str:
        """The tracked files as they are on disk, and the named others: HEAD itself where nothing differs."""
        head = self.resolve("HEAD^{commit}")
        with self._index(None) as index:
            # A copy keeps the marks by which the user hides a file's local changes, often a key, from git.
            with suppress(FileNotFoundError):
                shutil.copy2(self.workspace / self.text("rev-parse", "--git-path", "index"), index)
            self.run("add", "--update", index=index)
            if present := [path for path in untracked if (self.workspace / path).is_file()]:
                self.run("update-index", "--force-remove", "--", *present, index=index)
                self.run("update-index", "--add", "--", *present, index=index)
            if head and self.text("write-tree", index=index) == self.resolve("HEAD^{tree}"):
                return head
            return self._commit_index(index, head, message)

    def export(self, commit: str, folder: Path) -> None:
        """Write a commit's files into a folder that has no link to the repository."""
        with self._index(commit) as index:
            self.run("checkout-index", "--all", "--force", f"--prefix={folder}/", index=index)

    def _commit_index(self, index: Path, parent: str | None, message: str) -> str:
        tree, parents = self.text("write-tree", index=index), ("-p", parent) if parent else ()
        return self.text("commit-tree", "--no-gpg-sign", tree, *parents, data=f"{message}\n".encode())

    @contextmanager
    def _index(self, commit: str | None) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="autoresearch-index-") as folder:
            index = Path(folder, "index")
            self.run("read-tree", commit or "--empty", index=index)
            yield index


def as_text(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def saved_like(original: bytes, script: str) -> bytes:
    """With the file's own line endings and byte-order mark, so that a diff shows only the edit."""
    newline = "\r\n" if original.count(b"\r\n") * 2 > original.count(b"\n") else "\n"
    encoding = "utf-8-sig" if original.startswith(codecs.BOM_UTF8) else "utf-8"
    return script.replace("\r\n", "\n").replace("\n", newline).encode(encoding, errors="replace")
