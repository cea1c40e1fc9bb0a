import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from dataclasses import replace

import numpy as np
import pytest
import webdataset
from PIL import Image

from ordbench.data.building import encoding
from ordbench.data.cohort import Cohort
from ordbench.data.images import Framing
from ordbench.data.importing import import_dataset
from ordbench.data.listing import Item, Listing
from ordbench.data.loading.cache import cached_pixels
from ordbench.data.manifest import Dataset
from ordbench.data.options import ImportOptions
from ordbench.errors import InputError
from tests.support import FIXTURES, graded_listing, program, unavailable

ORIGINALS = {item.image: item for item in graded_listing().items}


def test_any_webdataset_reader_gets_the_images_back(dataset):
    urls = [str(dataset.folder / shard.name) for shard in dataset.manifest.shards]
    samples = list(webdataset.WebDataset(urls, shardshuffle=False).decode("rgb8"))
    assert len(samples) == len(ORIGINALS)
    for sample in samples:
        original = ORIGINALS[sample["json"]["image"]]
        assert str(sample["cls"]) == original.label
        assert sample["json"]["group"] == original.group
        assert np.array_equal(sample["png"], original.source)


def test_importing_again_gives_the_same_bytes_and_a_change_another_digest(dataset, tmp_path):
    assert import_dataset(graded_listing(), tmp_path / "a").manifest == dataset.manifest
    first, *rest = graded_listing().items
    for n, change in enumerate([{"label": "1"}, {"group": "x"}, {"source": first.source // 2}]):
        other = import_dataset(Listing([replace(first, **change), *rest]), tmp_path / str(n))
        assert other.manifest.digest != dataset.manifest.digest


def test_the_digest_is_that_of_the_first_release(dataset):
    assert dataset.manifest.digest.startswith("54e6ec9bfcb97658")


def test_shards_carry_no_time_stamp(dataset):
    with tarfile.open(dataset.folder / "val-00000.tar") as tar:
        assert {member.mtime for member in tar} == {0}


def test_bad_images_are_all_listed_and_leave_nothing_unless_skipped(tmp_path):
    bad = [
        Item(name, FIXTURES / "awkward" / name, "1", "x") for name in ("truncated.jpg", "gone.png")
    ]
    listing = Listing([*ORIGINALS.values(), *bad], problems=["line 9: no label"])
    with pytest.raises(
        InputError, match=r"(?s)3 images.*line 9.*truncated.jpg.*gone.png.*--skip-bad"
    ):
        import_dataset(listing, tmp_path / "new" / "out")
    assert not list(tmp_path.iterdir())
    manifest = import_dataset(listing, tmp_path / "out", ImportOptions(skip_bad=True)).manifest
    assert manifest.index.images == 180
    assert len(manifest.skipped) == 3


def test_a_group_in_two_given_splits_is_refused_unless_allowed(tmp_path):
    items = [replace(i, split="test" if i.image == "p7L" else "train") for i in ORIGINALS.values()]
    with pytest.raises(InputError, match=r"p7 \(test and train\).*--allow-leakage"):
        import_dataset(Listing(items), tmp_path / "out")
    allowed = import_dataset(Listing(items), tmp_path / "out", ImportOptions(allow_leakage=True))
    assert allowed.manifest.audit.leaks == {"p7": ["test", "train"]}
    assert "flatters" in allowed.manifest.note
    assert "The test split has no images of rank 0, 2." in allowed.manifest.warnings


def test_blank_and_identical_images_are_kept_and_flagged(tmp_path):
    black = FIXTURES / "awkward" / "black.jpeg"
    more = [Item("a", black, "0", "a"), Item("b", black, "2", "b")]
    more.append(replace(ORIGINALS["p1L"], image="c", group="c"))
    listing = Listing([*ORIGINALS.values(), *more])
    manifest = import_dataset(listing, tmp_path / "o", ImportOptions(size=8, partitions=9)).manifest
    assert manifest.warnings == (
        "Kept 2 blank images: a, b.",
        "Kept 2 sets of identical images: a (0) = b (2), c (1) = p1L (1).",
        "Their labels conflict in 1 set: a (0) = b (2).",
    )
    assert [copies.parted for copies in manifest.audit.duplicates] == [False, False]

    given = [
        replace(item, split="test" if item.image == "c" else "train") for item in listing.items
    ]
    parted = import_dataset(
        Listing(given), tmp_path / "given", ImportOptions(size=8, allow_leakage=True)
    ).manifest
    assert parted.warnings[-1] == "The given splits separate the copies in 1 set: c (1) = p1L (1)."


def test_sixteen_bit_files_share_one_scale(tmp_path):
    items = [
        Item(
            str(n), np.full((8, 8), top, np.uint16) // np.arange(1, 9, dtype=np.uint16), str(n % 2)
        )
        for n, top in enumerate([4000, 4001, 9000, 60000])
    ]
    guessed = import_dataset(Listing(items), tmp_path / "a")
    assert guessed.manifest.bits == 16
    told = import_dataset(Listing(items), tmp_path / "b", ImportOptions(bits=16))
    assert sorted(cached_pixels(told).max((1, 2, 3))) == [16, 16, 35, 233]
    assert guessed.manifest.digest == told.manifest.digest
    like = ImportOptions(test_only=True, like=guessed.folder)
    dark = import_dataset(Listing(items[:2]), tmp_path / "dark", like)
    assert cached_pixels(dark).max() == 16
    overridden = import_dataset(Listing(items[:2]), tmp_path / "12", replace(like, bits=12))
    assert cached_pixels(overridden).max() == 249
    assert Cohort.beside(guessed, overridden, 0).note() == ""
    alone = import_dataset(Listing(items[:2]), tmp_path / "alone", ImportOptions(test_only=True))
    with pytest.raises(InputError, match="from 12 bits, and not 16"):
        Cohort.beside(guessed, alone, 0)
    with pytest.raises(InputError, match="9000, does not fit in --bits 12"):
        import_dataset(Listing(items), tmp_path / "c", ImportOptions(bits=12))


def test_the_contact_sheet_has_a_row_of_images_for_each_rank(dataset):
    sheet = np.asarray(Image.open(dataset.folder / "contact-sheet.png"))
    rows = [sheet[4 + 100 * rank :, 150:][:96, np.arange(1000) % 100 < 96] for rank in range(3)]
    assert [row.mean() for row in rows] == pytest.approx([70, 120, 170], abs=15)


def test_the_digest_ignores_the_number_of_cores(dataset, tmp_path, monkeypatch):
    for cores in (1, 7):
        monkeypatch.setattr(encoding, "usable_cores", lambda cores=cores: cores)
        assert import_dataset(graded_listing(), tmp_path / str(cores)).manifest == dataset.manifest


def test_an_interrupted_overwrite_keeps_the_old_data_set(dataset, tmp_path):
    def interrupt():
        raise KeyboardInterrupt

    out = shutil.copytree(dataset.folder, tmp_path / "out")
    with pytest.raises(KeyboardInterrupt):
        import_dataset(graded_listing(30), out, ImportOptions(overwrite=True), interrupt)
    assert list(tmp_path.iterdir()) == [out]
    assert Dataset.open(out).manifest == dataset.manifest


def test_an_import_that_finishes_second_does_not_replace_the_first(tmp_path):
    def meanwhile():
        if not (tmp_path / "out").exists():
            import_dataset(graded_listing(30), tmp_path / "out")

    with pytest.raises(InputError, match="already holds"):
        import_dataset(graded_listing(), tmp_path / "out", on_image=meanwhile)
    assert Dataset.open(tmp_path / "out").manifest.index.images == 60


PREAMBLE = """
import os, sys
from pathlib import Path
import numpy as np
from ordbench.data.loading import cache
from ordbench.data import importing
from ordbench.data import listing
items = [listing.Item(str(n), np.random.randint(0, 255, (64, 64, 3), np.uint8), str(n % 2))
         for n in range(100)]
noise = listing.Listing(items)
"""


@pytest.mark.slow
def test_a_killed_import_leaves_no_data_set_and_the_next_one_tidies_up(tmp_path):
    kill = "importing.import_dataset(noise, Path('out'), on_image=lambda: os._exit(9))"
    subprocess.run([sys.executable, "-c", PREAMBLE + kill], cwd=tmp_path)
    assert [path.name[0] for path in tmp_path.iterdir()] == ["."]
    import_dataset(graded_listing(), tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("action", "remedy"),
    [
        ("importing.import_dataset(noise, Path('small/out'))", "twice the data"),
        (
            "cache.cached_pixels(importing.import_dataset(noise, Path('o')))",
            "read: stream",
        ),
    ],
)
def test_a_full_disk_is_named_and_nothing_is_left_on_it(tmp_path, action, remedy):
    unshare = [program("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"]).returncode:
        unavailable("mount namespaces cannot be made here")
    (tmp_path / "small").mkdir()
    script = 'mount -t tmpfs -o size=500k none small && "$@"; find small -type f -size +0'
    command = [*unshare, "sh", "-c", script, "sh", sys.executable, "-c", PREAMBLE + action]
    environment = os.environ | {"ORDBENCH_CACHE": "small"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert re.search(f"StepError: the disk of .*small.* is full.*{remedy}", done.stderr)
    assert done.stdout == ""


def test_only_a_data_set_is_overwritten_and_only_when_asked(dataset, tmp_path):
    out = shutil.copytree(dataset.folder, tmp_path / "out")
    with pytest.raises(InputError, match="--overwrite"):
        import_dataset(graded_listing(30), out)
    import_dataset(graded_listing(30), out, ImportOptions(overwrite=True))
    assert Dataset.open(out).manifest.index.images == 60
    (out / "notes.txt").touch()
    with pytest.raises(InputError, match="other files"):
        import_dataset(graded_listing(), out, ImportOptions(overwrite=True))


@pytest.mark.parametrize("name", ["train-00000.tar", "index.parquet"])
@pytest.mark.parametrize("damage", [lambda b: b[:1024], lambda b: b[:600] + b"\xff" + b[601:]])
def test_a_cut_or_altered_file_is_named(dataset, tmp_path, cold_cache, name, damage):
    copy = shutil.copytree(dataset.folder, tmp_path / "copy")
    (copy / name).write_bytes(damage((copy / name).read_bytes()))
    read = Dataset.index if name == "index.parquet" else cached_pixels
    with pytest.raises(InputError, match=name):
        read(Dataset.open(copy))
    assert not list(cold_cache.rglob("*.part"))


def test_a_stored_manifest_of_format_2_keeps_its_scale_and_page():
    stored = Dataset.open(FIXTURES / "format2-data")
    assert stored.manifest.framing == Framing((4, 4), bits=12, bits_are_found=True, page=2)
    assert cached_pixels(stored).shape == (6, 4, 4, 3)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "manifest.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        Dataset.open(tmp_path)


@pytest.mark.parametrize(("field", "value"), [("digest", "../../x"), ("name", "../x.tar")])
def test_a_manifest_cannot_point_outside_its_folder(dataset, tmp_path, field, value):
    manifest = dataset.manifest.model_dump()
    (manifest if field == "digest" else manifest["shards"][0])[field] = value
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="damaged"):
        Dataset.open(tmp_path)
