"""The model and optimizer written the plain way: eager, one matrix at a time, packing as it goes.

It shares no code with trainer/train.py. The tests compare the two; compiled_trainer.py makes it fast.
"""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import torch
import torch.nn.functional as F
from torch import Tensor

POLAR = (
    (8.156554524902461, -22.48329292557795, 15.878769915207462),
    (4.042929935166739, -2.808917465908714, 0.5000178451051316),
    (3.8916678022926607, -2.772484153217685, 0.5060648178503393),
    (3.285753657755655, -2.3681294933425376, 0.46449024233003106),
    (2.3465413258596377, -1.7097828382687081, 0.42323551169305323),
)


NAMES = {
    "wte": "embedding", "lm_head": "head", "attn.c_q": "q", "attn.c_k": "k", "attn.c_v": "v",
    "attn.c_proj": "attn_out", "attn.value_embedding": "value_embedding", "attn.value_gate": "gate",
    "mlp.c_fc": "mlp_in", "mlp.c_proj": "mlp_out", "blocks.": "", ".weight": "",
}  # fmt: skip


def plain_weights(model: torch.nn.Module) -> dict[str, Tensor]:
    """The parameters of trainer/train.py's model, by the names that they have here."""
    ours = re.compile("|".join(map(re.escape, NAMES)))
    return {ours.sub(lambda found: NAMES[found[0]], name): p for name, p in model.named_parameters()}


def rms(x: Tensor) -> Tensor:
    return F.rms_norm(x, x.shape[-1:])


@dataclass
class PlainTrainer:
    """`weights` are named embedding, head, resid_lambda, x0_lambda, and 0.q, 0.k and so on for each layer."""

    weights: dict[str, Tensor]
    head_size: int
    context: int

    def __post_init__(self) -> None:
        self.weights = {name: w.detach().clone().requires_grad_() for name, w in self.weights.items()}
        self.first = {name: torch.zeros_like(w) for name, w in self.weights.items()}
        self.second: dict[str, Tensor] = {}
        self.depth = len(self.weights["x0_lambda"])
        self.steps = 0
        like = self.weights["head"]
        pairs = torch.arange(self.head_size // 2).to(like)
        angles = torch.arange(self.context).to(like)[:, None] * 10_000 ** (-2 * pairs / self.head_size)
        self.cos, self.sin = angles.cos(), angles.sin()
        self.distance = (torch.arange(self.context)[:, None] - torch.arange(self.context)).to(like.device)

    def logits(self, tokens: Tensor) -> Tensor:
        w = self.weights
        x = x0 = rms(F.embedding(tokens, w["embedding"]))
        for i in range(self.depth):
            x = w["resid_lambda"][i] * x + w["x0_lambda"][i] * x0
            x = x + self.attention(i, rms(x), tokens)
            x = x + F.relu(rms(x) @ w[f"{i}.mlp_in"].T).square() @ w[f"{i}.mlp_out"].T
        logits = (rms(x) @ w["head"].T).type_as(w["head"])  # autocast would leave them in bf16
        return 15 * torch.tanh(logits / 15)

    def attention(self, i: int, h: Tensor, tokens: Tensor) -> Tensor:
        w = self.weights
        q, k, v = (self.by_head(h @ w[f"{i}.{name}"].T) for name in "qkv")
        if f"{i}.gate" in w:
            gate = 2 * torch.sigmoid(h[..., :32] @ w[f"{i}.gate"].T).transpose(1, 2)
            v = v + gate[..., None] * self.by_head(F.embedding(tokens, w[f"{i}.value_embedding"]))
        window = self.context if i % 4 == 3 or i == self.depth - 1 else self.context // 2
        mask = (self.distance >= 0) & (self.distance <= window)
        grouped = q.size(1) != k.size(1)
        out = F.scaled_dot_product_attention(
            rms(self.turn(q)), rms(self.turn(k)), v, mask, enable_gqa=grouped
        )
        return out.transpose(1, 2).reshape(h.shape) @ w[f"{i}.attn_out"].T

    def by_head(self, x: Tensor) -> Tensor:
        return x.view(len(x), self.context, -1, self.head_size).transpose(1, 2)

    def turn(self, x: Tensor) -> Tensor:
        a, b = x[..., : self.head_size // 2], x[..., self.head_size // 2 :]
        return torch.cat([a * self.cos + b * self.sin, -a * self.sin + b * self.cos], -1)

    def loss(self, rows: Tensor) -> Tensor:
        return F.cross_entropy(self.logits(rows[:, :-1]).flatten(0, 1), rows[:, 1:].flatten())

    def step(self, rows: Tensor, progress: float) -> float:
        loss = self.loss(rows)
        grads = torch.autograd.grad(loss, list(self.weights.values()))
        schedule = min(1, 2 * (1 - progress))
        with torch.no_grad():
            for name, grad in zip(self.weights, grads, strict=True):
                if rate := self.adam_rate(name):
                    self.adam(name, grad, schedule * rate)
                else:
                    self.muon(name, grad, schedule * 0.04, 0.2 * (1 - progress))
        self.steps += 1
        return loss.item()

    def adam_rate(self, name: str) -> float:
        """Zero for Muon's matrices."""
        s: float = (self.weights["head"].size(1) / 768) ** -0.5
        rates = {"head": 0.004 * s, "resid_lambda": 0.005, "x0_lambda": 0.5}
        return 0.6 * s if name.endswith("embedding") else rates.get(name, 0.0)

    def adam_beta(self, name: str) -> float:
        return 0.96 if name == "x0_lambda" else 0.8

    def muon_momentum(self) -> float:
        return 0.85 + 0.1 * min(1, self.steps / 300)

    def adam(self, name: str, grad: Tensor, rate: float) -> None:
        beta, t = self.adam_beta(name), self.steps + 1
        m = self.first[name] = beta * self.first[name] + (1 - beta) * grad
        v = self.second[name] = 0.95 * self.second.get(name, 0) + 0.05 * grad**2
        self.weights[name] -= rate * (m / (1 - beta**t)) / ((v / (1 - 0.95**t)).sqrt() + 1e-10)

    def muon(self, name: str, grad: Tensor, rate: float, decay: float) -> None:
        p, (rows, columns) = self.weights[name], grad.shape
        mu = self.muon_momentum()
        m = self.first[name] = mu * self.first[name] + (1 - mu) * grad
        x = (1 - mu) * grad + mu * m
        x = x / (1.02 * x.norm() + 1e-6)
        for a, b, c in POLAR:
            gram = x.T @ x if rows > columns else x @ x.T
            factor = b * gram + c * gram @ gram
            x = a * x + (x @ factor if rows > columns else factor @ x)
        mean_square = (x**2).mean(int(rows >= columns), keepdim=True)
        average = self.second[name] = 0.95 * self.second.get(name, 0) + 0.05 * mean_square
        scaled = x / average.clamp(min=1e-10).sqrt()
        x = scaled * x.norm() / scaled.norm().clamp(min=1e-10)
        p -= rate * math.sqrt(max(1, rows / columns)) * (x + decay * p * (x * p >= 0))


def plain_rows(texts: Iterator[str], encode: Callable[[str], list[int]], length: int) -> Iterator[list[int]]:
    """Tokenizes and packs while training waits, searching the whole pool for each document placed."""
    pool: list[list[int]] = []
    while True:
        row: list[int] = []
        while room := length - len(row):
            while len(pool) < 1000:
                pool += [encode(text) for text in islice(texts, 128)]
            sizes = [len(document) for document in pool]
            chosen = max((size for size in sizes if size <= room), default=min(sizes))
            row += pool.pop(sizes.index(chosen))[:room]
        yield row
