"""How much training a setting gets, as planning counts it and reports compare it."""

from pydantic import BaseModel


class Budget(BaseModel, frozen=True):
    """One run's training, if it does not stop early."""

    epochs: tuple[int, ...]
    views: tuple[int, ...]
    """`epochs` and `views` have one value for each stage."""
    images: int
    """The images seen. Each view counts as one."""
    steps: int
    """The optimiser steps. Each update of a batch counts as one."""
