"""Time and peak memory of preparing a large text.

    python -m benchmarks.prepare_text [--megabytes 1000] [--format txt|jsonl|parquet]

The text is one file of words drawn by Zipf's law from a million, so that the tokenizer meets many rare ones.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter

CLONE = Path(__file__).resolve().parents[1]


def batches_of_documents(characters: int) -> Iterator[list[str]]:
    import numpy as np

    random = np.random.default_rng(0)
    letters = random.choice(np.frombuffer(b"eeettaaooinnshrdlcumwfgypbvk", np.uint8), (10**6, 9))
    sizes = random.integers(2, 10, len(letters))
    words = np.array(
        [row[:size].tobytes().decode() for row, size in zip(letters, sizes, strict=True)], object
    )
    while characters > 0:
        ranks = (len(words) ** random.random((1000, 400))).astype(int) - 1
        batch = [" ".join(row) + "." for row in words[ranks].tolist()]
        characters -= sum(map(len, batch))
        yield batch


def write_text(file: Path, characters: int) -> None:
    if file.suffix == ".parquet":
        import pyarrow.parquet

        with pyarrow.parquet.ParquetWriter(file, pyarrow.schema({"text": pyarrow.string()})) as table:
            for batch in batches_of_documents(characters):
                table.write_table(pyarrow.table({"text": batch}))
        return
    with file.open("w") as stream:
        for batch in batches_of_documents(characters):
            lines = (json.dumps({"text": text}) if file.suffix == ".jsonl" else text + "\n" for text in batch)
            stream.writelines(line + "\n" for line in lines)


def measure_prepare(file: Path, label: str) -> None:
    environment = os.environ | {
        "AUTORESEARCH_CACHE": str(file.parent / "cache"),
        "AUTORESEARCH_DEVICE": "cpu",
    }
    command = [sys.executable, "-m", "harness", "prepare", "--data", str(file)]
    began = perf_counter()
    process = subprocess.Popen(command, cwd=CLONE, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("prepare failed.")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"{label}: {perf_counter() - began:.1f} s, peak memory {megabytes:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--format", choices=("txt", "jsonl", "parquet"), default="txt")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, f"text.{given.format}")
        # In a process of its own, since a child's peak memory starts from its parent's.
        writer = multiprocessing.Process(target=write_text, args=(file, given.megabytes * 10**6))
        writer.start()
        writer.join()
        measure_prepare(file, f"{given.megabytes} MB as {given.format}")
        measure_prepare(file, "Again, from the cache")


if __name__ == "__main__":
    main()
