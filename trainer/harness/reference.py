"""The reference step: a one-layer GPT trained as train.py trains, since only like work slows down alike."""

import gc
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from harness.attention import sdpa
from harness.conditions import conditions
from harness.halves import in_halves
from harness.model import autocast, synchronize

SHAPES = {"cpu": (8, 128, 128), "mps": (8, 512, 256), "cuda": (16, 2048, 512)}  # rows, length and width
VOCABULARY, HEAD_SIZE = 1024, 32


def make_step() -> Callable[[], None]:
    device = conditions().device
    rows, length, width = SHAPES[device]
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    shapes = [(VOCABULARY, width)] * 2 + [(width, width)] * 4 + [(4 * width, width), (width, 4 * width)]
    weights = [(torch.randn(shape, device=device) * width**-0.5).requires_grad_() for shape in shapes]
    embedding, head, *projections, out, up, down = weights
    tokens, attend = torch.randint(VOCABULARY, (rows, length), device=device), sdpa(length)

    def norm(x: Tensor) -> Tensor:
        return F.rms_norm(x, (x.size(-1),)).type_as(x)

    def learn(inputs: Tensor, targets: Tensor) -> Tensor:
        with autocast():
            x = norm(F.embedding(inputs, embedding))
            q, k, v = (F.linear(x, w).view(*inputs.shape, -1, HEAD_SIZE) for w in projections)
            x = x + F.linear(attend(norm(q), norm(k), v).flatten(2), out)
            x = x + F.linear(F.linear(norm(x), up).relu().square(), down)
            loss = F.cross_entropy(F.linear(norm(x), head).float().tanh().flatten(0, 1), targets.flatten())
        torch.autograd.backward(loss)
        return loss

    def step() -> None:
        """The update is worked out and thrown away, so that every step does the same sums."""
        in_halves(learn, tokens, tokens)
        for weight in weights:
            assert weight.grad is not None
            update, weight.grad = weight.grad / (weight.grad.square() + 1).sqrt(), None
            for _ in range(3 if weight is up or weight is out else 0):
                update = 0.5 * update - update @ (update.mT @ update)
        synchronize()

    step()  # the first is slow
    gc.disable()
    return step
