"""Gathering a sweep's results from the store alone."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from ordbench.bench.plan import Candidate, Entry, Plan
from ordbench.bench.records import Failure, Result
from ordbench.bench.selection import choose, load_results, out_of_memory
from ordbench.bench.store import Store
from ordbench.bench.trial import Trial
from ordbench.errors import some
from ordbench.reports.results import Method, Results, Run, Search, Task


def gather(plan: Plan, store: Store) -> Results:
    results = load_results(plan, store)
    failures = store.load_all(plan.by_id().keys() - results.keys(), Failure)
    tasks = []
    for name in dict.fromkeys(entry.task for entry in plan.entries):
        entries = [entry for entry in plan.entries if entry.task == name]
        names = dict.fromkeys(entry.method for entry in entries)
        methods = [
            _method(plan, [e for e in entries if e.method == method], results, failures, store)
            for method in names
        ]
        trials = [candidate.trials[0] for entry in entries for candidate in entry.candidates]
        folds = sorted({entry.fold for entry in entries})
        sizes = [plan.data[trial.dataset].folds[trial.fold].images for trial in trials]
        test_over_train = fmean(s["test"] for s in sizes) / fmean(s["train"] for s in sizes)
        tasks.append(
            Task(name, list(_describe_data(plan, trials)), methods, folds, test_over_train)
        )
    used = {pair for result in results.values() for pair in result.versions.items()}
    versions: dict[str, list[str]] = {}
    for package, version in sorted(used):
        versions.setdefault(package, []).append(version)
    return Results(plan.name, plan.metric, plan.baseline, plan.seeds, tasks, versions)


def _method(
    plan: Plan,
    entries: Sequence[Entry],
    results: Mapping[str, Result],
    failures: Mapping[str, Failure],
    store: Store,
) -> Method:
    """`entries` are the method's on one task, one a fold."""
    runs: list[Run] = []
    headline: list[Run] = []

    def add(
        candidate: Candidate,
        trials: Sequence[Trial],
        is_headline: bool,
        proposal: int | None = None,
    ) -> None:
        for replicate, trial in zip(plan.seeds, trials, strict=False):
            run = Run(trial.id, trial.seed, trial.fold, replicate, candidate.varied, "missing")
            run = replace(run, proposal=proposal)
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
            elif failure := failures.get(trial.id):
                run = replace(run, state="failed", reason=failure.reason)
            if is_headline and run.state == "done":
                run = replace(run, predictions=store.predictions(trial.id, "test"))
            runs.append(run)
            if is_headline:
                headline.append(run)

    for entry in entries:
        chosen = choose(entry, results, plan.metric, out_of_memory(failures))
        for number, candidate in enumerate(entry.candidates, 1):
            if entry.search:
                add(candidate, candidate.trials, is_headline=False, proposal=number)
            else:
                add(candidate, candidate.trials, candidate is chosen and not candidate.fresh)
        if chosen and chosen.fresh:
            add(chosen, chosen.fresh, is_headline=True)
    if search := entries[0].search:
        searched = Search(search.trials, search.space, search.prune)
        return Method(entries[0].method, runs, headline, search.trials, search.reseed, searched)
    candidates = entries[0].candidates
    return Method(entries[0].method, runs, headline, len(candidates), bool(candidates[0].fresh))


def _describe_data(plan: Plan, trials: Sequence[Trial]) -> Iterator[str]:
    for digest in dict.fromkeys(trial.dataset for trial in trials):
        data, own = plan.data[digest], [trial for trial in trials if trial.dataset == digest]
        used = sorted({trial.fold for trial in own})
        folds = [data.folds[fold] for fold in used]
        train, val, test = (_span(f.images[s] for f in folds) for s in ("train", "val", "test"))
        groups = _span(fold.test_groups for fold in folds)
        yield (
            f"{train} training, {val} validation and {test} test images ({groups} test "
            f"group{'s' * (groups != '1')}) of {data.size[0]} × {data.size[1]} pixels. "
            f"Ranks: {some(data.ranks, 12)}. Data digest {digest[:12]}."
        )
        part = f" Folds used, counting from 0: {some(used, 20)}." * (len(used) < len(data.folds))
        if data.protocol:
            yield data.protocol + part
        if (shares := sorted({trial.share for trial in own})) != [1]:
            percents = " or ".join(f"{100 * share:.3g}%" for share in shares)
            yield f"Each seed trains on its own draw of {percents} of the training groups."
        if data.note:
            yield data.note


def _span(numbers: Iterable[int]) -> str:
    ordered = sorted(numbers)
    return " to ".join(f"{number:,}" for number in sorted({ordered[0], ordered[-1]}))
