import csv
import io
from html.parser import HTMLParser

from markdown_it import MarkdownIt

from ordbench.reports.render import build_report
from ordbench.reports.results import Method, Results, Run, Task

NAMES = ["a_b & <i>50%</i>", "=1+1", "x | *y* [z](w) `_v_`"]


def report(states=("done", "done")):
    runs = [
        Run(
            "id",
            n,
            0,
            n,
            {},
            state,
            "why" * (state != "done"),
            test={"qwk": -n / 10} if state == "done" else {},
        )
        for n, state in enumerate(states)
    ]
    task = Task(NAMES[0], [], [Method(name, runs, runs, 1, False) for name in NAMES])
    return build_report(Results("s", "qwk", NAMES[1], range(len(states)), [task], {})).files


def texts(page):
    found, parser = [], HTMLParser()
    parser.handle_data = found.append
    parser.feed(page)
    return found


def test_names_stay_text_in_every_file():
    files = report()
    assert set(NAMES) <= set(texts(files["report.html"]))
    assert set(NAMES) <= set(texts(MarkdownIt().enable("table").render(files["report.md"])))
    for name in ("runs.csv", "summary.csv", "pairwise.csv"):
        cells = {cell for row in csv.reader(io.StringIO(files[name])) for cell in row}
        assert {NAMES[0], "'=1+1", NAMES[2]} <= cells


def test_the_summary_has_the_sample_sd_and_leaves_undefined_values_empty():
    rows = {row["metric"]: row for row in csv.DictReader(io.StringIO(report()["summary.csv"]))}
    assert (rows["qwk"]["mean"], rows["qwk"]["sd"][:6], rows["qwk"]["n"]) == (
        "-0.05",
        "0.0707",
        "2",
    )
    assert (rows["nll"]["mean"], rows["nll"]["n"]) == ("", "0")


def test_lost_runs_are_counted_and_explained():
    page = report(("done", "diverged", "failed"))["report.md"]
    assert "| 1 of 3 |" in page
    assert "1 of 3 runs diverged (why)" in page
    assert "1 of 3 runs failed (why)" in page
