"""Type III ANOVA with sum contrasts, and Tukey's test on marginal means, for a full grid.

With every interaction in the model, its estimates are the cells' means, and a term's hypothesis
is a Kronecker product of contrasts. So no formula is parsed, and a factor may have any name.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import fdtrc

from ordbench.errors import InputError, some
from ordbench.reports.stats import LEVEL, NO_SPREAD

Floats = NDArray[np.float64]
RESIDUAL = "Residuals"


class EmptyCellError(InputError):
    """Main effects are not defined without every combination of levels."""


@dataclass(frozen=True)
class Cells:
    """Each array has one axis a factor."""

    levels: Mapping[str, Sequence[str]]
    count: Floats
    mean: Floats
    squares: Floats
    """The sum of squared distances from the cell's mean."""

    @classmethod
    def of(
        cls, levels: Mapping[str, Sequence[str]], scores: Iterable[tuple[tuple[str, ...], float]]
    ) -> Self:
        """From each run's levels, in the order of the factors, and its score."""
        found = defaultdict(list)
        for cell, score in scores:
            found[cell].append(score)
        shape = [len(names) for names in levels.values()]
        if absent := math.prod(shape) - len(found):
            empty = (cell for cell in itertools.product(*levels.values()) if cell not in found)
            first = [
                f"({', '.join(map('='.join, zip(levels, cell, strict=True)))})"
                for cell in itertools.islice(empty, 3)
            ]
            rest = f" and {absent - 3} more" * (absent > 3)
            raise EmptyCellError(f"no score in the cell{'s' * (absent > 1)} {some(first)}{rest}")
        values = [np.array(found[cell]) for cell in itertools.product(*levels.values())]
        columns = np.array([(len(v), v.mean(), len(v) * v.var()) for v in values]).T
        return cls(levels, *columns.reshape(3, *shape))

    @property
    def df(self) -> int:
        """The residual's."""
        return int(self.count.sum()) - self.count.size

    @property
    def variance(self) -> float:
        """The residual's. NaN if runs do not vary within cells, as then nothing can be tested."""
        variance = float(self.squares.sum()) / self.df if self.df else 0.0
        return variance if math.sqrt(variance) >= NO_SPREAD else np.nan

    def marginal(self, *factors: str) -> tuple[Floats, Floats]:
        """Equally weighted means over the other factors, and their variances."""
        others = tuple(i for i, name in enumerate(self.levels) if name not in factors)
        mean = self.mean.mean(others)
        return mean, (self.variance / self.count).mean(others) * mean.size / self.mean.size


@dataclass(frozen=True)
class Term:
    name: str
    ss: float
    df: int
    F: float = np.nan
    p: float = np.nan
    F_hc3: float = np.nan
    p_hc3: float = np.nan
    """These two do not assume that all cells have the same spread."""


@dataclass(frozen=True)
class Contrast:
    factor: str
    a: str
    b: str
    diff: float
    lo: float
    hi: float
    p: float


def anova(cells: Cells) -> list[Term]:
    """Main effects, then interactions by order, then the residual."""
    count, mean = cells.count.ravel(), cells.mean.ravel()
    with np.errstate(divide="ignore", invalid="ignore"):
        hc3 = cells.squares.ravel() / (count - 1) ** 2  # A run's leverage is 1/n in its cell.
    terms = []
    for order in range(1, len(cells.levels) + 1):
        for factors in itertools.combinations(cells.levels, order):
            blocks = [
                np.eye(k)[:-1] - np.eye(k)[-1] if name in factors else np.ones((1, k))
                for name, k in zip(cells.levels, cells.mean.shape, strict=True)
            ]
            contrasts = reduce(np.kron, blocks)
            df, ss = len(contrasts), _wald(contrasts, mean, 1 / count)
            f = ss / df / cells.variance
            robust = np.nan if math.isnan(f) else _wald(contrasts, mean, hc3) / df
            p, p_robust = fdtrc(df, cells.df, [f, robust]).tolist()
            terms.append(Term(":".join(factors), ss, df, f, p, robust, p_robust))
    return [*terms, Term(RESIDUAL, float(cells.squares.sum()), cells.df)]


def tukey(cells: Cells, factor: str) -> list[Contrast]:
    """Each later level minus each earlier one, against the full model's residual."""
    from scipy.stats import studentized_range

    names, (mean, variance) = cells.levels[factor], cells.marginal(factor)
    b, a = np.triu_indices(len(names), 1)
    diff, unit = mean[a] - mean[b], np.sqrt((variance[a] + variance[b]) / 2)
    radius = p = np.full(len(diff), np.nan)
    if not math.isnan(cells.variance):
        ranges = studentized_range(len(names), cells.df)
        radius, p = unit * ranges.isf(LEVEL), ranges.sf(np.abs(diff) / unit)
    numbers = np.column_stack([diff, diff - radius, diff + radius, p]).tolist()
    return [
        Contrast(factor, names[int(i)], names[int(j)], *row)
        for i, j, row in zip(a, b, numbers, strict=True)
    ]


def _wald(contrasts: Floats, mean: Floats, variance: Floats) -> float:
    """(Lm)ᵀ (L V Lᵀ)⁻¹ (Lm) for a diagonal V; NaN where that has no inverse."""
    effect, covariance = contrasts @ mean, contrasts * variance @ contrasts.T
    if not np.isfinite(covariance).all() or np.linalg.cond(covariance) > 1e12:
        return np.nan
    return float(effect @ np.linalg.solve(covariance, effect))
