import pytest

from autoresearch_tui.script.source import fingerprint, size

SCRIPT = '''"""About."""
def f(x, *, y=2):
    """Doubles."""
    return {**x, "a": f"{y:>4}!"}  # why
'''


def test_comments_docstrings_and_layout_do_not_count():
    plain = "def f(x,*,y=2):\n\n  return {\n **x,\n 'a':f'{y:>4}!',\n}\n"
    assert fingerprint("t.py", plain) == fingerprint("t.py", SCRIPT)
    assert size("t.py", plain) == size("t.py", SCRIPT) > size("t.py", "def f(x): return x")


def test_the_fingerprint_is_the_same_on_every_python():
    assert fingerprint("t.py", SCRIPT) == "f1651e7dfd7cfc32e5e6"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("x = 1", "x = 1.0"),
        ("x = 1", "x = True"),
        ("x = 'a b'", "x = 'a  b'"),
        ("x = a[1:]", "x = a[:1]"),
        ("if a:\n b\n c", "if a:\n b\nc"),
        ("if a:\n b\n c", "if a:\n b\nelse:\n c"),
        ("x = 'a'", "x = a"),
        ("def f(*, a=1, b): pass", "def f(*, a, b=1): pass"),
    ],
)
def test_any_change_of_meaning_counts(one, other):
    assert fingerprint("t.py", one) != fingerprint("t.py", other)


def test_other_languages_and_broken_python():
    assert fingerprint("c.yaml", "lr: 0.1  # rate\n\n") == fingerprint("c.yaml", "lr:  0.1\n")
    assert fingerprint("c.yaml", "a:\n  b: 1\n") != fingerprint("c.yaml", "a:\nb: 1\n")
    assert fingerprint("c.yaml", 'a: "x # y"') != fingerprint("c.yaml", 'a: "x # z"')
    assert fingerprint("k.cu", "int a; /* x\ny */ // z") == fingerprint("k.cu", "int  a;")
    assert (
        fingerprint("t.py", "def (:  # one") == fingerprint("t.py", "def (:") != fingerprint("t.py", "def [:")
    )


@pytest.mark.parametrize(
    "script",
    ["x = " + "1+" * 900 + "1", "x = " + "-" * 20_000 + "1", "x\0", "x = 0x" + "f" * 9000],
    ids=range(4),
)
def test_extreme_scripts_have_a_fingerprint(script):
    assert fingerprint("t.py", script) != fingerprint("t.py", script + "2")
