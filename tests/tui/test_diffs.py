"""Diffs of any language: their colours, their headings, and how they shrink to a small pane."""

import pytest

from autoresearch_tui.tui.panes.diff import diff_between, parse, tightened
from autoresearch_tui.tui.render.blocks import Block, rows_of, text_of
from autoresearch_tui.tui.render.lines import plain


@pytest.mark.parametrize(
    ("path", "text", "scope"),
    [
        (
            "a.py",
            "class A:\n    def f(\n        self,\n    ) -> int:\n        if x:\n            OLD\n",
            "A.f",
        ),
        ("a.py", "def f():\n    pass\n\n\nfor step in steps:\n    OLD\n", None),
        ("a.py", "def f():\n    pass\n\n\nSIZE = OLD\n", None),
        ("a.yaml", "data:\n  n: 1\nopt:\n  # why\n  adam:\n    lr: OLD\n", "opt.adam"),
        ("a.yml", "model:\n  sizes:\n  - 1\n  - OLD\n", "model.sizes"),
        ("a.json", '{\n  "a": {"b": 1},\n  "opt": {\n    "lr": "OLD"\n  }\n}\n', "opt"),
        ("a.toml", "[data]\nn = 1\n[opt.adam]\nlr = 'OLD'\n", "[opt.adam]"),
        ("a.c", "int f() {}\nstatic int *g(int a,\n    int b)\n{\n#if X\n  for (;;) {\n    OLD;\n", "g"),
        ("a.c", "struct node *find(int key) {\n  } else if (f(x)) {\n    OLD;\n", "find"),
        ("a.c", "int f() {}\nint sizes[] = {\n  OLD\n};\n", None),
        ("a.cu", "__global__ void add(float *x) {\n  OLD;\n}\n", "add"),
        ("a.rs", "impl Grid {\n    pub fn step(&self) {\n        OLD\n", "Grid.step"),
        ("a.go", "func (g *Grid) Step(n int) {\n\tOLD\n}\n", "Step"),
        ("a.md", "# One\n## Two\n**OLD**\n", "Two"),
        ("prompt.txt", "Think (briefly)\n  OLD\n", None),
    ],
)
def test_a_change_is_headed_by_what_encloses_it(path, text, scope):
    blocks = diff_between({path: text}, {path: text.replace("OLD", "NEW")}).blocks
    assert [block.text for block in blocks if not block.syntax] == [scope] * bool(scope)
    assert all(text_of(block).rstrip() == plain(rows_of(block, 99)[0]).rstrip() for block in blocks)


def test_what_git_takes_for_the_function_is_not_repeated():
    blocks = parse("@@ -10 +10 @@ def f():\n-a\n+b\n@@ -30 +30 @@ def f():\n-a\n+b").blocks
    assert [text_of(block) for block in blocks if not block.syntax] == ["⋯"]


def test_each_file_is_coloured_as_its_own_language():
    new = {"a.c": "x = 1; // not it", "b.py": "x = 1 // 2 # it", "c.yaml": "lr: 1 # it", "d.odd": "if # it"}
    spans = [span for block in diff_between({}, new).blocks if block.fill for span in rows_of(block, 40)[0]]
    assert [text for text, role in spans if "italic" in role] == ["// not it", "# it", "# it"]
    assert [text for text, role in spans if "accent" in role] == ["lr"]


def test_a_small_pane_drops_indentation_and_marks_what_it_leaves_out():
    old = "def f():\n" + "".join(f"        x{number} = 1\n" for number in range(9))
    new = old.replace("x1 = 1", "x1 = 2").replace("x4 = 1", "x4 = 2")
    blocks = tightened(diff_between({"a.py": old}, {"a.py": new}).blocks, 6)
    assert [*map(text_of, blocks)] == [
        "@@ f",
        " 3 - x1 = 1",
        " 3 + x1 = 2",
        "⋯",
        " 6 - x4 = 1",
        " 6 + x4 = 2",
    ]
    assert blocks[1].text[slice(*blocks[1].stress)] == "1"


def test_code_wraps_further_in_than_it_began():
    rows = rows_of(Block("    total = first + second + third", syntax="python"), 24)
    assert [*map(plain, rows)] == ["    total = first +", "      second + third"]
