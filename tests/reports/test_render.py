"""Users' text stays text in every file, and the files open in the programs they are for."""

import csv
import io
import os
import re
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from ordbench.bench.results.from_store import gather
from ordbench.reports.figures.canvas import label
from ordbench.reports.render import build_report, escape_markdown
from ordbench.reports.wording import one_line
from perf.made_up import MadeUp, Spec
from tests.support import FIXTURES, ROOT, program

NAMES = ["a_b & <i>50%</i>", "=1+1", r"[x](y)|*$\z{#}^~`--"]
TASK, RANKS = "../<img src=x onerror=alert(1)>", ["_a", "$b^$", "<b>", "é", "回"]
KINDS = "search interaction learning confusion calibration coverage likelihood latent"


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    specs = [Spec("gp", 0.1), Spec(grid={"head.<b>$": ["$_", "%"]}), Spec("softmax", 1.5, search=3)]
    sweep = MadeUp(dict(zip(NAMES, specs, strict=True)), [TASK], 3, 200, ranks=RANKS)
    return sweep.write(tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="module")
def files(stored):
    return build_report(gather(*stored)).files


def texts(page):
    found, parser = [], HTMLParser()
    parser.handle_data = found.append
    parser.feed(page)
    return found


def svg_texts(content):
    return {text.strip() for text in ElementTree.fromstring(content).itertext()}


@pytest.mark.slow
def test_names_stay_text_in_markdown_and_csv(files):
    page = MarkdownIt().enable(["table", "strikethrough"]).render(files["report.md"])
    assert {*NAMES, TASK} <= set(texts(page))
    assert not re.search("<(i|b|a|code|s)[ >]|<img src=x", page)
    for name in ("runs.csv", "summary.csv", "pairwise.csv", "derived.csv"):
        cells = {cell for row in csv.reader(io.StringIO(files[name])) for cell in row}
        assert {NAMES[0], "'=1+1", NAMES[2]} <= cells


@given(st.text("ab1 .-+_*`[]()<>&#|~\\!:/=\n", min_size=1).filter(one_line))
def test_any_text_survives_markdown(text):
    for line in (escape_markdown(text), f"- {escape_markdown(text)}"):
        page = MarkdownIt().enable("strikethrough").render(line)
        assert "".join(texts(page)).strip() == one_line(text)


@given(st.text(), st.integers(4, 40), st.integers(1, 2))
def test_a_label_fits_its_room(text, letters, lines):
    wrapped = label(text, letters, lines).split("\n")
    assert len(wrapped) <= lines
    assert max(map(len, wrapped)) <= letters
    assert "".join(wrapped).isprintable()


def test_every_figure_is_a_pdf_with_a_safe_name_and_keeps_names_as_text(files):
    stem = "figures/img-src-x-onerror-alert-1"
    expected = {"figures/differences.pdf", *(f"{stem}-{kind}.pdf" for kind in KINDS.split())}
    assert {name for name in files if name.endswith(".pdf")} == expected
    for name in expected:
        assert files[name].startswith(b"%PDF"), name
        assert b"Type3" not in files[name], name
    assert {*NAMES, *RANKS} <= svg_texts(files[f"{stem}-confusion.svg"])
    assert set(RANKS) <= svg_texts(files[f"{stem}-likelihood.svg"])


def test_enough_tasks_give_a_critical_difference_diagram(cli, tmp_path):
    assert cli("compare", FIXTURES / "golden" / "datasets_ties.csv", "--out", ".")[0] == 0
    drawn = svg_texts((tmp_path / "figures/critical-difference.svg").read_bytes())
    assert {"CD = 2.03", "clm (1.61)", "softmax (4.22)"} <= drawn
    differing = pd.read_csv(tmp_path / "wilcoxon.csv").query("differ")
    assert differing[["a", "b"]].to_numpy().tolist() == [["clm", "cnnpor"], ["clm", "softmax"]]


@pytest.mark.slow
def test_another_process_without_torch_writes_the_same_bytes(stored, files, tmp_path):
    script = (
        "import sys; from ordbench.cli import app; app(standalone_mode=False); "
        "assert not {'torch', 'ray', 'mlflow', 'optuna'} & set(sys.modules)"
    )
    arguments = ["report", "made-up", "--store", stored[1].location, "--out", tmp_path]
    environment = os.environ | {"PYTHONHASHSEED": "7", "TZ": "Asia/Tokyo", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.stderr == ""
    assert done.returncode == 0
    assert set(NAMES) <= {line.split("  ")[0] for line in done.stdout.splitlines()}
    expected = {name: c.encode() if isinstance(c, str) else c for name, c in files.items()}
    assert [name for name in files if (tmp_path / name).read_bytes() != expected[name]] == []


@pytest.mark.slow
def test_the_page_works_alone_and_offline_in_chromium(files, tmp_path):
    from playwright.sync_api import sync_playwright

    (path := tmp_path / "report.html").write_text(files["report.html"])
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium", "google-chrome"))
        page, events = browser.new_context(offline=True).new_page(), []
        page.on("request", lambda request: events.append(request.url))
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(str(event)))
        page.goto(path.as_uri())
        assert [event for event in events if not event.startswith("data:")] == [path.as_uri()]
        assert page.locator("h2").all_inner_texts() == ["Findings", TASK, "Methods"]
        assert page.locator("i, b, script").count() == 0
        first_column = page.locator("table").first.locator("td:first-child")
        assert first_column.all_inner_texts() == [*NAMES, "(constant floor)"]
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) == 1 + len(KINDS.split())
        assert min(widths) > 200
        tops = [page.locator(tag).first.bounding_box()["y"] for tag in ("li", "img", "table")]
        assert tops == sorted(tops)
        for width in (1280, 390):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.slow
@pytest.mark.parametrize("main", ["tables", "paper"])
def test_the_latex_compiles_alone_and_inside_a_paper(files, tmp_path, main):
    (tmp_path / "tables.tex").write_text(files["tables.tex"])
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage[paperwidth=30cm]{geometry}\usepackage{booktabs}"
        r"\begin{document}\input{tables}The end.\end{document}"
    )
    command = [program("pdflatex"), "-interaction=nonstopmode", "-halt-on-error", main]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    text = subprocess.check_output([program("pdftotext"), "-raw", f"{main}.pdf", "-"], cwd=tmp_path)
    # LaTeX's default font draws an underscore as a rule.
    assert re.search(r"a.?b & <i>50%</i> 3 of 3", text.decode())
    assert "=1+1 3 of 3" in text.decode()
    assert (b"The end." in text) == (main == "paper")
