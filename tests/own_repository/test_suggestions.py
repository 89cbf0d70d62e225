"""What the set-up suggests for projects of several kinds."""

import tomllib

import pytest

from autoresearch_tui.campaign.settings import read_options
from autoresearch_tui.setup.commands import suggest_check, suggest_commands
from autoresearch_tui.setup.documents import settings_text, written
from autoresearch_tui.setup.files import suggest_files
from autoresearch_tui.setup.project import Project

MAIN = 'if __name__ == "__main__":\n    print("accuracy:", 1)\n'
PACKAGE = {
    "README.md": "```sh\npip install .\n$ python -m shop.fit \\\n    --config conf/small.yaml  # 1 min\n"
    "python -m shop.fit --config <yours>\n```\n",
    "shop/__init__.py": "",
    "shop/fit.py": f"from . import data, metrics\nfrom .model import Model\n{MAIN}",
    "shop/model.py": "import numpy\nfrom shop.layers import dense\n",
    "shop/layers.py": "def dense(): ...\n",
    "shop/data.py": "ROWS = 'rows.csv'\n",
    "shop/metrics.py": "def accuracy(): ...\n",
    "shop/unused.py": "X = 1\n",
    "conf/small.yaml": "lr: 0.1\n",
    "conf/large.yaml": "lr: 0.2\n",
    "rows.csv": "1,2\n",
    "scripts/download.py": MAIN,
    "tests/test_model.py": "def test_it(): ...\n",
}
PROJECTS = {
    "a package": (
        PACKAGE,
        "python -m shop.fit --config conf/small.yaml",
        {"shop/fit.py", "shop/model.py", "shop/layers.py", "conf/small.yaml"},
        "python -m pytest -q",
    ),
    "one script": ({"fit.py": "print('loss:', 1)\n"}, "python fit.py", {"fit.py"}, None),
    "a benchmark": (
        {
            "bench.py": f"import pairs\n{MAIN}",
            "pairs.py": "def count(): ...\n",
            "plot.py": MAIN,
            "Makefile": "test:\n\ttrue\n",
        },
        "python bench.py",
        {"pairs.py"},
        "make test",
    ),
    "a src layout": (
        {
            "src/app/__init__.py": "",
            "src/app/__main__.py": "from app.net import X\nopen('net.toml')\n",
            "src/app/net.py": "X = 1\n",
            "settings/net.toml": "x = 1\n",
        },
        "PYTHONPATH=src python -m app",
        {"src/app/__main__.py", "src/app/net.py", "settings/net.toml"},
        None,
    ),
    "an entry point": (
        {"pyproject.toml": '[project.scripts]\ngo = "kit.train:main"\n', "kit/train.py": "def main(): ...\n"},
        "python -c 'from kit.train import main; main()'",
        {"kit/train.py"},
        None,
    ),
    "C": (
        {
            "Makefile": "clean:\n\trm a\nbench: bench.c sort.c\n\tcc $^ && ./a.out\n",
            "bench.c": "int main;",
            "sort.c": "int x;",
        },
        "make bench",
        {"sort.c"},
        None,
    ),
    "Rust": (
        {"Cargo.toml": "[package]\n", "src/lib.rs": "fn f() {}", "benches/f.rs": "fn main() {}"},
        "cargo bench --offline",
        {"src/lib.rs"},
        "cargo test --offline",
    ),
    "Node": (
        {
            "package.json": '{"scripts": {"perf": "node perf/bench.js", "test": "node --test"}}',
            "perf/bench.js": "require('../lib.js')",
            "lib.js": "1",
        },
        "npm run perf",
        {"lib.js"},
        "npm test",
    ),
}


@pytest.mark.parametrize(("files", "command", "edited", "check"), PROJECTS.values(), ids=PROJECTS)
def test_the_first_suggestions_are_right(repository, files, command, edited, check):
    project = Project(repository(files).path)
    project.python = "python"
    lines = [found.line for found in suggest_commands(project)]
    assert lines[0] == command and not [line for line in lines if "download" in line or "<" in line]
    assert {file.path for file in suggest_files(project, command) if file.suggested} == edited
    assert suggest_check(project) == check


def test_broken_files_and_files_of_keys_are_passed_over(repository):
    files = {
        "pyproject.toml": "[[[",
        "package.json": "[1]",
        "train.py": "print(\0",
        ".env": "A=1",
        "run.py": "print('loss:'\n",
    }
    project = Project(repository(files | {"Makefile": "train: train\n\tmake train\n"}).path)
    assert len(suggest_commands(project)) >= 2
    assert [file.path for file in suggest_files(project, "cat .env; python run.py 'open")] == ["run.py"]


def test_the_settings_file_reads_back_with_or_without_its_examples(tmp_path):
    options = {"train_command": 'python "é\\😀.py"', "file": ("a.py", "b/**"), "allow_network": True}
    text = settings_text(options)
    (tmp_path / "autoresearch.toml").write_text(text)
    assert read_options(tmp_path) == options
    uncommented = "\n".join(line.removeprefix("# ") if " = " in line else line for line in text.splitlines())
    (tmp_path / "autoresearch.toml").write_text(uncommented)
    assert (
        read_options(tmp_path).keys()
        == tomllib.loads(uncommented).keys()
        > {"check", "limit", "holdout_command", "target"}
    )


def test_nothing_is_overwritten_or_left_half_done(tmp_path):
    (tmp_path / "b").write_text("theirs")
    with pytest.raises(FileExistsError), written(tmp_path, {"a": "ours", "b": "ours"}):
        pass
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"b": "theirs"}
