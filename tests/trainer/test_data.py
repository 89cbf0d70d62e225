import csv
import gzip
import io
import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.channel import HarnessError
from harness.data import corpus, packing, readers, sources
from harness.data.loader import Loader
from harness.data.tokenizer import Tokenizer
from harness.prepare import prepare
from tests.trainer.launching import SCRIPT, TRAINER, harness, prose

TEXTS = prose(300)
BOS = 9999


def json_lines(texts, key="text"):
    return "".join(
        json.dumps({"id": n, key: text}, ensure_ascii=False) + "\n" for n, text in enumerate(texts)
    )


def parquet(**columns):
    sink = pyarrow.BufferOutputStream()
    pyarrow.parquet.write_table(pyarrow.table(columns), sink)
    return sink.getvalue().to_pybytes()


def zstd(text):
    return pyarrow.compress(text.encode(), "zstd", asbytes=True)


def delimited(texts, delimiter=","):
    rows = [("id", "label", "Text"), *((n, "good", text) for n, text in enumerate(texts))]
    csv.writer(sink := io.StringIO(), delimiter=delimiter).writerows(rows)
    return sink.getvalue()


def written(folder, name, content):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def prepared(path):
    return prepare(str(path), SCRIPT)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", json_lines(TEXTS)),
        ("a.JSONL.gz", gzip.compress(json_lines(TEXTS, "Content").encode())),
        ("a.ndjson", "\ufeff" + json_lines(TEXTS, "poem").replace("\n", "\r\n\r\n")),
        ("a.jsonl", json_lines([None, *TEXTS]).rstrip().encode("utf-16")),
        ("a.parquet", parquet(url=TEXTS[::-1], text=TEXTS)),
        ("a.parquet.gz", gzip.compress(parquet(story=pyarrow.array([*TEXTS, None]).dictionary_encode()))),
        ("a.jsonl.zst", zstd(json_lines(TEXTS[:9])) + zstd(json_lines(TEXTS[9:]))),
        ("a.json", json.dumps([{"id": "a", "text": text} for text in TEXTS], indent=1)),
        ("a.json", "\n" + json.dumps(TEXTS)),
        ("a.csv", delimited(TEXTS)),
        ("a.csv", "\ufeff" + delimited(TEXTS, ";") + " \r\n;;\r\n"),
        ("a.tsv", delimited(TEXTS, "\t").encode("utf-16")),
    ],
    ids=range(12),
)
def test_every_table_reads_the_same(tmp_path, name, content):
    assert list(filter(None, readers.documents(written(tmp_path, name, content), 100, set()))) == TEXTS


OPENAI = [
    {"role": "user", "content": [{"type": "image_url"}, {"type": "text", "text": "Hi"}]},
    {"role": "assistant", "tool_calls": []},
    {"role": "bot", "content": "Hello"},
]
SHAREGPT = [{"from": "user", "value": "Hi"}, {"from": "bot", "value": "Hello"}]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", json.dumps({"id": "talk-0", "messages": OPENAI})),
        ("a.json", json.dumps([{"model": "m", "conversations": SHAREGPT}])),
        ("a.parquet", parquet(prompt=["Hi"], conversation=[SHAREGPT])),
    ],
    ids=range(3),
)
def test_a_chat_is_one_document(tmp_path, name, content):
    assert list(readers.documents(written(tmp_path, name, content), 100, set())) == ["user: Hi\n\nbot: Hello"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_reads_the_same_however_it_was_saved(tmp_path, encoding):
    text = "\n\n".join(TEXTS)
    file = written(tmp_path, "a.md.gz", gzip.compress(text.replace("\n", "\r\n").encode(encoding)))
    pieces = list(readers.documents(file, 4096, set()))
    assert "".join(pieces) == text
    assert all(piece.endswith("\n\n") and len(piece) <= 4096 for piece in pieces[:-1])


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.txt", "Too short.", "too little"),
        ("a.txt", "", "too little"),
        ("a.jsonl", json_lines(TEXTS[:1] * 500), "too little"),
        ("a.txt", b"caf\xe9", "not UTF-8"),
        ("a.png", b"PNG\0\0", "binary"),
        ("a.txt.gz", gzip.compress(json_lines(TEXTS).encode())[:-99], "damaged"),
        ("a.gz", "not gzip", "damaged"),
        ("a.parquet", parquet(text=TEXTS)[:-20], "damaged"),
        ("a.parquet", parquet(count=[1]), "no text column"),
        ("a.jsonl", '{"question": "a", "answer": "b"}', "no text column.*'question', 'answer'"),
        ("a.jsonl", '{"text": "a"}\n{"text": "b', "line 2 does not parse"),
        ("a.jsonl", '{"text": "a"}\n{"text": 5}', "no text under 'text' on line 2"),
        ("a.json", "[1, 2]", "not an object"),
        ("a.json", '[\n"a",\n"b', "line 3 does not parse"),
        ("a.jsonl", '{"doc_id": "a", "tokens": [1]}', "no text column.*'doc_id'"),
        ("a.jsonl", '{"messages": [{"role": "user", "says": "a"}]}', "line 1.*'role' and 'content'"),
        ("a.jsonl.zst", zstd(json_lines(TEXTS))[:-99], "damaged"),
        ("a.csv", "1,No header\n2,at all", "no text column.*header"),
        ("a.csv", "", "no text column"),
        ("a.csv", "id,text\n1,a\n2,b, c", "line 3: it has 3 fields"),
        ("a.tsv", 'id\ttext\n1\t"a\n2\tb', "not valid CSV"),
    ],
    ids=range(21),
)
def test_bad_input_names_the_file_and_the_cause(cache, tmp_path, name, content, words):
    with pytest.raises(HarnessError, match=f"{name}.*{words}"):
        prepared(written(tmp_path, name, content))
    assert not [path for path in (cache / "data").iterdir() if path.is_dir()]


@pytest.mark.parametrize("data", ["startr", "", "hf:no-owner", "hf:../x"])
def test_an_unknown_name_is_refused(cache, data):
    with pytest.raises(HarnessError, match="hf:OWNER/NAME"):
        prepared(data)


def test_no_document_is_on_both_sides(tmp_path):
    written(tmp_path, "a.jsonl", json_lines(TEXTS))
    written(tmp_path / "copies", "b.parquet", parquet(text=[text + "\n" for text in TEXTS]))
    text = corpus.Text(sources.local_source(str(tmp_path)))
    train, validation = ({each.strip() for each in text.side(side)} for side in ("train", "validation"))
    assert train | validation == set(TEXTS)
    assert not train & validation
    assert 15 < len(validation) < 45


def test_a_folder_leaves_out_hidden_files_and_names_unreadable_ones(cache, tmp_path):
    folder = tmp_path / "texts"
    written(folder, "a.jsonl", json_lines(TEXTS))
    clean = prepared(folder)
    for name in (".secret.txt", "picture.png"):
        written(folder, name, "\n".join(prose(50, seed=1)))
    written(folder, "old.txt", b"caf\xe9")
    os.mkfifo(folder / "pipe.txt")
    cluttered = prepared(folder)
    assert cluttered.data_fingerprint == clean.data_fingerprint
    assert cluttered.notes == [
        "The text is the column 'text'.",
        f"Skipped: {folder / 'old.txt'} is not UTF-8 or UTF-16 text.",
    ]


def test_a_folders_csv_files_are_read_unless_it_has_other_text(tmp_path):
    table, readme = written(tmp_path, "a.csv", delimited(TEXTS)), written(tmp_path, "README.md", "About")
    assert sources.local_source(str(tmp_path)).fetch() == ([table], [])
    code = written(tmp_path, "a.py", "pass")
    files, (note,) = sources.local_source(str(tmp_path)).fetch()
    assert set(files) == {code, readme} and "Left out 1 of the files, such as a.csv" in note


def test_what_the_released_version_prepared_stays_in_use(cache, tmp_path, monkeypatch):
    """It read a CSV file as plain text, and stored no choices."""
    file = written(tmp_path, "a.csv", delimited(TEXTS))
    with monkeypatch.context() as released:
        released.setattr(readers, "CSV", set())
        before = prepared(file)
    folder = Path(before.train_paths[0]).parent
    (folder / corpus.CHOICES).unlink()
    resumed = prepared(file)
    assert resumed.data_fingerprint == before.data_fingerprint and f"delete {folder}" in resumed.notes[0]
    shutil.rmtree(folder)
    assert prepared(file).data_fingerprint != before.data_fingerprint


def test_the_cache_follows_the_text(cache, tmp_path):
    file = written(tmp_path, "a.jsonl", json_lines(TEXTS))
    first = prepared(file)
    tokens = Path(first.train_paths[0], packing.FILE)
    made = tokens.stat().st_mtime_ns
    assert (prepared(file), tokens.stat().st_mtime_ns) == (first, made)
    tokens.unlink()
    assert prepared(file) == first
    assert tokens.exists()
    written(tmp_path, "a.jsonl", json_lines(TEXTS[::2] + prose(200, seed=1)))
    assert prepared(file).data_fingerprint != first.data_fingerprint


def test_training_is_given_no_validation_text(cache, tmp_path):
    result = prepared(written(tmp_path, "a.jsonl", json_lines(TEXTS)))
    (train,), (validation,) = map(Path, result.train_paths), map(Path, result.validation_paths)
    bpe = Tokenizer.load(train)
    seen = bpe.decode(packing.open_rows(train, 128).flatten().tolist())
    held_out = bpe.decode(packing.open_rows(validation, 128).flatten().tolist())
    lines = {line for text in TEXTS for line in text.splitlines() if line in held_out}
    assert len(lines) > 20
    assert not any(line in seen for line in lines)
    assert not validation.is_relative_to(train)


@pytest.mark.slow
def test_prepare_survives_a_kill_and_a_rival(cache):
    command = [sys.executable, "-m", "harness", "prepare"]
    with subprocess.Popen(command, cwd=TRAINER.parent, stderr=subprocess.PIPE, text=True) as victim:
        next(line for line in victim.stderr if line.startswith("Tokenizing"))
        victim.kill()
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: harness("prepare"), range(2))
    assert first.last == second.last
    assert first.last["data"] == "starter"
    assert sum("Training the tokenizer" in str(outcome.records) for outcome in (first, second)) <= 1
    assert len([path for path in (cache / "data").iterdir() if path.is_dir()]) == 1


@pytest.fixture(scope="module")
def bpe():
    return Tokenizer.train([*TEXTS, "123456 " * 500], 400)


@given(st.text() | st.just("<|endoftext|> 123456"))
def test_tokens_spell_the_text_and_count_its_raw_bytes(bpe, text):
    tokens = bpe.encode(text)
    assert (tokens[0], bpe.decode(tokens.tolist())) == (396, text)
    assert bpe.byte_lengths()[tokens].sum() == len(text.encode())


def test_digits_go_in_pairs(bpe):
    assert [bpe.decode([token]) for token in bpe.encode("123456").tolist()[1:]] == ["12", "34", "56"]


def numbered(lengths):
    return [np.array([BOS] + [n] * length, np.uint16) for n, length in enumerate(lengths)]


def test_packing_takes_the_longest_that_fits_then_crops_the_shortest():
    rows = [row.tolist() for row in packing.pack(numbered([2, 4, 9, 3]), 7, keep_tails=False)]
    assert rows == [[BOS, 1, 1, 1, 1, BOS, 0], [BOS, 3, 3, 3, BOS, 2, 2]]


@given(st.lists(st.integers(1, 60), max_size=40), st.integers(2, 20))
def test_keeping_tails_loses_less_than_a_row(lengths, width):
    rows = list(packing.pack(numbered(lengths), width, keep_tails=True))
    assert all(len(row) == width and row[0] == BOS for row in rows)
    packed = Counter(token for row in rows for token in row.tolist() if token != BOS)
    assert all(packed[n] <= length for n, length in enumerate(lengths))
    assert sum(lengths) - packed.total() < width


def test_an_epoch_deals_every_row_once():
    rows = np.arange(50, dtype=np.uint16).reshape(10, 5)
    loader = Loader(rows, 1, "cpu")
    batches = [loader.batch(2, 4) for _ in range(5)]
    assert all((targets == inputs + 1).all() for inputs, targets in batches)
    assert sorted(int(row[0]) for inputs, _ in batches for row in inputs) == list(range(0, 50, 5))
    assert loader.epoch == 1
    inputs, targets = loader.batch(3, 7)
    assert (inputs.shape, loader.epoch) == ((3, 7), 2)
    assert (targets == inputs + 1).all()
