"""Turns lists, tensors and pandas objects into arrays that know their name for messages."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ordbench.errors import InputError, shown


@dataclass(frozen=True)
class Array:
    place: str
    """What messages call it, such as "truth" or "mine.npz, probs"."""
    values: NDArray[Any]

    @classmethod
    def of(cls, place: str, given: object) -> Self:
        try:
            return cls(place, np.asarray(without_tensors(given)))
        except ValueError:
            raise InputError(f"{place}: its rows have different lengths.") from None

    def numbers(self) -> "Array":
        """Return the values as floats, and refuse text."""
        try:
            if self.values.dtype.kind in "biufO":
                return Array(self.place, self.values.astype(np.float64))
        except (TypeError, ValueError):
            pass
        raise InputError(
            f"{self.place} holds {shown(self.values.ravel()[:3].tolist())}, and not only numbers. "
            "Number the ranks in order, from 0."
        )

    def one_per_image(self, images: int | None = None) -> "Array":
        """Require the shape (N,), or (N, 1)."""
        shape = self.values.shape
        if shape[1:] not in ((), (1,)) or shape[:1] in ((), (0,)) or images not in (None, shape[0]):
            of_truth = "" if images is None else f", and the truth has {images:,}"
            raise InputError(
                f"{self.place} has the shape {shape}. It needs one value per image{of_truth}."
            )
        return Array(self.place, self.values.ravel())

    def refuse(self, wrong: NDArray[np.bool_], problem: str) -> None:
        """Raise an error that names the first wrong row, if there is one."""
        if wrong.any():
            row = int(wrong.argmax())
            with np.printoptions(precision=4, threshold=8, floatmode="maxprec"):
                value = str(self.values[row]).removesuffix(".0")
            raise InputError(f"{self.place}, row {row}: {value} {problem}.")


def without_tensors(given: Any) -> Any:
    """Turn tensors into lists, which works on any device, with gradients, and without torch."""
    if hasattr(given, "detach"):
        return given.tolist()
    if isinstance(given, list | tuple):
        return [without_tensors(item) for item in given]
    if np.ma.is_masked(given):
        return given.astype(float).filled(np.nan)
    return given
