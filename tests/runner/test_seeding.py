import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoresearch_tui.runner.own_script.seeding import seeding_of
from autoresearch_tui.script.seeds import reseeded


@pytest.mark.parametrize(
    "line",
    [
        "torch.manual_seed(<>); torch.cuda.manual_seed(<>)  # é",
        "S = <>\nnp.random.seed(S)",
        "é = 'é'; rng = np.random.default_rng(<>)",
        "model = Forest(n_estimators=42, random_state=<>)",
        "parser.add_argument('--seed', type=int, default=<>)",
        "seed = int(os.environ.get('SEED', '<>'))",
        "def fit(rate=42, seed=<>): pass",
        "CONFIG = {'seed': <>, 'depth': 42}",
        "split = train_test_split(x, random_state=42); DATA_SEED = 42; rng = default_rng(DATA_SEED)",
        "torch.manual_seed(<> + rank); use_seed = 42",
        "g = torch.Generator().manual_seed(42); parts = random_split(x, [9, 1], generator=g)",
        "val = rows.sample(frac=0.2, random_state=42); train = rows.sample(frac=1, random_state=<>)",
        "N_SEEDS = 42; SEED_LENGTH = 42; USE_SEED = True; print('seed 42')",
    ],
)
def test_only_the_seeds_of_training_are_changed(line):
    assert reseeded("t.py", line.replace("<>", "42"), 58) == line.replace("<>", "100")


def test_a_seed_that_also_splits_the_data_keeps_its_value_there():
    script = "SEED = {}\nfolds = KFold(random_state={})\nmodel = Forest(random_state=SEED)"
    assert reseeded("t.py", script.format(42, "SEED"), 1) == script.format(43, 42)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("c.yaml", "seed: <>\nsplit_seed: 42\nrate: 42"),
        ("b.c", "srand(<>);"),
        ("", "python t.py --seed <> -n 42"),
    ],
)
def test_seeds_are_found_in_other_text(file, text):
    assert reseeded(file, text.replace("<>", "42"), 1) == text.replace("<>", "43")


@given(st.integers(0, 2**40), st.integers(1, 10**7), st.text(st.characters(categories=["L"]), max_size=5))
def test_a_shift_changes_the_seed_and_nothing_else(seed, shift, word):
    script = "print({word!r}); random.seed({})\n".replace("{word!r}", repr(word))
    assert reseeded("t.py", script.replace("{}", str(seed)), shift) == script.replace("{}", str(seed + shift))


@pytest.mark.parametrize(
    ("command", "script", "seeding"),
    [
        ("python t.py", "print(1 + 1)  # nothing random", ""),
        ("python t.py", "import os, random\nprint(1)", ""),
        ("python t.py {seed}", "random.seed(int(sys.argv[1]))", ""),
        ("python t.py", "random.seed(os.environ['AUTORESEARCH_SEED']); rng = default_rng(0)", ""),
        ("python t.py", "random.seed(0)", "rewritten"),
        ("python t.py --seed 1", "random.seed(args.seed)", "rewritten"),
        ("python t.py", "random.seed(config.load().seed)", "fixed"),
        ("python t.py", "random.seed(time.time())", "unknown"),
    ],
)
def test_how_a_script_is_seeded(tmp_path, command, script, seeding):
    (tmp_path / "t.py").write_text(script)
    assert seeding_of(command, [tmp_path / "t.py"]) == seeding
