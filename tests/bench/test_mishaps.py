"""Mix-ups, damage and odd machines give the right result, or a message that names the cause."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import ordbench
from ordbench.bench.planning import plan_sweep
from ordbench.bench.running.failures import failure_from
from ordbench.bench.training.trainer import Trainer
from ordbench.data.importing import import_dataset
from ordbench.data.listing import Listing
from ordbench.errors import InputError, TestSplitError
from ordbench.heads import create_head
from tests.support import (
    FIXTURES,
    Recorder,
    first_trial,
    graded_listing,
    program,
    run_in_process,
    unavailable,
    write_images,
    write_sweep,
)

QUICK = {"seeds": [0], "train": {"epochs": 1, "batch_size": 32}}
HEAD = """\
import torch
from ordbench.heads.softmax import Softmax
{top}

class H(Softmax):
    def learned(self):
        {inside}
        return {{"version": torch.tensor(helper.VERSION)}}
"""


@pytest.fixture(autouse=True)
def _own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def only(head, **options):
    return {"m": {"head": {"name": head, **options}}}


@pytest.mark.parametrize("place", ["top", "inside"])
@pytest.mark.parametrize(
    ("statement", "files"),
    [
        ("from lib import helper", ["lib/helper.py"]),
        ("import lib.deep.helper as helper", ["lib/deep/helper.py"]),
        ("from lib import helper", ["lib/helper.py", "lib/__init__.py"]),
        ("import helper", ["helper.py"]),
    ],
)
def test_two_plug_ins_never_share_a_helper(tmp_path, place, statement, files):
    for version in (1, 2):
        for name in files:
            (path := tmp_path / f"v{version}" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"VERSION = {version}")
        source = HEAD.format(**{"top": "", "inside": ""} | {place: statement})
        (tmp_path / f"v{version}/head.py").write_text(source)
    heads = [create_head(f"{tmp_path}/v{version}/head.py:H", 2, [1, 1]) for version in (1, 2, 1)]
    assert [head.learned()["version"] for head in heads * 2] == [1, 2, 1] * 2


PICKY = """\
import torch
from ordbench.backbones.small_cnn import SmallCNN

class Picky(SmallCNN):
    class Config(SmallCNN.Config):
        picky: bool = False

    def __init__(self, image_size, config):
        super().__init__(image_size, config)
        self.picky = config.picky

    def forward(self, images):
        is_black = (images.flatten(1) == 0).all(1, keepdim=True) & (len(images) > 2)
        features = super().forward(images)
        return torch.where(is_black, torch.nan, features) if self.picky else 0 * features
"""


def test_a_nan_on_a_test_image_changes_no_choice(tmp_path, store):
    items = graded_listing().items
    items = [replace(i, split="test" if n < 30 else "train") for n, i in enumerate(items)]
    items[0] = replace(items[0], source=np.zeros((8, 8, 3), np.uint8))
    data = import_dataset(Listing(items), tmp_path / "data")
    (tmp_path / "picky.py").write_text(PICKY)
    method = {"backbone": {"name": "picky.py:Picky"}, "grid": {"backbone.picky": [False, True]}}
    methods = {"m": method | {"head": {"name": "softmax"}}}
    run_in_process(write_sweep(tmp_path, data.folder, seeds=[0], methods=methods), store)
    for decoder in (None, "median"):
        report = ordbench.report("tiny", store.location, figures=decoder is None, decoder=decoder)
        (final,) = report.runs.query("headline").to_dict("records")
        assert final["backbone.picky"] in (True, "true")
        assert np.isnan(final["test_qwk"])
        assert "its test predictions hold NaN" in report.built.texts["report.md"]
    card = ordbench.export("tiny", tmp_path / "model", store.location, observer=Recorder())
    assert card.members[0].trial.options["backbone"]["picky"]


def test_no_setting_is_given_up_for_lack_of_memory_on_the_test_split(tmp_path, dataset, store):
    trainer = Trainer(first_trial(tmp_path, dataset, **QUICK), dataset, store)

    def too_large(split):
        raise RuntimeError("CUDA out of memory")

    trainer._images = too_large
    with pytest.raises(TestSplitError) as raised:
        trainer.run()
    assert not failure_from(raised.value).out_of_memory


def test_a_file_means_its_own_sweep_and_not_the_last_of_that_name(tmp_path, dataset, store, cli):
    for folder, head in (("a", "softmax"), ("b", "clm")):
        (tmp_path / folder).mkdir()
        run_in_process(
            write_sweep(tmp_path / folder, dataset.folder, methods=only(head), **QUICK), store
        )
    for source, head in (("a/sweep.yaml", "softmax"), ("b/sweep.yaml", "clm"), ("tiny", "clm")):
        _, _, errors = cli("export", source, out := source[0] + "-model")
        assert ordbench.load_model(out).card.members[0].trial.head == head
        assert ("differs from the sweep 'tiny'" in errors) == (head == "softmax")


def test_an_edited_file_is_never_answered_for_by_the_old_plan(tmp_path, dataset, store, cli):
    run_in_process(sweep := write_sweep(tmp_path, dataset.folder, **QUICK), store)
    sweep.write_text(sweep.read_text() + "# A comment.\nreport: {metric: mae}\n")
    _, printed, errors = cli("report", sweep, "--no-figures")
    assert "mean test mae" in printed
    assert errors == ""
    write_sweep(tmp_path, dataset.folder, **QUICK | {"seeds": [0, 1]})
    _, printed, errors = cli("status", sweep)
    assert "4 trials, 2 done" in printed
    assert "differs from the sweep" in errors
    for command in (["report", sweep], ["export", sweep, "model"]):
        status, _, errors = cli(*command)
        assert status == 2
        assert "lacks 2 trials of it" in errors


def test_a_report_by_file_needs_no_images(tmp_path, dataset, store, cli):
    data = shutil.copytree(dataset.folder, tmp_path / "data")
    run_in_process(sweep := write_sweep(tmp_path, data, **QUICK), store)
    shutil.rmtree(data)
    status, _, errors = cli("report", sweep, "--no-figures")
    assert (status, errors) == (0, "")


@pytest.mark.parametrize("folder", ["backbones", "plugins"])
@pytest.mark.parametrize("seeds", [[0], [0, 1]])
def test_running_again_mends_a_truncated_file(tmp_path, dataset, store, folder, seeds):
    (tmp_path / "head.py").write_text("from ordbench.heads.softmax import Softmax as H")
    backbone = {"name": "small_cnn", "frozen": True}
    methods = {"m": {"head": {"name": "head.py:H"}, "backbone": backbone}}
    run_in_process(write_sweep(tmp_path, dataset.folder, methods=methods, **QUICK), store)
    (file,) = (store.files.folder / folder).iterdir()
    whole = file.read_bytes()
    file.write_bytes(whole[:20])
    again = write_sweep(tmp_path, dataset.folder, methods=methods, **QUICK | {"seeds": seeds})
    assert run_in_process(again, store)[0].trained == len(seeds) - 1
    assert file.read_bytes() == whole


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (
            {
                "backbone": {"name": "timm", "model": "vit_tiny_patch16_224"},
                "data": {"augment": {"resize": 28}},
            },
            r"cover only 16 × 16 of an image's 28 × 28.*resize: 32",
        ),
        (
            {"backbone": {"name": "timm", "model": "test_resnet"}, "train": {"batch_size": 1}},
            "batches of one image.*train.batch_size",
        ),
    ],
)
def test_a_backbone_that_does_not_fit_is_refused_before_training(
    tmp_path, dataset, store, layer, message
):
    sweep = write_sweep(tmp_path, dataset.folder, methods={"m": only("clm")["m"] | layer})
    with pytest.raises(InputError, match=message):
        run_in_process(sweep, store)
    assert store.sweeps() == []


def test_a_transformers_repository_is_not_taken_for_a_timm_model(tmp_path, monkeypatch, cli):
    (tmp_path / "config.json").write_text('{"architectures": ["Dinov2Model"]}')
    monkeypatch.setattr(
        "timm.models._hub.hf_hub_download", lambda *_, **__: tmp_path / "config.json"
    )
    _, printed, errors = cli("check", "timm", "model=hf-hub:facebook/dinov2-small")
    assert "is no timm model" in printed + errors


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"train: {{a: &s {'x' * 100_000}, lr: [{'*s,' * 40_000}]}}", "2,000,000 characters"),
        (f"train: {{lr: {'1' * 40_000}x}}", "train.lr: .*should be a valid number"),
        (f"train: {{lr: {'1' * 40_000}}}", "train.lr: .*should be a finite number"),
        (f"seeds: [{'1' * 5000}]", "seeds: .*5,002 characters"),
    ],
    ids=["aliases", "digits and a letter", "digits", "seed"],
)
def test_huge_values_get_a_short_message(tmp_path, dataset, text, message):
    tasks = f"tasks: {{t: {{data: {{path: {dataset.folder}}}, backbone: {{name: small_cnn}}}}}}"
    (tmp_path / "s.yaml").write_text(f"{text}\n{tasks}\nmethods: {{m: {{head: {{name: clm}}}}}}")
    with pytest.raises(InputError, match=message) as refusal:
        plan_sweep(tmp_path / "s.yaml")
    assert len(str(refusal.value)) < 500


@pytest.fixture
def model(tmp_path):
    write_images(tmp_path / "photos", ["a.png"])
    return next(FIXTURES.glob("format1*/**/model.json")).parent


def test_predict_overwrites_only_its_own_grades(tmp_path, cli, model):
    predict = ("predict", model, "photos", "--trust-code", "--out")
    assert [cli(*predict, "grades.csv")[0] for _ in range(2)] == [0, 0]
    joined = (tmp_path / "grades.csv").read_text().replace("\n", ",label\n")
    for name, text in (("labels.csv", "image,rank\n"), ("plan.json", "{}"), ("grades.csv", joined)):
        (tmp_path / name).write_text(text)
        assert cli(*predict, name)[0] == 2
        assert (tmp_path / name).read_text() == text


def test_predict_never_grades_a_contact_sheet(tmp_path, dataset, model):
    with pytest.raises(InputError, match="is a data set of shards"):
        ordbench.predict(model, dataset.folder, trust_code=True)
    shutil.copytree(dataset.folder, tmp_path / "photos/shards")
    assert len(ordbench.predict(model, tmp_path / "photos", trust_code=True)) == 1


def test_a_device_without_values_is_refused(model):
    with pytest.raises(InputError, match="--device meta cannot be used"):
        ordbench.load_model(model, "meta", trust_code=True)


@pytest.mark.parametrize("method", ["", "__init__", "predict"])
def test_a_models_missing_package_is_named(tmp_path, dataset, store, monkeypatch, cli, method):
    body = f"    def {method}(self, *a):\n        import extra_package\n"
    body += f"        return super().{method}(*a)"
    source = "from ordbench.heads.softmax import Softmax\nclass H(Softmax):\n"
    (tmp_path / "head.py").write_text(source + (body if method else "    import extra_package"))
    monkeypatch.setitem(sys.modules, "extra_package", os)
    run_in_process(write_sweep(tmp_path, dataset.folder, methods=only("head.py:H"), **QUICK), store)
    cli("export", "tiny", "model")
    monkeypatch.delitem(sys.modules, "extra_package")
    write_images(tmp_path, ["a.png"])
    status, _, errors = cli("predict", "model", "a.png", "--trust-code", "--out", "grades.csv")
    assert status == 2
    assert "extra_package" in errors


FULL_STORE = """
from pathlib import Path
from ordbench.bench.store import Store, leases
from ordbench.files import write_atomically
try:
    Path("small/filler").write_bytes(bytes(200_000))
except OSError:
    pass
claim = lambda: leases.claim(Store("small"), "t", "d")
for action in (claim, lambda: write_atomically(Path("small/x"), b"x")):
    try:
        action()
    except OSError as error:
        print(Path(error.filename).name, error.strerror)
print(len(list(Path("small/claims").iterdir())))
"""


@pytest.mark.slow
def test_a_full_disk_is_named_with_its_file_and_leaves_no_claims(tmp_path):
    unshare = [program("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"]).returncode:
        unavailable("mount namespaces cannot be made here")
    (tmp_path / "small").mkdir()
    script = 'mount -t tmpfs -o size=100k none small && "$@"'
    command = [*unshare, "sh", "-c", script, "sh", sys.executable, "-c", FULL_STORE]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    full = "No space left on device"
    assert done.stdout.splitlines() == [f"t-0.json {full}", f"x {full}", "0"]


def test_without_a_home_folder_the_cache_has_to_be_named(tmp_path, dataset, monkeypatch, cli):
    sweep = write_sweep(tmp_path, dataset.folder, **QUICK)
    for name in ("HOME", "XDG_CACHE_HOME", "ORDBENCH_CACHE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(os, "getuid", lambda: 54321)
    for flags, remedy in ((["--in-process"], "Set ORDBENCH_CACHE"), ([], "Set HOME")):
        status, _, errors = cli("run", sweep, *flags)
        assert status == 2
        assert remedy in errors
