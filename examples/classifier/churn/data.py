"""Tables of customers. The data is made up."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Table = NDArray[np.float64]
COLUMNS = ("months", "bill", "hours", "tickets", "late_payments", "on_contract")


def load(path: Path) -> tuple[Table, NDArray[np.bool_]]:
    """A row for each customer, and whether each left."""
    table = np.genfromtxt(path, delimiter=",", names=True)
    return np.column_stack([table[name] for name in COLUMNS]), table["left"] == 1
