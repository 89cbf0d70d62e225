"""Downloads from Hugging Face, which go on from the byte where they were cut off."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from harness.channel import HarnessError, ProgressCounter
from harness.data.readers import JSON_LINES, TABLES, suffix

CLIMBMIX = "karpathy/climbmix-400b-shuffle"
CLIMBMIX_VALIDATION = 6542
HELD_OUT = re.compile(r"(^|[/_.-])(test|val|valid|validation|dev)($|[/_.-])")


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

    info = HfApi().dataset_info(repository, files_metadata=True, timeout=30)
    files = [
        RemoteFile(repository, str(info.sha), each.rfilename, each.size or 0) for each in info.siblings or []
    ]
    return sorted(files, key=lambda file: file.name)


def download(files: list[RemoteFile], downloads: Path) -> list[Path]:
    progress = ProgressCounter("Downloading", sum(file.size for file in files), "bytes")
    for file in files:
        target = file.place(downloads)
        if not target.resolve().is_relative_to(downloads):
            raise HarnessError(f"The dataset {file.repository} lists a file outside itself: {file.name!r}.")
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(downloads / "lock"):
            fetch(file, target, progress)
    return [file.place(downloads) for file in files]


def fetch(file: RemoteFile, target: Path, progress: ProgressCounter) -> None:
    """`hf_hub_download` starts a file afresh in each process, and a dataset can be one large file."""
    if target.is_file():
        progress.advance(file.size)
        return
    partial = target.with_name(target.name + ".partial")
    partial.touch()
    progress.advance(partial.stat().st_size)
    while (before := partial.stat().st_size) < file.size:
        try:
            append_rest(file, partial, progress)
        except Exception:
            if partial.stat().st_size <= before:  # a connection that brought something is worth another
                raise
        if partial.stat().st_size <= before:
            raise OSError(f"the server sent no more of {file.name}")
    partial.rename(target)


def append_rest(file: RemoteFile, partial: Path, progress: ProgressCounter) -> None:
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
        progress.advance(0 if resumed else -partial.stat().st_size)
        with partial.open("ab" if resumed else "wb") as stream:
            for chunk in response.iter_bytes():
                progress.advance(stream.write(chunk))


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
