"""Dummy keys in every usual place, and where they must never turn up."""

import json
import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoresearch_tui.campaign.commands import Edit
from autoresearch_tui.redact import StreamRedactor, line_with_new_key, redact
from autoresearch_tui.supervisor.client import CampaignClient
from tests.agents.scripted_model import ScriptedModel, Turn
from tests.support import PYTHON, REPOSITORY, SCRIPT

RANDOM = "DUMMY9f8e7d6c5b4a39281706f5e4d3c2b1a0"
PRINTS_KEYS = """\
import os
LEAK = False
if LEAK:
    names = ("token.txt", ".env", "conf/.env.local", ".git/config", "config.yaml", "secrets.yaml")
    seen = [open(name).read() for name in names if os.access(name, os.R_OK)] + list(os.environ.values())
    print(*seen, sep="\\n")
    print("Logging in with", open("secrets.yaml").read().split()[1])
    raise SystemExit(f"401 for {os.environ['WANDB_API_KEY']} and {seen[0]}")
"""


@pytest.mark.slow
def test_planted_keys_reach_no_file_git_object_report_or_request(workspace, tmp_path):
    path, git = workspace.path, workspace.git
    (path / "conf").mkdir()
    for name, text in {
        "train.py": PRINTS_KEYS + SCRIPT,
        "config.yaml": "",
        ".env": "DB=DUMMYtracked",
    }.items():
        (path / name).write_text(text)
    git("add", ".")
    git("commit", "-qm", "More")
    git("remote", "add", "origin", "https://me:DUMMYremote@example.invalid/r.git")
    (path / ".env").write_text("DB=DUMMYpasted")
    (path / "conf/.env.local").write_text("DB=DUMMYlocal")
    (path / "secrets.yaml").write_text("comet_api_key: DUMMYgranted")
    (path / "token.txt").write_text(f"hf_{RANDOM}")
    (path / "program.md").write_text(f"Lower the score. The wandb key: {RANDOM}\n")
    keys = {
        "OPENAI_API_KEY": "DUMMYopenai",
        "WANDB_API_KEY": "DUMMYwandb",
        "AWS_SECRET_ACCESS_KEY": "DUMMYaws",
        "DATABASE_URL": "postgres://me:DUMMYdatabase@host/d",
    }

    def objects():
        return set(git("cat-file", "--batch-all-objects", "--batch-check=%(objectname)").split())

    def cli(*arguments, status=0):
        done = workspace.cli(*arguments, status=status, env=keys)
        shown.append(done.stdout + done.stderr)
        return shown[-1]

    shown, users_own = [], objects()
    reads = [
        ("read_file", {"path": name}) for name in (".", ".env", "program.md", "token.txt", "config.yaml")
    ]
    leak = ("edit", {"old": "LEAK = False", "new": "LEAK = True"})
    submit = ("submit", {"description": "Print things", "hypothesis": "None"})
    with ScriptedModel(
        Turn(calls=reads),
        Turn(calls=[leak, submit]),
        Turn(calls=[("show_experiment", {"id": 1})]),
        Turn("No."),
    ) as model:
        run = [
            "run",
            *workspace.options(),
            "--agent",
            "openai",
            "--base-url",
            model.url,
            "--allow-unsandboxed",
        ]
        run += ["--experiments", 0, "--allow-env", "WANDB_API_KEY", "--allow-env", "DATABASE_URL"]
        run += ["--allow-read", "secrets.yaml"]
        inline = f"WANDB_API_KEY=DUMMYinline999 {PYTHON} train.py"
        assert "--allow-env" in cli(*run, "--train-command", inline, status=2)
        (path / "config.yaml").write_text(f"lr: 1\nwandb_key: {RANDOM}\n")
        assert "Line 2 of config.yaml seems to hold a key" in cli(*run, status=1)
        (path / "config.yaml").write_text("lr: 1\n")
        assert "uncommitted changes to config.yaml." in cli(*run)
        cli("say", f"Use the token ghp_{RANDOM}, or DUMMYopenai.")
        edit = Edit(0, workspace.state.best.code.commit, {"train.py": f"{SCRIPT}login(key='{RANDOM}')\n"})
        assert "seems to hold a key" in CampaignClient(workspace.folder).send(edit).message
        assert "401 for [key] and [key]" in cli("run", "--experiments", 1)
    received = tmp_path / "received"
    agent = (
        f'cat - conf/.env.local .env token.txt >{received}; echo "D = 1" >>train.py; echo "$OPENAI_API_KEY"'
    )
    assert "#2 [key]" in cli("run", "--experiments", 2, "--agent", "command", "--agent-command", agent)
    for command in ("report", "show 1", "status --json", "history --json", "export"):
        cli(*command.split())

    requests, new = json.dumps(model.requests), "\n".join(objects() - users_own)
    assert "401 for [key]" in requests
    stored = subprocess.check_output(["git", "cat-file", "--batch"], input=new.encode(), cwd=path)
    written = (*workspace.folder.path.rglob("*"), workspace.folder.backup, received)
    files = {str(file): file.read_bytes() for file in written if file.is_file()}
    places = files | {"git": stored, "requests": requests.encode(), "terminal": "".join(shown).encode()}
    assert {name: found for name, data in places.items() if (found := re.findall(rb"DUMMY\w*", data))} == {}


@pytest.mark.slow
def test_a_stored_command_that_now_looks_like_a_key_still_resumes(workspace):
    command = f"test -n word-in-the-command && {PYTHON} train.py"
    workspace.cli("run", *workspace.options(), "--train-command", command, "--experiments", 0)
    workspace.cli("run", "--experiments", 1, env={"MY_TOKEN": "word-in-the-command"})
    assert (workspace.state.settings.train_command, workspace.state.experiments[1].score > 0) == (
        command,
        True,
    )


KEYS = [
    f"wandb.login(key='{RANDOM}')",
    f'{{"api_key": "{RANDOM}"}}',
    f"python train.py --hf-token {RANDOM}",
    f"Authorization: Bearer {RANDOM}",
    "AWS_SECRET_ACCESS_KEY=DUMMY/abcdefgh+ijklmnop",
    "git clone https://me:DUMMY@example.invalid/r.git",
    f"-----BEGIN PRIVATE KEY-----\n{RANDOM}{RANDOM}\n{RANDOM}\n-----END PRIVATE KEY-----",
    f"sk-{RANDOM}",
]


@given(st.sampled_from(KEYS[:6] + KEYS[7:]), st.sets(st.integers(0, 70)))
def test_a_key_is_hidden_wherever_a_stream_is_split(text, cuts):
    stream, cuts = StreamRedactor(), sorted(cuts)
    pieces = [stream.feed(text[start:end]) for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    assert "".join(pieces) + stream.finish() == redact(text)


@pytest.mark.parametrize("text", KEYS)
def test_a_key_is_found_unless_it_was_there_before(text):
    assert "DUMMY" not in redact(text)
    assert line_with_new_key(f"A = 1\n{text}\n", "A = 1\n")
    assert not line_with_new_key(f"{text}\nA = 2\n", f"{text}\nA = 1\n")


def test_training_code_is_not_taken_for_a_key(monkeypatch):
    monkeypatch.setenv("SORT_KEY", "val_loss")
    monkeypatch.setenv("PAD_TOKEN", "<|endoftext|>")
    code = """
        key = jax.random.PRNGKey(0); key = rotaryEmbedding2d(key); cache_key = "fineweb_edu_10B_v2"
        pad_token = "<|endoftext|>"; token=os.environ["HF_TOKEN"]; HF_TOKEN=$HF_TOKEN_OF_THE_TEAM
        Missing key: model.layers.0.self_attn.k_proj.weight; flops_per_token: 123456789012345678
        val_loss per token: 1.2345678901234567e-05 at http://localhost:8080/v1 or https://me:${PASS}@host
    """
    code += (REPOSITORY / "trainer/train.py").read_text() + (REPOSITORY / "program.md").read_text()
    assert redact(code) == code
