"""Losses that turn (N, K) log-probabilities and (N,) true ranks into a scalar.

Each file holds one loss of the registry `ordbench.heads.LOSSES`. A head calls its loss through
`Loss`. The functions here are for use inside another loss.
"""

from ordbench.heads.losses.criterion import AnyLoss, Loss, LossName
from ordbench.heads.losses.cross_entropy import nll
from ordbench.heads.losses.earth_mover import emd
from ordbench.heads.losses.expected_error import expected_se
from ordbench.heads.losses.kappa import qwk, qwk_of_tails

__all__ = ["AnyLoss", "Loss", "LossName", "emd", "expected_se", "nll", "qwk", "qwk_of_tails"]
