"""The feature methods against their authors' values, and against their formulas written plainly."""

import itertools
import json

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.profiler import ProfilerActivity, profile

from ordbench.heads import (
    FEATURE_METHODS,
    HEADS,
    Batch,
    FeatureLoss,
    create_feature_method,
    create_head,
)
from ordbench.heads.conformance import WIDTH, check_steps
from ordbench.heads.feature_methods import poe
from ordbench.heads.feature_methods.ranksim import one_image_per_rank
from ordbench.testing import check_feature_method
from tests.support import FIXTURES

AUTHORS = json.loads((FIXTURES / "golden" / "feature_methods.json").read_text())["methods"]
VARIANTS = [(name, {}) for name in FEATURE_METHODS.entries]
VARIANTS += [("poe", {"distance": "wasserstein", "draws": 2}), ("mixup", {"partners": "near"})]
batches = st.lists(st.integers(0, 4), min_size=2, max_size=9).map(torch.tensor)
quickly = settings(max_examples=25, derandomize=True, deadline=None)


def cases(name):
    return pytest.mark.parametrize("case", AUTHORS[name]["cases"], ids=lambda case: case["name"])


def leaf(values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


def built(name, case, **options):
    counts = [1] * case.get("settings", {}).get("ranks", max(case["labels"]) + 1)
    return create_feature_method(name, 3, counts, **options).double()


def assert_matches(loss, expected, **tensors):
    assert loss.item() == pytest.approx(expected["loss"], abs=1e-9)
    gradients = torch.autograd.grad(loss, list(tensors.values()), retain_graph=True)
    for key, gradient in zip(tensors, gradients, strict=True):
        torch.testing.assert_close(gradient, leaf(expected[key]), rtol=1e-7, atol=1e-9)


@cases("rank_n_contrast")
def test_rank_n_contrast_has_its_authors_values(case):
    method = built("rank_n_contrast", case, **case["settings"])
    features, ranks = leaf(case["features"]), torch.tensor(case["labels"])
    assert_matches(method(features, ranks), case, gradient=features)
    (in_float32,) = torch.autograd.grad(method(features.float(), ranks), features)
    torch.testing.assert_close(in_float32, leaf(case["gradient"]), rtol=0, atol=1e-4)


@cases("cloc")
def test_cloc_has_its_authors_values(case):
    method = built("cloc", case)
    method.raw_margins.data = leaf(case["settings"]["raw_margins"]).detach()
    features = leaf(case["features"])
    loss = method(features, torch.tensor(case["labels"]))
    assert_matches(loss, case, gradient=features, gradient_raw_margins=method.raw_margins)


@cases("poe")
def test_poe_has_its_authors_values(case):
    means, log_variances = leaf(case["features"]), leaf(case["log_variances"])
    tensors = {"gradient": means, "gradient_log_variances": log_variances}
    assert_matches(poe.kl_from_standard(means, log_variances), case["kl"], **tensors)
    ranks = torch.tensor(case["labels"])
    hinge = poe.ordinal_hinge(means, log_variances, ranks, **case["settings"])
    assert_matches(hinge, case["ordinal"], **tensors)


@cases("ordinal_entropy")
def test_ordinal_entropy_has_its_authors_values(case):
    features = leaf(case["features"])
    loss = built("ordinal_entropy", case)(features, torch.tensor(case["labels"]))
    assert_matches(loss, case, gradient=features)


@cases("ranksim")
def test_ranksim_has_its_authors_values(case):
    method = built("ranksim", case, weight=1, interpolation=case["settings"]["lambda"])
    features, rows = leaf(case["features"]), case["chosen_rows"]
    loss = method(features[rows], torch.tensor(case["labels"])[rows])
    assert_matches(loss, case, gradient=features)


@quickly
@given(batches)
def test_ranksim_draws_each_rank_once_in_the_authors_order(ranks):
    rows, present = one_image_per_rank(ranks, 5)
    distinct = ranks.unique()
    assert ranks[rows[present]].equal(distinct if len(distinct) < len(ranks) else ranks)


def features_for(ranks):
    generator = torch.Generator().manual_seed(len(ranks))
    return torch.randn(len(ranks), 3, dtype=torch.float64, generator=generator)


@quickly
@given(batches)
def test_the_sorted_sums_of_rank_n_contrast_equal_a_loop_over_pairs(ranks):
    z = features_for(ranks)
    s = -(z[:, None] - z).norm(dim=2) / 2
    d = (ranks[:, None] - ranks).abs()
    terms = [
        s[i, (d[i] >= d[i, j]) & (torch.arange(len(z)) != i)].logsumexp(0) - s[i, j]
        for i, j in itertools.permutations(range(len(z)), 2)
    ]
    ours = create_feature_method("rank_n_contrast", 3, [1] * 5)(z, ranks)
    torch.testing.assert_close(ours, torch.stack(terms).mean())


@quickly
@given(batches)
def test_the_sorted_sums_of_cloc_equal_a_loop_over_triplets(ranks):
    method = create_feature_method("cloc", 3, [1] * 5).double()
    margins = nn.functional.softplus(method.raw_margins).tolist()
    z = features_for(ranks)
    s = nn.functional.cosine_similarity(z[:, None], z, dim=2)
    total = 0
    for i, y in enumerate(ranks):
        same = [j for j in range(len(z)) if ranks[j] == y and j != i]
        others = [k for k in range(len(z)) if ranks[k] != y]
        for j, k in itertools.product(same, others):
            margin = sum(margins[min(y, ranks[k]) : max(y, ranks[k])])
            total += max(0, margin + s[i, k] - s[i, j]) / (len(same) * len(others) ** 2)
    assert method(z, ranks).item() == pytest.approx(float(total) / len(z), abs=1e-12)


def test_near_partners_are_drawn_by_a_gaussian_of_the_gap():
    torch.manual_seed(0)
    method = create_feature_method("mixup", 3, [1] * 4, partners="near", bandwidth=1.5)
    drawn = torch.stack([method.partners(torch.arange(4))[0] for _ in range(3000)])
    weights = torch.tensor([0, *(-(torch.tensor([1, 2, 3]) ** 2) / (2 * 1.5**2)).exp()])
    torch.testing.assert_close(drawn.bincount() / 3000, weights / weights.sum(), rtol=0, atol=0.025)


def test_mixup_weighs_the_two_ranks_as_it_weighs_the_two_images():
    class Spy(type(create_head("softmax", 6, [1] * 6))):
        def loss(self, features, ranks):
            return features.gather(1, ranks[:, None]).mean()  # The share of that rank's image.

    torch.manual_seed(1)
    seen = []
    embed = nn.Identity()
    embed.register_forward_hook(lambda module, given, mixed: seen.append(mixed))
    method = create_feature_method("mixup", 6, [1] * 6, partners="near")
    batch = Batch(torch.eye(6), torch.arange(6), embed)
    loss = method.training_step(create_head(Spy, 6, [1] * 6), batch)
    w = seen[0][0, 0]
    torch.testing.assert_close(seen[0].sum(1), torch.ones(6))
    torch.testing.assert_close(loss, w**2 + (1 - w) ** 2)


@pytest.mark.parametrize(("name", "options"), VARIANTS)
def test_a_built_in_method_keeps_every_rule(name, options):
    check_feature_method(name, **({"draws": 3} if name == "poe" else {}) | options)


@pytest.mark.parametrize("name", FEATURE_METHODS.entries)
def test_a_method_combines_with_every_head(name):
    method = create_feature_method(name, WIDTH, [9] * 4, **({"draws": 2} if name == "poe" else {}))
    for kind in HEADS.entries.keys() - {"constant"}:
        head = create_head(kind, WIDTH, [9] * 4)
        stages = method.stages(head)
        assert any(stage.step for stage in stages), kind
        check_steps(head, stages, torch.arange(12) % 4, f" under {kind}")


@pytest.mark.slow
@pytest.mark.parametrize("name", FEATURE_METHODS.entries)
def test_a_step_on_two_views_of_512_images_needs_under_1_gb(name):
    counts = [9] * 100
    head, method = create_head("softmax", 512, counts), create_feature_method(name, 512, counts)
    batch = Batch(torch.randn(1024, 512), torch.randint(100, (1024,)), nn.Linear(512, 512), 2)
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as recorded:
        method.training_step(head, batch).backward()
    events = sorted(recorded.events(), key=lambda event: event.time_range.start)
    peak = max(itertools.accumulate(event.self_cpu_memory_usage for event in events))
    assert 2e6 < peak < 1e9


class PlainDistances(FeatureLoss):
    def forward(self, features, ranks):
        return (features[:, None] - features).square().sum(2).sqrt().mean()


class MeanOfNoPairs(FeatureLoss):
    def forward(self, features, ranks):
        return (features @ features.T)[(ranks[:, None] == ranks).triu(1)].sin().mean()


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (PlainDistances, "gradient is not finite with features of size 0"),
        (MeanOfNoPairs, "loss is nan with a batch of all different ranks"),
    ],
)
def test_a_faulty_method_is_caught(method, message):
    with pytest.raises(AssertionError, match=message):
        check_feature_method(method)
