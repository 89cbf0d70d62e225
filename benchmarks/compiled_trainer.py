"""The original trainer at its best on a CPU: plain_trainer.py's mathematics, compiled, and in bf16 if asked.

As in the original, the model and both optimizer steps are compiled, Muon's matrices are stacked by shape,
and with bf16 the embedding and rotary tables are stored in it.
"""

import math
from collections import defaultdict

import torch
from torch import Tensor

from benchmarks.plain_trainer import POLAR, PlainTrainer


@torch.compile(dynamic=False, fullgraph=True)
def adam(p: Tensor, grad: Tensor, m: Tensor, v: Tensor, settings: Tensor) -> None:
    rate, beta, t = settings.unbind()
    m.lerp_(grad, (1 - beta).type_as(m))
    v.lerp_(grad**2, 0.05)
    p -= rate * (m / (1 - beta**t)) / ((v / (1 - 0.95**t)).sqrt() + 1e-10)


@torch.compile(dynamic=False, fullgraph=True)
def muon(p: Tensor, grad: Tensor, m: Tensor, average: Tensor, settings: Tensor, dtype: torch.dtype) -> None:
    (rate, mu, decay), (_, rows, columns) = settings.unbind(), p.shape
    m.lerp_(grad, 1 - mu)
    x = grad.lerp(m, mu).to(dtype)
    x = x / (1.02 * size(x) + 1e-6)
    for a, b, c in POLAR:
        gram = x.mT @ x if rows > columns else x @ x.mT
        factor = b * gram + c * gram @ gram
        x = a * x + (x @ factor if rows > columns else factor @ x)
    x = x.type_as(p)
    average.lerp_((x**2).mean(2 if rows >= columns else 1, keepdim=True), 0.05)
    scaled = x / average.clamp(min=1e-10).sqrt()
    x = scaled * (size(x) / size(scaled).clamp(min=1e-10))
    p -= rate * math.sqrt(max(1, rows / columns)) * (x + decay * p * (x * p >= 0))


def size(stack: Tensor) -> Tensor:
    return stack.square().sum((1, 2), keepdim=True).sqrt()


class CompiledTrainer(PlainTrainer):
    def __init__(self, weights: dict[str, Tensor], head_size: int, context: int, bf16: bool) -> None:
        self.bf16, self.dtype = bf16, torch.bfloat16 if bf16 else weights["head"].dtype
        tables = {name: w.to(self.dtype) for name, w in weights.items() if name.endswith("embedding")}
        super().__init__(weights | tables, head_size, context)
        self.cos, self.sin = self.cos.to(self.dtype), self.sin.to(self.dtype)
        self.compiled_loss = torch.compile(self.loss, dynamic=False, fullgraph=True)
        self.stacks: defaultdict[torch.Size, list[str]] = defaultdict(list)
        for name, w in self.weights.items():
            if self.adam_rate(name):
                self.second[name] = torch.zeros_like(w)
            else:
                self.stacks[w.shape].append(name)
        self.moments = {}
        for shape, names in self.stacks.items():
            m = self.weights["head"].new_zeros(len(names), *shape)
            self.moments[shape] = m, m.mean(2 if shape[0] >= shape[1] else 1, keepdim=True)

    def step(self, rows: Tensor, progress: float) -> float:
        with torch.autocast("cpu", torch.bfloat16, enabled=self.bf16):
            loss = self.compiled_loss(rows)
        grads = dict(zip(self.weights, torch.autograd.grad(loss, [*self.weights.values()]), strict=True))
        weights = {name: w.detach() for name, w in self.weights.items()}
        schedule, numbers = min(1, 2 * (1 - progress)), weights["head"].new_tensor
        for name, v in self.second.items():
            settings = numbers([schedule * self.adam_rate(name), self.adam_beta(name), self.steps + 1])
            adam(weights[name], grads[name], self.first[name], v, settings)
        settings = numbers([schedule * 0.04, self.muon_momentum(), 0.2 * (1 - progress)])
        for shape, names in self.stacks.items():
            stack, grad = (torch.stack([each[name] for name in names]) for each in (weights, grads))
            muon(stack, grad, *self.moments[shape], settings, self.dtype)
            torch._foreach_copy_([weights[name] for name in names], stack.unbind())
        self.steps += 1
        return loss.item()
