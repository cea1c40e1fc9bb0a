"""What `plan` and the report say about differences besides the head."""

import json
import re

import pytest

import ordbench
from ordbench.bench.planning import plan_sweep
from ordbench.bench.planning.yaml_file import Document
from ordbench.bench.results.from_store import planned_tasks
from ordbench.bench.store import Plan
from ordbench.files import parse_record
from ordbench.reports.analysis.fairness import differences
from tests.support import ROOT, run_in_process, write_sweep
from tests.test_docs import blocks

AUTO = {"decoder": "auto"}
SOFTMAX = {"head": {"name": "softmax"}}
MIXUP = "mixup (alpha=1.0, partners=random, bandwidth=1.0)"
CONTRAST = "rank_n_contrast (temperature=2.0, views=2, share=0.8, head_rate_factor=10.0)"


def budget(images, steps):
    texts = [
        [n if isinstance(n, str) else f"{n:,}" for n in numbers] for numbers in (images, steps)
    ]
    return dict(zip(["images seen", "optimiser steps"], texts, strict=True))


@pytest.fixture
def sweep(tmp_path, dataset):
    def write(other, **changes):
        methods = {"a": SOFTMAX, "b": {"head": {"name": "clm"}} | other}
        return write_sweep(tmp_path, dataset.folder, methods=methods, **{"select": AUTO} | changes)

    return write


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ({}, {}),
        ({"head": {"name": "clm", "link": "probit", "decoder": "mode"}}, {}),
        ({"train": {"sampling": "plain"}}, {}),
        ({"head": {"name": "cnnpor"}}, {}),
        (
            {"head": {"name": "cnnpor"}, "train": {"sampling": "auto"}},
            {"train.sampling": ["plain", "every_rank"], **budget([336, 315], [21])},
        ),
        (
            {"head": {"name": "red_svm"}},
            {"stages of training": ["1", "2"], **budget([336, 672], [21, 42])},
        ),
        ({"train": {"epochs": 9}}, {"train.epochs": ["3", "9"], **budget([336, 1008], [21, 63])}),
        ({"data": {"augment": "hflip"}}, {"data.augment": ["none", "horizontal flips"]}),
        ({"data": {"augment": {"resize": 16}}}, {"image size": ["8 × 8", "16 × 16"]}),
        (
            {"data": {"share": 0.5}},
            {"data.share": ["100%", "50%"], **budget([336, "about 144"], [21, "about 9"])},
        ),
        ({"feature_method": {"name": "mixup", "alpha": 1}}, {"feature method": ["none", MIXUP]}),
        (
            {"feature_method": {"name": "rank_n_contrast", "views": 2}},
            {
                "stages of training": ["1", "2"],
                "feature method": ["none", CONTRAST],
                **budget([336, 560], [21]),
            },
        ),
        ({"backbone": {"width": 8}}, {"backbone.width": ["4", "8"]}),
        (
            {"grid": {"train.lr": [0.1, 0.01]}},
            {
                "train.lr": ["0.01", "tuned among 0.1, 0.01"],
                "tuning budget": ["none", "a grid of 2 settings"],
            },
        ),
    ],
)
def test_the_table_has_all_that_differs_and_nothing_else(sweep, other, expected):
    (task,) = planned_tasks(plan_sweep(sweep(other)))
    assert {key: list(values) for key, values in differences(task).items()} == expected


def test_a_plan_of_format_1_gets_the_sampling_that_it_did_not_record(tmp_path, dataset):
    heads = [{"name": "cnnpor"}, {"name": "red_svm"}, {"name": "gp", "training": "separate"}]
    methods = {"a": SOFTMAX} | {head["name"]: {"head": head} for head in heads}
    sweep = write_sweep(tmp_path, dataset.folder, methods=methods, train={"sampling": "auto"})
    plan = plan_sweep(sweep)
    old = json.loads(plan.to_bytes()) | {"format": 1}
    for entry in old["entries"]:
        del entry["candidates"][0]["sampling"]
    assert parse_record(Plan, json.dumps(old).encode(), "plan.json", "") == plan


def test_plan_warns_where_decoders_differ(cli, sweep):
    out = cli("plan", sweep({}, select={"decoder": "own"}))[1]
    assert "Warning: The methods use different decoders: mode for a; interval for b." in out
    assert re.search(r"decoder +mode +a", out)
    out = cli("plan", sweep({}))[1]
    assert "Warning" not in out
    assert "The methods differ in nothing but their heads." in out
    assert "Each run sees 336 images in 21 optimiser steps." in " ".join(out.split())


def test_plan_warns_only_where_the_file_fixes_what_rivals_tune(cli, sweep):
    space = {"space": {"head.link": {"choice": ["logit", "probit"]}}}
    assert "Warning" not in cli("plan", sweep(space, train={}, search={"trials": 4}))[1]
    out = cli("plan", sweep({"train": {"lr": 0.1}}, train={}, search={"trials": 4}))[1]
    assert "Warning: train.lr is tuned for a, but not for b." in out


def test_the_report_names_what_differs_and_all_that_a_reader_needs_to_repeat_it(sweep, store):
    other = {"head": {"name": "clm", "loss": "qwk"}, "train": {"sampling": "balanced"}}
    path = sweep(other)
    path.write_text(path.read_text() + "data: {augment: hflip, share: 0.5}\n")
    run_in_process(path, store)
    report = ordbench.report("tiny", store.location, figures=False)
    findings, *_, methods = report.built.texts["report.md"].split("\n## ")[1:]
    assert "Besides their heads, the methods differ in sampling" in findings
    assert report.table("fairness").value.tolist() == ["plain", "balanced"]
    assert "For a, batches were a plain shuffle; for b, sampling was balanced" in methods
    assert "For a, the loss was nll; for b, the loss was qwk." in methods
    assert "Augmentation was horizontal flips." in methods
    assert "The images had 8 × 8 pixels, and training used 50% of the training data." in methods
    assert "The decoder was kappa." in methods


def test_the_report_gives_budgets_memory_and_sources_of_methods_on_features(sweep, store):
    other = {"backbone": {"neck": [8]}, "feature_method": {"name": "rank_n_contrast"}}
    path = sweep(other, backbone={"frozen": True}, data={"augment": "hflip"}, seeds=[0])
    path.write_text(path.read_text().replace("name: softmax", "name: cnnpor"))
    run_in_process(path, store)
    report = ordbench.report("tiny", store.location, figures=False)
    text = report.built.texts["report.md"]
    seen = report.table("fairness").set_index(["setting", "method"]).value
    assert seen["images seen"].to_dict() == {"a": "336", "b": "560"}
    assert seen["optimiser steps"].to_dict() == {"a": "21", "b": "21"}
    assert (report.table("runs").peak_megabytes > 50).all()
    assert re.search(r"time per run.*peak memory", text)
    assert "a equals softmax here" in text
    assert "b equals softmax" not in text
    assert "in stages of at most 2 then 1 epochs" in text
    assert "under a trainable neck of the widths" in text
    assert "Zha et al., 2023" in text


def test_every_sweep_that_we_ship_or_show_uses_auto_unless_it_is_about_the_papers_own_rules():
    files = [*ROOT.glob("sweeps/*.yaml"), *ROOT.glob("reports/*/sweep.yaml")]
    texts = [*blocks("yaml"), *(file.read_text() for file in files)]
    sweeps = [Document.parse(ROOT, text.encode()).content for text in texts]
    own = {sweep["name"] for sweep in sweeps if sweep.get("select", {}).get("decoder") == "own"}
    assert own == {"vargas", "liu", "heads-short", "heads-long"}
