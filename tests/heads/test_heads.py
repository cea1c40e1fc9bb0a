"""What holds for every head in the registry, under each choice of its options."""

import typing

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score

from ordbench.errors import InputError
from ordbench.heads import HEADS, create_head
from ordbench.heads.losses import qwk


def variants():
    for name in HEADS.entries:
        yield pytest.param(name, {}, id=name)
        for key, field in HEADS.load(name).Config.model_fields.items():
            for value in typing.get_args(field.annotation):
                if value != field.default:
                    yield pytest.param(name, {key: value}, id=f"{name}-{value}")


every_head = pytest.mark.parametrize(("name", "options"), list(variants()))


@every_head
@settings(max_examples=12)
@given(
    counts=st.lists(st.integers(0, 500), min_size=2, max_size=100).filter(any),
    scale=st.sampled_from([0.0, 1.0, 100.0, 1e4]),
    images=st.integers(1, 9),
    autocast=st.booleans(),
)
def test_losses_and_gradients_are_finite_and_probabilities_sum_to_one(
    name, options, counts, scale, images, autocast
):
    torch.manual_seed(0)
    head = create_head(name, 6, counts, **options)
    features = (scale * torch.randn(images, 6)).to(torch.bfloat16 if autocast else torch.float32)
    features.requires_grad_()
    with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
        loss = head.loss(features, torch.randint(len(counts), (images,)))
        prediction = head.eval().predict(features)
    loss.backward()

    assert loss.shape == ()
    assert loss.isfinite()
    assert all(t.grad.isfinite().all() for t in (features, *head.parameters()))
    assert prediction.log_probs.dtype == torch.float32
    assert torch.allclose(prediction.log_probs.exp().sum(1), torch.ones(images), atol=1e-4)
    assert ((prediction.rank >= 0) & (prediction.rank < len(counts))).all()


@every_head
def test_a_head_learns_in_a_loop_that_calls_no_hook(name, options):
    torch.manual_seed(0)
    ranks = torch.arange(96) % 4
    features = torch.randn(96, 8) * 0.15 + (ranks[:, None] - 1.5) * torch.randn(8).sign() / 2
    head = create_head(name, 8, [24] * 4, **options)
    if parameters := list(head.parameters()):
        optimizer = torch.optim.Adam(parameters, 0.03)
        for _ in range(80):
            optimizer.zero_grad()
            head.loss(features, ranks).backward()
            optimizer.step()
    # Kappa, as its loss gains little from telling neighbouring ranks apart.
    kappa = cohen_kappa_score(ranks, head.eval().predict(features).rank, weights="quadratic")
    assert kappa > 0.8 if parameters else kappa == 0


@pytest.mark.parametrize("name", HEADS.entries)
def test_a_state_dict_restores_predictions_which_do_not_depend_on_the_batch(name):
    features, ranks = torch.randn(20, 5), torch.arange(20) % 3
    trained, fresh = (create_head(name, 5, [7, 7, 6]) for _ in range(2))
    trained.loss(features, ranks)
    fresh.eval().predict(features)
    fresh.load_state_dict(trained.state_dict())
    expected = trained.eval().predict(features).log_probs
    assert torch.allclose(fresh.predict(features[:3]).log_probs, expected[:3], atol=1e-5)


@pytest.mark.parametrize("name", HEADS.entries)
def test_each_parameter_is_in_one_group(name):
    head = create_head(name, 5, [7, 7, 6])
    grouped = [id(tensor) for group in head.parameter_groups() for tensor in group.tensors]
    assert sorted(grouped) == sorted(map(id, head.parameters()))


@every_head
@pytest.mark.parametrize("rank", [-1, 3])
def test_a_rank_outside_the_scale_is_an_error(name, options, rank):
    with pytest.raises(RuntimeError):
        create_head(name, 2, [1, 1, 1], **options).loss(torch.randn(2, 2), torch.tensor([0, rank]))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("clmm", {}, "Did you mean 'clm'"),
        ("clm", {"link": "probbit"}, "Did you mean 'probit'"),
        ("clm", {"lnik": "probit"}, "Did you mean 'link'"),
        ("gp", {"width": 0}, "width: should be greater than 0"),
    ],
)
def test_a_mistake_is_named(name, options, message):
    with pytest.raises(InputError, match=message):
        create_head(name, 2, [1, 1], **options)


@pytest.mark.parametrize(
    ("name", "options"),
    [("constant", {}), *(("clm", {"link": link}) for link in ("logit", "probit", "cloglog"))],
)
def test_without_evidence_the_prediction_is_the_rank_shares(name, options):
    head = create_head(name, 3, [6000, 1000, 3000], **options)
    probs = head.predict(torch.zeros(1, 3)).log_probs.exp()
    assert probs[0].tolist() == pytest.approx([0.6, 0.1, 0.3], abs=1e-3)


def test_the_kappa_loss_has_no_gradient_on_a_batch_of_one_rank():
    logits = torch.randn(4, 3, requires_grad=True)
    qwk(logits.log_softmax(1), torch.ones(4, dtype=torch.long)).backward()
    assert not logits.grad.any()


def test_the_gp_is_less_sure_away_from_its_data():
    torch.manual_seed(0)
    features = torch.rand(200, 2) * 2 - 1
    ranks = torch.bucketize(features.norm(dim=1), torch.tensor([0.55, 0.9]))
    head = create_head("gp", 2, ranks.bincount().tolist(), width=4, inducing_points=30)
    optimizer = torch.optim.Adam(head.parameters(), 0.05)
    for _ in range(150):
        optimizer.zero_grad()
        head.loss(features, ranks).backward()
        optimizer.step()
    near, far = head.predict(features), head.predict(features + 50)
    assert (near.rank == ranks).float().mean() > 0.9  # No linear head can fit rings.
    assert far.variance.min() > 5 * near.variance.median()


def test_the_gp_kernel_passes_a_gradient_to_wide_features():
    torch.manual_seed(0)
    features = (10 * torch.randn(64, 512)).requires_grad_()
    head = create_head("gp", 512, [32, 32], linear_mean=False)
    head.prepare(features)
    torch.nn.init.normal_(head.gp.posterior_parameters()[0])
    head.loss(features, torch.arange(64) % 2).backward()
    assert features.grad.norm() > 1e-4
