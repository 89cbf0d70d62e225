"""A real campaign with a decided baseline, for handing tasks to an agent without a supervisor."""

import tempfile
import threading
from pathlib import Path

from autoresearch_tui.agents.base import Task, make_agent
from autoresearch_tui.campaign import events as e
from autoresearch_tui.campaign.repository.git import Git
from autoresearch_tui.campaign.settings import Settings
from autoresearch_tui.campaign.storage.journal import Journal
from autoresearch_tui.campaign.storage.reader import CampaignReader
from autoresearch_tui.campaign.streams import Entry, Transcript
from autoresearch_tui.campaign.values import Code, Result
from autoresearch_tui.files import Tail
from tests.support import SCRIPT


class CampaignFixture:
    def __init__(self, workspace, **options):
        self.workspace, self.folder = workspace, workspace.folder
        usual = {"file": "train.py", "train_command": "python train.py", "tune": ("A", "B", "C")}
        self.settings = Settings(**usual | options)
        self.commit = workspace.git("rev-parse", "HEAD")
        self.cancel = threading.Event()
        self.folder.path.mkdir(parents=True)
        self.journal = Journal(self.folder.journal)
        self.record(e.Created(tag=workspace.tag, settings=self.settings, start=self.commit))
        self.add_experiment("baseline", Code(commit=self.commit), Result(score=3.0))
        self.record(e.Decided(experiment=0, status="kept", by="judge", reason=""), e.Promoted(experiment=0))
        self.agent = make_agent(self.settings)

    @property
    def state(self):
        return self.journal.state

    def record(self, *events):
        self.journal.append(events)

    def add_experiment(self, description, code, result):
        number = len(self.state.experiments)
        kind = "idea" if number else "baseline"
        run = {"experiment": number, "run": 1}
        self.record(
            e.Opened(experiment=number, kind=kind, author="test", description=description, code=code),
            e.RunStarted(**run, kind="full", purpose="verdict", seed=42, budget=None, worker=0),
            e.RunFinished(**run, result=result),
        )

    def add_failure(self, description, script):
        commit = Git(self.workspace.path).commit(self.commit, {"train.py": script.encode()}, description)
        self.add_experiment(description, Code(commit=commit, parent=self.commit, base=0), Result(score=3.5))
        number = len(self.state.experiments) - 1
        self.record(e.Decided(experiment=number, status="reverted", by="judge", reason="worse"))

    def add_crash(self):
        result = Result(cause="exception", detail="NameError", excerpt="NameError: no such thing as D")
        self.add_experiment("Use D", Code(commit=self.commit, parent=self.commit, base=0), result)

    def say(self, text):
        self.record(e.Said(message=len(self.state.messages) + 1, text=text))

    def task(self, script=SCRIPT, files=None, **fields):
        reader, transcript = CampaignReader(self.folder), Transcript(self.folder.thinking(0))
        folder = Path(tempfile.mkdtemp(dir=self.workspace.path.parent))
        return Task(
            reader,
            0,
            self.commit,
            files or {"train.py": script},
            folder,
            transcript,
            self.cancel,
            self.record,
            **fields,
        )

    def propose(self, **fields):
        return self.agent.propose(self.task(**fields))

    def entries(self, kind):
        return [entry.text for entry in Tail(self.folder.thinking(0), Entry).read() if entry.kind == kind]

    def stored(self):
        """Everything that the campaign has written."""
        return "".join(path.read_text() for path in self.folder.path.rglob("*") if path.is_file())
