"""A report as Python gets it: where its files are, its tables as DataFrames, and its page."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ordbench.bench.results.from_store import gather
from ordbench.bench.results.more_scores import stored_metrics, with_all_scores
from ordbench.bench.results.pictures import with_pictures
from ordbench.bench.store import Plan, Store
from ordbench.errors import InputError, SettingError
from ordbench.reports import render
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


def report_of_sweep(
    plan: Plan,
    store: Store,
    out: Path | None = None,
    needs_images: bool = False,
    trust_code: bool = False,
    asked: Sequence[ChosenMetric] = (),
) -> Report:
    """Write a sweep's report to `out`, or else into the store.

    Only the users' metrics in `asked` are run, and with `trust_code` those in the store too.
    """
    scorers = stored_metrics(plan, store) if trust_code else {}
    scorers |= {metric.name: metric.scorer for metric in asked}
    anew = [metric.name for metric in asked if _is_other_code(metric, plan)]
    results = with_all_scores(gather(plan, store, scorers), anew)
    if plan.report.images:
        results = with_pictures(results, plan, needs_images)
    built = render.build_report(results, plan.report.figures)
    if out is None:
        return Report(built, store.save_report(plan.name, built.files))
    built.save(out)
    return Report(built, str(out))


def _is_other_code(metric: ChosenMetric, plan: Plan) -> bool:
    stored = plan.user_metrics.get(metric.name)
    if stored is None or metric.component is None:
        return False
    plugins = (stored.plugin, metric.component.plugin)
    return len({plugin and plugin.digest for plugin in plugins}) > 1


def overridden(settings: ReportSettings, flags: Mapping[str, Any]) -> ReportSettings:
    """Apply the flags that are not None to a report's settings."""
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        return ReportSettings.parse(settings.changed() | given)
    except SettingError as error:
        raise InputError(f"--{error.key[0]}: {error.problem}") from None
