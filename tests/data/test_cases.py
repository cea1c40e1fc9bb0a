"""Labels and layouts as people have them give the right data set, or a message with the cause."""

import gzip
import json
import shutil
import zipfile

import pandas as pd
import pytest

import ordbench
from ordbench.data.importers import list_source
from ordbench.data.listing import split_named
from ordbench.errors import InputError
from tests.data.importing import CASES, held_out, per_rank, warned, write_table
from tests.support import ROOT, Recorder, advised, write_images


@pytest.mark.parametrize(
    ("case", "source", "flags"),
    [
        ("exif-mistyped-tag", "gps-version-as-text", {}),
        ("exif-mistyped-tag", "resolution-as-text", {}),
        ("foreign-path-prefix", ".", {}),
        ("jsonl-labels", "images", {"labels": "images/metadata.jsonl"}),
        ("jsonl-labels", "images", {}),
        ("label-in-file-name", "images", {"label_pattern": r"A(\d+)", "group_pattern": r"^\d+"}),
        ("list-without-header", "images", {"labels": "train.txt"}),
        ("list-without-header", "images", {"labels": "train.csv"}),
        ("list-without-header", "images", {"labels": "train.csv", "label_col": "2"}),
        ("mean-scores", ".", {"bins": "2.4,3.5"}),
        ("one-hot-table", "images", {"labels": "_classes.csv", "order": "mild,moderate,severe"}),
        ("other-image-formats", "avif", {}),
        ("other-image-formats", "jfif", {}),
        ("other-image-formats", "dicom", {}),
        ("other-image-formats", "dicom", {"labels": "dicom.csv"}),
        ("patient-folders", "frames", {}),
        ("png-large-profile", "images", {}),
        ("unnamed-image-column", ".", {}),
    ],
)
def test_twelve_images_come_out_in_three_ranks(shard, case, source, flags):
    assert per_rank(shard(source, case, **flags)) == [4, 4, 4]


@pytest.mark.parametrize(
    ("case", "source", "flags", "start"),
    [
        ("labels-twice", "images", {"labels": ["test.csv", "train.csv"]}, ("im09", "im1")),
        ("labels-twice", ".", {}, ("images/im09", "images/im1")),
        ("split-folder-names", "data", {}, "test_set/"),
        ("table-per-split", "data", {}, "test/"),
        ("table-per-split", "data", {"labels": "data/train/metadata.csv"}, "test/"),
    ],
)
def test_the_given_test_split_is_kept(shard, case, source, flags, start):
    dataset = shard(source, case, **flags)
    assert per_rank(dataset) == [4, 4, 4]
    assert [image.startswith(start) for image in held_out(dataset)] == [True] * 3


def test_the_command_takes_a_flag_twice(cli):
    folder = CASES / "labels-twice"
    tables = ("--labels", folder / "test.csv", "--labels", folder / "train.csv")
    _, printed, _ = cli("shard", folder / "images", "out", *tables, "--size", "4x6")
    assert "12 images of 4 × 6 pixels" in printed


def test_an_extra_folder_is_refused_until_it_is_excluded(shard):
    with pytest.raises(InputError, match="--exclude auto_test"):
        shard("data", "extra-split-folder")
    assert sum(per_rank(shard("data", "extra-split-folder", exclude="auto_*"))) == 9


@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("seg_train", "train"),
        ("TrainSet", "train"),
        ("trainval", "train"),
        ("a. Training Set", "train"),
        ("val2017", "val"),
        ("Testing_Images", "test"),
        ("train_test", None),
        ("contest", None),
        ("valgus", None),
    ],
)
def test_splits_have_many_names(name, split):
    assert split_named(name) == split


def test_a_code_for_ungraded_is_refused_and_can_be_dropped(shard, twelve, tmp_path):
    with pytest.raises(InputError, match="--drop=-1"):
        shard(".", "unknown-code")
    assert per_rank(shard(".", "unknown-code", drop="-1")) == [3, 3, 3]
    skipped = shard(".", "unknown-code", order="0,1,2", skip_bad=True)
    assert per_rank(skipped) == [3, 3, 3]
    assert "line 2: images/im00.png has the label '-1'" in skipped.manifest.skipped[0]
    with pytest.raises(InputError, match="--drop: no image has the label '9'"):
        shard(".", "unknown-code", drop=[9])
    write_table(tmp_path / "in/labels.csv", [*twelve[:-1], ("im11.png", 9)])
    with pytest.raises(InputError) as refusal:
        shard()
    counts = [per_rank(shard(**flags)) for flags in advised(refusal.value)]
    assert counts == [[4, 4, 3], [4, 4, 3, 1], [4, 4, 3, 0, 0, 0, 0, 0, 0, 1]]


def test_a_cohort_takes_the_bins_of_its_model(shard, tmp_path):
    shutil.copytree(shard(".", "mean-scores", bins="2.4,3.5").folder, tmp_path / "first")
    assert per_rank(shard(".", "mean-scores", like=tmp_path / "first", test_only=True)) == [4, 4, 4]


def test_mean_scores_are_refused_until_they_are_binned(shard):
    with pytest.raises(InputError, match=r"scores and not grades.*--bins"):
        shard(".", "mean-scores")
    binned = shard(".", "mean-scores", bins=[1.537, 3])
    assert binned.manifest.ranks == ("under 1.537", "1.537 to under 3", "3 or more")
    assert per_rank(binned) == [1, 5, 6]
    with pytest.raises(InputError, match="rising numbers"):
        shard(".", "mean-scores", bins="3,2")


@pytest.mark.parametrize("cell", ["#DIV/0!", "#VALUE!", "ungradable"])
def test_one_odd_grade_is_named_by_its_line(shard, twelve, tmp_path, cell):
    write_table(tmp_path / "in/labels.csv", [*twelve[:-1], ("im11.png", cell)])
    with pytest.raises(InputError, match=f"line 13: im11.png has .*{cell}"):
        shard()


def test_patients_above_rank_folders_become_groups(shard, tmp_path):
    dataset = shard("frames", "patient-folders")
    assert dataset.manifest.ranks == ("Score 0", "Score 1", "Score 2")
    assert set(dataset.index().groups) == set("1234")
    write_images(tmp_path / "in", [f"{p}/{r}/x.png" for p in range(5) for r in range(2)])
    with pytest.raises(InputError, match="several levels") as refusal:
        shard()
    dataset = shard(**advised(refusal.value)[1])
    assert per_rank(dataset) == [5, 5]
    assert set(dataset.index().groups) == set("01234")


def test_a_table_beside_patient_folders_is_used_or_refused(shard, tmp_path):
    images = [(f"{p}/{side}.png", p % 2, p) for p in range(6) for side in "ab"]
    write_images(tmp_path / "in", [image for image, *_ in images])
    table = tmp_path / "in/grades.csv"
    write_table(table, images, "image,grade,patient")
    assert per_rank(shard()) == [6, 6]
    write_table(table, [(p, p % 2) for p in range(6)], "patient,grade")
    assert per_rank(shard()) == [6, 6]
    write_table(table, [row[:2] for row in images])
    with pytest.raises(InputError, match="and the folders give other labels") as refusal:
        shard()
    by_table, by_folder = advised(refusal.value)
    assert len(set(shard(**by_table).index().groups)) == 6
    assert per_rank(shard(**by_folder)) == [2] * 6
    write_table(table, [(image, f"class {p}") for image, _, p in images])
    assert per_rank(shard()) == [2] * 6


def test_a_patient_is_one_group_in_any_case(shard, twelve, tmp_path):
    def table(last):
        patients = [*(f"p{n:04}" for n in range(11)), last]
        rows = [
            (*row, p, "test" if row in twelve[9:] else "train")
            for row, p in zip(twelve, patients, strict=True)
        ]
        write_table(tmp_path / "in/labels.csv", rows, "image,label,patient,split")

    table("P0000")
    with pytest.raises(InputError, match=r"P0000 \(test and train\)"):
        shard()
    assert len(set(shard(folds=2).index().groups)) == 11
    table("p-1")
    assert "p-1 = p0001" in warned(shard(folds=2))


@pytest.mark.parametrize(
    "save",
    [
        lambda f, p: f.to_parquet(p / "labels.parquet"),
        lambda f, p: f.assign(end="").to_csv(p / "labels.csv", index=False, header=False),
        lambda f, p: f.to_csv(p / "labels.csv.zip", index=False),
        lambda f, p: (p / "labels.csv.gz").write_bytes(gzip.compress(f.to_csv().encode())),
        lambda f, p: f.to_json(p / "labels.jsonl", orient="records", lines=True),
        lambda f, p: f.to_csv(p / "train.txt", sep=" ", index=False, header=False),
        lambda f, p: f.to_csv(p / "labels.tsv", sep="\t", index=False, header=False),
        lambda f, p: f.assign(image="C:\\Users\\me\\" + f.image).to_csv(p / "labels.csv"),
        lambda f, p: f.assign(image=f.image.str[:-4]).to_csv(
            p / "labels.csv", index=False, header=False
        ),
        lambda f, p: pd.get_dummies(f.set_index("image").label).to_csv(p / "labels.csv"),
    ],
)
def test_every_kind_of_table_gives_the_same_rows(twelve, tmp_path, save):
    save(pd.DataFrame(twelve, columns=["image", "label"]), tmp_path / "in")
    listing = list_source(tmp_path / "in")
    assert listing.problems == []
    assert {(item.image, int(item.label)) for item in listing.items} == set(twelve)


def test_a_json_list_is_read_and_broken_json_is_named(shard, twelve, tmp_path):
    records = [{"file_name": image, "label": label} for image, label in twelve]
    (tmp_path / "in/all.json").write_text(json.dumps(records, indent=1))
    assert per_rank(shard(labels="all.json")) == [4, 4, 4]
    (tmp_path / "in/all.json").write_text(json.dumps(records[0]) + '\n{"file_name": ')
    with pytest.raises(InputError, match="line 2 is not valid JSON"):
        shard(labels="all.json")


def test_a_missing_image_is_not_taken_from_another_folder(tmp_path):
    write_images(tmp_path, ["train/1.png", "test/2.png"])
    write_table(tmp_path / "labels.csv", [("/data/train/1.png", 0), ("/data/test/1.png", 1)])
    listing = list_source(tmp_path)
    assert [item.image for item in listing.items] == ["train/1.png"]
    assert "there is no image '/data/test/1.png'" in listing.problems[0]


def test_a_recurring_file_name_is_found_in_its_patients_folder(tmp_path):
    write_images(tmp_path, [f"p{n}/scan.png" for n in range(3)])
    write_table(
        tmp_path / "labels.csv", [("scan.png", n, f"p{n}") for n in range(3)], "file,label,patient"
    )
    items = list_source(tmp_path).items
    assert [(item.image, item.label) for item in items] == [
        (f"p{n}/scan.png", str(n)) for n in range(3)
    ]


def test_a_zip_file_gives_the_data_set_of_its_folder(shard, tmp_path, cold_cache):
    unzipped = shard(".", "unnamed-image-column").manifest
    archive = shutil.make_archive(tmp_path / "in/set", "zip", CASES, "unnamed-image-column")
    with zipfile.ZipFile(archive, "a") as extended:
        extended.writestr("__MACOSX/._x.png", "")
    assert shard("set.zip").manifest == unzipped
    assert shard("set.zip", labels="labels.csv").manifest == unzipped
    with pytest.raises(InputError, match=r"set\.zip/unnamed-image-column/labels.csv, line 1"):
        shard("set.zip", label_col="kl")
    assert not list(cold_cache.iterdir())
    (tmp_path / "in/set.zip").write_bytes(b"PK\x03\x04 cut short")
    with pytest.raises(InputError, match=r"cannot unpack set\.zip"):
        shard("set.zip")


def test_a_format_that_is_not_read_is_named(shard, tmp_path):
    for name in ("0/a.heic", "1/b.heic"):
        write_table(tmp_path / "in" / name, [])
    with pytest.raises(InputError, match=r"Its files end in \.heic"):
        shard()
    write_table(tmp_path / "in/labels.csv", [("a", 0), ("b", 1)])
    with pytest.raises(InputError, match=r"0/a\.heic is in a format that cannot be read"):
        shard()


def test_a_refusal_shows_a_few_examples_and_a_count(shard, twelve, tmp_path):
    write_table(tmp_path / "in/labels.csv", [*twelve, *((f"gone{n}", 0) for n in range(4000))])
    with pytest.raises(InputError, match=r"(?s)^4,000 images.*and 3,990 more") as refusal:
        shard()
    assert len(str(refusal.value).splitlines()) == 13


def test_an_unclosed_quote_in_a_label_table_is_refused(shard, twelve, tmp_path):
    rows = [(*row, '"blurred' if row[0] == "im4.png" else "") for row in twelve]
    write_table(tmp_path / "in/labels.csv", rows, "image,label,note")
    with pytest.raises(InputError, match="line 6: a quote is never closed"):
        shard()


@pytest.mark.slow
def test_a_real_zip_file_imports_as_it_is_given(tmp_path):
    if not (source := ROOT.parent / "shared/data/fgnet.zip").is_file():
        pytest.skip("the FG-NET images are not here")
    manifest = ordbench.shard(source, tmp_path / "out", size=32, observer=Recorder()).manifest
    assert manifest.index.images == 1002
    assert sum(manifest.folds[0].groups.values()) == 82
    assert manifest.audit.suspected_leakage == ()
