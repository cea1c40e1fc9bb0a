import shutil
import threading
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ordbench.data import importing, shards
from ordbench.data.importing import import_dataset
from ordbench.data.listing import SPLITS, Item, Listing
from ordbench.data.loading.cache import CachedPixels, cached_pixels
from ordbench.data.loading.sampling import steps_per_epoch
from ordbench.data.loading.streaming import WINDOW_SHARDS, StreamedPixels, plan_epoch
from ordbench.data.manifest import Dataset
from ordbench.data.options import ImportOptions
from ordbench.errors import InputError

layouts = st.lists(
    st.tuples(st.integers(0, 30), st.sampled_from([0] * 8 + [1, 1, 4])), min_size=1, max_size=200
).map(lambda pairs: np.array(sorted(pairs, key=lambda pair: pair[0])).T)


@settings(max_examples=25)
@given(
    images=st.integers(8, 70),
    shard_images=st.integers(1, 40),
    folds=st.sampled_from([None, 2]),
    workers=st.integers(0, 9),
    size=st.integers(1, 30),
)
def test_no_read_loses_or_repeats_an_image(
    tmp_path_factory, images, shard_images, folds, workers, size
):
    """Each image's pixels are its number, so a batch shows which images it holds."""
    items = [Item(str(n), np.full((2, 2), n, np.uint8), str(n % 3)) for n in range(images)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(importing, "SHARD_IMAGES", shard_images)
        out = tmp_path_factory.mktemp("read") / "out"
        dataset = import_dataset(Listing(items), out, ImportOptions(folds=folds))
    index = dataset.index()
    for streamed in (False, True):
        seen = []
        for split in SPLITS:
            rows = index.rows(0, split)
            numbers = index.images[rows].astype(int)
            source = StreamedPixels(dataset, rows, workers)
            source = source if streamed else CachedPixels(cached_pixels(dataset), rows)
            in_order = np.concatenate(list(source.in_order(size)))[:, 0, 0, 0]
            assert in_order.tolist() == numbers.tolist()
            seen += in_order.tolist()

            for sampling in ("every_rank", "balanced", "plain"):
                batches = list(source.sampled(index.ranks[rows], size, sampling, 0))
                assert len(batches) == steps_per_epoch(len(rows), size)
                for positions, pixels in batches:
                    assert pixels[:, 0, 0, 0].tolist() == numbers[positions].tolist()
            epoch = np.stack([positions for positions, _ in batches])
            assert len(np.unique(epoch)) == epoch.size > len(rows) - size
        assert sorted(seen) == list(range(images))


@given(layouts, st.integers(1, 20), st.integers(0, 99))
def test_every_rank_is_in_every_batch_even_where_a_window_lacks_it(layout, size, seed):
    windows, size = plan_epoch(*layout, size, "every_rank", seed)
    ranks = layout[1]
    for batch in ranks[np.concatenate(windows)].reshape(-1, size):
        assert {(batch == rank).sum() for rank in set(ranks)} == {size // len(set(ranks))}


@given(layouts, st.integers(1, 20), st.integers(0, 99))
def test_each_balanced_window_has_each_rank_about_equally(layout, size, seed):
    for window in plan_epoch(*layout, size, "balanced", seed)[0]:
        assert np.ptp([(layout[1][window] == rank).sum() for rank in set(layout[1])]) <= 2


def test_each_seed_gives_its_own_order_and_leaves_out_other_images():
    shard, ranks = np.arange(1010) // 50, np.arange(1010) % 3
    epochs = [np.concatenate(plan_epoch(shard, ranks, 100, "plain", s)[0]) for s in (0, 0, 1)]
    assert epochs[0].tolist() == epochs[1].tolist()
    assert set(shard[epochs[0][:100]]) != set(shard[epochs[2][:100]])
    assert len(set(shard[epochs[0][:100]])) == WINDOW_SHARDS
    assert set(epochs[0]) != set(epochs[2])


def test_each_shard_is_read_once_and_no_more_than_two_windows_early(folded, monkeypatch):
    read = shards.read_shard
    reads = Counter()
    monkeypatch.setattr(shards, "read_shard", lambda d, n: reads.update([n]) or read(d, n))
    ranks = folded.index().ranks
    threads = threading.active_count()
    source = StreamedPixels(folded, np.arange(180), workers=3)
    first = source.sampled(ranks, 2, "plain", 0)
    next(first)
    first.close()
    assert len(reads) <= 2 * WINDOW_SHARDS
    assert threading.active_count() == threads
    reads.clear()
    assert len(list(source.sampled(ranks, 2, "plain", 0))) == 90
    assert reads == Counter(range(18))


@pytest.mark.parametrize("damage", [lambda b: b[:10240], lambda b: b[:600] + b"\xff" + b[601:]])
def test_a_shard_damaged_during_a_run_is_named(folded, tmp_path, damage):
    copy = Dataset.open(shutil.copytree(folded.folder, tmp_path / "copy"))
    shard = copy.folder / "all-00011.tar"
    shard.write_bytes(damage(shard.read_bytes()))
    with pytest.raises(InputError, match=r"all-00011\.tar does not match"):
        list(StreamedPixels(copy, np.arange(180), workers=2).in_order(7))


def test_shards_in_another_order_than_the_index_are_refused(folded):
    swapped = folded.manifest.model_copy(update={"shards": folded.manifest.shards[::-1]})
    with pytest.raises(InputError, match=r"all-00017\.tar does not hold the images"):
        list(StreamedPixels(Dataset(folded.folder, swapped), np.arange(180), 0).in_order(7))
