"""A new section of the report is one analysis, one topic and one line that lists it."""

from dataclasses import replace

import pytest

import ordbench
from ordbench.reports.content import layout
from ordbench.reports.content.references import cite
from ordbench.reports.content.topic import Topic
from ordbench.reports.document import Bullets
from ordbench.reports.figures import canvas
from ordbench.reports.figures.writing import Drawing, Plots
from ordbench.reports.tables import Table
from tests.support import FIXTURES

ANALYSED = []


def count_runs(task):
    ANALYSED.append(task.name)
    return {method.name: len(method.runs) for method in task.methods}


def table(task):
    rows = [[name, str(runs)] for name, runs in task.computed(count_runs).items()]
    return Table("Runs by method", ["method", "runs"], rows, name="counts")


def figure(task):
    plot, (ax,) = canvas.panels([""], "method", "runs")
    ax.plot(task.computed(count_runs).values())
    yield Drawing("counts", "Runs, drawn", "One point per method.", plot)


def rows(analysis):
    yield ["method", "runs"]
    for task in analysis.tasks:
        yield from task.computed(count_runs).items()


COUNTS = Topic(
    findings=lambda analysis: [Bullets(["The runs are counted."])],
    title="Counts",
    details=lambda task: [table(task), Plots(figure(task))],
    terminal=lambda task: [table(task)],
    methods=lambda analysis: [f"Runs were counted {cite('guo2017')}."],
    csv={"counts": rows},
)


@pytest.fixture
def report_with(monkeypatch):
    def call(*topics, figures=False):
        ANALYSED.clear()
        monkeypatch.setattr(layout, "TOPICS", (*layout.TOPICS, *topics))
        return ordbench.compare(FIXTURES / "golden/heads_seeds.csv", figures=figures)

    return call


def test_a_listed_topic_reaches_every_output_and_is_analysed_once(report_with):
    report = report_with(COUNTS, figures=True)
    files = report.built.files
    assert "<summary>Counts</summary>" in files["report.html"]
    assert "- The runs are counted." in files["report.md"]
    assert "The runs are counted." in files["overview.json"]
    assert "Runs by method" in files["tables/heads-seeds-counts.tex"]
    assert files["figures/heads-seeds-counts.pdf"].startswith(b"%PDF")
    assert r"Runs were counted~\cite{guo2017}." in files["methods.tex"]
    assert "{guo2017," in files["references.bib"]
    assert files["counts.csv"].startswith("method,runs\nsoftmax,")
    assert report.table("counts").runs.sum() == len(report.runs)
    assert layout.for_a_terminal(report.built.analysis)[0].blocks[-1].title == "Runs by method"
    assert ANALYSED == ["heads_seeds"]


@pytest.mark.parametrize(
    "topic",
    [
        replace(COUNTS, applies=lambda analysis: False),
        Topic(title="Empty", details=lambda task: [Bullets([]), Table("None", ["a"], [])]),
        Topic(title="Not drawn", details=lambda task: [Plots(figure(task))]),
    ],
)
def test_a_topic_with_nothing_to_show_changes_no_file(report_with, topic):
    without = report_with().built.files
    assert report_with(topic).built.files == without
    assert ANALYSED == []
