"""The other metrics, the scores under other decoders and as ensembles, and derived.csv."""

import math
from collections.abc import Iterator

from ordbench.reports.analysis.analysis import Analysis, TaskAnalysis
from ordbench.reports.analysis.diagnostics import (
    AUTO,
    CONFORMAL,
    ENSEMBLE,
    ERROR_AUC,
    RULES,
    TEMPERATURE,
    decoder_metric,
)
from ordbench.reports.content.decoder_findings import decoded_by
from ordbench.reports.content.score_cells import (
    headline_metrics,
    interval_note,
    mean_and_sd,
    method_rows,
    metric_columns,
    score_table,
    summary_cells,
    variant_rows,
)
from ordbench.reports.content.topic import Topic
from ordbench.reports.csv_files import Rows
from ordbench.reports.tables import UNDEFINED, Table
from ordbench.reports.wording import with_arrow
from ordbench.scoring.metrics import HEADLINE_METRICS

METRICS_PER_TABLE = 6


def _other_metrics(task: TaskAnalysis) -> Iterator[Table]:
    rows = method_rows(task)
    rest = [name for name in task.results.metrics if name not in headline_metrics(task.results)]
    of_probabilities = [name for name in rest if task.question.scorers[name].needs_probabilities]
    of_ranks = [name for name in rest if name not in of_probabilities]
    for title, names, note in (
        ("More scores of the ranks", of_ranks, f"On the test images. {decoded_by([task])}".strip()),
        ("Scores of the probabilities", of_probabilities, "On the test images."),
    ):
        for first in range(0, len(names), METRICS_PER_TABLE):
            columns = metric_columns(task, rows, names[first : first + METRICS_PER_TABLE])
            heading = f"{title}, continued" if first else title
            full_note = f"{note} {interval_note([task])}".strip()
            yield score_table("more-scores", heading, ["method"], rows, columns, full_note)


def _under_best_rules(task: TaskAnalysis) -> Table:
    """Tabulate the headline metrics, each under the rule that is best for it."""
    metrics = list(dict.fromkeys((decoder_metric(task.question), *HEADLINE_METRICS)))
    header = [f"{with_arrow(m, task.question)} ({task.best_rule(m)} rule)" for m in metrics]
    note = (
        "From the saved outputs, with the epochs as they were chosen. A head without probabilities "
        "keeps its own rule, except under the kappa rule."
    )
    rows = variant_rows(task, AUTO, *metrics)
    title = "Test scores with the best decoder for each metric"
    return Table(title, ["method", *header], rows, note=note, name="best-decoders")


def _under_each_rule(task: TaskAnalysis) -> Table:
    """Tabulate each method's score with every decoder, and as an ensemble of its seeds."""
    metric = decoder_metric(task.question)
    rules = list(dict.fromkeys((*RULES, task.best_rule(metric))))
    rows = []
    for method in task.contenders:
        derived = task.diagnostics[method.name].derived
        if not derived.keys() - {CONFORMAL, ERROR_AUC, TEMPERATURE}:
            continue
        runs = {name: derived.get(name, ()) for name in (*rules, ENSEMBLE)}
        on_val = {name: task.summarise(runs[name], "val", metric).mean for name in rules}
        best = max(on_val, key=lambda name: task.question.scorers[metric].sort_key(on_val[name]))
        scores = [mean_and_sd(task, r, "test", metric) for r in (method.headline, *runs.values())]
        rule = task.diagnostics[method.name].ensemble_rule or UNDEFINED
        rows.append([method.name, *scores, rule, UNDEFINED if math.isnan(on_val[best]) else best])
    choices = ["ensemble decoder", "best on val"]
    header = ["method", "as reported", *rules, "ensemble", *choices]
    filled = [i for i in range(len(header)) if any(row[i] != UNDEFINED for row in rows)]
    header = [header[i] for i in filled]
    rows = [[row[i] for i in filled] for row in rows]
    title = f"Test {with_arrow(metric, task.question)} from the saved predictions"
    note = "An ensemble averages its seeds' probabilities, or else takes their median rank."
    if set(rules).intersection(header):
        note += " Choose a decoder on validation, never by a test score."
    text_columns = [i for i, name in enumerate(header) if name in ("method", *choices)]
    return Table(title, header, rows, text_columns, note, name="decoders")


def _derived_csv(analysis: Analysis) -> Rows:
    yield ["task", "method", "variant", "metric", "mean", "sd", "n", "over", "runs"]
    for task in analysis.tasks:
        variants = [(m, *pair) for m, d in task.diagnostics.items() for pair in d.derived.items()]
        for method, variant, runs in [*variants, ("", "floor", task.floor)]:
            for name in runs[0].test if runs else ():
                yield [task.name, method, variant, name, *summary_cells(task, runs, name)]


TOPIC = Topic(
    title="Other metrics, decoders and ensembles",
    details=lambda task: [*_other_metrics(task), _under_best_rules(task), _under_each_rule(task)],
    csv={"derived": _derived_csv},
)
