"""Downloads, from a hub of our own on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from harness.channel import HarnessError
from harness.data import corpus, sources
from harness.data import hub as downloads
from tests.trainer.launching import harness, prose
from tests.trainer.test_data import json_lines, parquet, written, zstd

SHA, PAGE = "0" * 40, 2


class Hub(BaseHTTPRequestHandler):
    """The routes and replies that huggingface_hub's client uses."""

    def do_GET(self):
        files = self.server.files
        if faults := self.server.faults.get(self.path.split("?")[0].rsplit("/")[-1]):
            return (status := faults.pop()) and self.reply(status, b"")  # None hangs up
        path, query = unquote(urlsplit(self.path).path), parse_qs(urlsplit(self.path).query)
        if "/tree/" in path:
            folder, at = path.split(SHA)[1] + "/", int(query.get("cursor", [0])[0])
            if not (names := [name for name in files if f"/{name}".startswith(folder)]):
                return self.reply(404, b"", headers={"X-Error-Code": "EntryNotFound"})
            link = f'<http://{self.headers["Host"]}{path}?cursor={at + PAGE}>; rel="next"'
            return self.entries(names[at : at + PAGE], {"Link": link} if names[at + PAGE :] else {})
        if path.startswith("/api/datasets/"):  # whose list of files is cut short
            info = {"id": "a/b", "sha": SHA, "siblings": [], "cardData": {"configs": self.server.configs}}
            return self.reply(200, json.dumps(info).encode())
        name = path.split(SHA + "/")[1]
        start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
        self.server.asked.append((name, start))
        if start >= self.server.cut_at:
            return self.reply(403, b"")
        self.server.together.wait(30)
        return self.reply(206, files[name][start:], max(0, self.server.cut_at - start))

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.entries([name for name in form["paths"] if name in self.server.files], {})

    def entries(self, names, headers):
        files = [
            {"type": "file", "path": name, "size": len(self.server.files[name]), "oid": SHA} for name in names
        ]
        folder = {"type": "directory", "path": "a.txt", "size": 0, "oid": SHA}
        self.reply(200, json.dumps([folder, *files]).encode(), headers=headers)

    def reply(self, status, body, most=None, headers=None):
        self.send_response(status)
        for header in (headers or {}).items():
            self.send_header(*header)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:most])

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(cache, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.asked, server.cut_at = {}, [], 10**9
        server.faults, server.together, server.configs = {}, threading.Barrier(1), None
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("HF_ENDPOINT", address)
        for name, value in {  # the client reads the environment once, on import
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }.items():
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
        monkeypatch.setenv("HF_HOME", str(cache.parent / "hf"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_broken_download_is_explained_then_resumed_then_cached(hub, cache):
    content = json_lines(prose(300)).encode()
    hub.files = {"README.md": b"x", "data/train.jsonl": content, "data/test.jsonl": b"x"}
    hub.cut_at = 50_000
    failed = harness("prepare", "--data", "hf:a/b")
    assert failed.status == 1 and len(hub.asked) == 2  # a refusal is not tried again
    assert "Could not download a/b" in failed.last["message"]
    assert "HF_TOKEN" in failed.last["message"]

    hub.cut_at, hub.asked = 10**9, []
    resumed = harness("prepare", "--data", "hf:a/b")
    assert hub.asked == [("data/train.jsonl", 50_000)]
    downloading = [record for record in resumed.of_type("progress") if record["stage"] == "Downloading"]
    assert downloading[-1]["done"] == downloading[-1]["total"] == len(content)
    assert resumed.last["notes"][:2] == [
        "Took 1 of 1 files from a/b: data/train.jsonl.",
        "The text is the column 'text'.",
    ]
    assert not list(cache.glob("downloads/**/*.jsonl"))

    hub.files = {}
    assert harness("prepare", "--data", "hf:a/b").records == [resumed.last]


def config(name, default=False, **splits):
    files = [{"split": split, "path": path} for split, path in splits.items()]
    return {"config_name": name, "data_files": files} | ({"default": True} if default else {})


FILES = [
    "README.md",
    "dataset_infos.json",
    "en.noblocklist/train.0.json",
    "en/train.0.json",
    "en/train.1.json",
    "en/held.json",
    "fr/web/0.json",
    "fr/web/test.json",
]
ENGLISH = config("en", train="en/train.*.json", validation="en/held.json")
UNFILTERED = config("en.noblocklist", train=["./en.noblocklist/*"])


def text_of(data, folder):
    return corpus.Text(sources.find_source(data, folder, large=False))


@pytest.mark.parametrize(
    ("configs", "part", "taken"),
    [
        ([UNFILTERED, ENGLISH | {"default": True}], "", FILES[3:5]),
        ([UNFILTERED, ENGLISH | {"config_name": "default"}], "", FILES[3:5]),
        ([ENGLISH], "", FILES[3:5]),
        ([ENGLISH, UNFILTERED], "/en.noblocklist", FILES[2:3]),
        ([ENGLISH, UNFILTERED], "/fr/", FILES[6:7]),
        ([ENGLISH], "/en/held.json", FILES[5:6]),
        ([ENGLISH], "/*/train.0.*", FILES[2:4]),
        ([{"config_name": "fr", "data_dir": "fr"}], "", FILES[6:7]),
        ([config("fr", test="en/*", web="fr/**/0.json")], "", FILES[6:7]),
        (["a bare name"], "", sorted(FILES[2:7])),
    ],
)
def test_the_card_or_the_user_chooses_the_files(hub, tmp_path, configs, part, taken):
    hub.files, hub.configs = dict.fromkeys(FILES, b"{}"), configs
    (note,) = text_of(f"hf:a/b{part}", tmp_path).choices()
    assert sorted(name for name, _ in hub.asked) == taken
    assert f"{len(taken)} of {len(taken)} files" in note and taken[0] in note and taken[-1] in note


@pytest.mark.parametrize(
    ("configs", "part", "words"),
    [
        ([ENGLISH, UNFILTERED], "", "no default configuration.*hf:a/b/NAME.*en, en.noblocklist"),
        ([ENGLISH], "/de/web", "no Parquet.* in a/b/de/web.*It has en"),
        ([config("default", en="en/*", fr="fr/*")], "", r"several splits.*en/\*, fr/\*"),
    ],
)
def test_an_unclear_choice_is_left_to_the_user(hub, tmp_path, configs, part, words):
    hub.files, hub.configs = dict.fromkeys(FILES, b"{}"), configs
    with pytest.raises(HarnessError, match=words):
        text_of(f"hf:a/b{part}", tmp_path)
    assert not hub.asked


def test_a_dataset_in_zstd_is_read_as_far_as_needed(hub, tmp_path):
    hub.files = {f"shard/{n}.jsonl.zst": zstd(json_lines(prose(20, seed=n))) for n in range(3)}
    files, notes = downloads.dataset("a/b", "", 1, tmp_path)
    assert (len(files), notes) == (1, ["Took 1 of 3 files from a/b: shard/0.jsonl.zst."])
    text = text_of("hf:a/b", tmp_path)
    assert len([*text.side("train"), *text.side("validation")]) == 60


@pytest.mark.slow
def test_files_come_at_once_and_passing_faults_are_tried_again(hub):
    hub.files = {f"{number}.jsonl": json_lines(prose(100, seed=number)).encode() for number in range(3)}
    hub.faults = {"b": [502], "0.jsonl": [503, 429], "1.jsonl": [None]}
    hub.together = threading.Barrier(3)
    done = harness("prepare", "--data", "hf:a/b")
    assert done.status == 0 and not any(hub.faults.values()) and not hub.together.broken
    downloading = [record for record in done.of_type("progress") if record["stage"] == "Downloading"]
    assert downloading[-1]["done"] == sum(map(len, hub.files.values()))


@pytest.mark.parametrize(("fault", "waits"), [(Exception("timed out"), [1, 2, 4, 8]), (OSError("full"), [])])
def test_waits_grow_and_end(monkeypatch, fault, waits):
    def request():
        raise fault

    monkeypatch.setattr(downloads.time, "sleep", (waited := []).append)
    with pytest.raises(type(fault)):
        downloads.retried(request)
    assert waited == waits


@pytest.mark.slow
def test_climbmix_reuses_the_originals_shards(hub, tmp_path):
    theirs = tmp_path / "home" / ".cache" / "autoresearch" / "data"
    written(theirs, "shard_00000.parquet", parquet(text=prose(200)))
    hub.files = {"shard_00000.parquet": b"x", "shard_06542.parquet": parquet(text=prose(50, seed=1))}
    assert harness("prepare", "--data", "climbmix").last["data"] == "climbmix"
    assert hub.asked == [("shard_06542.parquet", 0)]
    assert (theirs / "shard_00000.parquet").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "words"), [("picture.png", "no Parquet"), ("x/../../../../../../a.txt", "outside itself")]
)
def test_an_unusable_dataset_is_refused(hub, name, words):
    hub.files = {name: b"x"}
    assert words in harness("prepare", "--data", "hf:a/b").last["message"]
    assert not hub.asked
