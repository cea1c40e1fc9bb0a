"""The two costly parts of a sparse GP's step, with their gradients written out.

Autograd would go through the Cholesky factor and the solve one by one, and fill an (M, M) array
for each small step between.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.linalg import solve_triangular

JITTER = 1e-4


class WhitenedKernel(torch.autograd.Function):
    """Computes A = L⁻¹K_zx, where LLᵀ = K_zz + JITTER I and k(a, b) = s e^(−|a − b|² / 2).

    `rows` holds the M `points` z and then the N inputs x, and should lie near zero. `scale` is s.
    A is (M, N), and is NaN if the factorisation fails.
    """

    @staticmethod
    def forward(ctx: Any, rows: Tensor, points: int, scale: Tensor) -> Tensor:
        y = rows.double()  # In float32, the squares in the distances would cancel.
        halves = torch.linalg.vecdot(y, y) / 2
        k = ((scale.double().log() - halves[:points, None]) - halves).addmm_(y[:points], y.T).exp_()
        k_zz = k[:, :points].clone()
        k_zz.diagonal().add_(JITTER)
        factor, failure = torch.linalg.cholesky_ex(k_zz.T)  # LAPACK goes by columns.
        a = solve_triangular(factor, k[:, points:], upper=False)
        ctx.save_for_backward(y, k, factor, a, scale)
        return a.to(rows.dtype) + torch.where(failure == 0, 0, torch.nan)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, Tensor]:
        """For A's gradient G, K_zx's is L⁻ᵀG and K_zz's is −L⁻ᵀPL⁻¹ / 2, where P is symmetric and
        has the lower triangle of GAᵀ."""
        y, k, factor, a, scale = ctx.saved_tensors
        points = len(factor)
        g = grad.double()
        p = g @ -a.T
        order = torch.arange(points, device=p.device)
        p = torch.where(order[:, None] >= order, p, p.T)
        p = solve_triangular(factor, p, upper=False, left=False)
        # The gradients of log k. K_zz's stays doubled, as each z is in a row and a column of it.
        pulls = k * solve_triangular(factor.T, torch.cat([p, g], 1), upper=True)
        on_z, on_x = pulls.sum(1), pulls[:, points:].sum(0)
        towards = torch.cat([pulls @ y, pulls[:, points:].T @ y[:points]])
        rows_grad = towards.addcmul_(torch.cat([on_z, on_x])[:, None], y, value=-1)
        scale_grad = (on_z.sum() + on_x.sum()).to(scale.dtype) / (2 * scale)
        return rows_grad.to(grad.dtype), None, scale_grad


class TraceMinusLogDet(torch.autograd.Function):
    """Sums tr S − log det S over S = RRᵀ, where R is the `lower` part of each matrix in `raw`."""

    @staticmethod
    def forward(ctx: Any, raw: Tensor, lower: Tensor) -> Tensor:
        roots = raw * lower
        ctx.save_for_backward(roots)
        return roots.flatten() @ roots.flatten() - 2 * roots.diagonal(0, -2, -1).abs().log().sum()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        (roots,) = ctx.saved_tensors
        twice = 2 * grad
        raw_grad = roots * twice
        raw_grad.diagonal(0, -2, -1).sub_(twice / roots.diagonal(0, -2, -1))
        return raw_grad, None
