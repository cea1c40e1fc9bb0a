"""Decides which trial goes to a worker next, and what follows when one ends. It needs no Ray."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from typing import Literal

from ordbench.bench.planning.planner import Planner
from ordbench.bench.resources.run_options import device_words
from ordbench.bench.running.progress import Observer, Progress
from ordbench.bench.running.time_left import TimeLeft
from ordbench.bench.store import Failure, Result
from ordbench.bench.store.leases import Claim, Heartbeat, claim
from ordbench.bench.store.selection import ResultCache, TrialsLeft

Cause = Literal["error", "memory", "death", "node"]
MOST_ATTEMPTS: dict[Cause, int] = {"error": 2, "memory": 2, "death": 4, "node": 50}
"""An exception will usually come again, while a lost node is not the trial's fault. Ray often
reports a lost node as a dead process, so deaths count only while the trial makes no progress.
A lack of memory counts apart from other errors, which may be what has left the memory full."""
POLL_SECONDS = 2.0
VISIBLE_SECONDS = 90.0
"""How long a result may take to show. By default NFS hides a new file for up to 60 s."""


class Scheduler:
    """Hands out a sweep's trials, and is told how each fares. `on_change` gets their ids."""

    def __init__(
        self,
        planner: Planner,
        known: ResultCache,
        observer: Observer,
        on_change: Callable[[str], None] = lambda trial: None,
    ) -> None:
        self._on_change = on_change
        self.heartbeat = Heartbeat(sweep=planner.plan.name)
        self.trained = 0
        self.failures: dict[str, Failure] = {}
        self.devices: set[str] = set()
        """The devices that the user has been told of."""
        self.shares_gpus = False
        """Whether a trial holds only a part of a GPU."""
        self.alone: set[str] = set()
        """The trials that ran out of memory on a shared GPU, and from then on get a whole one."""
        self._warnings_given: set[str] = set()
        self._planner = planner
        self._known = known
        self._observer = observer
        self._store = known.store
        self._queue: deque[str] = deque()
        self._alone_queue: deque[str] = deque()
        self._claims: dict[str, Claim] = {}
        self._held_elsewhere: set[str] = set()
        """The trials that other drivers hold."""
        self._awaited: dict[str, float] = {}
        """When each trial returned whose result cannot be seen yet."""
        self._running: dict[str, float] = {}
        """The fraction of each running trial that is done."""
        self._fraction_at_start: dict[str, float] = {}
        self._attempts: Counter[tuple[str, Cause]] = Counter()
        self._ended = 0
        self._plan_is_stale = False
        """Whether a trial has ended since the plan was last advanced."""
        self._polled = 0.0
        self._time_left = TimeLeft(planner.plan, self._advance_plan())

    @property
    def is_over(self) -> bool:
        return not (self._queue or self._claims or self._held_elsewhere or self._plan_is_stale)

    def claims(self) -> Iterator[Claim]:
        """Yield trials until the sweep is over, and wait while other drivers hold all the rest."""
        while not self.is_over:
            if held := self.next() or self.next(alone=True):
                yield held
            elif not self.is_over:
                time.sleep(POLL_SECONDS / 4)

    def next(self, alone: bool = False) -> Claim | None:
        """Claim the next trial, or return None if none can start just now.

        The trials that need a whole GPU are handed out only with `alone`, and no others then.
        """
        for trial in list(self._awaited):
            self.returned(trial)
        if not self._queue:  # Planning only now lets the waves of all searches take turns.
            self._refill()
        queue = self._alone_queue if alone else self._queue
        while queue:
            trial = queue.popleft()
            held = self._claims.get(trial) or claim(self._store, trial, self.heartbeat.driver)
            if held is None:
                self._held_elsewhere.add(trial)
                continue
            self._claims[trial] = held
            if result := self._store.load_afresh(trial, Result):
                self._end(trial, result)
                continue
            self._store.save(trial, self._placed[trial].trial)  # The worker reads it from there.
            return held
        return None

    def advanced(self, trial: str, fraction: float) -> None:
        """Note how much of a running trial is done."""
        if trial not in self._running:
            if fraction > self._fraction_at_start.get(trial, 0):
                del self._attempts[trial, "death"]  # Its last process got to a new checkpoint.
            self._fraction_at_start[trial] = fraction
        self._running[trial] = fraction
        self._time_left.advanced(self._placed[trial].trial, fraction, time.monotonic())
        self._on_change(trial)
        self._observer.advanced(self._placed[trial].trial, self._progress())

    def returned(self, trial: str) -> None:
        """Take the result of a trial whose worker has ended well. `next` looks again if need be."""
        since = self._awaited.pop(trial, time.monotonic())
        if result := self._store.load_afresh(trial, Result):
            self.trained += 1
            self._end(trial, result)
            self._announce_surprises(trial, result)
        elif self._claims[trial].is_superseded(self._store):
            del self._claims[trial]
            self._running.pop(trial, None)
            self.alone.discard(trial)  # If it comes back, it does so through the usual queue.
            self._held_elsewhere.add(trial)
        elif time.monotonic() - since < VISIBLE_SECONDS:
            self._awaited[trial] = since
        else:
            reason = "no result in the store; can every node reach it?"
            self.crashed(trial, Failure(reason=reason, traceback="", finished=time.time()), "error")

    def crashed(self, trial: str, failure: Failure, cause: Cause) -> None:
        """Queue a trial again, or record its failure if it has used up its attempts."""
        if self._store.load_afresh(trial, Result):  # It died with its work done.
            self.returned(trial)
            return
        title = self._placed[trial].title
        if failure.out_of_memory and self.shares_gpus and trial not in self.alone:
            # That may be a neighbour's doing, and must not decide a grid or a search.
            self.alone.add(trial)
            self._observer.note(f"{title} ran out of memory on a shared GPU, and will get its own.")
            self._queue_again(trial)
            return
        if failure.out_of_memory and cause == "error":
            cause = "memory"
        self._attempts[trial, cause] += 1
        if self._attempts[trial, cause] < MOST_ATTEMPTS[cause]:
            if cause in ("death", "node"):
                self._observer.note(f"{title} lost its process or its node, and goes on.")
            self._queue_again(trial)
            return
        self._store.save(trial, failure)
        self.failures[trial] = failure
        if failure.out_of_memory:
            self._known.too_large.add(trial)
        self._end(trial, failure)

    def _queue_again(self, trial: str) -> None:
        self._running.pop(trial, None)
        (self._alone_queue if trial in self.alone else self._queue).appendleft(trial)

    def _end(self, trial: str, end: Result | Failure) -> None:
        if isinstance(end, Result):
            self._known.results[trial] = end
        if held := self._claims.pop(trial, None):
            held.release(self._store)
        self._running.pop(trial, None)
        self._fraction_at_start.pop(trial, None)
        self._ended += 1
        self._plan_is_stale = True
        self._time_left.ended(self._placed[trial].trial, time.monotonic())
        self._on_change(trial)
        self._observer.ended(self._placed[trial], end, self._progress())

    def _announce_surprises(self, trial: str, result: Result) -> None:
        """Say once that trials use a device that was not announced, or a slower GPU mode."""
        if self.devices and result.device not in self.devices:
            self.devices.add(result.device)
            self._observer.note(f"Trials also train on {device_words([result.device])}.")
        for note in result.notes:
            if (
                text := f"Warning: for {self._placed[trial].method}, {note}"
            ) not in self._warnings_given:
                self._warnings_given.add(text)
                self._observer.note(text)

    def _refill(self) -> None:
        """Queue the unfinished trials of other drivers, and those that new results allow."""
        if self._held_elsewhere and time.monotonic() - self._polled >= POLL_SECONDS:
            waiting = sorted(self._held_elsewhere)
            self._held_elsewhere.clear()
            finished = self._store.load_all(waiting, Result)
            self._queue.extend(trial for trial in waiting if trial not in finished)
            for trial, result in finished.items():
                self._end(trial, result)
            self._polled = time.monotonic()
        if self._plan_is_stale:
            before = self._planner.plan
            self._advance_plan()
            if self._planner.plan is not before:
                self._planner.save(self._store)

    def _advance_plan(self) -> TrialsLeft:
        left = self._planner.advance(self._known)
        self._placed = self._planner.plan.by_id()
        self._plan_is_stale = False
        ready = [trial.id for trial in left.ready if trial.id not in self.failures]
        seen = {*self._queue, *self._claims, *self._held_elsewhere}
        self._queue.extend(trial for trial in ready if trial not in seen)
        self._total = self._ended + len(ready) + left.waiting
        return left

    def _progress(self) -> Progress:
        fraction = 1 if self._ended >= self._total else self._time_left.fraction()
        left = self._time_left.elapsed * (1 - fraction) / fraction if fraction else None
        now = {"running": dict(self._running), "seconds_left": left}
        self.heartbeat = self.heartbeat.model_copy(update=now)
        return Progress(self._ended, self._total, fraction, left)
