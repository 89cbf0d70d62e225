import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoresearch_tui.script.edits import merge_files, merged

BASE = """\
A = 1  # first
B = 2


def f(x):
    y = g(x)
    print(y)
    return y + A


def g(x):
    return x
"""


def merge(*scripts):
    files = merged(*({"train.py": script} for script in scripts))
    return files and files["train.py"]


def merge_leniently(*scripts):
    files, conflicts, _ = merge_files(*({"train.py": script} for script in scripts), lenient=True)
    return files["train.py"], [(conflict.ours, conflict.theirs) for conflict in conflicts]


def edit(*pairs):
    script = BASE
    for old, new in pairs:
        assert old in script
        script = script.replace(old, new, 1)
    return script


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (("A = 1", "A = 5"), ("B = 2", "B = 6")),
        (("A = 1", "A = 5"), ("# first", "# the first")),
        (("# first", "# the first"), ("B = 2\n", "B = 2\nC = 3\n")),
        (("B = 2", "B = 6"), ("\n\n\ndef f", "\nC = 3\n\n\ndef f")),
        (("y + A", "y - A"), ("return x", "return 2 * x")),
    ],
)
def test_separate_edits_merge_and_can_be_taken_out_again(one, other):
    both = edit(one, other)
    assert merge(BASE, edit(one), edit(other)) == merge(BASE, edit(other), edit(one)) == both
    assert merge(edit(one), both, BASE) == edit(other)


def test_both_sides_may_add_a_constant_in_the_same_place():
    ours, theirs = edit(("B = 2\n", "B = 2\nC = 3\n")), edit(("B = 2\n", "B = 2\nD = 4\n"))
    assert merge(BASE, ours, theirs) == edit(("B = 2\n", "B = 2\nC = 3\nD = 4\n"))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (("A = 1", "A = 5"), ("A = 1", "A = 6")),
        (("B = 2", "B = 6"), ("B = 2\n", "")),
        (("A = 1", "C = 1\nA = 1"), ("B = 2", "B = 2\nC = 2")),
        (("B = 2\n", "B = 2\nC = f(1)\n"), ("B = 2\n", "B = 2\nC = f(2)\n")),
        (("A = 1", "C = 1\nA = 1"), ("B = 2", "B = 2\nC = 1")),
        (("y + A", "y - A"), ("y + A", "y * A")),
        (("print(y)", "y.clear()"), ("y + A", "y - A")),
        (("B = 2\n", ""), ("return x", "return x * B")),
    ],
)
def test_conflicts(one, other):
    assert merge(BASE, edit(one), edit(other)) is None
    assert merge(BASE, edit(other), edit(one)) is None


def test_a_result_that_does_not_parse_is_a_conflict():
    base = "if x:\n    a()\n    # or\n    b()\n"
    assert merge(base, base.replace("    a()\n", ""), base.replace("    b()\n", "")) is None


def test_a_file_that_is_not_python_merges_by_line():
    assert merge("{a\nb\nc\n", "{x\nb\nc\n", "{a\nb\ny\n") == "{x\nb\ny\n"


@given(st.lists(st.tuples(*[st.integers(0, 2)] * 3), min_size=1, max_size=6))
def test_each_constant_merges_on_its_own(rows):
    def script(values):
        return "".join(f"C{i} = {value}  # note\n" for i, value in enumerate(values))

    clash = any(len({*row}) == 3 for row in rows)
    expected = None if clash else script(theirs if ours == base else ours for base, ours, theirs in rows)
    assert merge(*map(script, zip(*rows, strict=True))) == expected


def test_a_lenient_merge_makes_the_edits_that_fit_and_returns_the_rest():
    base = "def f(x):\n    x = first(x)\n    x = second(x)\n    return x\n"
    ours = base.replace("first(x)", "first(x, 1)").replace("    return", "    log_ours(x)\n    return")
    theirs = base.replace("first(x)", "first(x, 2)").replace("    return", "    log_theirs(x)\n    return")
    text, conflicts = merge_leniently(base, ours, theirs)
    assert text == ours.replace("    return", "    log_theirs(x)\n    return")
    assert conflicts == [("    x = first(x, 1)\n", "    x = first(x, 2)\n")]


def test_a_lenient_merge_does_not_add_two_versions_of_one_line():
    base = "def f():\n    pass\n"
    ours, theirs = (base.replace("    pass", f"    rate = {rate}\n    pass") for rate in (1, 2))
    assert merge_leniently(base, ours, theirs) == (ours, [("    rate = 1\n", "    rate = 2\n")])
