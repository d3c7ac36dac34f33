"""LoRA at the cost of a plain layer: W + BA is formed once a step, for all layers of a shape at once."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from quasr_hf.whisper.network import Transform, fuse_frozen, fused_bias


def lora_factors(linear: Any) -> tuple[nn.Parameter, nn.Parameter, float] | None:
    """A, B and their scale, if PEFT has put an adapter on this layer."""
    for name in getattr(linear, "lora_A", ()):
        return linear.lora_A[name].weight, linear.lora_B[name].weight, linear.scaling[name]
    return None


@dataclass(frozen=True)
class _Factors:
    """A and scaled B of some layers in this step, and where their gradients go."""

    down: Tensor  # [layers, rank, in]
    up: Tensor  # [layers, out, rank]
    down_gradient: Tensor
    up_gradient: Tensor

    def write_gradients(self, hidden: Tensor, gradient: Tensor) -> None:
        """From the layers' input and their outputs' gradient, without forming the gradient of W."""
        by_layer = gradient.unflatten(1, (len(self.up), -1)).transpose(0, 1)
        narrow = functional.linear(hidden, self.down.flatten(0, 1)).unflatten(1, (len(self.up), -1))
        _products(by_layer.mT, narrow.transpose(0, 1), self.up_gradient)
        narrow_gradient = hidden.new_empty(*self.down.shape[:2], len(hidden))
        _products(self.up.mT, by_layer.mT, narrow_gradient)
        torch.mm(narrow_gradient.flatten(0, 1), hidden, out=self.down_gradient.flatten(0, 1))


def _products(left: Tensor, right: Tensor, out: Tensor) -> None:
    """bmm, which on a CPU would first copy these strided matrices."""
    if left.is_cuda:
        torch.bmm(left, right, out=out)
    else:
        for one, other, product in zip(left, right, out, strict=True):
            torch.mm(one, other, out=product)


class _Gather(torch.autograd.Function):
    """Gives a token that each of a bank's layers takes, so that its backward runs once they have all had theirs."""

    @staticmethod
    def forward(ctx: Any, down: Tensor, up: Tensor, scales: Tensor, factors: _Factors) -> Tensor:
        ctx.set_materialize_grads(False)
        ctx.scales, ctx.factors = scales, factors
        return down.new_empty(())

    @staticmethod
    def backward(ctx: Any, _: None) -> tuple[Tensor, Tensor, None, None]:  # type: ignore[override]
        return ctx.factors.down_gradient, ctx.factors.up_gradient * ctx.scales, None, None


class _MergedLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, hidden: Tensor, weight: Tensor, bias: Tensor, token: Tensor, factors: _Factors) -> Tensor:
        ctx.save_for_backward(hidden, weight)
        ctx.factors = factors
        return functional.linear(hidden, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        (hidden, weight), gradient = ctx.saved_tensors, gradient.contiguous()
        ctx.factors.write_gradients(hidden, gradient)
        return gradient @ weight if ctx.needs_input_grad[0] else None, None, None, None, None


class _Projection:
    """Layers that share an input. Each `merge` gives it weights for one call."""

    def __init__(self, linears: Sequence[Any], dtype: torch.dtype) -> None:
        self.linears, self.bias = linears, fused_bias(linears, dtype)
        self.step: tuple[Tensor, Tensor, _Factors] | None = None

    def __call__(self, hidden: Tensor) -> Tensor:
        assert self.step is not None
        (weight, token, factors), self.step = self.step, None
        return _MergedLinear.apply(hidden, weight.flatten(0, 1), self.bias, token, factors)


class _Bank(nn.Module):
    """The weights and adapters of all layers of one shape, stacked. The model's own become views of these."""

    def __init__(self, projections: Sequence[_Projection], dtype: torch.dtype) -> None:
        super().__init__()
        self.projections, self.dtype = projections, dtype
        linears = [linear for projection in projections for linear in projection.linears]
        factors = [lora_factors(linear) for linear in linears]
        some_down, some_up, _ = next(filter(None, factors))
        # A layer without an adapter gets A = B = 0, whose gradients are 0 for ever.
        self.down = nn.Parameter(some_down.new_zeros(len(linears), *some_down.shape))
        self.up = nn.Parameter(some_up.new_zeros(len(linears), *some_up.shape))
        self.scales = some_up.new_tensor([each[2] if each else 0.0 for each in factors])[:, None, None]
        self.base = linears[0].weight.new_empty(len(linears), *linears[0].weight.shape)
        for number, (linear, each) in enumerate(zip(linears, factors, strict=True)):
            linear.weight.data = self.base[number].copy_(linear.weight.data)
            if each:
                each[0].data = self.down.data[number].copy_(each[0].data)
                each[1].data = self.up.data[number].copy_(each[1].data)

    def merge(self) -> None:
        down, up = self.down.detach().to(self.dtype), (self.up.detach() * self.scales).to(self.dtype)
        merged = self.base.to(self.dtype, copy=True).baddbmm_(up, down)
        stacked = down, up, torch.empty_like(down), torch.empty_like(up)
        token = _Gather.apply(self.down, self.up, self.scales, _Factors(*stacked))
        sizes = [len(projection.linears) for projection in self.projections]
        for projection, weight, *own in zip(
            self.projections, merged.split(sizes), *(each.split(sizes) for each in stacked), strict=True
        ):
            projection.step = weight, token, _Factors(*own)


class MergedAdapters(nn.Module):
    """Call `fuse` for each projection of the network, then `stack`, and `merge` before each pass."""

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype
        self.banks = nn.ModuleList()
        self._by_shape: dict[torch.Size, list[_Projection]] = defaultdict(list)

    def fuse(self, linears: Sequence[Any]) -> Transform:
        if not any(map(lora_factors, linears)):
            return fuse_frozen(linears, self.dtype)
        projection = _Projection(linears, self.dtype)
        self._by_shape[linears[0].weight.shape].append(projection)
        return projection

    def stack(self) -> None:
        self.banks.extend(_Bank(projections, self.dtype) for projections in self._by_shape.values())

    def merge(self) -> None:
        for bank in self.banks:
            assert isinstance(bank, _Bank)
            bank.merge()
