from hypothesis import given
from hypothesis import strategies as st

from autoresearch_tui.agents.recipes import Recipe
from autoresearch_tui.script.constants import changed_constants, read_constants, rewrite

SCRIPT = """\
NAME = "é # no comment"; RATE = 0.5  # après
BATCH: int = 2**19       # lined up
BETAS = (
    0.8,
    0.95,
)  # both
HUGE = 9**9**9
DERIVED = BATCH * 2
step = 0
for _ in range(3):
    step += 1
calls = 0
def f():
    global calls
    RATE = 3
"""


def values(script):
    return {name: constant.value for name, constant in read_constants(script).items()}


def test_only_names_bound_once_to_a_literal_are_constants():
    assert values(SCRIPT) == {
        "NAME": "é # no comment",
        "RATE": 0.5,
        "BATCH": 524288,
        "BETAS": (0.8, 0.95),
        "f.RATE": 3,
    }
    assert [one.comment for one in read_constants(SCRIPT).values()] == [
        "après",
        "après",
        "lined up",
        "both",
        "",
    ]
    assert values("A = (") == {}


def test_a_rewrite_touches_nothing_else():
    expected = SCRIPT.replace("0.5", "0.25").replace("2**19       #", "64          #")
    assert rewrite(SCRIPT, {"RATE": "0.25", "BATCH": "64"}) == expected
    assert changed_constants(SCRIPT, expected) == {"RATE": ("0.5", "0.25"), "BATCH": ("2**19", "64")}
    assert changed_constants(SCRIPT, SCRIPT.replace("2**19", "524_288")) == {}


def test_a_recipe_spares_what_the_user_changed():
    constants = {"RATE": ("0.4", "0.1"), "BATCH": ("524288", "2**11"), "ABSENT": ("1", "2")}
    recipe = Recipe("name", "", "", "", {}, constants=constants)
    assert changed_constants(SCRIPT, recipe.apply(SCRIPT)) == {"BATCH": ("2**19", "2**11")}


literals = st.one_of(st.integers(-(10**9), 10**9), st.floats(-1e9, 1e9), st.text(max_size=6), st.booleans())
comments = st.text(st.characters(exclude_characters="\0\r\n", exclude_categories=["Cs"]), max_size=6)


@given(st.lists(st.tuples(literals, literals, comments), max_size=5), st.sampled_from(["\n", "\r\n"]))
def test_rewriting_gives_the_script_that_one_would_have_written(rows, newline):
    old, new = (
        "".join(f"C{i} = {row[side]!r}  # {row[2]}{newline}" for i, row in enumerate(rows)) for side in (0, 1)
    )
    assert rewrite(old, {f"C{i}": repr(row[1]) for i, row in enumerate(rows)}) == new
