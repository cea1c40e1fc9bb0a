"""`init`: from a folder of images to a fair sweep."""

import re
import shutil

import numpy as np
import pytest
import timm

import ordbench
from ordbench.backbones import repositories
from ordbench.backbones.repositories import RepositoryConfig
from ordbench.bench.planning.yaml_file import Document
from ordbench.bench.resources.gpus import Gpus
from ordbench.bench.starting import first_sweep
from ordbench.data.listing import Item, Listing
from ordbench.data.loading.batches import SplitImages
from ordbench.data.manifest import Dataset
from ordbench.data.options import ImportOptions
from tests.support import Recorder, write_images

FAMILIES = ["softmax", "clm", "gp", "cnnpor", "unimodal"]


def photos(folder, ranks=("0", "1", "2"), size=8):
    write_images(folder, [f"{rank}/{n}.png" for rank in ranks for n in range(12)], size)
    return folder


@pytest.mark.slow
def test_it_imports_and_writes_a_fair_sweep_with_its_cost(cli, tmp_path):
    source = photos(tmp_path / "my: #photos", ("none", "mild", "severe"))
    status, out, errors = cli("init", source, "--order", "none,mild,severe")
    assert (status, errors) == (0, "")
    sweep = Document.read(tmp_path / "sweep.yaml").content
    assert list(sweep["methods"]) == FAMILIES
    assert sweep.keys() == {
        *["name", "seeds", "search", "space", "train", "tasks", "methods", "report"]
    }
    assert sweep["tasks"]["my-photos"]["data"] == {"path": "shards/my-photos", "augment": "none"}
    assert len(Dataset.open(tmp_path / "shards/my-photos").manifest.folds) == 5
    assert "# 275 trials, which take about" in (tmp_path / "sweep.yaml").read_text()
    assert "Warning" not in out.partition("Wrote sweep.yaml")[2]
    assert out.endswith("ordbench run sweep.yaml\n")


def test_it_takes_a_data_set_as_it_is_and_warns_of_a_small_split(tmp_path, dataset):
    shards = shutil.copytree(dataset.folder, tmp_path / "007")
    preview = ordbench.init(shards, out=tmp_path / "sweeps/s.yaml", observer=(seen := Recorder()))
    assert preview.plan.name == "007"
    assert list(preview.plan.data) == [dataset.manifest.digest]
    assert "Importing with --folds 5 narrows them." in seen.notes[0]
    assert {path.name for path in tmp_path.iterdir()} == {"007", "sweeps"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--out", "mine.yaml"], "mine.yaml exists. Name another file with --out"),
        (["--size", "32"], "is imported already, so --size cannot apply"),
    ],
)
def test_it_overwrites_nothing_and_ignores_no_flag(cli, tmp_path, dataset, flags, message):
    (tmp_path / "mine.yaml").write_text("mine")
    status, _, errors = cli("init", dataset.folder, *flags)
    assert status == 2
    assert message in errors
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("images", "groups", "split", "flags", "folds"),
    [
        (4000, 4000, None, {}, 5),
        (6000, 3000, None, {}, None),
        (6000, 15, None, {}, 5),
        (400, 4, None, {}, 3),
        (400, 400, "test", {}, None),
        (400, 400, None, {"partitions": 3}, None),
    ],
)
def test_it_makes_folds_where_one_split_would_be_too_small(images, groups, split, flags, folds):
    pixels = np.zeros((8, 8), np.uint8)
    items = [Item(str(n), pixels, "0", str(n % groups), split) for n in range(images)]
    assert first_sweep.with_size_and_folds(ImportOptions(**flags), Listing(items)).folds == folds


@pytest.mark.parametrize(("gpus", "images", "side"), [(0, 9, 224), (0, 11, 112), (1, 11, 224)])
def test_large_images_shrink_to_suit_the_machine(monkeypatch, gpus, images, side):
    monkeypatch.setattr(first_sweep, "MOST_LARGE_IMAGES_ON_A_CPU", 10)
    monkeypatch.setattr(first_sweep, "gpus_here", lambda: Gpus(("NVIDIA A10G",) * gpus))
    listing = Listing([Item(str(n), np.zeros((300, 300), np.uint8), "0") for n in range(images)])
    assert first_sweep.with_size_and_folds(ImportOptions(), listing).size == side


@pytest.mark.slow
def test_short_trials_on_validation_choose_the_backbone(tmp_path, monkeypatch):
    create, load, loaded = timm.create_model, SplitImages.load, set()

    def recording(dataset, fold, split, *rest):
        loaded.add(split)
        return load(dataset, fold, split, *rest)

    monkeypatch.setattr(
        timm, "create_model", lambda _, __, **options: create("test_resnet", **options)
    )
    monkeypatch.setattr(RepositoryConfig, "pinned", lambda config: config)
    monkeypatch.setattr(repositories, "commit_of", lambda name: "0" * 40)
    monkeypatch.setattr(SplitImages, "load", recording)
    source = photos(tmp_path / "photos", size=66)
    ordbench.init(
        source, out=tmp_path / "s.yaml", test_share=0.2, val_share=0.3, observer=Recorder()
    )
    text = (tmp_path / "s.yaml").read_text()
    kappas = {title: float(k) for k, title in re.findall(r"kappa (\S+) for (.+) after", text)}
    assert list(kappas) == ["a frozen ImageNet ResNet-18", "maxpool_cnn from scratch"]
    assert f"The backbone is {max(kappas, key=kappas.get)}, which scored highest." in text
    assert loaded == {"train", "val"}
