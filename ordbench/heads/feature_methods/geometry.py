"""Lengths and distances of features, with a gradient of zero where the true one has no limit."""

import torch
from torch import Tensor


def root(squares: Tensor) -> Tensor:
    """√x, which is 0 for x ≤ 0."""
    is_zero = squares <= 0
    return squares.masked_fill(is_zero, 1).sqrt().masked_fill(is_zero, 0)


def unit_length(rows: Tensor) -> Tensor:
    """ẑ = z / ‖z‖. A row that is too short to have a direction becomes 0."""
    lengths = root(rows.square().sum(1, keepdim=True))
    is_zero = lengths < 1e-12
    return (rows / lengths.masked_fill(is_zero, 1)).masked_fill(is_zero, 0)


def distances(rows: Tensor) -> Tensor:
    """Return the (N, N) distances ‖z_i − z_j‖, without a tensor of all (N, N, D) differences."""
    centred = rows - rows.mean(0).detach()  # Smaller products lose fewer digits below.
    products = centred @ centred.T
    squares = products.diagonal()
    return root(squares[:, None] + squares - 2 * products)


def rank_gaps(ranks: Tensor) -> Tensor:
    """Return the (N, N) gaps d_ij = |y_i − y_j|."""
    return (ranks[:, None] - ranks).abs()


def identity_mask(ranks: Tensor) -> Tensor:
    """Mark the (N, N) pairs with i = j."""
    return torch.eye(len(ranks), dtype=torch.bool, device=ranks.device)


def mean_where(values: Tensor, counted: Tensor) -> Tensor:
    """Average the counted values. If there are none, return 0."""
    return values.where(counted, 0).sum() / counted.sum().clamp_min(1)
