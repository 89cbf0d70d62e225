"""Constants in Python, YAML, TOML and JSON: found, rewritten in place, merged, and kept parsing."""

import json
import tomllib

import pytest
import tomli_w
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from autoresearch_tui.agents.validate import unusable
from autoresearch_tui.campaign.settings import Settings
from autoresearch_tui.script.config_literals import config_source
from autoresearch_tui.script.constants import read_constants, rewrite
from autoresearch_tui.script.edits import changed_constants, merged

PYTHON = """\
parser.add_argument("-l", "--lr", help="é # not a comment",  # the rate
                    default=0.1)
@click.option("--depth", default=3)
def fit(rows, decay=0.5, *, betas=(0.9, 0.99)):
    width, step = 8, 0
    warmup = 4
    return SVC(C=1.0), SVC(C=2.0), nn.Dropout(0.25)
class Config:
    heads: int = 4
    layers: int = field(default=2)
    def __init__(self, size=5):
        self.eps = 1e-8
PARAMS = {"tree": dict(depth=6), "stages": [{"width": 16}]}
PARAMS["eta"] = 0.3
"""
YAML = """\
# The défaults
base: &base
  lr: &lr 1e-3     # lined up
  name: 'a # b'
model:
  <<: *base
  rate: *lr
  betas: [0.9, 0.99]  # both
  decay: !!float 0.5
  widths:  # each
    - 64
  path: !include other.yaml
  text: |
    depth: 3
  unset:
"""
TOML = '''\
text = """
depth = 3 ""\\""""
when = 1979-05-27 07:32:00
"a.b" = 'x # y'  # quoted
[[stage]]
opt = { lr = 1e-3, betas = [0.9, 0.99] }
grid = [
  [1],  # 2
  [],
]
[1.2]
deep.size = 1_024
'''


def sources(text, path):
    return {name: constant.source for name, constant in read_constants(text, path).items()}


def test_what_python_has():
    assert sources(PYTHON, "fit.py") == {
        **{"--lr": "0.1", "--depth": "3", "fit.decay": "0.5", "fit.betas": "(0.9, 0.99)", "fit.warmup": "4"},
        **{"SVC.C": "1.0", "SVC.C#2": "2.0", "Dropout.p": "0.25", "Config.heads": "4", "Config.layers": "2"},
        **{"Config.size": "5", "Config.eps": "1e-8", "PARAMS.tree.depth": "6", "PARAMS.eta": "0.3"},
        "PARAMS.stages[0].width": "16",
    }
    assert read_constants(PYTHON)["--lr"].comment == "the rate"


def test_yaml_keeps_its_anchors_tags_comments_and_line_ends():
    text = YAML.replace("\n", "\r\n")
    constants = read_constants(text, "c.yaml")
    assert {name: (one.value, one.comment) for name, one in constants.items()} == {
        "base.lr": (0.001, "lined up"),
        "base.name": ("a # b", ""),
        "model.betas": ((0.9, 0.99), "both"),
        "model.decay": (0.5, ""),
        "model.widths[0]": (64, "each"),
    }
    edited = rewrite(text, {"base.lr": config_source("c.yaml", 1e-05), "model.decay": "0.25"}, "c.yaml")
    assert edited == text.replace("1e-3     #", "1.0e-5   #").replace("0.5", "0.25")


def test_what_toml_has():
    found = sources(TOML, "c.toml")
    assert found.pop("text").endswith('\\""""')
    assert found == {
        **{"a.b": "'x # y'", "stage[0].opt.lr": "1e-3", "stage[0].opt.betas": "[0.9, 0.99]"},
        **{"stage[0].grid[0]": "[1]", "1.2.deep.size": "1_024"},
    }


FORMATS = [
    ("c.json", json.dumps, json.loads),
    ("c.json", lambda data: json.dumps(data, indent=1, ensure_ascii=False), json.loads),
    ("c.toml", tomli_w.dumps, tomllib.loads),
    ("c.yaml", yaml.safe_dump, yaml.safe_load),
    ("c.yml", lambda data: yaml.safe_dump(data, default_flow_style=True, allow_unicode=True), yaml.safe_load),
]
texts = st.text("ab1 é😀#:=,'\"[]{}\\\n-", max_size=5) | st.sampled_from(["no", "null", "0x1", "1_0", "1e3"])
scalars = st.integers(-(10**9), 10**9) | st.floats(-1e30, 1e30) | st.booleans() | texts
keys = st.sampled_from(["a", "b c", "é", "#", "x=y"])
tables = st.dictionaries(
    keys,
    st.recursive(
        scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner), max_leaves=6
    ),
    min_size=1,
)


def leaves(data, name=""):
    """With their types, as 1 == 1.0 == True."""
    if isinstance(data, dict):
        return {k: v for key in data for k, v in leaves(data[key], f"{name}.{key}".removeprefix(".")).items()}
    if isinstance(data, list | tuple):
        return {k: v for place, item in enumerate(data) for k, v in leaves(item, f"{name}[{place}]").items()}
    return {name: (data, type(data))}


@pytest.mark.parametrize(("path", "dump", "load"), FORMATS)
@settings(max_examples=40, derandomize=True)
@given(tables, scalars, st.sampled_from(["\n", "\r\n"]))
def test_after_a_rewrite_the_real_parser_reads_the_new_value_and_no_other_change(
    path, dump, load, data, new, end
):
    text = dump(data).replace("\n", end)
    before, constants = leaves(load(text)), read_constants(text, path)
    assert {k for name, one in constants.items() for k in leaves(one.value, name)} == before.keys()
    for name, constant in constants.items():
        value = (new,) * len(constant.items) or new
        edited = rewrite(text, {name: config_source(path, value)}, path)
        assert leaves(load(edited)) == before | leaves(value, name)
        assert edited.startswith(text[: constant.span[0]]) and edited.endswith(text[constant.span[1] :])


@settings(max_examples=15, derandomize=True)
@given(st.dictionaries(st.sampled_from([*read_constants(PYTHON)]), scalars), st.sampled_from(["\n", "\r\n"]))
def test_after_a_rewrite_python_has_the_new_values_and_no_other_change(values, end):
    text = PYTHON.replace("\n", end)
    edited = rewrite(text, {name: repr(value) for name, value in values.items()})
    expected = {name: one.value for name, one in read_constants(text).items()} | values
    assert {name: one.value for name, one in read_constants(edited).items()} == expected
    assert rewrite(edited, sources(text, "")) == text


@pytest.mark.parametrize(
    ("path", "text", "name"),
    [
        ("c.yaml", "model:\n  lr: 1\n  depth: 2\n", "model.lr"),
        ("c.toml", "[model]\nlr = 1\ndepth = 2\n", "model.lr"),
        ("c.json", '{"model": {"lr": 1, "depth": 2}}', "model.lr"),
        ("c.py", "Tree(lr=1, depth=2)\n", "Tree.lr"),
    ],
)
def test_edits_of_neighbouring_values_are_described_merged_and_reverted(path, text, name):
    base, one, other = {path: text}, {path: text.replace("1", "5")}, {path: text.replace("2", "7")}
    both = {path: one[path].replace("2", "7")}
    assert changed_constants(base, one) == {name: ("1", "5")}
    assert merged(base, one, other) == both and merged(one, both, base) == other
    rival = {path: text.replace("1", "9")}
    assert merged(base, one, rival) is None and merged(base, both, rival, give_way=True)[path].count("9") == 1


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        ("a: 1\nb: 2\nc: 3\n", "a: 1\nb: 2\nd: 4\n", "a: 1\nb: 2\nc: 3\nd: 4\n"),
        ("c: 3\na: 1\nb: 2\n", "a: 1\nb: 2\nc: 3\n", None),
        ("a: 1\nb: 2\nc:\n  d: 3\n", "a: 1\nb: 2\ne: 4\n", None),
    ],
)
def test_new_keys_merge_unless_they_may_collide(ours, theirs, expected):
    files = ({"c.yaml": text} for text in ("a: 1\nb: 2\n", ours, theirs))
    assert merged(*files) == (expected and {"c.yaml": expected})


def test_a_value_is_not_merged_into_another_that_took_its_place():
    base = "first(x)\nLinear(width=1)\nlast(x)\n"
    files = ({"m.py": text} for text in (base, f"Linear(width=1)\n{base}", base.replace("1", "2")))
    assert merged(*files) == {"m.py": "Linear(width=1)\n" + base.replace("1", "2")}


@pytest.mark.parametrize(
    ("path", "good", "bad"),
    [("c.yaml", YAML, "a: [1"), ("c.toml", TOML, "a = "), ("c.json", "{}", '{"a": 1,}')],
)
def test_an_edit_may_not_break_a_file_that_parsed(path, good, bad):
    options = Settings(file=path, train_command="fit")
    assert f"{path} does not parse" in unusable(options, {path: good}, {path: bad})
    assert (
        unusable(options, {path: bad}, {path: good})
        is unusable(options, {path: bad}, {path: bad + " "})
        is None
    )
