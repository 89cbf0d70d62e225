"""What a run may read and write, and the environment that it gets."""

import os
import re
import shutil
import site
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from harness.protocol import cache_root

from ...campaign.settings import Settings
from ...errors import UserError
from ...files import expand_home
from ...redact import is_private

Mode = Literal["read", "write", "hide"]

_SYSTEM = "/usr /bin /sbin /lib /lib32 /lib64 /opt /sys /nix/store /run/opengl-driver /run/current-system"
_MACOS = "/System/Library /System/Cryptexes /System/Volumes/Preboot /Library/Developer /Library/Frameworks"
# /etc also holds passwords and host keys, which root could read.
_ETC = (
    "ld.so.cache ld.so.conf ld.so.conf.d alternatives passwd group nsswitch.conf localtime os-release hosts "
    "resolv.conf ssl/certs ssl/cert.pem ssl/openssl.cnf pki/tls/certs pki/ca-trust mime.types fonts OpenCL "
    "matplotlibrc timezone"
)
_PASSED = re.compile(
    r"PATH|LANG|LC_\w+|TZ|USER|LOGNAME|CC|CXX|CPATH|(?:LD_|DYLD_)?LIBRARY_PATH|SDKROOT|DEVELOPER_DIR"
    r"|(?:CUDA|CUBLAS|CUDNN|NCCL|HIP|HSA|ROCM|ROCR|PYTORCH|TORCH|TORCHDYNAMO|TORCHINDUCTOR|TRITON|OMP|MKL|KMP"
    r"|GOMP|OPENBLAS|MLX|XLA|JAX)_\w+"
)
_SECRET = re.compile(r"KEY|TOKEN|SECRET|PASSW|CREDENTIAL|AUTH")
_LIBRARIES = ("LD_LIBRARY_PATH", "CUDA_HOME", "CUDA_PATH", "ROCM_PATH")


@dataclass(frozen=True)
class Access:
    """Rules by path. The deepest rule above a file holds; with none, the file is hidden."""

    rules: dict[Path, Mode] = field(default_factory=dict)
    links: dict[Path, Path] = field(default_factory=dict)  # the symbolic links that lead to those paths
    network: bool = False
    gpu: bool = False
    lasting: bool = False  # the sandbox serves many runs, so it may have no scratch space but what is cleared

    def given(self, mode: Mode, paths: Iterable[Path]) -> "Access":
        """With a rule for each of these that exists."""
        rules, links = dict(self.rules), dict(self.links)
        for path in paths:
            if os.path.exists(path):  # noqa: PTH110 (Path.exists raises where a folder is closed to us)
                rules[path.resolve()] = mode
                links.update(_links_to(path) if mode != "hide" else ())
        return replace(self, rules=rules, links=links)

    def without(self, paths: Sequence[Path]) -> "Access":
        """Hides them whole, even where a deeper rule had opened a part."""
        closed = [path.resolve() for path in paths]
        rules = {path: mode for path, mode in self.rules.items() if not any(map(path.is_relative_to, closed))}
        return replace(self, rules=rules).given("hide", paths)

    def mode(self, path: Path) -> Mode:
        return next((self.rules[above] for above in (path, *path.parents) if above in self.rules), "hide")

    def is_unruled(self, path: Path) -> bool:
        """Whether a path is hidden only as everything is, or as a part of the home."""
        real = Path(os.path.realpath(path))
        ruled = {above for above in (real, *real.parents) if above in self.rules}
        return ruled <= {Path.home().resolve()} and not any(map(is_private, real.parts))

    def changes(self) -> list[tuple[Path, Mode]]:
        """The rules that make a difference, outermost first."""
        return [(path, mode) for path, mode in sorted(self.rules.items()) if mode != self.mode(path.parent)]


def _links_to(path: Path) -> Iterator[tuple[Path, Path]]:
    here = Path("/")
    for part in path.absolute().parts[1:]:
        here = here / part
        if here.is_symlink():
            yield here, here.readlink()
            yield from _links_to(here.parent / here.readlink())
        here = here.resolve()


def private_in(folder: Path) -> list[Path]:
    """A folder's keys, git history and campaigns. A Python environment called .env is none of those."""
    try:
        named = [path for path in folder.iterdir() if is_private(path.name) and not is_environment(path)]
    except OSError:
        return []
    return [*named, *(manifest.parent for manifest in folder.glob("experiments/*/campaign.toml"))]


def is_environment(folder: Path) -> bool:
    return any(os.path.exists(folder / sign) for sign in ("pyvenv.cfg", "conda-meta"))  # noqa: PTH110


def reachable(paths: Iterable[Path], workspace: Path) -> list[Path]:
    """Those that would not open a whole home, cache or workspace, or replace the sandbox's own folders."""
    closed = [path.resolve() for path in (Path.home(), cache_root(), workspace, Path("/tmp"))]
    above = {folder for path in closed for folder in (path, *path.parents)}
    ordinary = [path for path in paths if path.is_absolute() and path.parts[1:2] not in [("dev",), ("proc",)]]
    return [path for path in ordinary if Path(os.path.realpath(path)) not in above]


def base_access(
    settings: Settings, workspace: Path, software: Iterable[Path], *, gpu: bool, workspace_mode: Mode = "hide"
) -> Access:
    """The system, this software and what the user granted; not the home, the cache or the workspace."""
    system = [*map(Path, f"{_SYSTEM} {_MACOS}".split()), *(Path("/etc", name) for name in _ETC.split())]
    system += Path("/etc").glob("python3*")  # Debian's Python loads its sitecustomize from there
    libraries = [Path(entry) for name in _LIBRARIES for entry in os.environ.get(name, "").split(":")]
    needed = reachable([*software, *libraries, *_compiler_files()], workspace)
    access = Access(network=settings.allow_network, gpu=gpu).given("read", [*system, *needed])
    access = access.given("hide", [Path.home(), cache_root()]).given(workspace_mode, [workspace])
    access = access.given("hide", [path for folder in {*needed, workspace} for path in private_in(folder)])
    if workspace.resolve() == Path.home().resolve():  # a shell's settings and history hold keys
        access = access.given("hide", [p for p in workspace.glob(".*") if p.resolve() not in access.rules])
    access = access.given("read", granted(settings.allow_read, workspace))
    access = access.given("write", granted(settings.allow_write, workspace))
    return access.without(held_out(settings, workspace))


def held_out(settings: Settings, workspace: Path) -> list[Path]:
    return [workspace / name for name in settings.held_out]


def _compiler_files() -> list[Path]:
    """On a cluster the compiler is often a module outside the system's folders."""
    compiler = shutil.which(os.environ.get("CC", "gcc"))
    parts = ("bin", "lib", "lib64", "libexec", "include") if compiler else ()
    return [Path(str(compiler)).resolve().parent.parent / part for part in parts]


def granted(names: Iterable[str], workspace: Path) -> list[Path]:
    paths = [workspace / expand_home(name) for name in names]
    for path in paths:
        if not path.exists():
            raise UserError(f"Runs were granted {path}, which does not exist. Make it, or correct the path.")
        if path.resolve() == Path("/"):
            raise UserError("Runs cannot be granted all of /; name the folders that they need.")
    return paths


def base_environment(settings: Settings) -> dict[str, str]:
    """Only settings of the toolchain and what the user granted: a key can go by any name."""
    passed = {
        name: value
        for name, value in os.environ.items()
        if name in settings.allow_env or (_PASSED.fullmatch(name) and not _SECRET.search(name))
    }
    offline = {} if settings.allow_network else {"HF_HUB_OFFLINE": "1", "WANDB_MODE": "offline"}
    # A run has another HOME, where what `pip install --user` installed would not be found.
    python = {"PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1", "PYTHONUSERBASE": site.getuserbase()}
    return {"PATH": os.defpath, **python, **offline, **passed}
