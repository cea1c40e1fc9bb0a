"""One finished trial to score on one cohort. A worker reads this before it imports torch."""

from dataclasses import dataclass

from ordbench.bench.store import paths
from ordbench.bench.trial import Trial
from ordbench.data.cohort import Cohort


@dataclass(frozen=True)
class CohortJob:
    trial: Trial
    cohort: Cohort
    rank_counts: tuple[int, ...]
    """Those of the trial's training split."""

    @property
    def split(self) -> str:
        return paths.cohort_split(self.cohort.key)
