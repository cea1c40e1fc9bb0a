"""Gathering a sweep's results from the store alone."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ordbench.bench.plan import Candidate, Entry, Plan
from ordbench.bench.records import Failure, Result
from ordbench.bench.selection import choose, load_results
from ordbench.bench.store import Store
from ordbench.bench.trial import Trial
from ordbench.errors import count, some
from ordbench.reports.results import Method, Results, Run, Task


def gather(plan: Plan, store: Store) -> Results:
    results = load_results(plan, store)
    tasks = []
    for name in dict.fromkeys(entry.task for entry in plan.entries):
        entries = [entry for entry in plan.entries if entry.task == name]
        methods = [_method(plan, entry, results, store) for entry in entries]
        tasks.append(Task(name, list(_describe_data(plan, entries)), methods))
    used = {pair for result in results.values() for pair in result.versions.items()}
    versions: dict[str, list[str]] = {}
    for package, version in sorted(used):
        versions.setdefault(package, []).append(version)
    return Results(plan.name, plan.metric, plan.baseline, plan.seeds, tasks, versions)


def _method(plan: Plan, entry: Entry, results: Mapping[str, Result], store: Store) -> Method:
    chosen = choose(entry, results, plan.metric)
    runs: list[Run] = []
    headline: list[Run] = []

    def add(candidate: Candidate, trials: Sequence[Trial], is_headline: bool) -> None:
        for replicate, trial in zip(plan.seeds, trials, strict=True):
            run = Run(trial.id, trial.seed, trial.fold, replicate, candidate.varied, "missing")
            if result := results.get(trial.id):
                names = (
                    "state",
                    "reason",
                    "val",
                    "test",
                    "epoch",
                    "seconds",
                    "threads",
                    "collapsed",
                )
                run = replace(run, **{name: getattr(result, name) for name in names})
            elif failure := store.load(trial.id, Failure):
                run = replace(run, state="failed", reason=failure.reason)
            if is_headline and run.state == "done":
                run = replace(run, predictions=store.predictions(trial.id, "test"))
            runs.append(run)
            if is_headline:
                headline.append(run)

    for candidate in entry.candidates:
        add(candidate, candidate.trials, candidate is chosen and not candidate.fresh)
    if chosen and chosen.fresh:
        add(chosen, chosen.fresh, is_headline=True)
    return Method(
        entry.method, runs, headline, len(entry.candidates), bool(chosen and chosen.fresh)
    )


def _describe_data(plan: Plan, entries: Sequence[Entry]) -> Iterator[str]:
    for digest in dict.fromkeys(c.trials[0].dataset for entry in entries for c in entry.candidates):
        data = plan.data[digest]
        yield (
            f"{data.images['train']:,} training, {data.images['val']:,} validation and "
            f"{data.images['test']:,} test images ({count(data.test_groups, 'test group')}) of "
            f"{data.size[0]} × {data.size[1]} pixels. Ranks: {some(data.ranks, 12)}. "
            f"Data digest {digest[:12]}."
        )
        if data.note:
            yield data.note
