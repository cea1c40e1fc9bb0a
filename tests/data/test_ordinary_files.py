"""Raters, eyes, DataFrames, Parquet files and archives come in, or get a clear refusal."""

import math
import statistics
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ordbench.data import table_files
from ordbench.data.building.labels import rank
from ordbench.data.listing import Item
from ordbench.errors import InputError
from tests.data.importing import CASES, held_out, per_rank, write_table
from tests.support import advised, write_images

EYES = {"image_col": ["left_image", "right_image"], "label_col": ["left_grade", "right_grade"]}


@pytest.mark.parametrize("case", ["row-per-rater", "column-per-rater"])
def test_raters_are_refused_until_they_are_combined(shard, case):
    with pytest.raises(InputError, match="raters") as refusal:
        shard(".", case, skip_bad=True)
    assert per_rank(shard(".", case, **advised(refusal.value)[0])) == [6, 5, 4]


@given(st.lists(st.lists(st.integers(0, 4), min_size=1, max_size=6), max_size=9))
def test_the_label_is_the_median_rounded_up(votes):
    votes += [[grade] for grade in range(5)]
    items = [Item(str(n), None, "", votes=tuple(map(str, v))) for n, v in enumerate(votes)]
    labels = [int(item.label) for item in rank(items, None, (), (), False).items]
    assert labels == [math.ceil(statistics.median(v)) for v in votes]


def test_empty_and_dropped_votes_do_not_count(shard, twelve, tmp_path):
    words = ["none", "mild", "bad"]
    rows = [(image, words[grade], "", "unsure") for image, grade in twelve]
    write_table(tmp_path / "in/labels.csv", rows, "image,a,b,c")
    flags = {"label_col": ["a", "b", "c"], "order": words, "drop": "unsure"}
    assert per_rank(shard(combine="median", **flags)) == [4, 4, 4]
    with pytest.raises(InputError, match="--combine median"):
        shard(**flags)


def test_a_row_with_two_eyes_is_one_group(shard, cli):
    with pytest.raises(InputError, match="all name images"):
        shard(".", "label-per-eye", label_col="left_grade")
    assert per_rank(shard(".", "label-per-eye", **EYES)) == [7, 6, 5]
    table = pd.read_csv("labels.csv").drop(columns="patient_id")
    table.loc[0, ["left_image", "left_grade"]] = None
    dataset = shard(".", "label-per-eye", labels=table, **EYES)
    assert per_rank(dataset) == [6, 6, 5]
    assert len(set(dataset.index().groups)) == 9
    flags = [
        w
        for eye in ("left", "right")
        for w in ("--image-col", f"{eye}_image", "--label-col", f"{eye}_grade")
    ]
    assert "18 images" in cli("shard", ".", dataset.folder, "--overwrite", *flags)[1]


def test_vote_counts_are_refused_and_come_in_as_a_data_frame(shard):
    with pytest.raises(InputError, match="count the votes"):
        shard(".", "vote-counts")
    votes = pd.read_csv("labels.csv", index_col="image")
    grade = 1 + votes.cumsum(axis=1).le(votes.sum(axis=1) / 2, axis=0).sum(axis=1)
    dataset = shard(".", "vote-counts", labels=grade.to_frame("grade"))
    assert per_rank(dataset) == [6, 5, 4]
    assert dataset.manifest.origin.startswith("the DataFrame")
    with pytest.raises(InputError, match=r"^the DataFrame, line 1: no label column"):
        shard(".", "vote-counts", labels=grade.to_frame("x"))


@pytest.mark.parametrize(
    ("case", "source", "flags", "counts"),
    [
        ("id-starts-file-name", ".", {}, [6, 5, 4]),
        ("label-studio", "images", {"labels": "export.csv", "label_col": "choice"}, [4, 4, 4]),
    ],
)
def test_names_that_fit_in_part_need_a_flag(shard, case, source, flags, counts):
    with pytest.raises(InputError, match=r"\.png fits in part.*--partial-names"):
        shard(source, case, **flags)
    assert per_rank(shard(source, case, partial_names=True, **flags)) == counts


@pytest.mark.parametrize("name", ["list.txt", "list.csv"])
@pytest.mark.parametrize("flags", [{}, {"image_col": "2", "label_col": "3"}, {"label_col": "3"}])
def test_a_list_may_number_its_rows(shard, name, flags):
    assert per_rank(shard("images", "list-with-row-number", labels=name, **flags)) == [6, 5, 4]


def test_parquet_files_bring_their_images_classes_and_splits(shard, cold_cache):
    dataset = shard(".", "parquet-with-images")
    assert dataset.manifest.ranks == ("slight", "marked", "extreme")
    assert per_rank(dataset) == [7, 6, 4]
    assert held_out(dataset) == [f"test/te{n:02}.png" for n in range(5)]
    assert per_rank(shard("data/train-00000-of-00001.parquet", "parquet-with-images")) == [5, 4, 3]
    assert not list(cold_cache.iterdir())


def test_classes_in_the_order_of_the_alphabet_need_an_order(shard, tmp_path):
    table = pq.read_table(CASES / "parquet-with-images/data/train-00000-of-00001.parquet")
    notes = table.schema.metadata[b"huggingface"].replace(b"slight", b"a").replace(b"extreme", b"z")
    (tmp_path / "in").mkdir()
    pq.write_table(table.replace_schema_metadata({"huggingface": notes}), tmp_path / "in/x.parquet")
    with pytest.raises(InputError, match="--order"):
        shard()


def test_a_float32_on_a_cut_goes_up(shard, twelve, tmp_path):
    scores = np.array([0.5, 0.7, 0.9] * 4, "float32")
    frame = pd.DataFrame({"image": [image for image, _ in twelve], "label": scores})
    frame.to_parquet(tmp_path / "in/labels.parquet")
    assert per_rank(shard(bins="0.7,0.8")) == [4, 4, 4]


def test_a_small_parquet_file_that_unpacks_past_the_limit_is_refused(
    shard, twelve, tmp_path, monkeypatch
):
    monkeypatch.setattr(table_files, "MOST_BYTES", 100_000)
    table = pa.table({"image": ["im0.png"] * 999, "label": [0] * 999, "note": ["x" * 999] * 999})
    pq.write_table(table, tmp_path / "in/labels.parquet")
    with pytest.raises(InputError, match="100,000 bytes when unpacked"):
        shard()


@pytest.mark.parametrize("compression", [zipfile.ZIP_LZMA, zipfile.ZIP_BZIP2, zipfile.ZIP_DEFLATED])
def test_a_damaged_zip_file_is_refused(shard, twelve, tmp_path, compression):
    path = tmp_path / "in/set.zip"
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.write(tmp_path / "in/im0.png", "0/a.png")
    path.write_bytes(path.read_bytes()[:45] + b"\xff" * 20 + path.read_bytes()[65:])
    with pytest.raises(InputError, match=r"cannot unpack set\.zip"):
        shard("set.zip")


def test_a_zip_file_may_hold_a_readme_but_no_name_that_is_too_long(shard, tmp_path):
    names = [f"data/{n % 3}/{n}.png" for n in range(12)]
    write_images(tmp_path / "in", names)
    with zipfile.ZipFile(tmp_path / "in/set.zip", "w") as archive:
        archive.writestr("README.txt", "About these images.")
        for name in names:
            archive.write(tmp_path / "in" / name, name)
    assert shard("set.zip").manifest.digest == shard("data").manifest.digest
    with zipfile.ZipFile("set.zip", "a") as archive:
        archive.writestr(f"data/2/{'患' * 100}.png", "")
    with pytest.raises(InputError, match="name too long"):
        shard("set.zip")
