"""Two halves of the work at once, on a CPU: at these sizes, threads that share one operation mostly wait."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch
from torch import Tensor

from harness.conditions import conditions

SHARED_GRAPH = (
    "Two threads went back through one graph, as when `forward` keeps a loss on the model. "
    "Return that loss instead, or call `learn` without `in_halves`."
)


def in_halves(learn: Callable[[Tensor, Tensor], Tensor], inputs: Tensor, targets: Tensor) -> Tensor:
    """The mean loss of `learn` over these rows. On a CPU it is called from two threads, with half each."""
    if not inputs.is_cpu or len(inputs) < 2 or (other_thread := _other_thread()) is None:
        return learn(inputs, targets)
    half = len(inputs) // 2
    first = other_thread.submit(learn, inputs[:half], targets[:half])
    try:
        second = learn(inputs[half:], targets[half:])
        return second.detach().lerp(first.result().detach(), half / len(inputs))
    except RuntimeError as error:
        if "through the graph a second time" in str(error):
            raise RuntimeError(SHARED_GRAPH) from error
        raise


def side_by_side(tasks: Iterable[Callable[[], None]]) -> None:
    """Does tasks that do not depend on each other. On a CPU two threads share them, as they do a batch."""
    left = iter(list(tasks))

    def work() -> None:
        for task in left:
            task()

    other_thread = _other_thread() if conditions().device == "cpu" else None
    helping = other_thread and other_thread.submit(work)
    work()
    if helping:
        helping.result()


@cache
def _other_thread() -> ThreadPoolExecutor | None:
    if not (threads := torch.get_num_threads() // 2):
        return None

    def take_half() -> None:  # both settings are a thread's own
        torch.set_num_threads(threads)
        torch.set_flush_denormal(True)

    take_half()
    return ThreadPoolExecutor(1, initializer=take_half)
