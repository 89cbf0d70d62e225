"""Downloads, from a hub of our own on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness.data import hub as downloads
from tests.trainer.launching import harness, prose
from tests.trainer.test_data import json_lines, parquet, written


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        files = self.server.files
        if faults := self.server.faults.get(self.path.split("?")[0].rsplit("/")[-1]):
            return (status := faults.pop()) and self.reply(status, b"")  # None hangs up
        if self.path.startswith("/api/datasets/"):
            siblings = [{"rfilename": name, "size": len(content)} for name, content in files.items()]
            return self.reply(200, json.dumps({"id": "a/b", "sha": "0" * 40, "siblings": siblings}).encode())
        name = self.path.split("0" * 40 + "/")[1]
        start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
        self.server.asked.append((name, start))
        if start >= self.server.cut_at:
            return self.reply(403, b"")
        self.server.together.wait(30)
        return self.reply(206, files[name][start:], max(0, self.server.cut_at - start))

    def reply(self, status, body, most=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:most])

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(cache, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.asked, server.cut_at = {}, [], 10**9
        server.faults, server.together = {}, threading.Barrier(1)
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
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
    assert "--data starter" in failed.last["message"]

    hub.cut_at, hub.asked = 10**9, []
    resumed = harness("prepare", "--data", "hf:a/b")
    assert hub.asked == [("data/train.jsonl", 50_000)]
    downloading = [record for record in resumed.of_type("progress") if record["stage"] == "Downloading"]
    assert downloading[-1]["done"] == downloading[-1]["total"] == len(content)
    assert not list(cache.glob("downloads/**/*.jsonl"))

    hub.files = {}
    assert harness("prepare", "--data", "hf:a/b").records == [resumed.last]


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
    ("name", "words"), [("picture.png", "no Parquet"), ("../../../../../a.txt", "outside itself")]
)
def test_an_unusable_dataset_is_refused(hub, name, words):
    hub.files = {name: b"x"}
    assert words in harness("prepare", "--data", "hf:a/b").last["message"]
    assert not hub.asked
