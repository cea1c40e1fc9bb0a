"""Estimates how much of a running sweep is done, from the pace of each kind of trial so far."""

from collections import defaultdict
from dataclasses import dataclass

from ordbench.bench.store import Plan
from ordbench.bench.store.selection import TrialsLeft
from ordbench.bench.trial import Trial


@dataclass
class _Kind:
    """The trials with one data set and backbone. Work is epochs times images times their side."""

    work: float = 0
    done: float = 0
    seconds: float = 0


class TimeLeft:
    def __init__(self, plan: Plan, left: TrialsLeft) -> None:
        self._plan = plan
        self._kinds: dict[str, _Kind] = defaultdict(_Kind)
        self._latest: dict[str, tuple[float, float]] = {}
        self._started: float | None = None
        self.elapsed = 0.0
        for trial in left.ready:  # Those on fresh seeds are taken to be like these.
            self._kind(trial).work += self._work(trial) * left.to_do / len(left.ready)

    def advanced(self, trial: Trial, fraction: float, now: float) -> None:
        self._started = now if self._started is None else self._started
        self.elapsed = now - self._started
        kind = self._kind(trial)
        before, last_seen = self._latest.get(trial.id, (0, None))
        gained = max(fraction - before, 0) * self._work(trial)
        if (
            last_seen is None
        ):  # What a checkpoint or another driver has done is not this run's work.
            kind.work -= gained
        else:
            kind.done += gained
            kind.seconds += now - last_seen
        self._latest[trial.id] = (max(fraction, before), now)

    def ended(self, trial: Trial, now: float) -> None:
        self.advanced(trial, 1, now)
        del self._latest[trial.id]

    def fraction(self) -> float:
        kinds = list(self._kinds.values())
        if not (done := sum(kind.done for kind in kinds)):
            return 0
        usual = sum(kind.seconds for kind in kinds) / done
        paced = [(kind, kind.seconds / kind.done if kind.done else usual) for kind in kinds]
        total = sum(max(kind.work, kind.done) * pace for kind, pace in paced)
        return sum(kind.done * pace for kind, pace in paced) / total if total else 0

    def _kind(self, trial: Trial) -> _Kind:
        return self._kinds[repr((trial.dataset, trial.backbone, trial.options["backbone"]))]

    def _work(self, trial: Trial) -> float:
        data = self._plan.data[trial.dataset]
        images = data.folds[trial.fold].images["train"] * trial.share
        return trial.train.epochs * images * max(data.size)
