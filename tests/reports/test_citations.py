"""A component names its source, and a report cites it from the package's references.bib."""

import re
from dataclasses import replace

import pytest

from ordbench.bench.results.from_store import gather
from ordbench.built_ins import SOURCES
from ordbench.reports.content.references import BIBLIOGRAPHY, REFERENCES
from ordbench.reports.render import build_report
from ordbench.reports.tex.files import methods_files
from perf.made_up import MadeUp, Spec
from tests.support import ROOT


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    sweep = MadeUp({"softmax": Spec("softmax"), "clm": Spec("clm")}, seeds=2, images=40)
    return gather(*sweep.write(tmp_path_factory.mktemp("store")))


def test_each_source_of_a_component_is_in_the_bibliography():
    assert set(SOURCES.values()) - REFERENCES.keys() == set()


def test_each_key_that_a_text_cites_is_in_the_bibliography():
    code = "".join(path.read_text() for path in (ROOT / "ordbench/reports").rglob("*.py"))
    keys = re.findall(r"['\"](\w+)['\"]", " ".join(re.findall(r"\bcite\((.*?)\)", code)))
    assert "holm1979" in keys
    assert set(keys) - REFERENCES.keys() == set()


def test_each_entry_and_field_of_the_bibliography_is_read():
    entries = re.sub("(?m)^%.*", "", BIBLIOGRAPHY)
    assert len(REFERENCES) == entries.count("@")
    assert sum(len(work.fields) for work in REFERENCES.values()) == entries.count("=")


def test_no_two_works_are_cited_by_the_same_words():
    labels = [work.label for work in REFERENCES.values()]
    assert [label for label in labels if sum(label in other for other in labels) > 1] == []


def test_a_work_is_listed_with_its_authors_title_and_venue():
    assert REFERENCES["benavoli2016"].in_full == (
        "Benavoli, A., Corani, G. and Mangili, F. (2016). Should we really use post-hoc tests "
        "based on mean-ranks? Journal of Machine Learning Research 17(5), 1–10."
    )


def test_only_a_citation_in_brackets_becomes_a_command():
    files = methods_files(["Tests (0; 1) by rank (Demšar, 2006; Holm, 1979)."])
    assert r"Tests (0; 1) by rank~\cite{demsar2006,holm1979}." in files["methods.tex"]
    assert r"author = {Dem{\v{s}}ar, J.}" in files["references.bib"]


@pytest.mark.parametrize(
    ("kind", "name"), [("head", "softmax"), ("backbone", "small_cnn"), ("link", "logit")]
)
def test_a_component_is_cited_once_it_names_a_source(results, monkeypatch, kind, name):
    monkeypatch.setitem(SOURCES, (kind, name), "lin2012")
    files = build_report(results, with_figures=False).files
    assert f"{name} (Lin and Li, 2012)" in files["report.md"].replace("\\", "")
    assert r"\cite{lin2012}" in files["methods.tex"]
    assert "@article{lin2012," in files["references.bib"]


def test_a_plug_in_with_the_name_of_a_built_in_is_not_cited(results):
    def as_plugin(run):
        return replace(run, recipe=replace(run.recipe, sources={"head": "0" * 64}))

    def bibliography(results):
        return build_report(results, with_figures=False).files["references.bib"]

    assert "vargas2020" in bibliography(results)
    assert "vargas2020" not in bibliography(results.with_runs(as_plugin))
