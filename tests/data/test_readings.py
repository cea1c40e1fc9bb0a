"""A source is read in its only way, or refused with flags that work. Patients stay together."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ordbench.data.importers import list_source
from ordbench.data.importers.grouping import with_likely_groups
from ordbench.data.listing import Item, Listing
from ordbench.errors import InputError
from tests.data.importing import held_out, per_rank, warned, write_table
from tests.support import advised, write_images


def readings(shard, *source, match=None, **flags):
    """Imports in each way that the refusal offers, and yields the data sets."""
    with pytest.raises(InputError, match=match) as refusal:
        shard(*source, **flags)
    return (shard(*source, **flags | more) for more in advised(refusal.value))


def groups(dataset):
    return len(set(dataset.index().groups))


def test_batch_folders_are_no_ranks(shard):
    assert per_rank(shard("usual", "batch-folders-as-ranks")) == [4, 3, 3, 2]
    with pytest.raises(InputError, match="--label-col"):
        shard("worded", "batch-folders-as-ranks")
    worded = shard("worded", "batch-folders-as-ranks", label_col="lesion grade")
    assert worded.manifest.folds[0].counts["test"] == (1, 1, 1, 0)


def test_patient_folders_are_no_ranks(shard):
    assert groups(shard("subjects", "patient-folders-other-word")) == 4
    outer, inner = (per_rank(d) for d in readings(shard, "numbers", "patient-folders-other-word"))
    assert outer == [3] * 4
    assert inner == [4] * 3
    assert groups(shard("numbers", "patient-folders-other-word", rank_level=2)) == 4


@pytest.mark.parametrize("name", ["case_{}", "Base{}", "10{:02}"])
def test_patients_or_batches_alone_give_no_labels(shard, tmp_path, name):
    write_images(tmp_path / "in", [f"{name.format(n % 12)}/{n}.png" for n in range(48)])
    (forced,) = readings(shard, match="look like patients or batches")
    assert per_rank(forced) == [4] * 12


def test_a_table_that_is_not_understood_keeps_the_folders_from_winning(shard, tmp_path):
    rows = [(f"{n}.png", n % 2) for n in range(12)]
    write_images(tmp_path / "in", [f"{n // 4}/{n}.png" for n in range(12)])
    write_table(tmp_path / "in/sheet.csv", rows, "image,retinopathy")
    assert [per_rank(d) for d in readings(shard, match="sheet.csv")] == [[6, 6], [4, 4, 4]]


def test_a_table_beside_rank_folders_gives_patients_and_splits(shard, tmp_path):
    rows = [(f"{n}.png", f"p{n // 2}", "test" if n > 7 else "train") for n in range(12)]
    write_images(tmp_path / "in", [f"{n % 3}/{n}.png" for n in range(12)])
    write_table(tmp_path / "in/about.csv", rows, "image,patient,usage")
    dataset = shard()
    assert groups(dataset) == 6
    assert held_out(dataset) == ["0/9.png", "1/10.png", "2/11.png", "2/8.png"]


def test_lists_of_names_give_the_splits(shard, twelve, tmp_path):
    write_table(tmp_path / "in/labels.csv", twelve)
    (tmp_path / "in/train.txt").write_text("\n".join(name for name, _ in twelve[3:]))
    (tmp_path / "in/test.txt").write_text("\n".join(name for name, _ in twelve[:3]))
    assert held_out(shard()) == ["im0.png", "im1.png", "im2.png"]


def test_a_further_label_table_is_not_passed_over(shard, twelve, tmp_path):
    write_table(tmp_path / "in/labels.csv", twelve[:9])
    write_table(tmp_path / "in/test_labels.csv", twelve[9:])
    with pytest.raises(InputError, match="3 further images") as refusal:
        shard()
    alone, both = advised(refusal.value)
    assert per_rank(shard(**alone)) == [3, 3, 3]
    assert held_out(next(readings(shard, **both))) == ["im10.png", "im11.png", "im9.png"]


def test_tables_give_their_splits_or_are_refused(shard):
    lettered = shard("lettered", "split-of-table-unread")
    assert [name[-6:-4] for name in held_out(lettered)] == ["50", "51", "52", "53"]
    for flags in ({}, {"labels": ["crossval.csv", "holdout.csv"]}):
        given, anew = map(held_out, readings(shard, "words", "split-of-table-unread", **flags))
        assert [name[-6:-4] for name in given] == ["50", "51", "52", "53"]
        assert len(anew) == 3


@pytest.mark.parametrize("names", [("learn", "eval"), ("train", "unseen")])
def test_folders_that_may_be_splits_are_refused(shard, tmp_path, names):
    write_images(tmp_path / "in", [f"{names[n > 11]}/{n % 3}/{n}.png" for n in range(15)])
    given, *others = map(held_out, readings(shard, match="may be splits"))
    assert given == [f"{names[1]}/{n % 3}/{n}.png" for n in (12, 13, 14)]
    assert given not in others


def test_two_words_above_numbers_may_be_ranks_or_splits(shard, tmp_path):
    write_images(tmp_path / "in", [f"{'ab'[n > 11]}/{n % 3}/{n}.png" for n in range(15)])
    with pytest.raises(InputError, match="several levels") as refusal:
        shard()
    outer, given, anew = advised(refusal.value)
    assert per_rank(shard(order="a,b", **outer)) == [12, 3]
    assert held_out(shard(**given)) == ["b/0/12.png", "b/1/13.png", "b/2/14.png"]
    assert per_rank(shard(**anew)) == [5, 5, 5]


@pytest.mark.parametrize(
    ("column", "cells"), [("is_test", (0, 1)), ("cv_split", ("A", "B")), ("use", ("train", "eval"))]
)
def test_cells_that_may_be_splits_are_refused(shard, twelve, tmp_path, column, cells):
    rows = [(*row, cells[n < 3]) for n, row in enumerate(twelve)]
    write_table(tmp_path / "in/labels.csv", rows, f"image,label,{column}")
    given, _ = map(held_out, readings(shard))
    assert given == ["im0.png", "im1.png", "im2.png"]


@pytest.mark.parametrize("path", ["{r}/{s}_{n}.png", "{s}/{s}/{r}/{n}.png", "a/{r}/{s}/{n}.png"])
def test_a_split_is_found_anywhere_in_the_path(shard, tmp_path, path):
    names = [path.format(r=n % 3, s="test" if n < 3 else "train", n=n) for n in range(12)]
    write_images(tmp_path / "in", names)
    dataset = shard()
    assert per_rank(dataset) == [4, 4, 4]
    assert ["test" in name for name in held_out(dataset)] == [True] * 3


def test_fold_folders_are_the_folds(shard, tmp_path):
    write_images(tmp_path / "in", [f"fold_{n // 6}/{n % 3}/{n}.png" for n in range(18)])
    assert {name[:6] for name in held_out(shard())} == {"fold_0"}


def test_a_test_split_without_rank_folders_needs_its_table(shard, tmp_path):
    names = [f"train/{n % 3}/{n}.png" for n in range(12)] + [f"test/t{n}.png" for n in range(3)]
    write_images(tmp_path / "in", names)
    assert [per_rank(d) for d in readings(shard, match="no rank folders")] == [[4, 4, 4]]
    write_table(tmp_path / "in/solution.csv", [(f"t{n}.png", n) for n in range(3)])
    assert per_rank(shard()) == [5, 5, 5]
    assert held_out(shard()) == names[12:]


@settings(max_examples=30)
@given(
    st.sampled_from(["{p}_{s}", "{p}{s}", "{s}-{p}", "P{p} {s} {s}", "{p}/{s}", "{s}/{p}"]),
    st.sampled_from([("left", "right"), ("L", "R"), ("OD", "OS")]),
    st.sets(st.integers(0, 9999), min_size=3, max_size=30),
)
def test_both_sides_of_a_patient_are_one_group(name, sides, patients):
    patient_of = {f"{name.format(p=p, s=s)}.png": p for p in patients for s in sides}
    items = with_likely_groups(Listing([Item(i, np.zeros(0), "0") for i in patient_of])).items
    assert len({item.group for item in items}) == len(patients)
    assert len({(item.group, patient_of[item.image]) for item in items}) == len(patients)


@pytest.mark.parametrize("column", ["case_id", "StudyInstanceUID", "Patient No", "tree_id"])
def test_a_column_that_may_name_patients_is_used_and_said(shard, twelve, tmp_path, column):
    rows = [(*row, f"c{n // 2}") for n, row in enumerate(twelve)]
    write_table(tmp_path / "in/labels.csv", rows, f"image,label,{column}")
    assert f"6 groups, by the column {column!r}" in warned(shard())
    assert not shard(no_groups=True).manifest.grouped


def test_slices_that_name_their_patient_are_one_group(shard, tmp_path):
    write_images(tmp_path / "in", [f"{n % 3}/patient{n // 2}_slice{n % 2}.png" for n in range(12)])
    assert groups(shard()) == 6


@pytest.mark.parametrize("column", ["ID", "who"])
def test_a_table_may_grade_folders_under_any_name(shard, tmp_path, column):
    write_images(tmp_path / "in", [f"{n // 2}/{'ab'[n % 2]}.png" for n in range(12)])
    write_table(tmp_path / "in/x.csv", [(n, n % 3) for n in range(6)], f"{column},grade")
    assert per_rank(shard()) == [4, 4, 4]
    assert groups(shard()) == 6


def test_a_list_of_the_classes_is_no_label_table(shard, tmp_path):
    write_images(tmp_path / "in", [f"{n % 3}/im{n}.png" for n in range(12)])
    write_table(tmp_path / "in/classes.csv", enumerate(["none", "mild", "bad"]), "id,class")
    assert shard().manifest.origin == "rank folders"


def test_each_rater_may_have_a_table(shard, twelve, tmp_path):
    for rater in range(3):
        rows = [(image, grade if rater else 2 - grade // 2) for image, grade in twelve]
        write_table(tmp_path / f"in/rater{rater}.csv", rows)
    assert [per_rank(d) for d in readings(shard)] == [[4, 8], *[[4, 4, 4]] * 3]


def test_dicom_files_of_one_patient_are_one_group(shard):
    dataset = shard("scans", "dicom-patient-id")
    assert dataset.manifest.folds[0].groups == {"train": 8, "val": 1, "test": 3}


@pytest.mark.parametrize("folder", ["{r}/{p}", "{r}/patient{p}", "site{r}/grade_{r}/{p}"])
def test_folders_inside_the_ranks_are_groups(tmp_path, folder):
    write_images(tmp_path, [f"{folder.format(r=n % 3, p=100 + n % 6)}/{n}.png" for n in range(12)])
    items = list_source(tmp_path).items
    assert len({item.label for item in items}) == 3
    assert len({item.group for item in items}) == 6


def test_a_data_set_inside_its_source_is_no_label_table(shard, twelve, tmp_path):
    write_table(tmp_path / "in/grades.csv", twelve)
    shard().folder.rename(tmp_path / "in/earlier")
    assert per_rank(shard(exclude="*.tar")) == [4, 4, 4]


@pytest.mark.parametrize("names", ["001 002 003 004", "101 102 103 105", "no1001 no1002 no1003"])
def test_a_few_folders_numbered_like_ids_are_ranks_only_on_request(shard, tmp_path, names):
    folders = names.split()
    write_images(tmp_path / "in", [f"{name}/{n}.png" for name in folders for n in range(4)])
    (forced,) = readings(shard, match="look like patients", steps="consecutive")
    assert per_rank(forced) == [4] * len(folders)


@pytest.mark.parametrize("names", ["1 2 3", "2001 2002 2003", "100 200 300"])
def test_folders_of_grades_years_or_doses_are_ranks(shard, tmp_path, names):
    write_images(tmp_path / "in", [f"{name}/{n}.png" for name in names.split() for n in range(4)])
    assert list(shard().manifest.ranks) == names.split()


def test_a_split_whose_table_has_no_labels_can_be_left_out(shard, tmp_path):
    for split, numbers in (("train", range(12)), ("test", range(12, 16))):
        write_images(tmp_path / "in" / split, [f"{n}.png" for n in numbers])
        header = "file_name,label" if split == "train" else "file_name,width"
        write_table(
            tmp_path / f"in/{split}/metadata.csv", [(f"{n}.png", n % 3) for n in numbers], header
        )
    (without,) = readings(shard, match="4 further images")
    assert per_rank(without) == [4, 4, 4]


def test_the_advised_exclusion_works_for_a_name_with_brackets(shard, twelve, tmp_path):
    write_table(tmp_path / "in/labels.csv", twelve[:9])
    write_table(tmp_path / "in/more [v2].csv", twelve[9:])
    assert per_rank(next(readings(shard, match="3 further images"))) == [3, 3, 3]
