"""The result store: every path and record on disk, claims on trials, status and clean-up."""

from ordbench.bench.store.plan import Placed, Plan
from ordbench.bench.store.records import Epoch, Failure, History, Result
from ordbench.bench.store.store import Store

__all__ = ["Epoch", "Failure", "History", "Placed", "Plan", "Result", "Store"]
