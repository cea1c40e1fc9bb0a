"""The audit finds near copies and other leakage that ids do not show."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from ordbench.data.building.near_copies import Thumbnails
from ordbench.data.importing import import_dataset
from ordbench.data.listing import Item, Listing
from ordbench.data.options import ImportOptions
from ordbench.errors import InputError

ALLOWED = ImportOptions(allow_leakage=True)


def scans(patients, slices, noise, seed=0):
    """Each patient has a smooth pattern and a random rank. No item names its patient."""
    rng = np.random.default_rng(seed)
    items = []
    for patient in range(patients):
        coarse = Image.fromarray(rng.integers(40, 216, (6, 6), np.uint8))
        pattern = np.asarray(coarse.resize((24, 24), Image.Resampling.BICUBIC))
        for number in range(slices):
            pixels = (pattern + rng.normal(0, noise, (24, 24))).clip(0, 255).astype(np.uint8)
            items.append(Item(f"{patient}-{number}", pixels, str(patient % 3)))
    return items


@settings(max_examples=5)
@given(st.integers(0, 99), st.sampled_from([{}, {"folds": 3}, {"partitions": 2}]))
def test_near_copies_stay_on_one_side_of_a_split_that_is_made(tmp_path_factory, seed, protocol):
    out = tmp_path_factory.mktemp("near") / "out"
    dataset = import_dataset(
        Listing(scans(30, 3, 1, seed)), out, ImportOptions(seed=seed, **protocol)
    )
    index, audit = dataset.index(), dataset.manifest.audit
    patients = [image.partition("-")[0] for image in index.images]
    for splits in index.splits:
        assert len(set(zip(patients, splits, strict=True))) == 30
    assert [len(copies.images) for copies in audit.near_copies] == [3] * 30
    assert audit.suspected_leakage == ()


def test_a_copy_in_another_given_fold_is_unused_while_its_twin_is_tested(tmp_path):
    items = [replace(i, fold=str(n // 20)) for n, i in enumerate(scans(60, 1, 1))]
    twin = replace(items[0], image="twin", fold="1")
    index = import_dataset(Listing([*items, twin]), tmp_path / "out").index()
    row = list(index.images).index("twin")
    assert [splits[row] for splits in index.splits[:2]] == ["unused", "test"]
    assert [len(index.rows(fold, "test")) for fold in range(3)] == [20, 21, 20]


def test_near_copies_of_given_test_images_leave_training_unless_allowed(tmp_path):
    items = [
        replace(i, split="test" if i.image in ("0-1", "1-1") else "train") for i in scans(30, 2, 1)
    ]
    clean = import_dataset(Listing(items), tmp_path / "clean")
    assert {item.image for item in items} - set(clean.index().images) == {"0-0", "1-0"}
    assert sum(clean.manifest.folds[0].counts["test"]) == 2
    assert clean.manifest.warnings[0].startswith("Took 2 images out of training")
    assert clean.manifest.audit.suspected_leakage == ()
    manifest = import_dataset(Listing(items), tmp_path / "out", ALLOWED).manifest
    assert manifest.audit.suspected_leakage[0].startswith("Found 2 test images with a copy or near")
    assert manifest.audit.suspected_leakage[0] in manifest.warnings
    assert "suspects leakage" in manifest.note


def test_slices_of_unnamed_patients_are_refused_until_the_patients_are_named(tmp_path, cli):
    items = scans(30, 8, 15)
    with pytest.raises(InputError, match=r"--group-col or --group-pattern.*--allow-leakage"):
        import_dataset(Listing(items), tmp_path / "a")
    import_dataset(Listing(items), tmp_path / "a", ALLOWED)
    (suspicion,) = json.loads(cli("inspect", "a", "--json")[1])["audit"]["suspected_leakage"]
    assert "right rank for 100% of 72 held-out images" in suspicion
    import_dataset(Listing([replace(i, group=i.image[:-2]) for i in items]), tmp_path / "b")
    assert json.loads(cli("inspect", "b", "--json")[1])["audit"]["suspected_leakage"] == []


def test_one_very_common_rank_is_no_sign_of_leakage(tmp_path):
    items = [replace(item, label=str(int(n < 4))) for n, item in enumerate(scans(200, 1, 5))]
    assert import_dataset(Listing(items), tmp_path / "out").manifest.audit.suspected_leakage == ()


def test_ranks_whose_images_all_look_alike_are_still_split_by_rank(tmp_path):
    manifest = import_dataset(Listing(scans(3, 20, 1)), tmp_path / "out", ALLOWED).manifest
    assert manifest.folds[0].counts["test"] == (4, 4, 4)
    assert manifest.audit.suspected_leakage


@pytest.mark.parametrize("noise", [1, 2.8])
def test_comparing_blocks_finds_what_comparing_all_pairs_does(noise):
    pixels = np.array([item.source for item in scans(2000, 2, noise)]).reshape(4000, -1)
    found = Thumbnails([row.tobytes() for row in pixels]).near_copies()
    correlations = np.corrcoef(pixels - pixels.mean(0))[range(0, 4000, 2), range(1, 4000, 2)]
    are_joined = found[::2] == found[1::2]
    assert are_joined[correlations > 0.991].all()
    assert len(set(found)) == 4000 - are_joined.sum()
    assert are_joined.sum() > 1000
