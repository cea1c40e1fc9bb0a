"""One parent run per task and method, with the report's numbers, and the view that opens on them.

Their tags are named apart from the trials', so that a search for trials does not find them.
"""

import json
from contextlib import suppress
from urllib.parse import quote, urlencode

from mlflow.entities import Metric, Run

from ordbench.bench.results.report import ReportRequest, scored_results
from ordbench.bench.store import History, Plan, Store, paths
from ordbench.bench.tracking import values
from ordbench.bench.tracking.processes import VIEW
from ordbench.bench.tracking.server import Server
from ordbench.errors import InputError
from ordbench.reports.analysis.analysis import analyse
from ordbench.reports.overview import FILE, MethodRow, Overview
from ordbench.reports.render import escape_markdown
from ordbench.reports.wording import interval, number, signed

ROW = "ordbench.row"
ORDER = "ordbench.order"
PARENT = "mlflow.parentRunId"
DESCRIPTION = "mlflow.note.content"
# In a window of 1,366 px, MLflow's side panels leave room for the columns up to the interval.
# The last is wide, to push away the column of durations, which cannot be hidden.
_WIDTHS = {"difference": 98, "interval": 130, "SD": 66, "n": 300}
# The column of dates cannot be hidden, so it is cut down to its icon.
_FIXED_WIDTHS = {"attributes.`Run Name`": 205, "runDateAndNestInfo": 44}


def overview_of(plan: Plan, store: Store) -> Overview:
    """Read the overview in the stored report, or work one out if there is none."""
    with suppress(InputError):
        if stored := store.record(Overview, f"{paths.report(plan.name)}/{FILE}", ""):
            return stored
    with suppress(InputError):
        return Overview.of(analyse(scored_results(plan, store, ReportRequest())))
    return Overview(metric=plan.metric, baseline=plan.baseline)


class MethodRows:
    def __init__(self, server: Server, store: Store, experiment: str) -> None:
        self._server = server
        self._store = store
        self._client = server.client
        self._experiment = experiment
        self.parents: dict[tuple[str, str], str] = {}
        """The run ids, by task and method."""

    def update(self, plan: Plan, overview: Overview | None) -> bool:
        """Bring the rows up to date, and say if one was made. Without `overview`, only add rows."""
        old_runs = self._server.runs_with_tag(self._experiment, ROW)
        rows = {(row.task, row.method): row for row in overview.rows} if overview else {}
        self.parents = {}
        for order, (task, method) in enumerate(plan.by_method()):
            row = rows.get((task, method), MethodRow(task=task, method=method))
            self.parents[task, method] = self._write_row(row, order, overview, old_runs)
        old_ids = {run.info.run_id for run in old_runs}
        kept_ids = set(self.parents.values())
        for run_id in old_ids - kept_ids:
            self._client.delete_run(run_id)
        self._save_view(overview or Overview(metric=plan.metric, baseline=plan.baseline))
        if overview:
            lines = "\n".join(f"- {escape_markdown(finding)}" for finding in overview.findings)
            self._tag_experiment(DESCRIPTION, values.shortened(lines, values.LONGEST_TEXT))
        return bool(kept_ids - old_ids)

    def _write_row(
        self, row: MethodRow, order: int, overview: Overview | None, old_runs: list[Run]
    ) -> str:
        """Write a row into one of the old runs or into a new one, and return that run's id."""
        tags = {
            ROW: values.short_hash(json.dumps([row.task, row.method]).encode()),
            ORDER: f"{order:06}",
            "mlflow.runName": values.shortened(f"{row.task} / {row.method}"),
        }
        usable = [run for run in old_runs if run.data.tags[ROW] == tags[ROW]]
        if overview:  # A metric cannot be taken back, so a run with other numbers is replaced.
            metrics = self._metrics(row, overview)
            latest = {metric.key: metric.value for metric in metrics}
            usable = [run for run in usable if run.data.metrics.items() <= latest.items()]
        run = usable[0] if usable else self._client.create_run(self._experiment, tags=tags)
        if overview:
            new = [metric for metric in metrics if metric.key not in run.data.metrics]
            changed = values.changed_tags(tags | self._texts(run, row, overview), run.data.tags)
            if new or changed:  # MLflow's client splits a long batch by itself.
                self._client.log_batch(run.info.run_id, new, [], changed)
        if run.info.status != "FINISHED":
            self._client.set_terminated(run.info.run_id)
        return run.info.run_id

    def _metrics(self, row: MethodRow, overview: Overview) -> list[Metric]:
        """List the mean curves of the row's headline runs, and then the report's numbers."""
        histories = [self._store.load(trial, History) for trial in row.trials]
        curves = values.mean_curves([history for history in histories if history], overview.metric)
        prefix = f"summary/{overview.metric[:200]}_"
        return curves + [Metric(prefix + name, value, 0, 0) for name, value in row.numbers.items()]

    def _texts(self, run: Run, row: MethodRow, overview: Overview) -> dict[str, str]:
        """Write the numbers as the report prints them, and link to the runs beneath the row."""
        found = row.numbers

        def link(role: str, shown_as: str = "TABLE") -> str:
            condition = f"tags.`{PARENT}` = '{run.info.run_id}' and tags.`{values.ROLE}` = '{role}'"
            # In the default order, by date, MLflow would fold them away under this row again.
            view = {"searchFilter": condition, "orderByKey": "tags.`mlflow.runName`"}
            view |= {"orderByAsc": "true", "workflowType": "machine_learning"}
            view["compareRunsMode"] = shown_as
            return f"#/experiments/{self._experiment}/runs?{urlencode(view, quote_via=quote)}"

        description = (
            f"Test {escape_markdown(overview.metric)} of the [headline runs]({link('headline')}), "
            f"and its difference from {escape_markdown(overview.baseline)} with the 95% interval. "
            f"Any [grid]({link('grid')}) or [search]({link('search')}) only chose the setting. "
            "The tab “Model metrics” has the headline runs' mean curves, and "
            f"[these charts]({link('headline', 'CHART')}) have each one's."
        )
        return {
            _mean_column(overview.metric): number(found["mean"]) if "mean" in found else "",
            "SD": number(found["sd"]) if "sd" in found else "",
            "n": f"{found['n']:g}" if "n" in found else "",
            "difference": signed(found["diff"]) if "diff" in found else "",
            "interval": interval(found["lo"], found["hi"]) if "lo" in found else "",
            "verdict": row.verdict,
            DESCRIPTION: values.shortened(description, values.LONGEST_TEXT),
        }

    def _save_view(self, overview: Overview) -> None:
        mean = _mean_column(overview.metric)
        longest = max(["inconclusive", *(row.verdict for row in overview.rows)], key=len)
        widths = {"verdict": 28 + 7 * len(longest), mean: 32 + 8 * len(mean)} | _WIDTHS
        columns = {f"tags.`{name}`": width for name, width in widths.items()}
        view = {
            "searchFilter": f"tags.`{ROW}` != ''",
            "orderByKey": f"tags.`{ORDER}`",
            "orderByAsc": True,
            "selectedColumns": list(columns),
            "columnOrder": [*_FIXED_WIDTHS, *columns],
            "columnWidths": _FIXED_WIDTHS | columns,
        }
        self._tag_experiment(f"mlflow.sharedViewState.{VIEW}", json.dumps(view))

    def _tag_experiment(self, key: str, text: str) -> None:
        if self._client.get_experiment(self._experiment).tags.get(key) != text:
            self._client.set_experiment_tag(self._experiment, key, text)


def _mean_column(metric: str) -> str:
    return f"mean {metric[:200]}"
