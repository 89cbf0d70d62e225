"""Git through its plumbing, so that the user's working tree, index, hooks and signing are never involved."""

import codecs
import errno
import io
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from ...errors import UserError
from ...redact import is_private_path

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
AUTHOR_EMAIL = "autoresearch@localhost"
_ENVIRONMENT = {
    "GIT_AUTHOR_NAME": "autoresearch",
    "GIT_AUTHOR_EMAIL": AUTHOR_EMAIL,
    "GIT_COMMITTER_NAME": "autoresearch",
    "GIT_COMMITTER_EMAIL": AUTHOR_EMAIL,
    "GIT_ALLOW_PROTOCOL": "",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "LC_ALL": "C",
}
# Git LFS would download what it lacks, and stop at the first failure.
_WITHOUT_LFS = ("filter.lfs.process=", "filter.lfs.smudge=", "filter.lfs.required=false")
_LFS_POINTER = re.compile(rb"version https://git-lfs.+\noid sha256:((\w\w)(\w\w)\w{60})\nsize \d+\n")
_SUBMODULE = "160000"
_HASH = re.compile(r"[0-9a-f]{4,64}")


class GitFailed(UserError):
    pass


class Blob(NamedTuple):
    hash: str
    size: int


class Git:
    def __init__(self, workspace: Path) -> None:
        self.workspace = workspace

    def run(
        self, *arguments: str, data: bytes = b"", index: Path | None = None, config: Sequence[str] = ()
    ) -> bytes:
        settings = [part for setting in (*_CONFIG, *config) for part in ("-c", setting)]
        try:
            child = subprocess.Popen(
                ["git", "-C", self.workspace, *settings, *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=os.environ | _ENVIRONMENT | ({"GIT_INDEX_FILE": str(index)} if index else {}),
                start_new_session=True,
            )
        except FileNotFoundError:
            raise UserError("git was not found. Install it and try again.") from None
        with child:
            try:
                output, stderr = child.communicate(data)
            except BaseException:
                child.terminate()  # git then removes its locks; `subprocess.run` would kill it
                child.wait()
                raise
        errors = " ".join(stderr.decode(errors="replace").split())
        if "No space left on device" in errors or "Disk quota exceeded" in errors:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.workspace))
        if child.returncode:
            raise GitFailed(f"git {arguments[0]} failed: {errors}")
        return output

    def text(self, *arguments: str, data: bytes = b"", index: Path | None = None) -> str:
        return os.fsdecode(self.run(*arguments, data=data, index=index)).removesuffix("\n")

    def paths(self, *arguments: str) -> list[str]:
        """The entries that a command lists with -z."""
        return self.text(*arguments).split("\0")[:-1]

    def resolve(self, name: str) -> str | None:
        try:
            return self.text("rev-parse", "--verify", "--quiet", "--end-of-options", name)
        except GitFailed:
            return None

    def refs(self, *prefixes: str) -> dict[str, str]:
        lines = self.text("for-each-ref", "--format=%(refname) %(objectname)", *prefixes).splitlines()
        return dict(line.split(" ") for line in lines)

    def worktrees(self) -> list[Path]:
        lines = self.text("worktree", "list", "--porcelain").split("\n")
        return [Path(line.removeprefix("worktree ")) for line in lines if line.startswith("worktree ")]

    def worktree_with(self, branch: str) -> str:
        """The one that has this ref checked out; empty if none has."""
        return self.text("for-each-ref", "--format=%(worktreepath)", branch).strip()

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

    def blobs(self, commit: str, roots: Sequence[str]) -> dict[str, Blob]:
        """The plain files at and below these paths; none where git lacks the commit."""
        try:
            listing = ("ls-tree", "-r", "-z", "--long", "--full-tree", commit, "--", *roots)
            entries = (
                [entry.split("\t", 1) for entry in self.paths(*listing)] if _HASH.fullmatch(commit) else []
            )
        except GitFailed:
            return {}
        rows = ((path, *facts.split()) for facts, path in entries)
        return {
            path: Blob(name, int(size))
            for path, mode, _, name, size in rows
            if mode.startswith("100") and size.isdigit()
        }

    def contents(self, blobs: Sequence[Blob]) -> list[bytes]:
        wanted = "".join(f"{blob.hash}\n" for blob in blobs).encode()
        output = io.BytesIO(self.run("cat-file", "--batch=", data=wanted) if blobs else b"")
        return [output.read(blob.size + 2)[1:-1] for blob in blobs]  # each stands between two line ends

    def versions(self, commits: Sequence[str], paths: Sequence[str]) -> dict[tuple[str, str], bytes]:
        """The content of each of these files in each of these commits that has it."""
        wanted = [(commit, path) for commit in dict.fromkeys(commits) for path in paths if "\n" not in path]
        names = os.fsencode("".join(f"{commit}:{path}\n" for commit, path in wanted))
        answers = self.text("cat-file", "--batch-check=%(objecttype) %(objectname) %(objectsize)", data=names)
        found = (line.split() for line in answers.split("\n"))
        blobs = {
            key: Blob(row[1], int(row[2]))
            for key, row in zip(wanted, found, strict=False)
            if row[0] == "blob"
        }
        distinct = [*{*blobs.values()}]
        contents = dict(zip(distinct, self.contents(distinct), strict=True))
        return {key: contents[blob] for key, blob in blobs.items()}

    def patched(self, commit: str, patch: bytes) -> dict[str, bytes | None]:
        """The files that the patch changes in a commit, with None for those that it deletes."""
        depth = (
            "-p1" if re.search(rb"^(--- \"?a|\+\+\+ \"?b)/|^diff --git \"?a/", patch, re.MULTILINE) else "-p0"
        )
        with self._index(commit) as index:
            self.run("apply", "--cached", "--whitespace=nowarn", depth, "-", data=patch, index=index)
            tree = self.text("write-tree", "--missing-ok", index=index)
        changed = self.paths("diff-tree", "-z", "-r", "--name-only", "--no-renames", commit, tree)
        return {path: self.read_bytes(tree, path) for path in changed}

    def ignored(self, paths: Sequence[str]) -> list[str]:
        """Those that .gitignore names. Git fails where there is none."""
        try:
            command = ("--no-literal-pathspecs", "check-ignore", "--no-index", "-z", "--stdin")
            return self.text(*command, data=_joined(paths)).split("\0")[:-1] if paths else []
        except GitFailed:
            return []

    def diff(self, old: str, new: str, *paths: str) -> str | None:
        if not (_HASH.fullmatch(old) and _HASH.fullmatch(new)):
            return None
        try:
            return as_text(
                self.run("diff-tree", "-p", "--no-ext-diff", "--no-textconv", old, new, "--", *paths)
            )
        except GitFailed:
            return None

    def commit(self, parent: str, files: Mapping[str, bytes | None], message: str) -> str:
        """A commit that is its parent with these files replaced, or for None deleted. No ref moves."""
        with self._index(parent) as index:
            for path, data in sorted(files.items(), key=lambda item: item[1] is not None):
                if data is None:
                    self.run("update-index", "--force-remove", "--", path, index=index)
                    continue
                mode = self.text("ls-files", "--stage", "--", path, index=index)[:6]
                blob = self.text("hash-object", "-w", "--no-filters", "--stdin", data=data)
                entry = ("100755" if mode == "100755" else "100644", blob, path)
                self.run("update-index", "--add", "--cacheinfo", *entry, index=index)
            return self._commit_index(index, parent, message)

    def changed_files(self) -> list[str]:
        """The tracked files that differ from HEAD, but for those that the user has told git to pass over."""
        status = self.paths(
            "status", "-z", "--untracked-files=no", "--no-renames", "--ignore-submodules=dirty"
        )
        ordinary = {entry[2:] for entry in self.paths("ls-files", "-z", "-v") if entry[0] in "HM"}
        return [entry[3:] for entry in status if entry[3:] in ordinary or entry[0] == "D"]

    def snapshot(self, paths: Sequence[str], message: str) -> str:
        """HEAD with these files as they are on disk: HEAD itself where nothing differs."""
        head = self.resolve("HEAD^{commit}")
        with self._index(head) as index:
            update = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
            self.run(*update, data=_joined(paths), index=index)
            if head and self.text("write-tree", "--missing-ok", index=index) == self.resolve("HEAD^{tree}"):
                return head
            return self._commit_index(index, head, message)

    def files(self, commit: str) -> dict[str, str]:
        """The mode, type and hash of each file that runs and agents get.

        They get none that usually holds keys, and none that a partial clone has not fetched.
        """
        walk = ("rev-list", "--objects", "--quiet", "--missing=print", f"{commit}^{{tree}}")
        absent = {line[1:] for line in self.text(*walk).splitlines()} if self._is_partial else set()
        entries = (entry.split("\t", 1) for entry in self.paths("ls-tree", "-r", "-z", commit))
        return {
            path: entry
            for entry, path in entries
            if not is_private_path(path) and entry.rpartition(" ")[2] not in absent
        }

    def sizes(self, commit: str) -> dict[str, int]:
        """The bytes of each of `files`, submodules apart."""
        files = {
            path: entry for path, entry in self.files(commit).items() if not entry.startswith(_SUBMODULE)
        }
        hashes = "".join(f"{entry.rpartition(' ')[2]}\n" for entry in files.values())
        sizes = self.run("cat-file", "--batch-check=%(objectsize)", data=hashes.encode()).splitlines()
        return {path: int(size) for path, size in zip(files, sizes, strict=True) if size.isdigit()}

    def export(self, commit: str, folder: Path) -> None:
        """Write a commit's files into a folder that has no link to the repository."""
        self.write_files(commit, list(self.files(commit)), folder)

    def write_files(self, commit: str, paths: Sequence[str], folder: Path, *, lfs: bool = True) -> None:
        """With `lfs`, a Git LFS file has its content, if that was fetched. Otherwise it is its pointer."""
        folder.mkdir(parents=True, exist_ok=True)
        with self._index(commit, folder) as index:
            write = ("checkout-index", "--force", f"--prefix={folder}/", "-z", "--stdin")
            self.run(*write, data=_joined(paths), index=index, config=_WITHOUT_LFS)
        for path in paths if lfs and self._lfs_objects.is_dir() else ():
            self._replace_pointer(folder / path)

    def pack(self, start: str, tips: Iterable[str]) -> None:
        """Pack the loose objects that these commits add to `start`. The user's own stay as they are."""
        revisions = "".join(f"{revision}\n" for revision in (*tips, f"^{start}"))
        target = self.text("rev-parse", "--git-path", "objects/pack/pack")
        options = ("--revs", "--unpacked", "--incremental", "--local", "--non-empty", "--quiet")
        self.run("pack-objects", *options, target, data=revisions.encode())
        self.run("prune-packed", "--quiet")

    @cached_property
    def _is_partial(self) -> bool:
        return any((self.workspace / self.text("rev-parse", "--git-path", "objects/pack")).glob("*.promisor"))

    @cached_property
    def _lfs_objects(self) -> Path:
        storage = self.text("config", "--default=lfs", "--get", "lfs.storage")
        return self.workspace / self.text("rev-parse", "--git-common-dir") / storage / "objects"

    def _replace_pointer(self, path: Path) -> None:
        if path.is_symlink() or not path.is_file() or path.stat().st_size > 1024:
            return
        if pointer := _LFS_POINTER.fullmatch(path.read_bytes()):
            name, first, second = map(os.fsdecode, pointer.groups())
            with suppress(FileNotFoundError):
                shutil.copyfile(self._lfs_objects / first / second / name, path)

    def _commit_index(self, index: Path, parent: str | None, message: str) -> str:
        tree, parents = self.text("write-tree", "--missing-ok", index=index), ("-p", parent) if parent else ()
        return self.text("commit-tree", "--no-gpg-sign", tree, *parents, data=f"{message}\n".encode())

    @contextmanager
    def _index(self, commit: str | None, *written_to: Path) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="autoresearch-index-") as folder:
            index = Path(folder, "index")
            try:
                self.run("read-tree", commit or "--empty", index=index)
                yield index
            except GitFailed:  # git does not always say why a write failed; on a full disk, this does
                for place in (index.parent, *written_to):
                    with tempfile.TemporaryFile(dir=place) as probe:
                        probe.write(os.urandom(2**20))
                raise


def _joined(paths: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))


def as_text(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def strict_text(data: bytes) -> str | None:
    """None where an edit of its text would spoil the rest of the file."""
    try:
        return None if "\0" in data.decode() else as_text(data)
    except UnicodeError:
        return None


def saved_like(original: bytes, script: str) -> bytes:
    """With the file's own line endings and byte-order mark, so that a diff shows only the edit."""
    newline = "\r\n" if original.count(b"\r\n") * 2 > original.count(b"\n") else "\n"
    encoding = "utf-8-sig" if original.startswith(codecs.BOM_UTF8) else "utf-8"
    return script.replace("\r\n", "\n").replace("\n", newline).encode(encoding, errors="replace")
