"""One parent run per task and method, with the report's numbers, and the view that opens on them.

Their tags are named apart from the trials', so that a search for trials does not find them.
"""

import hashlib
import json
from contextlib import suppress
from urllib.parse import quote, urlencode

from mlflow.entities import Metric, Run, RunTag

from ordbench.bench.results.report import ReportRequest, scored_results
from ordbench.bench.store import Plan, Store, paths
from ordbench.bench.tracking import values
from ordbench.bench.tracking.processes import VIEW
from ordbench.bench.tracking.server import Server
from ordbench.errors import InputError
from ordbench.reports.analysis.analysis import analyse
from ordbench.reports.overview import FILE, MethodRow, Overview
from ordbench.reports.render import escape_markdown
from ordbench.reports.wording import interval, number, signed

ROW, ORDER, PARENT = "ordbench.row", "ordbench.order", "mlflow.parentRunId"
DESCRIPTION = "mlflow.note.content"
_WIDTHS = {"SD": 66, "n": 42, "difference": 100, "interval": 135, "verdict": 240}
# The column of dates cannot be hidden, so it is cut down to its icon.
_FIXED_WIDTHS = {"attributes.`Run Name`": 220, "runDateAndNestInfo": 44}


def overview_of(plan: Plan, store: Store) -> Overview:
    """Read the stored report's overview. A released or unfinished sweep's is worked out here."""
    with suppress(InputError):
        if stored := store.record(Overview, f"{paths.report(plan.name)}/{FILE}", ""):
            return stored
    with suppress(InputError):
        return Overview.of(analyse(scored_results(plan, store, ReportRequest())))
    return Overview(metric=plan.metric, baseline=plan.baseline)


class MethodRows:
    def __init__(self, server: Server, experiment: str) -> None:
        self._server, self._client, self._experiment = server, server.client, experiment
        self.parents: dict[tuple[str, str], str] = {}
        """The run ids, by task and method."""

    def update(self, plan: Plan, overview: Overview | None) -> bool:
        """Bring the rows up to date, and say if one was made. Without `overview`, only add rows."""
        existing: dict[str, list[Run]] = {}
        for run in self._server.runs(self._experiment, f"tags.`{ROW}` != ''"):
            existing.setdefault(run.data.tags[ROW], []).append(run)
        rows = {(row.task, row.method): row for row in overview.rows} if overview else {}
        created = False
        for order, (task, method) in enumerate(plan.by_method()):
            key = hashlib.sha256(json.dumps([task, method]).encode()).hexdigest()[:20]
            row = rows.get((task, method), MethodRow(task=task, method=method))
            runs = sorted(existing.pop(key, []), key=lambda run: run.info.run_id)
            # A metric cannot be taken back, so a run with other numbers is replaced.
            fitting = [r for r in runs if not overview or _may_hold(r, _metrics(row, overview))]
            existing[""] = [*existing.get("", []), *(r for r in runs if r not in fitting[:1])]
            tags = {ROW: key, ORDER: f"{order:06}"}
            tags["mlflow.runName"] = values.fitted(f"{task} / {method}")
            run = fitting[0] if fitting else self._client.create_run(self._experiment, tags=tags)
            created |= not fitting
            self.parents[task, method] = run.info.run_id
            if overview:
                self._fill(run, tags | self._texts(run, row, overview), _metrics(row, overview))
            if run.info.status != "FINISHED":
                self._client.set_terminated(run.info.run_id)
        for run in (run for runs in existing.values() for run in runs):
            self._client.delete_run(run.info.run_id)
        self._describe(overview.metric if overview else plan.metric, overview)
        return created

    def _fill(self, run: Run, tags: dict[str, str], metrics: dict[str, float]) -> None:
        new = [Metric(k, v, 0, 0) for k, v in metrics.items() if k not in run.data.metrics]
        changed = [RunTag(*tag) for tag in tags.items() if tag not in run.data.tags.items()]
        if new or changed:
            self._client.log_batch(run.info.run_id, new, [], changed)

    def _texts(self, run: Run, row: MethodRow, overview: Overview) -> dict[str, str]:
        """Write the numbers as the report prints them, and link to the runs beneath the row."""
        found = row.numbers

        def link(role: str) -> str:
            condition = f"tags.`{PARENT}` = '{run.info.run_id}' and tags.`{values.ROLE}` = '{role}'"
            # In the default order, by date, MLflow would fold them away under this row again.
            view = {"searchFilter": condition, "orderByKey": "tags.`mlflow.runName`"}
            view |= {"orderByAsc": "true", "workflowType": "machine_learning"}
            return f"#/experiments/{self._experiment}/runs?{urlencode(view, quote_via=quote)}"

        description = (
            f"Test {escape_markdown(overview.metric)} of the [headline runs]({link('headline')}), "
            f"and its difference from {escape_markdown(overview.baseline)} with the 95% interval. "
            f"Any [grid]({link('grid')}) or [search]({link('search')}) only chose the setting."
        )
        return {
            _mean_column(overview.metric): number(found["mean"]) if "mean" in found else "",
            "SD": number(found["sd"]) if "sd" in found else "",
            "n": f"{found['n']:g}" if "n" in found else "",
            "difference": signed(found["diff"]) if "diff" in found else "",
            "interval": interval(found["lo"], found["hi"]) if "lo" in found else "",
            "verdict": row.verdict,
            DESCRIPTION: values.fitted(description, values.LONGEST_TEXT),
        }

    def _describe(self, metric: str, overview: Overview | None) -> None:
        mean = _mean_column(metric)
        widths = {mean: 34 + 8 * len(mean)} | _WIDTHS
        columns = {f"tags.`{name}`": width for name, width in widths.items()}
        view = {
            "searchFilter": f"tags.`{ROW}` != ''",
            "orderByKey": f"tags.`{ORDER}`",
            "orderByAsc": True,
            "selectedColumns": list(columns),
            "columnOrder": [*_FIXED_WIDTHS, *columns],
            "columnWidths": _FIXED_WIDTHS | columns,
        }
        tags = {f"mlflow.sharedViewState.{VIEW}": json.dumps(view)}
        if overview:
            lines = "\n".join(f"- {escape_markdown(finding)}" for finding in overview.findings)
            tags[DESCRIPTION] = values.fitted(lines, values.LONGEST_TEXT)
        known = self._client.get_experiment(self._experiment).tags
        for key, text in tags.items() - known.items():
            self._client.set_experiment_tag(self._experiment, key, text)


def _mean_column(metric: str) -> str:
    return f"mean {metric[:200]}"


def _metrics(row: MethodRow, overview: Overview) -> dict[str, float]:
    metric = overview.metric[:200]
    return {f"summary/{metric}_{name}": value for name, value in row.numbers.items()}


def _may_hold(run: Run, metrics: dict[str, float]) -> bool:
    return run.data.metrics.items() <= metrics.items()
