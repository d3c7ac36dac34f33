"""LoRA at the cost of a plain layer: W + BA is formed once a step, for all layers of a shape at once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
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


class SideStream:
    """A second CUDA stream, on which the adapters' small gradient products overlap the rest of a backward pass."""

    def __init__(self, device: torch.device) -> None:
        self.stream = torch.cuda.Stream(device)
        self.in_use: list[Tensor] = []  # held, or the main stream would reuse them or add to them in place

    @contextmanager
    def forked(self) -> Iterator[None]:
        """Around a forward and backward pass."""
        self.stream.wait_stream(torch.cuda.current_stream())
        yield
        torch.cuda.current_stream().wait_stream(self.stream)
        self.in_use.clear()


class _AdapterGradient(torch.autograd.Function):
    """Adds nothing going forward. Going back, it finds the gradients of A and B without forming that of W."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, down: Tensor, up: Tensor, side: SideStream | None) -> Tensor:
        ctx.save_for_backward(hidden, down, up)
        ctx.side = side
        return hidden.new_empty(()).expand(len(hidden), up.shape[0] * up.shape[1])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor, None]:  # type: ignore[override]
        hidden, down, up = ctx.saved_tensors  # [rows, in], [layers, rank, in], [layers, out, rank]
        if ctx.side:
            ctx.side.in_use += hidden, down, up, gradient
        by_layer = gradient.unflatten(1, (len(up), -1)).transpose(0, 1)
        narrow = functional.linear(hidden, down.flatten(0, 1)).unflatten(1, (len(up), -1)).transpose(0, 1)
        narrow_gradient = _products(up.mT, by_layer.mT).flatten(0, 1)
        return None, (narrow_gradient @ hidden).view_as(down), _products(by_layer.mT, narrow), None


def _products(left: Tensor, right: Tensor) -> Tensor:
    """bmm, which on a CPU would first copy these strided matrices."""
    if left.is_cuda:
        return torch.bmm(left, right)
    return torch.stack([one @ other for one, other in zip(left, right, strict=True)])


class _MergedLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, hidden: Tensor, weight: Tensor, bias: Tensor, adapter: Tensor) -> Tensor:
        ctx.save_for_backward(weight)
        return functional.linear(hidden, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, None, None, Tensor]:  # type: ignore[override]
        gradient = gradient.contiguous()
        return gradient @ ctx.saved_tensors[0] if ctx.needs_input_grad[0] else None, None, None, gradient


class _Projection:
    """Layers that share an input. Its weights exist only inside `MergedAdapters.merged`."""

    def __init__(self, linears: Sequence[Any], dtype: torch.dtype) -> None:
        self.linears, self.bias = linears, fused_bias(linears, dtype)
        self.step: tuple[Tensor, Tensor, Tensor, SideStream | None] | None = None

    def __call__(self, hidden: Tensor) -> Tensor:
        assert self.step is not None
        weight, down, up, side = self.step
        # Autograd runs a backward on the stream of its forward.
        with torch.cuda.stream(side.stream) if side else nullcontext():
            adapter = _AdapterGradient.apply(hidden.detach(), down, up, side)
        return _MergedLinear.apply(hidden, weight.flatten(0, 1), self.bias, adapter)


class _Bank(nn.Module):
    """The adapters of all layers of one shape, stacked. PEFT's own parameters become views of these."""

    def __init__(self, projections: Sequence[_Projection], dtype: torch.dtype) -> None:
        super().__init__()
        self.projections = projections
        linears = [linear for projection in projections for linear in projection.linears]
        factors = [lora_factors(linear) for linear in linears]
        some_down, some_up, _ = next(filter(None, factors))
        # A layer without an adapter gets A = B = 0, whose gradients are 0 for ever.
        self.down = nn.Parameter(some_down.new_zeros(len(linears), *some_down.shape))
        self.up = nn.Parameter(some_up.new_zeros(len(linears), *some_up.shape))
        self.scales = some_up.new_tensor([each[2] if each else 0.0 for each in factors])[:, None, None]
        self.base = torch.empty(len(linears), *linears[0].weight.shape, dtype=dtype, device=some_up.device)
        for number, (linear, each) in enumerate(zip(linears, factors, strict=True)):
            self.base[number] = linear.weight.detach()
            if each:
                each[0].data = self.down.data[number].copy_(each[0].data)
                each[1].data = self.up.data[number].copy_(each[1].data)

    def merge(self, side: SideStream | None) -> None:
        down, up = self.down.to(self.base.dtype), (self.up * self.scales).to(self.base.dtype)
        merged = torch.baddbmm(self.base, up.detach(), down.detach())
        sizes = [len(projection.linears) for projection in self.projections]
        parts = zip(self.projections, merged.split(sizes), down.split(sizes), up.split(sizes), strict=True)
        for projection, weight, own_down, own_up in parts:
            projection.step = weight, own_down, own_up, side


class MergedAdapters(nn.Module):
    """Call `fuse` for each projection of the network, then `stack`, and run the network inside `merged`."""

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

    @contextmanager
    def merged(self, side_stream: SideStream | None) -> Iterator[None]:
        for bank in self.banks:
            assert isinstance(bank, _Bank)
            bank.merge(side_stream)
        try:
            yield
        finally:
            for projections in self._by_shape.values():
                for projection in projections:
                    projection.step = None
