"""Shards over HTTP and S3, claims on S3, and the download of RetinaMNIST."""

import hashlib
import json

import numpy as np
import pytest
import s3fs

from ordbench import load_runs, remote
from ordbench.bench.store import Store
from ordbench.data.importers.sources import download
from ordbench.data.importing import import_dataset
from ordbench.data.loading.cache import cached_pixels
from ordbench.data.loading.streaming import StreamedPixels
from ordbench.data.manifest import Dataset
from ordbench.data.options import ImportOptions
from ordbench.errors import InputError, StepError
from ordbench.remote import Remote, locate
from tests.servers import http_server, s3_server
from tests.support import (
    ROOT,
    free_port,
    graded_listing,
    run_in_process,
    winners_of_races,
    write_sweep,
)

pytestmark = pytest.mark.usefixtures("cold_cache")
ORIGINALS = {item.image: item.source for item in graded_listing().items}


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(remote, "PAUSES", (0.01,) * len(remote.PAUSES))


def streamed(dataset):
    return np.concatenate(list(StreamedPixels(dataset, np.arange(180), 3).in_order(50)))


def assert_reads_whole(url):
    dataset = Dataset.open(locate(url))
    expected = [ORIGINALS[image] for image in dataset.index().images]
    assert np.array_equal(streamed(dataset), expected)
    assert np.array_equal(cached_pixels(dataset), expected)


def test_http_reads_outlast_errors_and_cut_replies(folded):
    faults = {
        "manifest.json": [503],
        "all-00003.tar": [500, "cut", 429, "cut"],
        "all-00004.tar": ["short"],
    }
    with http_server(folded.folder, faults) as url:
        assert_reads_whole(url + "/")
    assert not any(faults.values())


@pytest.mark.parametrize("read", [streamed, cached_pixels])
@pytest.mark.parametrize(
    ("faults", "kind", "message"),
    [
        (["short"] * 2, InputError, "does not match the digest"),
        ([404], InputError, "is missing"),
        ([403], InputError, "was refused"),
        ([503] * 6, StepError, "could not be reached in 6 attempts"),
    ],
)
def test_a_shard_that_stays_bad_is_named(folded, read, faults, kind, message):
    with (
        http_server(folded.folder, {"all-00009.tar": list(faults)}) as url,
        pytest.raises(kind, match=f"{url}/all-00009.tar {message}"),
    ):
        read(Dataset.open(locate(url)))


def test_a_server_that_is_down_is_bad_input_at_planning(cli, tmp_path):
    status, _, errors = cli("plan", write_sweep(tmp_path, f"http://127.0.0.1:{free_port()}/x"))
    assert "data.path: " in errors
    assert "could not be reached" in errors
    assert status == 2


@pytest.fixture(scope="module")
def s3_variables(tmp_path_factory):
    """One server for all tests of S3, since a new one holds writes back for 15 seconds."""
    with s3_server(tmp_path_factory.mktemp("s3")) as variables:
        yield variables


@pytest.fixture
def s3(s3_variables, monkeypatch):
    for name, value in s3_variables.items():
        monkeypatch.setenv(name, value)
    s3fs.S3FileSystem.clear_instance_cache()
    yield s3fs.S3FileSystem(skip_instance_cache=True, use_listings_cache=False)
    s3fs.S3FileSystem.clear_instance_cache()


@pytest.mark.slow
def test_s3_holds_a_data_set_that_is_checked_and_never_overwritten(s3, dataset, cli):
    assert import_dataset(graded_listing(), locate("s3://shards/a")).manifest == dataset.manifest
    assert_reads_whole("s3://shards/a")
    with pytest.raises(InputError, match="never overwritten"):
        import_dataset(graded_listing(), locate("s3://shards/a"), ImportOptions(overwrite=True))
    assert json.loads(cli("inspect", "s3://shards/a", "--json")[1])["counts"]["val"] == [6, 6, 6]

    s3.pipe_file("shards/a/val-00000.tar", s3.cat_file("shards/a/val-00000.tar")[:10240])
    status, _, errors = cli("inspect", "s3://shards/a", "--verify")
    assert "s3://shards/a/val-00000.tar does not match" in errors
    assert status == 2
    assert "has no manifest.json" in cli("inspect", "s3://shards/b")[2]


@pytest.mark.slow
def test_an_upload_that_fails_leaves_nothing(s3, monkeypatch):
    write = Remote.write_bytes

    def interrupted(self, content):
        if self.url.endswith("manifest.json"):
            raise KeyboardInterrupt
        write(self, content)

    monkeypatch.setattr(Remote, "write_bytes", interrupted)
    with pytest.raises(KeyboardInterrupt):
        import_dataset(graded_listing(), locate("s3://shards/cut"))
    assert s3.find("shards/cut") == []


@pytest.mark.slow
def test_of_drivers_that_claim_at_once_on_s3_one_wins(s3):
    assert winners_of_races(Store("s3://shards/claimed"), 4) == [1] * 4


@pytest.mark.slow
def test_wrong_s3_credentials_are_named(s3, cli, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    status, _, errors = cli("inspect", "s3://shards/a")
    assert "Check your credentials" in errors
    assert status == 2


@pytest.mark.slow
def test_a_sweep_reads_s3_and_http_as_it_does_folders(s3, dataset, folded, tmp_path, cli):
    def sweep(streamed, cached):
        tasks = {
            "streamed": {"data": {"path": str(streamed), "read": "stream"}},
            "cached": {"data": {"path": str(cached)}, "folds": [1]},
        }
        return write_sweep(tmp_path, None, tasks=tasks, seeds=[0])

    s3.put(f"{dataset.folder}/", "shards/run", recursive=True)
    with http_server(folded.folder) as url:
        run_in_process(sweep("s3://shards/run", url), Store(tmp_path / "ordbench-store"))
    runs = load_runs("tiny")
    best = runs.groupby("task").val_qwk.max()
    assert best["streamed"] > 0.5
    assert best["cached"] > 0.5
    assert "4 done, 0 to do" in cli("plan", sweep(dataset.folder, folded.folder))[1]


def test_retinamnist_is_downloaded_checked_and_kept(cli, tmp_path, monkeypatch):
    served = tmp_path / "served/retinamnist.npz"
    served.parent.mkdir()
    images = np.random.default_rng(0).integers(255, size=(3, 5, 28, 28, 3), dtype=np.uint8)
    arrays = {f"{s}_images": images[n] for n, s in enumerate(("train", "val", "test"))}
    np.savez(served, **arrays, **{name[:-6] + "labels": np.arange(5) for name in arrays})
    with http_server(served.parent, {"retinamnist.npz": [502, "cut"]}) as url:
        monkeypatch.setenv("ORDBENCH_MEDMNIST_URL", url)
        status, _, errors = cli("shard", "retinamnist", "out")
        assert "the official file has bd4c0672" in errors
        assert status == 2
        assert [path for path in tmp_path.rglob("*") if path.is_file()] == [served]
        assert not (tmp_path / "out").exists()
        monkeypatch.setitem(
            download.MD5, "retinamnist", hashlib.md5(served.read_bytes()).hexdigest()
        )
        assert cli("shard", "retinamnist", "out")[0] == 0
    status, out, _ = cli("shard", "retinamnist", "again")
    assert "15 images" in out
    assert "CC BY 4.0" in out
    assert status == 0


def test_the_official_file_has_the_recorded_checksum(cli, tmp_path, monkeypatch):
    official = ROOT.parent / "shared/data/retinamnist.npz"
    if not official.exists():
        pytest.skip(f"{official} is absent")
    with http_server(official.parent) as url:
        monkeypatch.setenv("ORDBENCH_MEDMNIST_URL", url)
        assert "1,600 images of 28 × 28" in cli("shard", "retinamnist", "out")[1]
