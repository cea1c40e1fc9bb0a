"""The node's cache of decoded pixels."""

import subprocess
import sys
import threading

import numpy as np
import pytest

from ordbench.data import importing
from ordbench.data.importing import import_dataset
from ordbench.data.listing import Item, Listing
from ordbench.data.loading import cache
from ordbench.data.loading.cache import cached_pixels
from ordbench.errors import InputError
from tests.support import graded_listing

ORIGINALS = {item.image: item for item in graded_listing().items}


@pytest.mark.usefixtures("cold_cache")
def test_the_cache_lines_up_with_the_index_across_shards_at_any_path(tmp_path, monkeypatch):
    monkeypatch.setattr(importing, "SHARD_IMAGES", 25)
    monkeypatch.setenv("WORKER", "1")
    monkeypatch.setenv("NUM_WORKERS", "2")
    dataset = import_dataset(graded_listing(), tmp_path / "pipe:a #b?c::{1..2}")
    assert len(dataset.manifest.shards) > 3
    expected = [ORIGINALS[image].source for image in dataset.index().images]
    assert np.array_equal(cached_pixels(dataset), expected)


@pytest.mark.slow
def test_processes_that_start_on_a_cold_cache_build_it_once(dataset, tmp_path, cold_cache):
    script = """
import sys, time
from pathlib import Path
from ordbench.data.loading import cache
from ordbench.data import manifest
decode = cache.decoded_shards
cache.decoded_shards = lambda *given: print("built") or time.sleep(2) or decode(*given)
dataset = manifest.Dataset.open(Path(sys.argv[1]))
print("ready", flush=True), input()
print(cache.cached_pixels(dataset).sum())
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", script, dataset.folder]
    processes = [subprocess.Popen(command, **pipes) for _ in range(4)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    lines = [line for process in processes for line in process.communicate()[0].split()]
    assert sorted(lines) == [str(cached_pixels(dataset).sum())] * 4 + ["built"]


@pytest.mark.usefixtures("cold_cache")
@pytest.mark.parametrize(("cores", "most"), [(1, 1), (2, 2), (None, 4)])
def test_cores_cap_the_decoding_threads(tmp_path, monkeypatch, cores, most):
    monkeypatch.setattr(importing, "SHARD_IMAGES", 1)
    items = [Item(str(n), np.full((8, 8), n, np.uint8), str(n % 2)) for n in range(12)]
    dataset = import_dataset(Listing(items), tmp_path / "out")
    threads = set()
    all_busy = threading.Barrier(most, timeout=30)
    decode = cache.decode

    def watched(*given):
        threads.add(threading.get_ident())
        all_busy.wait()
        return decode(*given)

    monkeypatch.setattr(cache, "decode", watched)
    monkeypatch.setattr(cache, "usable_cores", lambda: 4)
    assert sorted(cached_pixels(dataset, cores)[:, 0, 0, 0]) == list(range(12))
    assert len(threads) == most


def test_a_cut_cache_file_is_built_again(dataset, cold_cache):
    expected = np.array(cached_pixels(dataset))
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
