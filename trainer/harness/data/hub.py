"""Downloads from Hugging Face, which go on from the byte where they were cut off."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

from harness.channel import HarnessError, ProgressCounter
from harness.data.readers import JSON_LINES, TABLES, suffix

CLIMBMIX = "karpathy/climbmix-400b-shuffle"
CLIMBMIX_VALIDATION = 6542
HELD_OUT = re.compile(r"(^|[/_.-])(test|val|valid|validation|dev)($|[/_.-])")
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


def climbmix(shards: int, downloads: Path) -> list[Path]:
    """The training shards, then the validation shard. The original's own copies are used where they lie."""
    theirs = Path.home() / ".cache" / "autoresearch" / "data"
    files = [theirs / f"shard_{number:05d}.parquet" for number in (*range(shards), CLIMBMIX_VALIDATION)]
    if missing := [file for file in files if not file.is_file()]:
        with explained(CLIMBMIX):
            remote = {file.name: file for file in listing(CLIMBMIX)}
            fetched = download([remote[file.name] for file in missing], downloads)
        return [fetched[missing.index(file)] if file in missing else file for file in files]
    return files


def dataset(repository: str, byte_limit: int, downloads: Path) -> list[Path]:
    """A dataset's first files of the best format it has, until they pass the limit."""
    with explained(repository):
        wanted: list[RemoteFile] = []
        for file in data_files(repository):
            if byte_limit > 0:
                wanted.append(file)
                byte_limit -= file.size
        return download(wanted, downloads)


def data_files(repository: str) -> list[RemoteFile]:
    files = listing(repository)
    for formats in ({".parquet"}, TABLES, {".txt"}, JSON_LINES):
        if found := [file for file in files if suffix(Path(file.name)) in formats]:
            return [file for file in found if not HELD_OUT.search(file.name)] or found
    raise HarnessError(f"The dataset {repository} has no Parquet, JSON Lines or text files.")


def listing(repository: str) -> list[RemoteFile]:
    from huggingface_hub import HfApi

    info = retried(lambda: HfApi().dataset_info(repository, files_metadata=True, timeout=30))
    files = [
        RemoteFile(repository, str(info.sha), each.rfilename, each.size or 0) for each in info.siblings or []
    ]
    return sorted(files, key=lambda file: file.name)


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
    if status := getattr(getattr(error, "response", None), "status_code", None):
        return bool(status in (408, 429) or status >= 500)
    return not isinstance(error, OSError | ValueError)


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
        raise HarnessError(
            f"Could not download {repository} ({detail}); `--data starter` needs no network."
        ) from error
