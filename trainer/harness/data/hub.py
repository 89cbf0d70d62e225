"""Downloads from Hugging Face, which go on from the byte where they were cut off."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock

from harness.channel import HarnessError, ProgressCounter
from harness.data import selection

CLIMBMIX = "karpathy/climbmix-400b-shuffle"
CLIMBMIX_VALIDATION = 6542
AT_ONCE = 8  # files
WAITS = (1, 2, 4, 8)  # seconds before each further try

T = TypeVar("T")


@dataclass(frozen=True)
class RemoteFile:
    repository: str
    revision: str
    name: str
    size: int

    def place(self, downloads: Path) -> Path:
        return downloads / self.repository / self.revision / self.name


class Repository:
    """A dataset at its latest commit. The hub may cut the list of files in `dataset_info` short."""

    def __init__(self, name: str) -> None:
        from huggingface_hub import HfApi

        self.name, self._api = name, HfApi()
        info = retried(lambda: self._api.dataset_info(name, timeout=30))
        self.configs = info.card_data.get("configs") if info.card_data else None
        self._at: dict[str, Any] = {"repo_type": "dataset", "revision": str(info.sha)}

    def named(self, names: list[str]) -> dict[str, RemoteFile]:
        return self._files(lambda: self._api.get_paths_info(self.name, names, **self._at))

    def under(self, folder: str) -> dict[str, RemoteFile]:
        from huggingface_hub.errors import EntryNotFoundError

        try:
            return self._files(
                lambda: self._api.list_repo_tree(self.name, folder, recursive=True, **self._at)
            )
        except EntryNotFoundError:
            return {}

    def _files(self, request: Callable[[], Iterable[Any]]) -> dict[str, RemoteFile]:
        from huggingface_hub import RepoFile

        files = [entry for entry in retried(lambda: list(request())) if isinstance(entry, RepoFile)]
        return {
            file.path: RemoteFile(self.name, self._at["revision"], file.path, file.size) for file in files
        }


def climbmix(shards: int, downloads: Path) -> list[Path]:
    """The training shards, then the validation shard. The original's own copies are used where they lie."""
    theirs = Path.home() / ".cache" / "autoresearch" / "data"
    files = [theirs / f"shard_{number:05d}.parquet" for number in (*range(shards), CLIMBMIX_VALIDATION)]
    if missing := [file for file in files if not file.is_file()]:
        with explained(CLIMBMIX):
            remote = Repository(CLIMBMIX).named([file.name for file in missing])
            if absent := [file.name for file in missing if file.name not in remote]:
                raise OSError(f"it has no file {absent[0]}")
            fetched = download([remote[file.name] for file in missing], downloads)
        return [fetched[missing.index(file)] if file in missing else file for file in files]
    return files


def dataset(name: str, part: str, byte_limit: int, downloads: Path) -> tuple[list[Path], list[str]]:
    """The first files of a dataset's part, until they pass the limit, and a note that names them."""
    with explained(name):
        repository = Repository(name)
        chosen = selection.choose(name, part, repository.configs)
        remote = repository.under(chosen.folder)
        names = chosen.among(remote)
        wanted: list[RemoteFile] = []
        for file in map(remote.__getitem__, names):
            if byte_limit > 0:
                wanted.append(file)
                byte_limit -= file.size
        span = wanted[0].name + (f" to {wanted[-1].name}" if wanted[1:] else "")
        note = f"Took {len(wanted)} of {len(names)} files from {chosen.title}: {span}."
        return download(wanted, downloads), [note]


def download(files: list[RemoteFile], downloads: Path) -> list[Path]:
    progress = ProgressCounter("Downloading", sum(file.size for file in files), "bytes")
    counting = threading.Lock()

    def advance(amount: int) -> None:
        with counting:
            progress.advance(amount)

    def fetch_locked(file: RemoteFile) -> None:
        target = file.place(downloads)
        if not target.resolve().is_relative_to(downloads):
            raise HarnessError(f"The dataset {file.repository} lists a file outside itself: {file.name!r}.")
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{target}.lock"):
            fetch(file, target, advance)

    with ThreadPool(AT_ONCE) as pool:  # unlike an executor, it holds up neither an error nor Ctrl-C
        list(pool.imap_unordered(fetch_locked, files))
    return [file.place(downloads) for file in files]


def fetch(file: RemoteFile, target: Path, advance: Callable[[int], None]) -> None:
    """`hf_hub_download` starts a file afresh in each process, and a dataset can be one large file."""
    if target.is_file():
        advance(file.size)
        return
    partial = target.with_name(target.name + ".partial")
    partial.touch()
    advance(partial.stat().st_size)

    def fetch_more() -> None:
        before = partial.stat().st_size
        try:
            append_rest(file, partial, advance)
        except Exception:
            if partial.stat().st_size <= before:  # a connection that brought something is no failed try
                raise
        if partial.stat().st_size <= before:
            raise OSError(f"the server sent no more of {file.name}")

    while partial.stat().st_size < file.size:
        retried(fetch_more)
    partial.rename(target)


def retried(request: Callable[[], T]) -> T:
    """The hub client's own back-off covers neither a listing nor a reply that breaks off."""
    for wait in WAITS:
        try:
            return request()
        except Exception as error:
            if not is_transient(error):
                raise
        time.sleep(wait)
    return request()


def is_transient(error: Exception) -> bool:
    """Not a refusal, a full disk, offline mode or a bad name. The HTTP library's errors are none of these."""
    if status := http_status(error):
        return status in (408, 429) or status >= 500
    return not isinstance(error, OSError | ValueError)


def http_status(error: Exception) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def append_rest(file: RemoteFile, partial: Path, advance: Callable[[int], None]) -> None:
    import huggingface_hub as hf
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    url = hf.hf_hub_url(file.repository, file.name, repo_type="dataset", revision=file.revision)
    headers = build_hf_headers() | {
        "Range": f"bytes={partial.stat().st_size}-",
        "Accept-Encoding": "identity",
    }
    with hf.get_session().stream("GET", url, headers=headers, timeout=30, follow_redirects=True) as response:
        response.raise_for_status()
        resumed = response.status_code == 206
        advance(0 if resumed else -partial.stat().st_size)
        with partial.open("ab" if resumed else "wb") as stream:
            for chunk in response.iter_bytes():
                advance(stream.write(chunk))


@contextmanager
def explained(repository: str) -> Iterator[None]:
    try:
        yield
    except HarnessError:
        raise
    except Exception as error:  # the hub's client and its HTTP library share no base
        detail = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
        fix = "`--data starter` needs no network."
        if http_status(error) in (401, 403, 404):  # a private dataset looks like a missing one
            fix = "Check the name. If the dataset is gated or private, get access to it and set HF_TOKEN."
        raise HarnessError(f"Could not download {repository} ({detail}). {fix}") from error
