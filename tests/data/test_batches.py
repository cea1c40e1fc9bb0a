import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ordbench.data.loading.augment import Augment
from ordbench.data.loading.batches import SplitImages
from ordbench.data.loading.sampling import sample_batches
from tests.support import epoch_of

some_ranks = st.lists(st.sampled_from([0, 0, 0, 1, 4]), min_size=1, max_size=90).map(np.array)
sizes = st.integers(1, 20)


@given(some_ranks, sizes)
def test_plain_batches_are_full_and_repeat_no_image(ranks, size):
    batches = sample_batches(ranks, size, "plain", 0)
    assert batches.shape[1] == min(size, len(ranks))
    assert len(np.unique(batches)) == batches.size > len(ranks) - size


@given(some_ranks, sizes)
def test_a_balanced_epoch_is_as_long_and_has_each_rank_about_equally(ranks, size):
    batches = sample_batches(ranks, size, "balanced", 0)
    assert batches.shape == sample_batches(ranks, size, "plain", 0).shape
    assert np.ptp([(ranks[batches] == rank).sum() for rank in set(ranks)]) <= 2


@given(some_ranks, sizes)
def test_every_rank_is_equally_often_in_every_batch(ranks, size):
    for batch in ranks[sample_batches(ranks, size, "every_rank", 0)]:
        assert {(batch == rank).sum() for rank in set(ranks)} == {len(batch) // len(set(ranks))}


def test_an_epoch_follows_from_its_seed_alone(dataset):
    train = SplitImages.load(dataset, 0, "train", torch.device("cpu"))

    def epoch(seed):
        torch.rand(1)
        return torch.cat([x for x, _ in epoch_of(train, 16, Augment.parse("mild"), "plain", seed)])

    assert torch.equal(epoch(1), epoch(1))
    assert not torch.equal(epoch(1), epoch(2))
    assert sum(len(images) for images in train.in_order(50)) == len(train.ranks)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        (["loading.batches", "loading.shared_rows"], ("scipy", "ordbench.data.building", "bs4")),
        (["listing", "importers"], ("numpy", "pandas", "bs4")),
        (["shards", "tables", "importing", "importers.webdataset"], ("torch",)),
    ],
)
def test_importing_a_module_loads_only_what_it_needs(modules, unwanted):
    imports = ", ".join(f"ordbench.data.{module}" for module in modules)
    code = f"import sys, {imports}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [name for name in unwanted if name in loaded] == []


def augment(settings, images):
    return Augment.parse(settings)(images, torch.Generator().manual_seed(0))


def test_each_image_gets_its_own_flips():
    image = torch.rand(1, 3, 4, 4)
    flipped = {tuple(x.flatten().tolist()) for x in augment("flips", image.repeat(64, 1, 1, 1))}
    assert flipped == {tuple(image.flip(d).flatten().tolist()) for d in ([], [2], [3], [2, 3])}
    assert torch.equal(augment("none", image), image)


def test_rotation_is_anticlockwise_and_keeps_shapes_in_a_wide_image():
    images = torch.rand(2, 3, 6, 10)
    rotated = augment({"rotate": [90, 90]}, images)
    assert torch.allclose(rotated[..., 2:8], images[..., 2:8].rot90(1, (2, 3)), atol=1e-5)


def test_zoom_and_brightness():
    white = torch.ones(1, 3, 8, 8)
    assert augment({"zoom": [0.5, 0.5]}, white).mean() == pytest.approx(0.25)
    assert augment({"brightness": [0.5, 0.5]}, white).max() == 0.5
    assert augment({"brightness": [2, 2]}, white).max() == 1


def test_a_crop_falls_anywhere_in_training_and_centrally_in_evaluation():
    augment = Augment(crop=4)
    image = torch.arange(42.0).view(1, 1, 6, 7).expand(300, 3, 6, 7)
    crops = augment(image, torch.Generator().manual_seed(0))
    corners = crops[:, :1, :1, :1]
    assert corners.unique().tolist() == [7 * top + left for top in range(3) for left in range(4)]
    assert torch.equal(crops - corners, image[:, :, :4, :4])
    assert torch.equal(augment.for_evaluation(image), image[:, :, 1:5, 1:5])


def test_lius_preset_resizes_and_then_crops():
    augment = Augment.parse("liu")
    images = torch.rand(2, 3, 20, 30)
    assert augment.output_size((20, 30)) == (224, 224)
    assert augment(images, torch.Generator()).shape == (2, 3, 224, 224)
    resized = Image.fromarray(images[0, 0].numpy()).resize((256, 256), Image.Resampling.BILINEAR)
    expected = np.asarray(resized)[16:240, 16:240]
    assert np.allclose(augment.for_evaluation(images)[0, 0], expected, atol=1e-4)
