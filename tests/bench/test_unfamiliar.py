"""The detector of unfamiliar images, against a plain Mahalanobis distance and on odd inputs."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from ordbench.bench.export import detector
from ordbench.bench.export.detector import Detector, Ellipsoid, appearance


def correlated(rng, points, mixing):
    return torch.tensor(rng.normal(size=(points, len(mixing))) @ mixing, dtype=torch.float32)


@pytest.mark.parametrize(("points", "width"), [(200, 6), (10, 30)])
def test_distances_are_proportional_to_scipys(points, width):
    rng = np.random.default_rng(points)
    mixing = rng.normal(size=(width, width))
    train, val = correlated(rng, points, mixing), correlated(rng, 20, mixing)
    covariance = np.cov(train.T, bias=True)
    covariance += detector.RIDGE * np.trace(covariance) / width * np.eye(width)
    expected = cdist(val, train.mean(0)[None], "mahalanobis", VI=np.linalg.inv(covariance))[:, 0]
    ratios = Ellipsoid.fit(train, torch.arange(points), val).distances(val).numpy() / expected
    assert ratios == pytest.approx(ratios[0], rel=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_few_new_points_lie_outside_even_with_a_tiny_validation_split(seed, monkeypatch):
    monkeypatch.setattr(detector, "MOST_AXES", 16)
    rng = np.random.default_rng(seed)
    mixing = rng.normal(size=(8, 40))
    train, val, new = (correlated(rng, n, mixing) for n in (300, 3, 2000))
    region = Ellipsoid.fit(train, torch.arange(300) // 2, val)
    assert (region.distances(new) > 1).float().mean() <= 0.03
    assert (region.distances(new + 3 * torch.ones(40)) > 1).all()


def test_validation_sets_the_size_where_a_backbone_has_drawn_its_training_images_together():
    rng = np.random.default_rng(0)
    train, val, new = (correlated(rng, 500, scale * np.eye(4)) for scale in (0.1, 1, 1))
    region = Ellipsoid.fit(train, torch.arange(500), val)
    assert (region.distances(new) > 1).float().mean() <= 0.03


@pytest.mark.parametrize("size", [(1, 1), (1, 9), (3, 2)])
@pytest.mark.parametrize("knows_blanks", [False, True])
def test_one_group_of_equal_tiny_images_gives_a_detector_that_can_be_saved(size, knows_blanks):
    images = torch.full((4, 3, *size), 0.5)
    groups = torch.zeros(4, dtype=torch.int64)
    regions = [Ellipsoid.fit(points, groups, points) for points in appearance(images)]
    loaded = Detector.from_bytes(Detector(regions, (), knows_blanks).to_bytes())
    flags = loaded.unfamiliar(torch.cat([images[:1], 0 * images[:1]]), [])
    assert flags.tolist() == [not knows_blanks, True]
