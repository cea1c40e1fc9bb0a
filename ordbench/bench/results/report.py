"""A report as Python gets it: where its files are, its tables as DataFrames, and its page."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ordbench.arguments import flag_of
from ordbench.bench.results.from_store import gather
from ordbench.bench.results.more_scores import (
    asked_metric,
    require_code,
    stored_metrics,
    with_all_scores,
)
from ordbench.bench.results.options import ReportOptions
from ordbench.bench.results.pictures import with_pictures
from ordbench.bench.store import Plan, Store
from ordbench.bench.store.outputs import save_report_in
from ordbench.errors import InputError, SettingError, unknown
from ordbench.files import user_path
from ordbench.reports import render
from ordbench.reports.results import Results
from ordbench.reports.settings import ReportSettings
from ordbench.scoring.user_metrics import ChosenMetric

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Report:
    """What `run`, `report` and `compare` return. A notebook shows it as the report's page."""

    built: render.Report = field(repr=False)
    folder: str | None
    """Where its files were written, if anywhere."""
    trained: int = 0
    """How many trials this call trained."""

    @property
    def runs(self) -> "DataFrame":
        return self.table("runs")

    @property
    def summary(self) -> "DataFrame":
        return self.table("summary")

    @property
    def pairwise(self) -> "DataFrame":
        return self.table("pairwise")

    def table(self, name: str) -> "DataFrame":
        """Return one of the report's CSV files, such as `anova`, as a DataFrame."""
        from ordbench.bench.results.frames import table_as_frame

        return table_as_frame(self.built.analysis, name)

    def _repr_html_(self) -> str:
        """Show the page in a frame, which keeps its styles apart from the notebook's."""
        page = html.escape(self.built.texts["report.html"])
        return f'<iframe title="Report" srcdoc="{page}" width="100%" height="800"></iframe>'


@dataclass(frozen=True)
class ReportRequest:
    """The options of a report, and the users' metrics that may run for it."""

    options: ReportOptions = field(default_factory=ReportOptions)
    trust_code: bool = False
    """Whether the users' metrics in the store may run. Those in `metrics` always may."""
    metrics: Sequence[ChosenMetric] = ()


def report_of_sweep(plan: Plan, store: Store, request: ReportRequest = ReportRequest()) -> Report:
    """Write a sweep's report to the folder after --out, or else into the store."""
    results = scored_results(plan, store, request)
    if plan.report.images:
        results = with_pictures(results, plan, bool(request.options.images))
    return write_report(results, store, request)


def scored_results(plan: Plan, store: Store, request: ReportRequest) -> Results:
    """Gather a sweep's results, with the scores of every metric that the report may show."""
    scorers = stored_metrics(plan, store) if request.trust_code else {}
    scorers |= {metric.name: metric.scorer for metric in request.metrics}
    anew = [metric.name for metric in request.metrics if _is_other_code(metric, plan)]
    return with_all_scores(gather(plan, store, scorers), anew)


def write_report(
    results: Results, store: Store, request: ReportRequest, cohort: str = ""
) -> Report:
    options = request.options
    if options.metadata is not None:
        from ordbench.bench.results.metadata import with_levels

        require_code(results)
        results = with_levels(results, options.metadata, options.by, options.image_col)
    built = render.build_report(results, results.settings.figures)
    if options.out is None:
        return Report(built, store.save_report(results.name, built.files, cohort))
    out = user_path(options.out)
    save_report_in(out, built.files, options.overwrite)
    return Report(built, str(out))


def with_options(plan: Plan, options: ReportOptions) -> tuple[Plan, list[ChosenMetric]]:
    """Apply the options to a plan's report settings. Also return the metrics that they name."""
    scales = [len(data.ranks) for data in plan.data.values()]
    asked = []

    def name_of(written: object, flag: str) -> str:
        if str(written) not in plan.user_metrics:
            asked.append(asked_metric(written, flag, scales))
            return asked[-1].name
        return str(written)

    named = {key: getattr(options, key, None) for key in ReportSettings.model_fields}
    if options.metric is not None:
        named["metric"] = name_of(options.metric, "--metric")
    if options.main_metrics is not None:
        named["main_metrics"] = [name_of(m, "--main-metrics") for m in options.main_metrics]
    settings = overridden(plan.report, named, scales)
    tasks = dict.fromkeys(entry.task for entry in plan.entries)
    for task in (task for task in settings.main_tasks if task not in tasks):
        raise InputError(f"--main-tasks: {unknown('task', task, tasks)}")
    return plan.model_copy(update={"report": settings}), asked


def _is_other_code(metric: ChosenMetric, plan: Plan) -> bool:
    stored = plan.user_metrics.get(metric.name)
    if stored is None or metric.component is None:
        return False
    plugins = (stored.plugin, metric.component.plugin)
    return len({plugin and plugin.digest for plugin in plugins}) > 1


def overridden(
    settings: ReportSettings, flags: Mapping[str, Any], scales: Sequence[int] = ()
) -> ReportSettings:
    """Apply the flags that are not None to a report's settings, for scales of so many ranks."""
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        changed = ReportSettings.parse(settings.changed() | given)
        if scales:
            changed.check_referral(min(scales))
        return changed
    except SettingError as error:
        raise InputError(f"{flag_of(error.key[0])}: {error.problem}") from None
