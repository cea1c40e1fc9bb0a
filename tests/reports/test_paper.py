"""The LaTeX files go into a paper as they are."""

import re
import subprocess
from pathlib import Path

import pandas as pd
import pytest

import ordbench
from ordbench.bench.results.from_store import gather
from ordbench.bench.store.outputs import save_report_in
from ordbench.reports.render import build_report
from ordbench.reports.settings import ReportSettings
from perf.made_up import MadeUp, Spec
from tests.support import Recorder, program

HEADS = ("softmax", "clm", "gp", "regression")
METHODS = {f"{HEADS[n % 4]}_with_loss_{n}": Spec(HEADS[n % 4], 0.2 + n / 20) for n in range(11)}
METHODS["clm_tuned"] = Spec(grid={"head.link": ["logit", "probit"], "train.lr": [1e-3, 1e-2]})
TASKS = ("retinopathy", "knee_x_rays", "faces")
PAPER = r"""
\documentclass%s
\usepackage{booktabs}
\begin{document}
Table~\ref{tab:main} has the scores.
\input{methods}
%s
\bibliographystyle{%s}
\bibliography{references}
\end{document}
"""


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return MadeUp(METHODS, TASKS, seeds=3, images=100).write(tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="module")
def report(stored):
    return build_report(gather(*stored), with_figures=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "style"), [("[conference]{IEEEtran}", "IEEEtran"), ("{llncs}", "splncs04")]
)
def test_twelve_methods_on_three_tasks_fit_the_page(report, tmp_path, kind, style):
    save_report_in(tmp_path, report.files, overwrite=False)
    tables = [rf"\input{{{name}}}" for name in report.files if name.startswith("tables/")]
    assert len(tables) > 25
    (tmp_path / "paper.tex").write_text(PAPER % (kind, "\n".join(tables), style))
    latex = [program("pdflatex"), "-halt-on-error", "-interaction=nonstopmode"]
    for command in (latex, [program("bibtex")], latex, latex):
        done = subprocess.run([*command, "paper"], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-2000:]
    log = (tmp_path / "paper.log").read_text("latin-1")
    assert (
        re.findall(r"Overfull.*|Float too large.*|.*multiply defined|.*undefined on.*", log) == []
    )
    assert "Warning--" not in (tmp_path / "paper.blg").read_text()
    text = subprocess.check_output(
        [program("pdftotext"), "paper.pdf", "-"], cwd=tmp_path, text=True
    )
    assert "Obuchowski" in text


def test_each_table_has_a_file_and_a_label_and_all_are_in_tables_tex(report):
    files = {name: text for name, text in report.files.items() if name.startswith("tables/")}
    for name, text in files.items():
        assert rf"\label{{tab:{name[7:-4]}}}" in text
        assert text.split("\n", 1)[1] in report.files["tables.tex"]


def test_the_bibliography_holds_just_what_is_cited(report):
    cited = re.findall(r"\\cite\{(.*?)\}", report.files["methods.tex"])
    entries = re.findall(r"@\w+\{(.*),", report.files["references.bib"])
    assert sorted(entries) == sorted({key for keys in cited for key in keys.split(",")})


def test_the_main_table_has_the_chosen_tasks_and_metrics_under_their_display_names(tmp_path):
    sweep = MadeUp({"softmax": Spec("softmax"), "clm": Spec()}, TASKS, seeds=2, images=100)
    plan, store = sweep.write(tmp_path / "store")
    names = {
        "methods": {"clm": "CLM & co"},
        "tasks": {"faces": "Adience"},
        "metrics": {"mae": "Err"},
    }
    store.save_plan(plan.model_copy(update={"report": ReportSettings(names=names)}))
    flags = {"main_tasks": "faces", "main_metrics": "mae,rps", "figures": False}
    done = ordbench.report("made-up", store.location, observer=Recorder(), **flags)
    main = Path(done.folder, "tables/main.tex").read_text()
    summary = pd.read_csv(Path(done.folder, "summary.csv")).set_index(["task", "method", "metric"])
    assert f"{summary.loc[('faces', 'clm', 'mae'), 'mean']:.3f}" in main
    assert all(text in main for text in (r"CLM \& co", "Adience", "Err", "rps"))
    assert "retinopathy" not in main


@pytest.mark.parametrize(
    ("flags", "message"),
    [({"main_tasks": "face"}, "unknown task 'face'"), ({"main_metrics": "kwk"}, "'kwk'")],
)
def test_an_unknown_task_or_metric_is_refused(stored, flags, message):
    with pytest.raises(ordbench.InputError, match=message):
        ordbench.report("made-up", stored[1].location, **flags)
