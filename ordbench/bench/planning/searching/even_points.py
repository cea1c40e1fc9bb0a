"""The first points of a search, which cover its space evenly and depend on no score."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ordbench.bench.planning.ranges import Range

_FIRST_AXES = ("train.lr", "train.weight_decay", "")
"""The axes that most methods have in common come first, where the sequence is most even. The
empty one chooses among the spaces."""
_FEWEST_DIMENSIONS = 32
"""The scrambling depends on the number of dimensions. With a fixed number, two methods try the
same rates and weight decays even if one has more options than the other."""


def even_point(
    spaces: Sequence[Mapping[str, Range]], number: int, seed: int
) -> tuple[int, dict[str, Any]]:
    """Return a point of a scrambled Sobol sequence: the index of a space, and its keys' values.

    The first 2, 4, 8, … points have one value in each half, quarter, eighth, … of every range.
    """
    from scipy.stats import qmc  # It takes half a second to import.

    axes = [*_FIRST_AXES, *sorted({key for space in spaces for key in space} - {*_FIRST_AXES})]
    sequence = qmc.Sobol(max(len(axes), _FEWEST_DIMENSIONS), seed=np.random.default_rng(seed))
    point = sequence.random_base2(number.bit_length())[number]
    fractions = dict(zip(axes, point.tolist(), strict=False))
    index = int(fractions[""] * len(spaces))
    return index, {key: span.at(fractions[key]) for key, span in spaces[index].items()}
