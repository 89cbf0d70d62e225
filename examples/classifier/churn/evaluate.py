"""Fits the model on data/train.csv and scores it on another table.

python -m churn.evaluate                     # on data/valid.csv
python -m churn.evaluate data/holdout.csv
"""

import argparse
import os
import timeit
from pathlib import Path

from sklearn.metrics import log_loss, roc_auc_score

from .data import load
from .model import build

DATA = Path(__file__).parent.parent / "data"
TIMINGS = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", nargs="?", type=Path, default=DATA / "valid.csv")
    customers, left = load(parser.parse_args().table)

    model = build(seed=int(os.environ.get("AUTORESEARCH_SEED", "0"))).fit(*load(DATA / "train.csv"))
    losses = getattr(model[-1], "train_score_", [])
    for step, loss in enumerate(losses, 1):
        print(f"step {step}/{len(losses)}: loss {loss:.4f}")

    chances = model.predict_proba(customers)[:, 1]
    seconds = min(timeit.repeat(lambda: model.predict_proba(customers), number=1, repeat=TIMINGS))
    print(f"log_loss: {log_loss(left, chances):.5f}")
    print(f"roc_auc: {roc_auc_score(left, chances):.5f}")
    print(f"latency_ms: {seconds * 1000:.3f}")


if __name__ == "__main__":
    main()
