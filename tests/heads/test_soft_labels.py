import numpy as np
import pytest
import torch
from scipy import stats

from ordbench.heads import create_head

NAMES = ["exponential", "binomial", "beta", "triangular"]


def targets(name, num_ranks, **options):
    head = create_head("softmax", 1, [1] * num_ranks, soft_labels=name, **options)
    return head.criterion.targets.numpy()


@pytest.mark.parametrize("name", NAMES)
def test_for_any_number_of_ranks_a_target_is_a_distribution_with_one_peak_at_its_rank(name):
    for num_ranks in [*range(2, 101), 1000]:
        soft = targets(name, num_ranks)
        assert soft.min() >= 0
        assert np.allclose(soft.sum(1), 1)
        assert np.allclose(soft, soft[::-1, ::-1], atol=1e-6)
        assert (soft.argmax(1) == np.arange(num_ranks)).all()
        assert (np.triu(np.diff(soft)) <= 1e-9).all()


def test_each_follows_its_formula():
    falling = np.exp(-np.array([1, 0, 1, 2, 3]) / 2)
    assert targets("exponential", 5, soft_temperature=2)[1] == pytest.approx(
        falling / falling.sum()
    )
    assert targets("binomial", 5)[1] == pytest.approx(stats.binom.pmf(range(5), 4, 0.3))
    assert targets("triangular", 4, soft_share=0.1)[:2] == pytest.approx(
        np.array([[0.9, 0.1, 0, 0], [0.1, 0.8, 0.1, 0]])
    )
    for row, (a, b) in zip(targets("beta", 5), [(1, 8), (6, 14), (12, 12)], strict=False):
        assert row == pytest.approx(np.diff(stats.beta.cdf(np.linspace(0, 1, 6), a, b)))


@pytest.mark.parametrize("name", NAMES)
def test_the_loss_is_the_cross_entropy_with_the_mixed_target(name):
    head = create_head("softmax", 3, [1] * 5, soft_labels=name, soft_weight=0.3)
    features, ranks = torch.randn(10, 3), torch.arange(10) % 5
    mixed = 0.3 * torch.from_numpy(targets(name, 5)) + 0.7 * torch.eye(5)
    expected = torch.nn.functional.cross_entropy(head.logits(features), mixed[ranks])
    assert head.loss(features, ranks).item() == pytest.approx(expected.item())
