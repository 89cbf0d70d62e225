from pathlib import Path

import numpy as np
import pytest

from churn.data import COLUMNS, load
from churn.model import build

CUSTOMERS, LEFT = load(Path(__file__).parent.parent / "data" / "train.csv")


@pytest.fixture(scope="module")
def model():
    return build(seed=0).fit(CUSTOMERS, LEFT)


def test_it_gives_each_customer_a_chance(model):
    chances = model.predict_proba(CUSTOMERS)
    assert chances.shape == (len(CUSTOMERS), 2) and (chances >= 0).all()
    assert np.allclose(chances.sum(axis=1), 1)


def test_a_prediction_does_not_depend_on_the_other_rows(model):
    assert np.allclose(model.predict_proba(CUSTOMERS[:1]), model.predict_proba(CUSTOMERS)[:1])


def test_a_new_customer_with_no_history_gets_a_prediction(model):
    assert np.isfinite(model.predict_proba(np.zeros((1, len(COLUMNS))))).all()


def test_the_callers_table_is_left_as_it_was(model):
    customers = CUSTOMERS.copy()
    model.predict_proba(customers)
    assert (customers == CUSTOMERS).all()
