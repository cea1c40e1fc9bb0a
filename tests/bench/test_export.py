import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import ordbench
from ordbench.bench.store import Result, Store
from ordbench.data.importing import import_dataset
from ordbench.data.listing import Item, Listing
from ordbench.data.options import ImportOptions
from ordbench.errors import InputError
from tests.support import DOC_FILES, FIXTURES, graded_pixels, run_in_process, write_sweep

RANKS = ("none", "=mild", "severe")
METHODS = {
    "gp": {"head": {"name": "gp"}, "data": {"augment": {"hflip": True, "crop": 7}}},
    "frozen": {"head": {"name": "clm"}, "backbone": {"frozen": True}},
    "uncached": {"head": {"name": "clm"}, "backbone": {"frozen": True}, "data": {"views": 0}},
    "regression": {"head": {"name": "regression"}},
    "own": {"head": {"name": "adjacent.py:Adjacent"}},
    "constant": {"head": {"name": "constant"}},
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """From oblong JPEG files, whose data set and plug-in are then no help to a model."""
    folder, rng, items = tmp_path_factory.mktemp("export"), np.random.default_rng(0), []
    (folder / "photos").mkdir()
    for n in range(150):
        Image.fromarray(graded_pixels(n % 3, rng, 40)[:25]).save(path := folder / f"photos/{n}.jpg")
        items.append(Item(str(path), path, RANKS[n % 3]))
    options = ImportOptions(order=RANKS, size=8, fit="pad")
    dataset = import_dataset(Listing(items, origin="a test"), folder / "shards", options)
    (folder / "adjacent.py").write_text(DOC_FILES["adjacent.py"])
    run_in_process(write_sweep(folder, dataset.folder, methods=METHODS), Store(folder / "store"))
    (folder / "adjacent.py").unlink()
    return folder


@pytest.fixture
def export(cli, trained):
    def call(*flags, store=trained / "store"):
        return cli("export", "tiny", "model", "--store", store, *flags)

    return call


@pytest.mark.parametrize("method", METHODS)
def test_it_repeats_the_stored_test_predictions_from_the_image_files(export, cli, trained, method):
    assert export("--method", method, "--seed", 1)[0] == 0
    flags = ["--trust-code"] * (method == "own")
    assert cli("predict", "model", trained / "photos", "--out", "grades.csv", *flags)[0] == 0
    stored = ordbench.load_predictions("tiny", trained / "store", method=method).query("seed == 1")
    everything = pd.read_csv("grades.csv").set_index("image")
    graded = everything.loc[stored.image]
    assert len(everything) == 150
    assert graded.predicted.tolist() == stored.predicted.tolist()
    assert graded["rank"].tolist() == [("none", "'=mild", "severe")[k] for k in stored.predicted]
    low, high = (everything[end].str.lstrip("'").map(RANKS.index) for end in ("lowest", "highest"))
    assert everything.predicted.between(low, high).all()
    for columns, undo in (("p_", np.log), ("score|variance", np.asarray)):
        ours, theirs = (frame.filter(regex=columns).to_numpy() for frame in (graded, stored))
        assert undo(ours) == pytest.approx(theirs, abs=1e-3)


@pytest.mark.parametrize("method", ["gp", "regression"])
def test_its_ensemble_and_intervals_are_the_reports(export, cli, trained, method, tmp_path):
    cli("report", "tiny", "--store", trained / "store", "--out", "report", "--no-figures")
    derived = pd.read_csv("report/derived.csv").set_index(["method", "variant", "metric"])["mean"]
    test = ordbench.load_predictions("tiny", trained / "store", method=method).query("seed == 0")

    def graded(*flags):
        shutil.rmtree(tmp_path / "model", ignore_errors=True)
        export("--method", method, *flags)
        frame = ordbench.load_model("model").predict(test.image)
        low, high = (frame[end].map(RANKS.index).to_numpy() for end in ("lowest", "highest"))
        return abs(frame.predicted - test["rank"].to_numpy()).mean(), (high - low + 1).mean()

    assert graded("--ensemble")[0] == pytest.approx(derived[method, "ensemble", "mae"])
    widths = [graded("--seed", seed)[1] for seed in (0, 1)]
    assert np.mean(widths) == pytest.approx(derived[method, "conformal", "width"], abs=0.05)


def test_validation_alone_chooses_the_method_and_its_seed(export, trained, tmp_path):
    store = Store(shutil.copytree(trained / "store", tmp_path / "store"))
    for placed in store.plan("tiny").placed():
        score = (placed.method == "frozen") / 2 + placed.trial.seed / 10
        scores = {"val": {"qwk": score}, "test": {"qwk": -score}}
        store.save(placed.trial.id, store.load(placed.trial.id, Result).model_copy(update=scores))
    assert "Exported frozen on grey to model: seed 1," in export(store=store.location)[1]
    assert str(tmp_path.parent) not in (tmp_path / "model/model.json").read_text()

    shutil.rmtree(tmp_path / "model")
    store.forget(placed.trial.id, Result)
    assert "constant still lacks runs" in export(store=store.location)[2]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--method pg", "unknown method 'pg'"),
        ("--seed 7", "Choose from: 0, 1"),
        ("--fold 1", "unknown fold"),
        ("--seed 0 --ensemble", "one of the two"),
        ("--coverage 90", "between 0 and 1"),
        ("--decoder mod", "Did you mean 'mode'"),
        ("--method regression --decoder mode", "needs probabilities"),
        ("--refer 3", "from 1 to 2"),
        ("--refer 0", "from 1 to 2"),
        ("--sensitivity 0.8", "needs --refer"),
        ("--refer 1 --sensitivity 90", "at most 1"),
        ("--device gpu", "--device gpu cannot be used"),
    ],
)
def test_a_wrong_flag_is_named_and_nothing_is_written(export, tmp_path, flags, message):
    status, _, errors = export(*flags.split())
    assert message in errors
    assert list(tmp_path.iterdir()) == []
    assert status == 2


def test_a_model_keeps_its_scale_and_page_unless_they_are_overridden(export, tmp_path):
    export("--method", "own")
    card = json.loads((tmp_path / "model/model.json").read_text())
    card["framing"] |= {"bits": 16, "bits_are_found": True, "page": 2}
    (tmp_path / "model/model.json").write_text(json.dumps(card))
    levels = np.random.default_rng(0).integers(0, 16, (8, 8), np.uint8)
    pages = [
        Image.fromarray(page.astype(np.uint16)) for page in (0 * levels, 257 * levels.astype(int))
    ]
    pages[0].save(tmp_path / "x.tif", save_all=True, append_images=pages[1:])

    def graded(image, **flags):
        frame = ordbench.predict(tmp_path / "model", [image], trust_code=True, **flags)
        return frame.drop(columns="image").to_dict()

    assert graded(tmp_path / "x.tif") == graded(levels)
    assert graded(tmp_path / "x.tif", bits=12) == graded(
        np.rint(257.0 * levels * 255 / 4095).astype(np.uint8)
    )
    assert graded(tmp_path / "x.tif", page=1) == graded(0 * levels)


def test_bad_images_and_models_are_named_and_nothing_is_overwritten(export, cli, trained, tmp_path):
    export("--method", "own")
    assert "is no empty folder" in export()[2]
    (tmp_path / "cut.jpg").write_bytes((good := trained / "photos/0.jpg").read_bytes()[:300])
    command = ["predict", "model", good, "cut.jpg", "--out", "out.csv"]
    assert "--trust-code" in cli(*command)[2]
    assert "cut.jpg cannot be read" in cli(*command, "--trust-code")[2]
    assert "no record of writing" in cli(*command, "--out", "cut.jpg")[2]
    assert "--device gpu" in cli(*command, "--trust-code", "--device", "gpu")[2]
    assert not (tmp_path / "out.csv").exists()
    assert cli(*command, "--trust-code", "--skip-bad")[1].startswith("Graded 1 image")

    weights = next(tmp_path.glob("model/*.safetensors"))
    weights.write_bytes(weights.read_bytes()[:-1] + b"!")
    with pytest.raises(InputError, match=f"{weights.name} is missing or damaged"):
        ordbench.load_model("model", trust_code=True)


def test_a_model_of_format_1_grades_files_pillow_images_and_arrays_as_it_did(tmp_path):
    model = ordbench.load_model(FIXTURES / "format1-model")
    expected = json.loads((FIXTURES / "format1-model/expected.json").read_text())
    pixels = np.arange(192, dtype=np.uint8).reshape(8, 8, 3)
    (image := Image.fromarray(pixels)).save(tmp_path / "a.png")
    for given in (pixels, pixels[None], image, tmp_path / "a.png", [str(tmp_path)]):
        (row,) = model.predict(given).drop(columns=["image", "likeliest"]).to_dict("records")
        assert row.pop("unfamiliar") is None
        assert row == pytest.approx(expected, abs=1e-4)


def test_nothing_is_chosen_where_no_run_has_a_validation_score(export, trained, tmp_path):
    store = Store(shutil.copytree(trained / "store", tmp_path / "copy"))
    for trial in store.plan("tiny").by_id():
        store.save(trial, store.load(trial, Result).model_copy(update={"val": {"qwk": None}}))
    assert "Give --method" in export(store=store.location)[2]
    assert "Give --seed or --ensemble" in export("--method", "gp", store=store.location)[2]
    assert export("--method", "gp", "--seed", 0, store=store.location)[0] == 0


def test_a_stack_is_refused_but_by_a_released_model_which_grades_its_first_page(export, tmp_path):
    export("--method", "own")
    pages = [Image.new("RGB", (8, 8), (level,) * 3) for level in (30, 220)]
    pages[0].save(stack := tmp_path / "x.tif", save_all=True, append_images=pages[1:])
    with pytest.raises(InputError, match=r"stack of 2 pages.*--page"):
        ordbench.predict(tmp_path / "model", stack, trust_code=True)
    released = ordbench.load_model(FIXTURES / "format1-model")
    with pytest.warns(UserWarning, match="only the first page"):
        grades = released.predict([stack, pages[0]])
    assert grades.p_0[0] == grades.p_0[1]


def test_a_released_model_leaves_the_column_unfamiliar_empty(cli, tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "black.png")
    _, _, errors = cli("predict", FIXTURES / "format2/model", "black.png", "--out", "grades.csv")
    assert pd.read_csv("grades.csv", keep_default_na=False).unfamiliar.tolist() == [""]
    assert errors == ""


@pytest.mark.parametrize("method", ["gp", "frozen"])
def test_unfamiliar_images_get_the_whole_scale_and_are_referred(export, cli, trained, method):
    export("--method", method, "--refer", 2)
    rng = np.random.default_rng(1)
    model = ordbench.load_model("model")
    alike = model.predict([graded_pixels(n % 3, rng, 40)[:25] for n in range(90)])
    assert alike.unfamiliar.mean() <= 0.1
    assert not alike.refer.all()

    blanks = [np.full((8, 8), level, np.uint8) for level in (0, 128, 255)]
    strange = model.predict([*blanks, *rng.integers(256, size=(9, 8, 8, 3), dtype=np.uint8)])
    assert strange.unfamiliar.all()
    assert strange.refer.all()
    assert {*zip(strange.lowest, strange.highest, strict=True)} == {("none", "severe")}

    Image.fromarray(blanks[0]).save("black.png")
    assert (
        "1 image unlike the training" in cli("predict", "model", "black.png", "--out", "a.csv")[2]
    )


def test_another_decoder_changes_the_ranks_and_not_the_run(export, trained, tmp_path):
    kappa = ordbench.export("tiny", "kappa", trained / "store", method="frozen", decoder="kappa")
    mode = ordbench.export("tiny", "mode", trained / "store", method="frozen", decoder="mode")
    assert mode.members == kappa.members
    by_kappa, by_mode = (ordbench.predict(name, trained / "photos") for name in ("kappa", "mode"))
    assert by_mode["rank"].equals(by_mode.likeliest)
    assert by_kappa.likeliest.equals(by_mode.likeliest)
    assert not by_kappa["rank"].equals(by_kappa.likeliest)


def test_the_readme_gives_the_reports_test_score_and_keeps_names_as_text(export, trained, tmp_path):
    store = Store(shutil.copytree(trained / "store", tmp_path / "store"))
    plan = tmp_path / "store/sweeps/tiny/plan.json"
    plan.write_text(re.sub('("method"|"baseline"): "gp"', r'\1: "<b>[gp](x)"', plan.read_text()))
    export("--method", "<b>[gp](x)", "--seed", 1, store=store.location)
    page = (tmp_path / "model/README.md").read_text()
    (kappa,) = (
        ordbench.load_runs("tiny", trained / "store").query("method == 'gp' and seed == 1").test_qwk
    )
    assert page.startswith(r"# &lt;b&gt;\[gp\](x) on grey")
    assert f"| {kappa:.3f} |" in page
    assert "variance is no measure of doubt" in page


MARKING = """
from pathlib import Path
from ordbench.backbones.small_cnn import SmallCNN
from ordbench.heads.softmax import Softmax

def mark(name):
    Path(name).touch()

class Net(SmallCNN):
    def forward(self, images):
        mark("backbone-ran")
        return super().forward(images)

class Mine(Softmax):
    def __init__(self, *arguments):
        mark("head-ran")
        super().__init__(*arguments)
"""


def test_a_stores_code_runs_at_export_only_with_trust(cli, dataset, tmp_path):
    (tmp_path / "marking.py").write_text(MARKING)
    method = {"head": {"name": "marking.py:Mine"}, "backbone": {"name": "marking.py:Net"}}
    sweep = write_sweep(tmp_path, dataset.folder, seeds=[0], methods={"mine": method})
    run_in_process(sweep, Store("store"))

    def exported(source, out, *flags):
        for marker in tmp_path.glob("*-ran"):
            marker.unlink()
        status, _, errors = cli("export", source, out, "--store", "store", *flags)
        return (
            status,
            sorted(marker.name for marker in tmp_path.glob("*-ran")),
            "--trust-code" in errors,
        )

    assert exported("tiny", "unasked") == (0, [], True)
    assert exported("tiny", "trusted", "--trust-code") == (0, ["backbone-ran"], False)
    assert exported(sweep, "by-file") == (0, ["backbone-ran", "head-ran"], False)
    red = np.random.default_rng(0).integers(1, (256, 2, 2), size=(8, 8, 3), dtype=np.uint8)
    assert ordbench.load_model("unasked", trust_code=True).predict(red).unfamiliar.all()
