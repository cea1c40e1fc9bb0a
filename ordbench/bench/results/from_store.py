"""Gathering a sweep's results from the store alone."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from math import nan
from statistics import fmean

import numpy as np

import ordbench
from ordbench.bench.store import Failure, History, Plan, Result, Store
from ordbench.bench.store.plan import Candidate, Entry
from ordbench.bench.store.records import Bootstrap
from ordbench.bench.store.selection import choose, load_results, out_of_memory, trials_left_after
from ordbench.bench.trial import Trial
from ordbench.errors import InputError, count, some, unknown
from ordbench.reports.results import (
    Curve,
    Method,
    Question,
    Recipe,
    Results,
    Run,
    Scored,
    Search,
    Task,
    by_key,
)
from ordbench.reports.wording import count_range, duration
from ordbench.scoring.predictions import Predictions
from ordbench.scoring.scorers import Floats, Scorer

_FROM_RESULT = (
    *("state", "reason", "val", "test", "epoch", "parameters", "peak_megabytes"),
    *("threads", "device", "collapsed", "learned", "decoder"),
)

_FILLED_IN = ("description", "processing", "commit_is_implied")
"""What planning adds to a backbone's options. Its name, commit and weights tell models apart."""


def gather(plan: Plan, store: Store, with_code: Mapping[str, Scorer] = {}) -> Results:
    """Read a sweep's results. `with_code` are the users' metrics that a report may run."""
    question = _question(plan, plan.scorers | dict(with_code))
    results = load_results(plan, store)
    failures = store.load_all(plan.by_id().keys() - results.keys(), Failure)
    return Results(
        plan.name,
        question,
        _StoredSweep(plan, store, results, failures, out_of_memory(failures)).tasks(),
        tuple(question.scorers),
        selected_by=plan.metric,
        provenance=_provenance(plan, list(results.values())),
        settings=plan.report,
    )


def planned_tasks(plan: Plan) -> list[Task]:
    """Describe a sweep's tasks and methods as they are before any training."""
    return _StoredSweep(plan, None, {}, {}, set()).tasks()


def task_trials(plan: Plan, task: str) -> list[Trial]:
    """List one trial per setting and fold of a task. An unfinished search may have none yet."""
    entries = (entry for entry in plan.entries if entry.task == task)
    return [candidate.trials[0] for entry in entries for candidate in entry.candidates]


@dataclass(frozen=True)
class _StoredSweep:
    """A plan with what the store holds of it. Before any training, there is no store."""

    plan: Plan
    store: Store | None
    results: Mapping[str, Result]
    failures: Mapping[str, Failure]
    too_large: set[str]

    def tasks(self) -> list[Task]:
        by_task = by_key((entry.task, entry) for entry in self.plan.entries)
        return [self._task(name, entries) for name, entries in by_task.items()]

    def _task(self, name: str, entries: Sequence[Entry]) -> Task:
        plan = self.plan
        trials = task_trials(self.plan, name)
        sizes = [plan.data[trial.dataset].folds[trial.fold].images for trial in trials]
        ratio = fmean(s["test"] for s in sizes) / fmean(s["train"] for s in sizes) if sizes else nan
        parts = plan.by_method().items()
        return Task(
            name,
            data=list(_describe_data(plan, trials)),
            methods=[self._method(method, part) for (task, method), part in parts if task == name],
            seeds=plan.seeds,
            folds=sorted({entry.fold for entry in entries}),
            test_over_train=ratio,
            ranks=plan.data[trials[0].dataset].ranks if trials else (),
        )

    def _method(self, name: str, plan: Plan) -> Method:
        """Gather a method's runs from its part of the plan, which has one entry per fold."""
        entries = plan.entries
        runs: list[Run] = []
        for entry in entries:
            chosen = choose(entry, self.results, plan.metric, self.too_large, plan.scorers)
            for number, candidate in enumerate(entry.candidates, 1):
                is_final = candidate is chosen and not (candidate.fresh or entry.search)
                proposal = number if entry.search else None
                runs += self._runs(candidate, candidate.trials, is_final, proposal=proposal)
            if chosen:
                runs += self._runs(chosen, chosen.fresh, headline=True, fresh=True)
        waiting = trials_left_after(plan, self.results, self.too_large).waiting
        if search := entries[0].search:
            searched = Search(search.trials, search.space, search.prune)
            return Method(name, runs, search.trials, search.reseed, searched, waiting)
        candidates = entries[0].candidates
        return Method(name, runs, len(candidates), bool(candidates[0].fresh), waiting=waiting)

    def _runs(
        self,
        candidate: Candidate,
        trials: Sequence[Trial],
        headline: bool,
        fresh: bool = False,
        proposal: int | None = None,
    ) -> Iterator[Run]:
        for replicate, trial in zip(self.plan.seeds, trials, strict=False):
            run = Run(
                trial=trial.id,
                seed=trial.seed,
                fold=trial.fold,
                replicate=replicate,
                setting=candidate.varied,
                state="missing",
                headline=headline,
                fresh=fresh,
                proposal=proposal,
                dataset=trial.dataset,
                recipe=self._recipe(trial, candidate),
            )
            if result := self.results.get(trial.id):
                run = replace(run, **{name: getattr(result, name) for name in _FROM_RESULT})
                seconds = round(max(result.seconds - result.phases.get("features", 0), 0), 3)
                run = replace(run, seconds=seconds, curve=self._curve(trial) if headline else None)
            elif failure := self.failures.get(trial.id):
                given_up = failure.out_of_memory and not headline
                run = replace(run, state="failed", reason=failure.reason, given_up=given_up)
            if self.store and run.state == "done" and proposal is None:
                run = replace(run, predictions=partial(_predictions, self.store, run))
                if "metric" in trial.plugins:
                    run = replace(run, resampled=partial(_bootstrap, self.store, trial.id))
            yield run

    def _recipe(self, trial: Trial, candidate: Candidate) -> Recipe:
        # A stored plan lacks the settings that were added later, which then had their defaults.
        options = trial.options | {"train": trial.train.model_dump()}
        options["backbone"] = {
            key: value
            for key, value in options["backbone"].items()
            if key not in _FILLED_IN and (key, value) != ("commit", None)
        }
        if trial.feature_method:
            options["feature_method"] = {"name": trial.feature_method, **options["feature_method"]}
        return Recipe(
            head=trial.head,
            backbone=trial.backbone,
            options=options,
            views=trial.views,
            size=self.plan.data[trial.dataset].size,
            share=trial.share,
            read=trial.read,
            sampling=candidate.sampling,
            budget=candidate.budget,
            standardised=trial.standardised,
            built_in_rule=trial.built_in_rule,
            shared_rule=trial.decoder,
            sources={kind: plugin.digest for kind, plugin in trial.plugins.items()},
        )

    def _curve(self, trial: Trial) -> Curve | None:
        history = self.store.load(trial.id, History) if self.store else None
        if history is None or not history.epochs:
            return None
        val = [epoch.val.get(self.plan.metric) for epoch in history.epochs]
        return Curve([epoch.loss for epoch in history.epochs], val)


def _predictions(store: Store, run: Run, split: Scored) -> Predictions | None:
    """Read a run's predictions. It has none for the test split if those held NaN."""
    return None if split == "test" and not run.test else store.predictions(run.trial, split)


def _bootstrap(store: Store, trial: str, metric: str) -> Floats | None:
    stored = store.load(trial, Bootstrap)
    return np.array(stored.values, float) if stored and stored.metric == metric else None


def _question(plan: Plan, scorers: Mapping[str, Scorer]) -> Question:
    asked = plan.report
    metric = asked.metric or plan.metric
    baseline = asked.baseline or plan.baseline
    methods = dict.fromkeys(entry.method for entry in plan.entries)
    for flag, name in (("--baseline", baseline), ("--focus", asked.focus)):
        if name is not None and name not in methods:
            raise InputError(f"{flag}: {unknown('method', name, methods)}")
    higher = scorers[metric].higher_is_better
    options = asked.model_dump(include={"pairs", "margin", "coverage", "decoder", "focus"})
    return Question(metric, higher, baseline, **options, scorers=scorers)


def _provenance(plan: Plan, results: Sequence[Result]) -> dict[str, str]:
    """Say how the results were made. Today's date and machine stay out, so a report repeats."""
    facts = {}
    if results:
        used = sorted({pair for result in results for pair in result.versions.items()})
        days = sorted(f"{datetime.fromtimestamp(r.finished, UTC):%Y-%m-%d}" for r in results)
        machines = {f"{r.device} with {count(r.threads, 'thread')}" for r in results}
        seconds = sum(sorted(result.seconds for result in results))
        facts["Trained with"] = "; ".join(" ".join(pair) for pair in used)
        facts["Compute"] = (
            f"{count(len(results), 'trial')} took {duration(seconds)} in all, "
            f"on {'; '.join(sorted(machines))}"
        )
        facts["Finished (UTC)"] = " to ".join(dict.fromkeys((days[0], days[-1])))
    for task in dict.fromkeys(entry.task for entry in plan.entries):
        if digests := dict.fromkeys(trial.dataset for trial in task_trials(plan, task)):
            facts[f"Data digest of {task}"] = ", ".join(digests)
    return facts | {"Reported with": f"ordbench {ordbench.__version__}"}


def _describe_data(plan: Plan, trials: Sequence[Trial]) -> Iterator[str]:
    for digest in dict.fromkeys(trial.dataset for trial in trials):
        data = plan.data[digest]
        on_data = [trial for trial in trials if trial.dataset == digest]
        used = sorted({trial.fold for trial in on_data})
        folds = [data.folds[fold] for fold in used]
        train, val, test = (
            count_range(f.images[s] for f in folds) for s in ("train", "val", "test")
        )
        groups = count_range(fold.test_groups for fold in folds)
        yield (
            f"{train} training, {val} validation and {test} test images ({groups} test "
            f"{'group' if groups == '1' else 'groups'}) of {data.size[0]} × {data.size[1]} pixels. "
            f"Ranks: {some(data.ranks, 12)}. Data digest {digest[:12]}."
        )
        if data.protocol and len(used) < len(data.folds):
            yield f"{data.protocol} Folds used, counting from 0: {some(used, 20)}."
        elif data.protocol:
            yield data.protocol
        if (shares := sorted({trial.share for trial in on_data})) != [1]:
            percents = " or ".join(f"{100 * share:.3g}%" for share in shares)
            yield f"Each seed trains on its own draw of {percents} of the training groups."
        if data.note:
            yield data.note
