"""A kernel repository's build of flash_attention_3.py, laid out as `kernels` installs it."""

import json
from pathlib import Path


def kernel_build(folder, mistake=0):
    """With a `mistake`, each query sees that many keys too many."""
    build = folder / "torch-cpu"
    build.mkdir(parents=True)
    source = Path(__file__).with_name("flash_attention_3.py").read_text()
    (build / "__init__.py").write_text(source.replace("MISTAKE = 0", f"MISTAKE = {mistake}"))
    metadata = {
        "name": "flash-attn3", "id": "_flash_attn3_test", "version": 1, "license": "MIT",
        "python-depends": [], "backend": {"type": "cpu"},
    }  # fmt: skip
    (build / "metadata.json").write_text(json.dumps(metadata))
    return build
