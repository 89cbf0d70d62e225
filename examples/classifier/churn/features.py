"""What the model sees of a customer."""

import numpy as np

from .data import Table


def features(customers: Table) -> Table:
    months, bill, hours, tickets, late_payments, on_contract = customers.T
    return np.column_stack([months, bill, hours, tickets, late_payments, on_contract])
