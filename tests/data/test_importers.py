import os
import zipfile

import numpy as np
import openpyxl
import pytest

from ordbench.data import table_files
from ordbench.data.importers import list_source
from ordbench.data.options import ImportOptions
from ordbench.errors import InputError
from tests.support import write_images

CLEAN = "image,grade,patient\n007.png,0,01\nb.1.png,2,1\nsub/é x.JPG,1,1\n"
EXPECTED = [("007.png", "0", "01"), ("b.1.png", "2", "1"), ("sub/é x.JPG", "1", "1")]


@pytest.fixture
def folder(tmp_path):
    write_images(tmp_path, [image for image, _, _ in EXPECTED])
    return tmp_path


def read(folder, content, **columns):
    (folder / "labels.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return list_source(folder, ImportOptions(**columns))


def rows(listing):
    return [(item.image, item.label, item.group) for item in listing.items]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", " , "),
        "Grades, second reading\n\n" + CLEAN.replace("\n", "\n,,\n"),
        CLEAN.replace("image,grade,patient", "File Name,GRADE,Patient_ID"),
        CLEAN.replace(".png", "").replace("sub/", "").replace(".JPG", ""),
        CLEAN.replace("sub/é", ".\\sub\\e\u0301"),
        CLEAN + CLEAN,
        CLEAN.replace("2,1\n", "2,1.0\n").replace("007.png", "007.0"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(folder, content):
    listing = read(folder, content)
    assert listing.problems == []
    assert rows(listing) == EXPECTED


def test_a_workbook_reads_like_a_csv(folder):
    workbook = openpyxl.Workbook()
    for row in [("image", "grade", "patient"), *((i, int(r), g) for i, r, g in EXPECTED)]:
        workbook.active.append(row)
    workbook.save(folder / "grades.xlsx")
    assert rows(list_source(folder, ImportOptions(labels=[folder / "grades.xlsx"]))) == EXPECTED


def test_an_ambiguous_column_is_refused_until_it_is_named(folder):
    content = "image,grade,score\n007,0,5\n"
    with pytest.raises(InputError, match=r"'grade' or 'score'.*--label-col"):
        read(folder, content)
    assert rows(read(folder, content, label_col=["score"])) == [("007.png", "5", None)]
    with pytest.raises(InputError, match=r"no column 'who'.*--group-col"):
        read(folder, content, label_col=["score"], group_col="who")


@pytest.mark.parametrize("content", ["", "image,grade\n"])
def test_a_table_without_rows_is_refused(folder, content):
    with pytest.raises(InputError, match="one row per image"):
        read(folder, content)


def test_a_file_name_that_is_not_utf8_is_refused(folder):
    (folder / os.fsdecode(b"caf\xe9.png")).touch()
    with pytest.raises(InputError, match=r"caf.*not UTF-8"):
        read(folder, CLEAN)


def test_every_bad_row_is_named_by_its_line(folder):
    listing = read(folder, "image,grade\n007,NA\ngone.png,1\nb.1,1\nb.1,2\né x,1,9\n")
    assert [problem.split(", line ")[1][0] for problem in listing.problems] == list("2356")
    assert not listing.items


def test_a_row_with_text_only_beyond_the_header_is_not_taken_for_an_empty_one(folder):
    (problem,) = read(folder, "image,grade\n007,1\n,,b.1\n").problems
    assert problem.endswith("line 3: more cells than the header")


def test_a_name_that_fits_two_files_is_not_guessed(folder):
    write_images(folder, ["sub/007.png"])
    assert "could be 007.png, sub/007.png" in read(folder, "image,grade\n007,1\n").problems[0]


def test_images_without_a_row_and_a_possible_group_column_are_pointed_out(folder):
    first, second = read(folder, "image,grade,eye_owner\n007,1,x\n").warnings
    assert "2 images with no row" in first
    assert "'eye_owner'" in second


def test_split_folders_count_when_the_table_has_no_split_column(tmp_path):
    write_images(tmp_path, ["Train/a.png", "test/b.png"])
    listing = read(tmp_path, "image,grade\na,0\nb,1\n")
    assert [item.split for item in listing.items] == ["train", "test"]


def test_rank_folders_keep_their_splits_and_ignore_clutter(tmp_path):
    write_images(tmp_path, ["train/1/a.png", "Validation/2/deep/b.JPG", "__MACOSX/1/a.png"])
    for clutter in ("._a.png", ".DS_Store", "Thumbs.db"):
        (tmp_path / "train/1" / clutter).touch()
    (tmp_path / "train/1/loop").symlink_to(tmp_path)
    listing = list_source(tmp_path)
    assert [(item.label, item.split) for item in listing.items] == [("2", "val"), ("1", "train")]
    assert not listing.warnings


def test_split_folders_beside_rank_folders_are_refused(tmp_path):
    write_images(tmp_path, ["train/1/a.png", "2/b.png"])
    with pytest.raises(InputError, match="2, train may be splits"):
        list_source(tmp_path)


def medmnist(path, **changes):
    arrays = {}
    for split in ("train", "val", "test"):
        arrays |= {f"{split}_images": np.zeros((2, 4, 4), np.uint8), f"{split}_labels": [[0], [1]]}
    np.savez(path / "set.npz", **arrays | changes)
    return list_source(path / "set.npz")


def test_medmnist_keeps_its_splits(tmp_path):
    last = medmnist(tmp_path).items[-1]
    assert last.image == "test/1"
    assert last.label == "1"
    assert last.split == "test"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"val_labels": np.array([{}, {}])}, "cannot read"),
        ({"val_labels": np.zeros((2, 14))}, "one label for each"),
        ({"test_images": np.zeros((2, 4, 4, 4), np.uint8)}, "two-dimensional"),
    ],
)
def test_a_wrong_medmnist_file_is_refused_and_never_unpickled(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        medmnist(tmp_path, **changes)


def test_groups_come_from_a_pattern_in_the_name(tmp_path):
    write_images(tmp_path, ["0/10_left.jpeg", "1/10_right.jpeg", "1/7L.png", "1/7R.png", "0/x.png"])
    listing = list_source(tmp_path, ImportOptions(group_pattern=r"^\d+"))
    assert [item.group for item in listing.items] == ["10", "10", "7", "7"]
    assert listing.problems[0].startswith("0/x.png does not match --group-pattern")
    by_folder = list_source(tmp_path, ImportOptions(group_pattern="^./"))
    assert {item.group for item in by_folder.items} == {"0/", "1/"}


def test_a_fold_column_gives_folds_unless_there_are_splits(folder):
    def given(content, **columns):
        listing = read(folder, content, **columns)
        return listing.items[0].split, listing.items[0].fold

    assert given("image,grade,Fold\n007,0,3\n") == (None, "3")
    assert given("image,grade,fold\n007,0,Valid\n") == ("val", None)
    both = "image,grade,fold,split\n007,0,3,train\n"
    assert given(both) == ("train", None)
    assert given(both, fold_col="fold") == (None, "3")
    assert "--fold-col" in read(folder, both).warnings[1]


def test_a_table_past_the_limits_is_refused(folder, monkeypatch):
    with pytest.raises(InputError, match="more than 5,000,000 rows"):
        read(folder, CLEAN + "\n" * 5_000_000)
    monkeypatch.setattr(table_files, "MOST_BYTES", 100_000)
    with zipfile.ZipFile(folder / "big.xlsx", "w", zipfile.ZIP_DEFLATED) as workbook:
        workbook.writestr("xl/sharedStrings.xml", " " * 200_000)
    with pytest.raises(InputError, match="100,000 bytes when unpacked"):
        list_source(folder, ImportOptions(labels=[folder / "big.xlsx"]))
