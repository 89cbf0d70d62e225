"""A GPT, its optimizer and its training loop: the one file that an experiment edits.

The goal is the lowest val_bpb within the time budget. The harness supplies the seed, the batches and the
clock, and a second process scores what `build_model()` builds, with the weights that `main()` trained.
`model(idx)` must return causal logits. Run it by hand with `python trainer/train.py`.
"""

import gc
import math
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, ParamSpec, Protocol, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from harness import cli
from harness.attention import Attend, fallback_attention
from harness.conditions import conditions
from harness.halves import in_halves, side_by_side
from harness.model import autocast
from harness.run import Run

# ---------------------------------------------------------------------------------------------------------
# Settings. `tune:` gives the values that the tuner may try.

SIZED_FOR = "large gpu"  # a campaign writes its device's sizes into this block; tune: no

# Model
DEPTH = 8  # layers; tune: 2..12
WIDTH = 512  # channels of the residual stream, in whole heads; tune: 64..1024
HEAD_SIZE = 128  # channels of an attention head; tune: 32 | 64 | 128
QUERIES_PER_KEY = 1  # query heads that share a key/value head; tune: 1 | 2
MLP_RATIO = 4  # hidden width of the MLP, in widths; tune: 2..6
WINDOW_PATTERN = "SSSL"  # short and long attention, by layer; tune: "SSSL" | "SSSSL" | "SL" | "L"
SHORT_WINDOW_DIVISOR = 2  # a short window is the context over this; tune: 2 | 4 | 8
ROTARY_BASE = 10_000  # longest rotary wavelength, roughly; tune: 1000..1000000 log
SOFTCAP = 15.0  # bound on the logits; tune: 8.0..40.0 log
INIT_SCALE = 1.0  # factor on the initial matrices and value embeddings; tune: 0.4..1.6 log
X0_INIT = 0.1  # initial share of the embedding added before each layer; tune: 0.0..0.3

# Batch
TOTAL_BATCH = 2**19  # tokens a step; tune: pow2
MICRO_BATCH = 64  # most rows in one forward pass, which sets the memory used; tune: no

# Optimizer
MATRIX_LR = 0.04  # Muon's rate, for the blocks' matrices; tune: 0.01..0.16 log
EMBEDDING_LR = 0.6  # AdamW's rate for token and value embeddings; tune: 0.1..2.0 log
HEAD_LR = 0.004  # AdamW's rate for the output head; tune: 0.001..0.016 log
X0_LR = 0.5  # AdamW's rate for the embedding's share; tune: 0.05..1.0 log
OTHER_LR = 0.005  # AdamW's rate for the residual scalars, and for any other parameter; tune: 0.001..0.03 log
ADAM_BETA1 = 0.8  # AdamW's momentum; tune: 0.6..0.95
ADAM_BETA2 = 0.95  # AdamW's memory of squared gradients; tune: 0.9..0.999
MUON_MOMENTUM = 0.95  # reached from 0.85 over the first 300 steps; tune: 0.85..0.98
MATRIX_DECAY = 0.2  # Muon's cautious weight decay, which falls to zero; tune: 0.0..0.5
EMBEDDING_DECAY = 0.0  # weight decay of the token embedding; tune: 0.0..0.01
VALUE_EMBEDDING_DECAY = 0.0  # weight decay of the value embeddings; tune: 0.0..0.01
HEAD_DECAY = 0.0  # weight decay of the output head; tune: 0.0..0.05
POLAR_STEPS = 5  # orthogonalising iterations, five at most; tune: 3..5

# Schedule, in shares of the time budget
WARMUP = 0.0  # rates rise from zero over this share; tune: 0.0..0.1
WARMDOWN = 0.5  # rates fall over this last share; tune: 0.2..0.9
FINAL_LR = 0.0  # where they end, as a share of the peak; tune: 0.0..0.2

# ---------------------------------------------------------------------------------------------------------
# Attention


@cache
def flash_attention_3() -> Any:
    """The kernel that `prepare` fetched from the Hugging Face hub, since a run has no network."""
    from kernels import get_local_kernel  # type: ignore[import-untyped, unused-ignore]

    kernel = get_local_kernel(Path(conditions().kernel_path))
    return getattr(kernel, "flash_attn_interface", kernel)


def causal_attention(window: int) -> Attend:
    """Each token sees itself and the `window` before it. Call this when building, not in `forward`."""
    if not conditions().attention.startswith("fa3"):  # it does not run on this device
        return fallback_attention(window)
    flash = flash_attention_3().flash_attn_func

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:  # bf16, and (rows, time, heads, head size)
        out: Tensor | tuple[Tensor, ...] = flash(q, k, v, causal=True, window_size=(window, 0))
        return out[0] if isinstance(out, tuple) else out  # some builds add the log-sum-exp

    return attend


# ---------------------------------------------------------------------------------------------------------
# Model

GATE_CHANNELS = 32


@dataclass(frozen=True)
class GPTConfig:
    vocab_size: int
    block_size: int  # the context, in tokens
    n_layer: int
    n_embd: int
    n_head: int
    n_kv_head: int

    @property
    def head_size(self) -> int:
        return self.n_embd // self.n_head

    def window(self, layer: int) -> int:
        """How many earlier tokens a layer sees. The last always sees them all."""
        if not WINDOW_PATTERN or set(WINDOW_PATTERN) - set("SL"):
            raise ValueError(f"WINDOW_PATTERN must be made of S and L, not {WINDOW_PATTERN!r}.")
        short = WINDOW_PATTERN[layer % len(WINDOW_PATTERN)] == "S" and layer < self.n_layer - 1
        return self.block_size // SHORT_WINDOW_DIVISOR if short else self.block_size


def norm(x: Tensor) -> Tensor:
    return F.rms_norm(x, (x.size(-1),)).type_as(x)  # CUDA's autocast would widen the stream to float32


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    a, b = x.chunk(2, dim=-1)
    return torch.cat([a * cos + b * sin, b * cos - a * sin], dim=-1)


def linear(inputs: int, outputs: int, std: float) -> nn.Linear:
    """With no bias, and uniform weights of this standard deviation."""
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.uniform_(layer.weight, -math.sqrt(3) * std, math.sqrt(3) * std)
    return layer


def embedding(rows: int, columns: int, std: float) -> nn.Embedding:
    weight = torch.empty(rows, columns).uniform_(-math.sqrt(3) * std, math.sqrt(3) * std)
    return nn.Embedding(rows, columns, _weight=weight)


class CausalSelfAttention(nn.Module):
    def __init__(self, config: GPTConfig, layer: int) -> None:
        super().__init__()
        width, kv_width = config.n_embd, config.n_kv_head * config.head_size
        std = INIT_SCALE / math.sqrt(width)
        self.head_size = config.head_size
        self.attend = causal_attention(config.window(layer))
        self.c_q = linear(width, width, std)
        self.c_k = linear(width, kv_width, std)
        self.c_v = linear(width, kv_width, std)
        self.c_proj = linear(width, width, std=0)
        # Every other layer, counted back from the last, mixes a table of its own into its values (ResFormer).
        has_table = (config.n_layer - 1 - layer) % 2 == 0
        self.value_embedding = embedding(config.vocab_size, kv_width, std) if has_table else None
        self.value_gate = linear(min(GATE_CHANNELS, width), config.n_kv_head, std=0) if has_table else None

    def forward(self, x: Tensor, shared: dict[str, Tensor]) -> Tensor:
        q, k, v = (c(x).unflatten(2, (-1, self.head_size)) for c in (self.c_q, self.c_k, self.c_v))
        if self.value_embedding is not None and self.value_gate is not None:
            gate = 2 * self.value_gate(x[..., :GATE_CHANNELS]).sigmoid()  # starts at 1
            v = v + gate.unsqueeze(-1) * self.value_embedding(shared["idx"]).view_as(v).type_as(v)
        q, k = (norm(rotate(each, shared["cos"], shared["sin"])) for each in (q, k))  # QK-norm
        y = self.attend(q.type_as(v), k.type_as(v), v)  # (rows, time, heads, head size)
        out: Tensor = self.c_proj(y.flatten(2))
        return out


class MLP(nn.Module):
    def __init__(self, config: GPTConfig) -> None:
        super().__init__()
        hidden = round(MLP_RATIO * config.n_embd)
        self.c_fc = linear(config.n_embd, hidden, INIT_SCALE / math.sqrt(config.n_embd))
        self.c_proj = linear(hidden, config.n_embd, std=0)

    def forward(self, x: Tensor) -> Tensor:
        h = self.c_fc(x).relu()
        out: Tensor = self.c_proj(h * h)
        return out


class Block(nn.Module):
    """Both `c_proj` start at zero, so a new block changes nothing."""

    def __init__(self, config: GPTConfig, layer: int) -> None:
        super().__init__()
        self.attn = CausalSelfAttention(config, layer)
        self.mlp = MLP(config)

    def forward(self, x: Tensor, shared: dict[str, Tensor]) -> Tensor:
        x = x + self.attn(norm(x), shared)
        out: Tensor = x + self.mlp(norm(x))
        return out


class GPT(nn.Module):
    cos: Tensor
    sin: Tensor

    def __init__(self, config: GPTConfig) -> None:
        super().__init__()
        self.config = config
        self.wte = nn.Embedding(config.vocab_size, config.n_embd)
        self.blocks = nn.ModuleList(Block(config, layer) for layer in range(config.n_layer))
        self.lm_head = nn.Linear(config.n_embd, config.vocab_size, bias=False)
        nn.init.normal_(self.lm_head.weight, std=0.001)
        self.resid_lambda = nn.Parameter(torch.ones(config.n_layer))
        self.x0_lambda = nn.Parameter(torch.full((config.n_layer,), float(X0_INIT)))
        frequencies = ROTARY_BASE ** -(torch.arange(0, config.head_size, 2) / config.head_size)
        angles = torch.outer(torch.arange(config.block_size), frequencies).unsqueeze(1)  # time, 1, pairs
        self.register_buffer("cos", angles.cos(), persistent=False)
        self.register_buffer("sin", angles.sin(), persistent=False)

    def forward(self, idx: Tensor) -> Tensor:
        # What every block can read. A new input to the blocks is a new entry.
        shared = {"idx": idx, "cos": self.cos[: idx.size(1)], "sin": self.sin[: idx.size(1)]}
        x = self.wte(idx)
        x = x0 = norm(x)
        for layer, block in enumerate(self.blocks):
            x = block(self.resid_lambda[layer] * x + self.x0_lambda[layer] * x0, shared)
        x = norm(x)
        logits = self.lm_head(x).float()
        # This is SOFTCAP * tanh(logits / SOFTCAP), which a CPU computes more slowly.
        return 2 * SOFTCAP * torch.sigmoid(logits * (2 / SOFTCAP)) - SOFTCAP

    def embeddings_to_bf16(self) -> None:
        """The residual stream takes its type from these, so this halves most of a GPU's memory traffic."""
        for module in self.modules():
            if isinstance(module, nn.Embedding):
                module.weight.data = module.weight.data.bfloat16()
        self.cos, self.sin = self.cos.bfloat16(), self.sin.bfloat16()

    def flops_per_token(self) -> int:
        """Forward and backward: the matrix products, then attention."""
        weights = sum(module.weight.numel() for module in self.modules() if isinstance(module, nn.Linear))
        windows = sum(self.config.window(layer) for layer in range(self.config.n_layer))
        return 6 * weights + 12 * self.config.n_embd * windows


def build_model() -> GPT:
    assert WIDTH % HEAD_SIZE == 0, "WIDTH must be a multiple of HEAD_SIZE."
    here, n_head = conditions(), WIDTH // HEAD_SIZE
    n_kv_head = n_head // math.gcd(n_head, QUERIES_PER_KEY)
    with torch.device(here.device):
        model = GPT(GPTConfig(here.vocab_size, here.context, DEPTH, WIDTH, n_head, n_kv_head))
    if here.bf16 and here.device == "cuda":
        model.embeddings_to_bf16()
    return model


# ---------------------------------------------------------------------------------------------------------
# Optimizer: Muon for the blocks' matrices, AdamW for the rest

# Polar Express: together these map singular values in [0.001, 1] into [0.86, 1.14].
POLAR_COEFFICIENTS = (
    (8.156554524902461, -22.48329292557795, 15.878769915207462),
    (4.042929935166739, -2.808917465908714, 0.5000178451051316),
    (3.8916678022926607, -2.772484153217685, 0.5060648178503393),
    (3.285753657755655, -2.3681294933425376, 0.46449024233003106),
    (2.3465413258596377, -1.7097828382687081, 0.42323551169305323),
)

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def compiled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    return torch.compile(function, dynamic=False) if conditions().compiles else function


def numbers(*values: float) -> Tensor:
    """Rates reach compiled code as data: Python floats would be baked in, and each change recompile."""
    return torch.tensor(values).to(conditions().device, non_blocking=conditions().device == "cuda")


def orthogonalise(x: Tensor) -> Tensor:
    """Push each matrix's singular values towards 1, multiplying through its smaller side."""
    x = x / (1.02 * x.norm(dim=(1, 2), keepdim=True) + 1e-6)
    tall = x.size(1) > x.size(2)
    for a, b, c in POLAR_COEFFICIENTS[:POLAR_STEPS]:
        gram = x.mT @ x if tall else x @ x.mT
        polynomial = b * gram + c * (gram @ gram)
        x = a * x + (x @ polynomial if tall else polynomial @ x)
    return x


def muon_update(
    p: Tensor, grad: Tensor, momentum: Tensor, square: Tensor, settings: Tensor, bf16: bool
) -> None:
    """One step for a stack of matrices of the same shape."""
    rate, decay, mu = settings.unbind()
    momentum.lerp_(grad, 1 - mu)
    x = grad.lerp(momentum, mu)  # Nesterov
    x = orthogonalise(x.bfloat16() if bf16 else x).type_as(p)
    # NorMuon: even out the rows (the columns of a wide matrix), and keep the update's overall size.
    mean_square = x.square().mean(2 if square.size(2) == 1 else 1, keepdim=True)
    square.lerp_(mean_square, 1 - 0.95)
    scale = square.clamp_min(1e-10).rsqrt()
    count = x[0].numel() / square[0].numel()
    before = (count * mean_square.sum((1, 2), keepdim=True)).sqrt()
    after = (count * (mean_square * scale.square()).sum((1, 2), keepdim=True)).sqrt()
    x = x * (scale * before / after.clamp_min(1e-10))  # the floor matters: most gradients start at zero
    # Cautious decay: only where the update already moves the weight towards zero.
    p.sub_(rate * (x + decay * p * (x * p >= 0)))


class Optimizer(Protocol):
    """Not torch.optim's, whose first use spends seconds importing the compiler."""

    def step(self, step: int, progress: float) -> None: ...


class AdamW:
    def __init__(self, p: Tensor, rate: float, decay: float = 0, beta1: float = ADAM_BETA1) -> None:
        self.p, self.rate, self.decay, self.beta1 = p, rate, decay, beta1
        self.mean, self.square = torch.zeros_like(p), torch.zeros_like(p)

    def step(self, step: int, progress: float) -> None:
        if self.p.grad is not None:
            torch._fused_adamw_(
                [self.p.detach()], [self.p.grad], [self.mean], [self.square], [], [numbers(step + 1.0)],
                lr=self.rate * rate_multiplier(progress), beta1=self.beta1, beta2=ADAM_BETA2,
                weight_decay=self.decay, eps=1e-10, amsgrad=False, maximize=False,
            )  # fmt: skip
            torch.autograd.graph.increment_version(self.p)  # which tells the harness that it is updated


class Muon:
    """Takes matrices of one shape, and updates them as one stack."""

    def __init__(self, parameters: list[nn.Parameter]) -> None:
        if not 1 <= POLAR_STEPS <= len(POLAR_COEFFICIENTS):
            raise ValueError(f"POLAR_STEPS is {POLAR_STEPS}, but there are coefficients for 1 to 5 steps.")
        self.parameters = parameters
        rows, columns = parameters[0].shape
        self.rate = MATRIX_LR * math.sqrt(max(1, rows / columns))
        self.momentum = parameters[0].new_zeros(len(parameters), rows, columns)
        self.square = self.momentum.new_zeros(
            len(parameters), *((rows, 1) if rows >= columns else (1, columns))
        )
        self.update = compiled(muon_update)

    def step(self, step: int, progress: float) -> None:
        mu = 0.85 + (MUON_MOMENTUM - 0.85) * min(step / 300, 1)
        settings = numbers(self.rate * rate_multiplier(progress), MATRIX_DECAY * (1 - progress), mu)
        stack = torch.stack([p.detach() for p in self.parameters])
        grads = torch.stack([torch.zeros_like(p) if p.grad is None else p.grad for p in self.parameters])
        self.update(stack, grads, self.momentum, self.square, settings, conditions().bf16)
        torch._foreach_copy_([p.detach() for p in self.parameters], stack.unbind())


class MuonAdamW:
    """A parameter takes the first rule that fits it. The last fits any, so a new one is always trained."""

    def __init__(self, model: GPT) -> None:
        scale = (model.config.n_embd / 768) ** -0.5  # after muP, so that these rates carry across widths
        self.groups: list[Optimizer] = []
        matrices: defaultdict[torch.Size, list[nn.Parameter]] = defaultdict(list)
        for name, p in model.named_parameters():
            module = model.get_submodule(name.rpartition(".")[0])
            if module is model.lm_head:
                self.groups.append(AdamW(p, HEAD_LR * scale, HEAD_DECAY))
            elif module is model.wte:
                self.groups.append(AdamW(p, EMBEDDING_LR * scale, EMBEDDING_DECAY))
            elif p is model.x0_lambda:
                self.groups.append(AdamW(p, X0_LR, beta1=0.96))
            elif isinstance(module, nn.Embedding):
                self.groups.append(AdamW(p, EMBEDDING_LR * scale, VALUE_EMBEDDING_DECAY))
            elif isinstance(module, nn.Linear) and p.ndim == 2:
                matrices[p.shape].append(p)
            else:
                self.groups.append(AdamW(p, OTHER_LR))
        self.groups[:0] = map(Muon, matrices.values())  # the slowest first, so that threads finish together

    def step(self, step: int, progress: float) -> None:
        side_by_side(partial(group.step, step, progress) for group in self.groups)


def rate_multiplier(progress: float) -> float:
    if progress < WARMUP:
        return progress / WARMUP
    if progress <= 1 - WARMDOWN:
        return 1.0
    return FINAL_LR + (1 - FINAL_LR) * (1 - progress) / WARMDOWN


# ---------------------------------------------------------------------------------------------------------
# Training


def training_loss(model: GPT, inputs: Tensor, targets: Tensor) -> Tensor:
    """Compiled as one piece, so that the softcap fuses with the cross-entropy."""
    return F.cross_entropy(model(inputs).flatten(0, 1), targets.flatten())


def main() -> None:
    model = build_model()
    optimizer = MuonAdamW(model)
    loss_of = compiled(training_loss)
    rows = max(1, TOTAL_BATCH // model.config.block_size)
    micro_batches = math.ceil(rows / MICRO_BATCH)
    micro_rows = rows // micro_batches

    def learn(inputs: Tensor, targets: Tensor) -> Tensor:
        """Adds these rows' gradients. A CPU runs two calls at once, so keep no activations on the model."""
        with autocast():
            loss = loss_of(model, inputs, targets)
        torch.autograd.backward(loss * (len(inputs) / (micro_rows * micro_batches)))
        return loss

    run = Run(model, model.flops_per_token())
    while run.progress < 1:
        for _ in range(micro_batches):
            inputs, targets = run.batch(micro_rows)
            loss = in_halves(learn, inputs, targets)
        optimizer.step(run.step, run.progress)
        model.zero_grad()
        run.end_step(loss, rate_multiplier(run.progress))

        # A full collection stalls a step for up to half a second, and the loop makes almost no cycles.
        if run.step == 1:
            gc.collect()
            gc.freeze()
            gc.disable()
        elif run.step % 5000 == 0:
            gc.collect()


if __name__ == "__main__":
    sys.exit(cli.main(["run", "--script", __file__, *sys.argv[1:]]))
