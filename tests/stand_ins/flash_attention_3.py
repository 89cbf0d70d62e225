"""FlashAttention 3 for a CPU. As in the real one, the compiler sees an autograd.Function of two custom ops.

Tensors are (rows, time, heads, head size). Query i sees keys i - left to i + right, inclusive.
"""

import torch
from torch import Tensor

MISTAKE = 0


def _by_head(x, heads):
    return x.float().repeat_interleave(heads // x.size(2), 2).transpose(1, 2)


def _scores(q, k, left, right):
    behind = torch.arange(q.size(2))[:, None] - torch.arange(q.size(2))
    return (q @ k.mT * q.size(-1) ** -0.5).masked_fill(
        (behind > left + MISTAKE) | (behind < -right), -torch.inf
    )


@torch.library.custom_op("flash_attn3_stand_in::forward", mutates_args=())
def _forward(q: Tensor, k: Tensor, v: Tensor, left: int, right: int) -> tuple[Tensor, Tensor]:
    assert q.dtype == k.dtype == v.dtype and q.stride(-1) == k.stride(-1) == v.stride(-1) == 1
    with torch.autocast("cpu", enabled=False):
        queries, keys, values = (_by_head(x, q.size(2)) for x in (q, k, v))
        scores = _scores(queries, keys, left, right)
        return (scores.softmax(-1) @ values).transpose(1, 2).type_as(q).contiguous(), scores.logsumexp(-1)


@_forward.register_fake
def _(q, k, v, left, right):
    return q.new_empty(q.shape), q.new_empty((q.size(0), q.size(2), q.size(1)), dtype=torch.float32)


@torch.library.custom_op("flash_attn3_stand_in::backward", mutates_args=("dq", "dk", "dv"))
def _backward(
    dout: Tensor, q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor,
    dq: Tensor, dk: Tensor, dv: Tensor, left: int, right: int,
) -> None:  # fmt: skip
    heads = q.size(2)
    dout, q, k, v, out = (_by_head(x, heads) for x in (dout, q, k, v, out))
    weights = (_scores(q, k, left, right) - lse[..., None]).exp()
    dscores = weights * (dout @ v.mT - (dout * out).sum(-1, keepdim=True)) * q.size(-1) ** -0.5
    for target, grad in ((dq, dscores @ k), (dk, dscores.mT @ q), (dv, weights.mT @ dout)):
        target.copy_(grad.transpose(1, 2).unflatten(2, (target.size(2), -1)).sum(3))


class FlashAttnFunc(torch.autograd.Function):
    @staticmethod
    def forward(ctx, q, k, v, window_size):
        out, lse = _forward(q, k, v, *window_size)
        ctx.save_for_backward(q, k, v, out, lse)
        ctx.window_size = window_size
        return out

    @staticmethod
    def backward(ctx, dout):
        grads = [torch.empty_like(x) for x in ctx.saved_tensors[:3]]
        _backward(dout, *ctx.saved_tensors, *grads, *ctx.window_size)
        return *grads, None


def flash_attn_func(q, k, v, softmax_scale=None, causal=False, qv=None, window_size=(-1, -1)):
    assert causal and softmax_scale is None and qv is None
    return FlashAttnFunc.apply(q, k, v, window_size)
