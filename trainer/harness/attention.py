"""The fallbacks for train.py's FlashAttention 3, and the check that all compute the same function.

Tensors are (batch, time, heads, head size), and keys and values may have fewer heads than queries.
A window of w lets a token see itself and the w tokens before it.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from harness.conditions import conditions

Attend = Callable[[Tensor, Tensor, Tensor], Tensor]


def fallback_attention(window: int) -> Attend:
    """By the back end that `prepare` chose, where that is not FlashAttention 3."""
    return {"varlen": varlen, "flex": flex, "sdpa": sdpa}[conditions().attention](window)


def sdpa(window: int) -> Attend:
    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        length, group = q.size(1), q.size(2) // k.size(2)
        if group > 1:  # `enable_gqa` with a mask would fall back to the kernel that stores every score
            k, v = k.repeat_interleave(group, 2), v.repeat_interleave(group, 2)
        q, k, v = q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)
        if q.is_cpu and q.dtype == torch.bfloat16:
            return by_products(q, k, v, band(length, window, q.device)).transpose(1, 2)
        mask = band(length, window, q.device) if window < length - 1 else None
        return F.scaled_dot_product_attention(q, k, v, mask, is_causal=mask is None).transpose(1, 2)

    return attend


def band(length: int, window: int, device: torch.device) -> Tensor:
    return torch.ones(length, length, dtype=torch.bool, device=device).tril().triu(-window)


def by_products(q: Tensor, k: Tensor, v: Tensor, visible: Tensor) -> Tensor:
    """Masked SDPA spelled out: in bf16 on a CPU, torch's fused kernel is several times slower."""
    bias = q.new_zeros(visible.shape).masked_fill(~visible, -torch.inf)
    scores = torch.baddbmm(bias, q.flatten(0, 1), k.flatten(0, 1).mT, alpha=q.size(-1) ** -0.5)
    return torch.bmm(scores.softmax(-1), v.flatten(0, 1)).view(q.shape)


def varlen(window: int) -> Attend:
    """Torch's own FlashAttention, which takes a window only through its variable-length entry."""
    from torch.nn.attention.varlen import varlen_attn

    full = sdpa(window)

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        batch, length, heads, _ = q.shape
        if window >= length - 1:
            return full(q, k, v)
        if (group := heads // k.size(2)) > 1:  # `enable_gqa` is newer than `window_size`
            k, v = k.repeat_interleave(group, 2), v.repeat_interleave(group, 2)
        starts = torch.arange(0, (batch + 1) * length, length, dtype=torch.int32, device=q.device)
        flat_q, flat_k, flat_v = q.flatten(0, 1), k.flatten(0, 1), v.flatten(0, 1)
        out = varlen_attn(flat_q, flat_k, flat_v, starts, starts, length, length, window_size=(window, 0))
        assert isinstance(out, Tensor)
        return out.view(q.shape)

    return attend


def flex(window: int) -> Attend:
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    if not conditions().compiles:
        raise RuntimeError("flex_attention stores every score unless it is compiled.")

    def visible(batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return (key <= query) & (query - key <= window)

    context, other = conditions().context, sdpa(window)
    mask = create_block_mask(visible, None, None, context, context, device=conditions().device)
    # Compiled here as well, because the evaluator compiles no model.
    compiled: Callable[..., Any] = torch.compile(flex_attention, dynamic=False)

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        if q.size(1) != context or window >= context - 1:
            return other(q, k, v)
        q, k, v = q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)
        out: Tensor = compiled(q, k, v, block_mask=mask, enable_gqa=True)
        return out.transpose(1, 2)

    return attend


def attention_to_check(window: int) -> Attend:
    """The template's call is made again here, because the probe has no sandbox and so runs no script."""
    if not conditions().attention.startswith("fa3"):
        return fallback_attention(window)
    flash = kernel_interface().flash_attn_func
    return lambda q, k, v: first(flash(q, k, v, causal=True, window_size=(window, 0)))


@cache
def kernel_interface() -> Any:
    from kernels import get_local_kernel  # type: ignore[import-untyped, unused-ignore]

    kernel = get_local_kernel(Path(conditions().kernel_path))
    return getattr(kernel, "flash_attn_interface", kernel)


def first(result: Tensor | tuple[Tensor, ...]) -> Tensor:
    return result[0] if isinstance(result, tuple) else result


def with_generated_code(attend: Attend) -> Attend:
    """The signs cancel. A graph of one ready-made kernel would compile even where Triton cannot."""
    return torch.compile(lambda q, k, v: attend(-q, -k, v), dynamic=False)


def check() -> None:
    """Raise unless the chosen back end agrees with masked SDPA in float32, forward and backward."""
    here = conditions()
    dtype = torch.bfloat16 if here.bf16 else torch.float32
    torch.manual_seed(0)
    # With so short a window, one key too many or too few is far outside the rounding error.
    for window, kv_heads in ((3, 2), (here.context, 4)):
        shapes = [(2, here.context, heads, 128) for heads in (4, kv_heads, kv_heads, 4)]
        tensors = [torch.randn(shape, device=here.device).to(dtype) for shape in shapes]
        attend = attention_to_check(window)
        if here.compiles:
            attend = with_generated_code(attend)
        expected = with_gradients(sdpa(window), [tensor.float() for tensor in tensors])
        for name, got, want in zip(
            ("output", "dq", "dk", "dv"), with_gradients(attend, tensors), expected, strict=True
        ):
            error = float((got.float() - want).norm() / want.norm())
            if not error < 0.03:
                raise ArithmeticError(f"its {name} is off by {error:.0%} at window {window}.")


def with_gradients(attend: Attend, tensors: list[Tensor]) -> list[Tensor]:
    q, k, v = (tensor.detach().requires_grad_() for tensor in tensors[:3])
    out = attend(q, k, v)
    return [out.detach(), *torch.autograd.grad(out, (q, k, v), tensors[3])]
