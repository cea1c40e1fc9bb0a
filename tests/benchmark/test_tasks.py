"""`benchmark prepare`, on small made-up copies of the owners' layouts and on a local server."""

import hashlib
import itertools
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import ordbench
from ordbench import remote
from ordbench.benchmark import fingerprints
from ordbench.benchmark.tasks import TASKS
from ordbench.data.building import splits
from ordbench.errors import InputError
from tests.servers import http_server
from tests.support import ROOT, Recorder

FGNET = {
    f"FGNET/images/{person:03d}A{age}.JPG": (rank, f"{person:03d}")
    for person in range(1, 8)
    for age, rank in {"02": "0-2", "03": "3-10", "39a": "24-39", "40": "40+"}.items()
}
KINDS = {"normal_columnar": "normal", "normal_superficiel": "normal", "severe_dysplastic": "severe"}
LAYOUTS = {
    "fgnet": FGNET,
    "knee": {
        f"KneeXrayData/ClsKLData/kneeKL224/{split}/{n % 5}/90{number}{n}{side}.png": (
            str(n % 5),
            f"90{number}{n}",
        )
        for number, split in enumerate(["train", "val", "test"])
        for n, side in itertools.product(range(4), "LR")
    },
    "blood": {
        f"PBC_dataset_normal_DIB/{name}_{n}.jpg": (rank, None)
        for name, rank in {
            "ig/MY": "myelocyte",
            "ig/MMY": "metamyelocyte",
            "neutrophil/SNE": "segmented",
        }.items()
        for n in range(8)
    },
    "herlev": {
        f"smear2005/New database pictures/{kind}/14{n}-15{n}-001.BMP": (rank, f"14{n}")
        for kind, rank in KINDS.items()
        for n in range(7)
    },
    "utkface": {
        f"UTKFace/{age}_{n}_0_2017{n}{end}": (str(age), None)
        for age, end in {21: ".jpg.chip.jpg", 40: " .jpg.chip.jpg", 60: "jpg.chip.jpg"}.items()
        for n in range(8)
    },
    "pointing": {
        f"Person{n:02d}/person{n:02d}1{k:02d}-30{pan:+d}.jpg": (str(pan), f"{n:02d}")
        for n in range(1, 8)
        for k, pan in enumerate([-90, 0, 45])
    },
    "historical": {
        f"HistoricalColor-ECCV2012/data/imgs/decade_database/{decade}/{n}.jpg": (decade, None)
        for decade in ("1930s", "1970s")
        for n in range(10)
    },
}
"""Each task's paths, with the rank and the group that they stand for."""
NO_PART = [
    "KneeXrayData/ClsKLData/kneeKL224/auto_test/0/9003175L.png",
    "KneeXrayData/ClsKLData/kneeKL299/train/0/9000L.png",
    "PBC_dataset_normal_DIB/ig/IG_1.jpg",
    "PBC_dataset_normal_DIB/neutrophil/.DS_169665.jpg",
    "__MACOSX/PBC_dataset_normal_DIB/ig/MY_1.jpg",
    "smear2005/New database pictures/severe_dysplastic/140-150-001-d.bmp",
    "UTKFace/20_0_0_2017.jpg.chip.jpg",
    "UTKFace/121_0_0_2017.jpg.chip.jpg",
    "Front/personne01146+0+0.jpg",
]


def write(folder, paths):
    rng = np.random.default_rng(0)
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(12, 12, 3), dtype=np.uint8)).save(
            folder / path, "PNG"
        )
    return folder


def prepare(task, source, data, **options):
    (prepared,) = ordbench.benchmark_prepare(
        task, from_=source, data=data, observer=Recorder(), **{"size": 16} | options
    )
    return prepared


def labels(prepared):
    index, manifest = prepared.dataset.index(), prepared.dataset.manifest
    groups = index.groups if manifest.grouped else [None] * len(index.groups)
    return sorted(zip((manifest.ranks[rank] for rank in index.ranks), groups, strict=True), key=str)


@pytest.mark.parametrize("task", LAYOUTS)
def test_a_task_reads_its_owners_layout_and_nothing_else(tmp_path, task):
    prepared = prepare(task, write(tmp_path / "in", [*LAYOUTS[task], *NO_PART]), tmp_path / "out")
    assert labels(prepared) == sorted(LAYOUTS[task].values(), key=str)
    assert prepared.dataset.manifest.ranks == tuple(TASKS[task].ranks)
    assert not prepared.is_published


def test_elpv_has_its_likelihoods_as_ranks_and_its_modules_as_groups(tmp_path):
    cells = {1: "1.0", 60: "0.0", 61: "0.3333333333333333", 1561: "0.6666666666666666"}
    cells |= {1614: "0.0", 1615: "1.0", 2000: "0.0", 2200: "0.0", 2624: "1.0"}
    names = {f"images/cell{cell:04d}.png": value for cell, value in cells.items()}
    folder = write(tmp_path / "in/src/elpv_dataset/data", names)
    (folder / "labels.csv").write_text("".join(f"{n}  {v}   mono\r\n" for n, v in names.items()))
    found = labels(prepare("elpv", tmp_path / "in", tmp_path / "out"))
    assert {("1", "m00"), ("0", "m00"), ("1/3", "m01"), ("2/3", "m26"), ("1", "m43")} < {*found}
    assert {("0", "m26"), ("1", "m27")} < {*found}
    (folder / "labels.csv").write_text("image,rank\n")
    with pytest.raises(InputError, match=r"labels\.csv, line 1: expected a row such as"):
        prepare("elpv", tmp_path / "in", tmp_path / "other")


def test_aptos_is_read_from_its_table(tmp_path):
    folder = write(tmp_path / "in", [f"train_images/0{n}e2.png" for n in range(20)])
    rows = "".join(f"0{n}e2,{n % 2 * 4}\n" for n in range(20))
    (folder / "train.csv").write_text(f"id_code,diagnosis\n{rows}")
    assert (
        labels(prepare("aptos", folder, tmp_path / "out"))
        == [("0", None)] * 10 + [("4", None)] * 10
    )


def test_the_official_retinamnist_is_the_published_one(tmp_path):
    if not (source := ROOT.parent / "shared/data/retinamnist.npz").is_file():
        pytest.skip("RetinaMNIST is not here")
    prepared = prepare("retina", source, tmp_path)
    assert "these are the published files and splits" in prepared.summary()
    assert prepared.dataset.manifest.size == (28, 28)


@pytest.mark.parametrize("task", sorted(TASKS.keys() - {"historical"}))
def test_a_tasks_pinned_splits_are_of_its_version_and_test_each_image_at_most_once(task):
    pinned = fingerprints.published(task)
    assert pinned.version == TASKS[task].version
    assert len(pinned.splits) == (TASKS[task].protocol.folds or 1)
    assert {len(letters) for letters in pinned.splits} == {pinned.images}
    assert max(letters.count("t") for letters in zip(*pinned.splits, strict=True)) == 1


@pytest.fixture
def pinned(tmp_path, monkeypatch):
    """A made-up copy of FG-NET, as the published one."""
    monkeypatch.setattr(fingerprints, "PINNED", tmp_path)
    first = prepare("fgnet", write(tmp_path / "in", FGNET), tmp_path / "first")
    (tmp_path / "fgnet.json").write_bytes(first.identity.to_bytes())
    return first


@pytest.mark.parametrize("packing", ["zip", "gztar", "inner folder"])
def test_the_fingerprint_depends_on_no_packing_size_or_way_of_splitting(
    tmp_path, monkeypatch, pinned, packing
):
    source = tmp_path / "in/FGNET/images"
    if packing != "inner folder":
        source = shutil.make_archive(tmp_path / "packed", packing, tmp_path / "in")
    monkeypatch.delattr(splits, "stratified_sides")
    again = prepare("fgnet", source, tmp_path / "again", size=24)
    assert again.is_published
    assert again.dataset.folder.name == "fgnet_24"
    np.testing.assert_equal(again.dataset.index().splits, pinned.dataset.index().splits)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes() + b"\0"), "some images have other bytes"),
        (lambda path: path.unlink(), "there are 27 images in place of 28"),
        (lambda path: path.rename(path.with_stem("001A12")), "other names, ranks or groups"),
    ],
)
def test_other_files_are_not_the_published_ones_and_replace_nothing_unasked(
    tmp_path, pinned, change, message
):
    change(tmp_path / "in" / next(iter(FGNET)))
    with pytest.raises(InputError, match=r"was prepared from other files. Give --overwrite"):
        prepare("fgnet", tmp_path / "in", tmp_path / "first")
    other = prepare("fgnet", tmp_path / "in", tmp_path / "first", overwrite=True)
    assert not other.is_published
    assert message in other.summary()


@pytest.fixture
def served(tmp_path, monkeypatch, cold_cache):
    """Serves a made-up FGNET.zip as the official file, and gives the list of its next faults."""
    folder = tmp_path / "served"
    shutil.make_archive(folder / "FGNET", "zip", write(tmp_path / "in", FGNET))
    checksum = hashlib.sha256((folder / "FGNET.zip").read_bytes()).hexdigest()
    download = replace(TASKS["fgnet"].download, checksum=f"sha256:{checksum}")
    monkeypatch.setitem(TASKS, "fgnet", replace(TASKS["fgnet"], download=download))
    monkeypatch.setattr(remote, "PAUSES", (0, 0))
    faults = []
    with http_server(folder, {"FGNET.zip": faults}) as url:
        monkeypatch.setenv("ORDBENCH_MIRROR", url)
        yield faults


PREPARE = ["benchmark", "prepare", "fgnet", "--data", "data"]


def test_a_download_outlasts_broken_transfers_and_is_not_repeated(cli, served, tmp_path):
    served += [503, "cut"]
    status, output, _ = cli(*PREPARE)
    assert status == 0
    assert "not the published files, as there are 28 images in place of 1,002" in " ".join(
        output.split()
    )
    served += [404] * 9
    assert cli(*PREPARE)[0] == 0
    assert cli(*PREPARE, "--overwrite")[0] == 0
    assert len(served) == 9


@pytest.mark.parametrize(
    ("faults", "status", "message"),
    [
        (["short"], 2, "has the SHA256 checksum"),
        (["cut"] * 9, 1, "could not be reached"),
        ([404] * 9, 2, "does not exist. Check ORDBENCH_MIRROR"),
    ],
)
def test_a_failed_download_leaves_nothing_and_says_what_to_fetch(
    cli, served, tmp_path, cold_cache, faults, status, message
):
    served += faults
    found, _, errors = cli(*PREPARE)
    assert found == status
    assert message in errors
    assert "Or fetch FGNET.zip from" in errors
    assert not (tmp_path / "data").exists()
    assert list((cold_cache / "downloads").iterdir()) == []


def test_a_task_without_a_download_says_what_to_fetch_before_any_other_starts(cli, served):
    status, output, errors = cli(*PREPARE, "aptos")
    assert (status, output) == (2, "")
    assert "kaggle.com" in errors
    assert "--from" in errors


def test_wrong_input_is_refused_by_its_cause(tmp_path):
    source = write(tmp_path / "in", FGNET)
    with pytest.raises(InputError, match=r"unknown task 'fgent'. Did you mean 'fgnet'"):
        prepare("fgent", source, tmp_path / "out")
    with pytest.raises(InputError, match="holds nothing of blood, such as neutrophil/"):
        prepare("blood", source, tmp_path / "out")
    (tmp_path / "fgnet_16.json").write_text("{}")
    with pytest.raises(InputError, match="was not written by ordbench"):
        prepare("fgnet", source, tmp_path, overwrite=True)
    shutil.copytree(source / "FGNET", source / "copy")
    with pytest.raises(InputError, match="are the same image of the task"):
        prepare("fgnet", source, tmp_path / "out")
