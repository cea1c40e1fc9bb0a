import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import webdataset

from ordbench.data import cache, importing
from ordbench.data.cache import cached_pixels
from ordbench.data.importing import ImportOptions, import_dataset
from ordbench.data.listing import Item, Listing
from ordbench.data.manifest import Dataset
from ordbench.errors import InputError
from tests.support import FIXTURES, graded_listing

ORIGINALS = {item.image: item for item in graded_listing().items}


@pytest.fixture
def cold_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ORDBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_any_webdataset_reader_gets_the_images_back(dataset):
    urls = [str(dataset.folder / shard.name) for shard in dataset.manifest.shards]
    samples = list(webdataset.WebDataset(urls, shardshuffle=False).decode("rgb8"))
    assert len(samples) == len(ORIGINALS)
    for sample in samples:
        original = ORIGINALS[sample["json"]["image"]]
        assert (str(sample["cls"]), sample["json"]["group"]) == (original.label, original.group)
        assert np.array_equal(sample["png"], original.source)


@pytest.mark.usefixtures("cold_cache")
def test_the_cache_lines_up_with_the_index_across_shards_at_any_path(tmp_path, monkeypatch):
    monkeypatch.setattr(importing, "SHARD_IMAGES", 25)
    monkeypatch.setenv("WORKER", "1")
    monkeypatch.setenv("NUM_WORKERS", "2")
    dataset = import_dataset(graded_listing(), tmp_path / "pipe:a #b?c::{1..2}")
    assert len(dataset.manifest.shards) > 3
    expected = [ORIGINALS[image].source for image in dataset.index().images]
    assert np.array_equal(cached_pixels(dataset), expected)


def test_importing_again_gives_the_same_bytes_and_a_change_another_digest(dataset, tmp_path):
    assert import_dataset(graded_listing(), tmp_path / "a").manifest == dataset.manifest
    first, *rest = graded_listing().items
    for n, change in enumerate([{"label": "1"}, {"group": "x"}, {"source": first.source // 2}]):
        other = import_dataset(Listing([replace(first, **change), *rest]), tmp_path / str(n))
        assert other.manifest.digest != dataset.manifest.digest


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
    assert (manifest.index.images, len(manifest.skipped)) == (180, 3)


def test_a_group_in_two_given_splits_is_refused_unless_allowed(tmp_path):
    items = [replace(i, split="test" if i.image == "p7L" else "train") for i in ORIGINALS.values()]
    with pytest.raises(InputError, match=r"p7 \(train and test\).*--allow-leakage"):
        import_dataset(Listing(items), tmp_path / "out")
    allowed = import_dataset(Listing(items), tmp_path / "out", ImportOptions(allow_leakage=True))
    assert "p7 (train and test)" in allowed.manifest.warnings[0]
    assert "flatters" in allowed.manifest.note
    assert "The test split has no images of rank 0, 2." in allowed.manifest.warnings


def test_blank_and_identical_images_are_kept_and_flagged(tmp_path):
    black = [Item(name, FIXTURES / "awkward" / "black.jpeg", "0", name) for name in "ab"]
    dataset = import_dataset(
        Listing([*ORIGINALS.values(), *black]), tmp_path / "o", ImportOptions(8)
    )
    assert dataset.manifest.warnings == (
        "Kept 2 blank images: a, b.",
        "Kept 1 set of identical images, 0 of them in more than one split: a = b.",
    )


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
    with pytest.raises(InputError, match=name):
        (cached_pixels(Dataset.open(copy)), Dataset.open(copy).index())
    assert not list(cold_cache.rglob("*.part"))


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "manifest.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        Dataset.open(tmp_path)


def test_a_cold_cache_is_built_once_and_again_if_cut(dataset, cold_cache, monkeypatch):
    builds, stream = [], cache.stream_pixels
    monkeypatch.setattr(cache, "stream_pixels", lambda d: builds.append(d) or stream(d))
    with ThreadPoolExecutor(4) as pool:
        expected = np.array(next(pool.map(cached_pixels, [dataset] * 4)))
    assert len(builds) == 1
    next(cold_cache.rglob("*.u8")).write_bytes(b"cut")
    assert np.array_equal(cached_pixels(dataset), expected)


def test_the_cache_keeps_to_its_limit(dataset, tmp_path, cold_cache, monkeypatch):
    other = import_dataset(graded_listing(seed=1), tmp_path / "other")
    monkeypatch.setenv("ORDBENCH_CACHE_GB", "5e-5")
    cached_pixels(dataset)
    cached_pixels(other)
    assert [path.stem for path in cold_cache.rglob("*.u8")] == [other.manifest.digest]
    monkeypatch.setenv("ORDBENCH_CACHE_GB", "1e-5")
    with pytest.raises(InputError, match="Raise ORDBENCH_CACHE_GB"):
        cached_pixels(dataset)
