"""What would leave this machine's GPU idle or uncompiled. `doctor` lists it, and `prepare` stops at it."""

import os
import platform
import shlex
import shutil
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

from harness import device as devices
from harness.protocol import Device, Fault

ON_THE_CPU = "To train a small model on the CPU instead, set AUTORESEARCH_DEVICE=cpu."
UNCOMPILED = "To train uncompiled and slower instead, set TORCH_COMPILE_DISABLE=1."
BUILT_IN_GRAPHICS = 4 * 2**30  # bytes of video memory, at most

CauseAndFix = tuple[str, str]


def find_faults(device: Device) -> list[Fault]:
    found = []
    if problem := (unused_gpu() if device.kind == "cpu" else unsupported_gpu(device)):
        cause, fix = problem
        found.append(Fault("device", cause, f"{fix} {ON_THE_CPU}"))
    if devices.compiles(device) and (problem := cannot_compile(device)):
        cause, fix = problem
        found.append(Fault("compiler", cause, f"{fix} {UNCOMPILED}".strip()))
    if not found and (wanted := devices.wanted_kind()) not in ("", device.kind):
        found.append(
            Fault("device", f"AUTORESEARCH_DEVICE is {wanted}, but torch finds no such device.", "Unset it.")
        )
    return found


def unused_gpu() -> CauseAndFix | None:
    """Where the machine has a GPU that torch does not find."""
    if devices.wanted_kind() == "cpu" or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    if sys.platform == "darwin" and platform.machine() == "arm64":
        return "Torch cannot use this Mac's GPU.", "Update macOS, and run outside any virtual machine."
    return unused_nvidia_gpu() or unused_amd_gpu()


def unused_nvidia_gpu() -> CauseAndFix | None:
    if not devices.has_node("nvidiactl") and not devices.has_node("dxg"):
        return None
    import pynvml
    import torch

    try:
        pynvml.nvmlInit()
        if not pynvml.nvmlDeviceGetCount():
            return None
        name = pynvml.nvmlDeviceGetName(pynvml.nvmlDeviceGetHandleByIndex(0))
        major, minor = divmod(pynvml.nvmlSystemGetCudaDriverVersion() // 10, 100)
    except pynvml.NVMLError as error:
        if not devices.has_node("nvidiactl"):  # WSL has its node whoever made the GPU
            return None
        return (
            f"The NVIDIA driver does not answer ({error}).",
            "Make `nvidia-smi` work: reboot after a driver update, or start the container with --gpus all.",
        )
    start = f"Torch {torch.__version__} cannot use the {name}"
    if not torch.version.cuda:
        return f"{start}: it is not a CUDA build.", install_torch()
    if int(torch.version.cuda.partition(".")[0]) > major:
        cause = f"it is built for CUDA {torch.version.cuda}, and the driver supports only {major}.{minor}"
        return f"{start}: {cause}.", install_torch() if major >= 12 else "Update the NVIDIA driver."
    return (
        f"{start}, although the driver lists it.",
        "Check CUDA_VISIBLE_DEVICES. `python -c 'import torch; torch.cuda.init()'` prints CUDA's own error.",
    )


def unused_amd_gpu() -> CauseAndFix | None:
    files = devices.ROOT.glob("sys/class/drm/card*/device/mem_info_vram_total")
    if not devices.has_node("kfd"):
        return None
    if (sizes := [int(file.read_text()) for file in files]) and max(sizes) <= BUILT_IN_GRAPHICS:
        return None
    import torch

    start = f"Torch {torch.__version__} cannot use this machine's AMD GPU"
    if not torch.version.hip:
        return f"{start}: it is not a ROCm build.", install_torch()
    return f"{start}.", "Make `rocminfo` list it; your user must be in the groups render and video."


def unsupported_gpu(device: Device) -> CauseAndFix | None:
    """Torch finds a GPU that it has no kernels for, and fails only at the first operation."""
    if not device.generation:
        return None
    import torch

    minor = torch.cuda.get_device_properties(0).minor
    for code in torch.cuda.get_arch_list():  # such as sm_90a; a compute_90 also serves later generations
        kind, _, number = code.partition("_")
        built = divmod(int(number.rstrip("af")), 10)
        if built <= (device.generation, minor) and (kind == "compute" or built[0] == device.generation):
            return None
    backend = "cu126" if device.generation < 10 else "cu130"
    return f"Torch {torch.__version__} has no kernels for the {device.name}.", install_torch(backend)


def cannot_compile(device: Device) -> CauseAndFix | None:
    """Triton builds its launchers as Python extensions, with a C compiler."""
    if 0 < device.generation < 7:
        return f"The {device.name} is too old for torch.compile.", ""
    if not find_spec("triton"):
        return "torch.compile needs Triton, which is not installed.", install_torch()
    if not find_compiler():
        return "torch.compile needs a C compiler, and none was found.", "Run `apt install build-essential`."
    folders = [sysconfig.get_path("include", "posix_prefix"), *os.environ.get("CPATH", "").split(":")]
    if not any(Path(folder, "Python.h").is_file() for folder in folders if folder):
        package = f"python{sysconfig.get_python_version()}-dev"
        return f"torch.compile needs Python.h, which is not in {folders[0]}.", f"Run `apt install {package}`."
    return None


def find_compiler() -> str | None:
    """The one that Triton takes."""
    names = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    return next(filter(None, map(shutil.which, names)), None)


def install_torch(backend: str = "auto") -> str:
    python = shlex.quote(sys.executable)
    uv = f"{python} -m uv" if find_spec("uv") or not shutil.which("uv") else "uv"
    first = "" if find_spec("uv") or shutil.which("uv") else f"{python} -m pip install uv && "
    return f"Run `{first}{uv} pip install --python {python} --reinstall --torch-backend {backend} torch`."
