"""The metrics that a sweep names, for selection and for its report."""

from functools import partial

from ordbench.bench.planning.dry_runs import try_metric
from ordbench.bench.planning.live_classes import Shapes
from ordbench.bench.planning.resolving import Resolver
from ordbench.bench.planning.sweep import Sweep
from ordbench.bench.planning.yaml_file import Place
from ordbench.errors import SettingError
from ordbench.reports.settings import ReportSettings
from ordbench.scoring.metrics import METRICS
from ordbench.scoring.user_metrics import METRIC_PLUGINS, ChosenMetric, MetricRecord


class SweepMetrics:
    def __init__(self, sweep: Sweep, resolver: Resolver) -> None:
        self._sweep = sweep
        self._resolver = resolver
        self._by_place: dict[Place, ChosenMetric] = {}
        self._tried: set[tuple[int, bool]] = set()
        report = sweep.top.report
        self.selecting = self._add(("select", "metric"), sweep.top.select.metric)
        self._reported = None
        if report.metric is not None:
            self._reported = self._add(("report", "metric"), report.metric).name
        self._main = tuple(
            self._add(("report", "main_metrics", str(number)), written).name
            for number, written in enumerate(report.main_metrics, 1)
        )

    def report_settings(self) -> ReportSettings:
        """Check the report's settings, and give each metric the name that its scores have."""
        sweep = self._sweep
        names = dict.fromkeys([*METRICS, *(metric.name for metric in self._by_place.values())])
        with sweep.document.errors_at(("report",)):
            sweep.top.report.check_names(methods=sweep.methods, tasks=sweep.tasks, metrics=names)
        named = {"metric": self._reported, "main_metrics": self._main}
        return sweep.top.report.model_copy(update=named)

    def records(self) -> dict[str, MetricRecord]:
        """Describe the user's own metrics, so that a report needs none of their code."""
        metrics = self._by_place.values()
        return {m.name: MetricRecord.of(m.component) for m in metrics if m.component}

    def check(self, shapes: Shapes, has_probabilities: bool) -> None:
        """Check `report.refer` for a task's ranks, and try each metric on made-up predictions."""
        num_ranks = len(shapes.rank_counts)
        with self._sweep.document.errors_at(("report",)):
            self._sweep.top.report.check_referral(num_ranks)
        for place, metric in self._by_place.items():
            with self._sweep.document.errors_at(place):
                self._resolver.compare_with_source(metric.component, shapes)
                if (num_ranks, has_probabilities) not in self._tried:
                    metric.require_scale(num_ranks)
                    try_metric(metric.scorer, num_ranks, has_probabilities)
        self._tried.add((num_ranks, has_probabilities))

    def _add(self, place: Place, written: object) -> ChosenMetric:
        with self._sweep.document.errors_at(place):
            metric = ChosenMetric.parse(written, partial(self._resolver.load, METRIC_PLUGINS))
            namesakes = (other for other in self._by_place.values() if other.name == metric.name)
            if any(other.component != metric.component for other in namesakes):
                raise SettingError((), f"another metric is also named {metric.name}. Rename one")
        self._by_place[place] = metric
        return metric
