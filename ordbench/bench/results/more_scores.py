"""Scores a store's saved predictions by the metrics that its trials did not compute."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from ordbench.bench.store import Plan, Store
from ordbench.errors import InputError, SettingError
from ordbench.reports.results import Results, Run
from ordbench.scoring.metrics import score_all
from ordbench.scoring.scorers import Scorer
from ordbench.scoring.user_metrics import METRIC_PLUGINS, ChosenMetric


def asked_metric(written: object, flag: str, scales: Iterable[int] = ()) -> ChosenMetric:
    """Find the metric that a flag names. Naming a plug-in's file is asking to run it."""
    try:
        metric = ChosenMetric.parse(written)
        for num_ranks in scales:
            metric.require_scale(num_ranks)
    except SettingError as error:
        raise InputError(f"{flag}: {error}") from None
    return metric


def stored_metrics(plan: Plan, store: Store) -> dict[str, Scorer]:
    """Load the code of a plan's own metrics. Call this only when the user has asked for it."""
    scorers = {}
    for name, record in plan.user_metrics.items():
        plugin = record.plugin and store.plugin_here(record.plugin)
        written = record.options | {"name": plugin.name if plugin else name}
        scorers[name] = ChosenMetric.of(METRIC_PLUGINS.stored(written, plugin)).scorer
    return scorers


def with_all_scores(results: Results, anew: Collection[str] = ()) -> Results:
    """Add the missing scores: all for a headline run, and the tested one for a grid's runs.

    The metrics in `anew` are scored again, as their stored scores came from other code.
    """
    question = results.question
    if question.decoder:
        require_code(results)

    def scored(run: Run) -> Run:
        wanted = results.metrics if run.headline else [question.metric]
        missing = {m: question.scorers[m] for m in wanted if m not in run.val or m in anew}
        if not missing or (val := run.predictions("val")) is None:
            return run
        for name in missing.keys() & {question.metric, *results.settings.main_metrics}:
            require_code(results, name)
        test = run.predictions("test")
        return replace(
            run,
            val={**run.val, **score_all(val, missing)},
            test={**run.test, **score_all(test, missing)} if test else {},
            resampled=(lambda metric: None) if anew else run.resampled,
        )

    return results.with_runs(scored)


def require_code(results: Results, metric: str | None = None) -> None:
    """Refuse to go on without a metric's code. By default it is the tested metric's."""
    metric = metric or results.question.metric
    if not results.question.scorers[metric].can_run:
        raise InputError(
            f"this report needs the code of the metric {metric}, which the store holds in its "
            "folder plugins. Read it and give --trust-code, or ask for another metric."
        )
