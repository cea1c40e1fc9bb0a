"""What holds for every head in the registry, under each choice of its options."""

import subprocess
import sys
from contextlib import suppress

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from ordbench.errors import InputError
from ordbench.heads import HEADS, LOSSES, create_head
from ordbench.heads.conformance import check_batch
from ordbench.heads.losses import LossName, qwk
from ordbench.heads.parts.links import LINKS
from ordbench.settings import listed_values
from ordbench.testing import check_head
from tests.support import ROOT

SMALL = {"gp": {"inducing_points": 16}, "gp_multiclass": {"inducing_points": 16}}


def choices(name):
    """Each option that has a few values, with all of them."""
    fields = HEADS.load(name).Config.model_fields
    listed = {k: listed_values(f.annotation) for k, f in fields.items()}
    if HEADS.load(name).Config.takes_any_loss():
        listed["loss"] = tuple(dict.fromkeys((*listed["loss"], *LOSSES.entries)))
    flags = {key: (False, True) for key, field in fields.items() if field.annotation is bool}
    return {key: values for key, values in (listed | flags).items() if values}


def variants():
    for name in HEADS.entries:
        config = HEADS.load(name).Config
        yield pytest.param(name, {}, id=name)
        for key, values in choices(name).items():
            for value in values:
                if key == "loss" and value not in ("bce", *listed_values(LossName)):
                    continue  # test_losses.py has the others, and the property below each pairing.
                with suppress(InputError):  # Some apply only beside another option.
                    if config.parse({key: value}).changed():
                        options = SMALL.get(name, {}) | {key: value}
                        title = f"{name}-{key}={value}"
                        yield pytest.param(name, options, id=title, marks=pytest.mark.slow)


@st.composite
def any_options(draw, name):
    options = dict(SMALL.get(name, {}))
    for key, values in choices(name).items():
        with suppress(InputError):
            more = options | {key: draw(st.sampled_from(values))}
            HEADS.load(name).Config.parse(more)
            options = more
    return options


@pytest.mark.parametrize(("name", "options"), list(variants()))
def test_every_head_conforms(name, options):
    check_head(name, **options)


@pytest.mark.slow
@pytest.mark.parametrize("name", HEADS.entries)
@settings(max_examples=120)
@given(
    data=st.data(),
    counts=st.lists(st.integers(0, 500), min_size=2, max_size=100).filter(any)
    | st.integers(2, 100).map(lambda ranks: [0] * (ranks - 1) + [7]),
    scale=st.sampled_from([0.0, 1.0, 100.0, 1e4]),
    images=st.integers(1, 9),
    one_rank=st.booleans(),
    dtype=st.sampled_from([torch.float32, torch.bfloat16]),
)
def test_losses_and_gradients_are_finite_and_probabilities_sum_to_one(
    name, data, counts, scale, images, one_rank, dtype
):
    torch.manual_seed(sum(counts))
    head = create_head(name, 6, counts, **data.draw(any_options(name)))
    ranks = torch.randint(len(counts), (1 if one_rank else images,)).expand(images)
    check_batch(head, (scale * torch.randn(images, 6)).to(dtype), ranks)


@pytest.mark.parametrize("name", HEADS.entries)
def test_a_head_stays_in_float32_when_its_model_is_cast(name):
    head, features = create_head(name, 4, [5, 6, 7]).eval(), torch.randn(5, 4).bfloat16()
    ranks = torch.arange(5) % 3
    before = head.loss(features, ranks)
    assert torch.nn.Sequential(head).bfloat16()[0].loss(features, ranks) == before


@pytest.mark.parametrize("name", HEADS.entries)
@pytest.mark.parametrize(
    ("ranks", "message"),
    [([0, 3], "0 to 2 .got 3"), ([-1, 0], "got -1"), ([0, 1.5], "got 1.5"), ([[0], [1]], "shape")],
)
def test_a_rank_outside_the_scale_is_an_error(name, ranks, message):
    with pytest.raises(InputError, match=message):
        create_head(name, 2, [1, 1, 1]).loss(torch.randn(2, 2), torch.tensor(ranks))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("clmm", {}, "Did you mean 'clm'"),
        ("clm", {"link": "probbit"}, "Did you mean 'probit'"),
        ("clm", {"lnik": "probit"}, "Did you mean 'link'"),
        ("gp", {"width": 0}, "width: should be greater than 0"),
        ("softmax", {"decoder": "interval"}, "needs a latent with learned thresholds"),
        ("clm", {"loss": "bce"}, "needs a logit for each question"),
        ("regression", {"loss": "qwk"}, "needs rank probabilities"),
        ("regression", {"loss": "mode"}, "unknown loss .mode."),
        ("red_svm", {"decoder": "median"}, "needs rank probabilities"),
        ("clm", {"loss": "emd", "soft_labels": "beta"}, "soft_labels: applies only with loss: nll"),
        ("corn", {"soft_labels": "beta"}, "only with loss: nll, not bce"),
        (
            "softmax",
            {"soft_labels": "beta", "soft_share": 0.1},
            "only with soft_labels: triangular",
        ),
        ("softmax", {"soft_weight": 0.5}, "soft_weight: applies only"),
        (
            "gp",
            {"expectation": "piecewise_linear", "likelihood": "gaussian"},
            "only with likelihood",
        ),
        ("gp", {"expectation": "piecewise_linear", "loss": "qwk"}, "only with loss: nll"),
        ("gp", {"pieces": 5}, "only with expectation"),
        ("unimodal", {"first_count": 0}, "only with distribution: poisson"),
        ("unimodal", {"first_count": 2}, "Choose from: 1, 0"),
    ],
)
def test_a_mistake_is_named(name, options, message):
    with pytest.raises(InputError, match=message):
        create_head(name, 2, [1, 1], **options)


@pytest.mark.parametrize(
    ("name", "options"),
    [(name, {}) for name in ("constant", "niu", "coral", "corn")]
    + [
        ("clm", {"link": link, "thresholds": form})
        for link in LINKS
        for form in ("softplus", "squares")
    ],
)
def test_without_evidence_the_prediction_is_the_rank_shares(name, options):
    head = create_head(name, 3, [6000, 1000, 3000], **options)
    probs = head.predict(torch.zeros(1, 3)).log_probs.exp()
    assert probs[0].tolist() == pytest.approx([0.6, 0.1, 0.3], abs=1e-3)


@pytest.mark.slow
def test_building_the_common_heads_loads_no_library_that_they_do_not_need():
    code = (
        "import sys; from ordbench.heads import create_head\n"
        "for name in ('softmax', 'clm'): create_head(name, 2, [1, 1])\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert {"gpytorch", "scipy.special", "timm", "pandas"} & set(loaded) == set()


def test_the_kappa_loss_has_no_gradient_on_a_batch_of_one_rank():
    logits = torch.randn(4, 3, requires_grad=True)
    qwk(logits.log_softmax(1), torch.ones(4, dtype=torch.long)).backward()
    assert not logits.grad.any()


@pytest.mark.parametrize("link", LINKS)
def test_squared_gaps_stay_finite_at_zero(link):
    head = create_head("clm", 3, [5] * 4, link=link, thresholds="squares")
    torch.nn.init.zeros_(head.thresholds.steps)
    for scale in (1, 1e4):
        check_batch(head, scale * torch.randn(8, 3), torch.arange(8) % 4)


def test_latent_batch_norm_standardises_before_the_scale():
    head = create_head("clm", 3, [5] * 4, batch_norm=True)
    head.log_tau.data.fill_(torch.tensor(4.0).log())
    latent = head.latent(50 + 9 * torch.randn(200, 3))
    assert latent.mean().item() == pytest.approx(0, abs=1e-3)
    assert latent.std().item() == pytest.approx(1 / 4, abs=1e-3)


def test_niu_predicts_the_number_of_positive_logits_in_any_order():
    head, logits = create_head("niu", 6, [5] * 7), 3 * torch.randn(500, 6)
    head.logits = torch.nn.Identity()
    prediction = head.predict(logits)
    assert torch.equal(prediction.rank, (logits > 0).sum(1))
    above = 1 - prediction.log_probs.exp().cumsum(1)[:, :-1]
    assert torch.allclose(above, logits.sigmoid().sort(descending=True).values, atol=1e-5)


def test_regression_rounds_until_its_cut_points_are_fitted():
    head = create_head("regression", 1, [5] * 4, decoder="cut_points")
    head.score = torch.nn.Identity()
    ranks = torch.arange(400) % 4
    shrunk = (1.2 + 0.2 * ranks + 0.1 * torch.rand(400))[:, None]
    assert torch.equal(head.predict(shrunk).rank, shrunk.squeeze(1).round().long())
    head.calibrate(shrunk, lambda predicted: -(predicted - ranks).abs().sum().item())
    assert (head.predict(shrunk).rank == ranks).float().mean() > 0.98
    assert (head.cuts.diff() >= 0).all()


@pytest.mark.parametrize("link", LINKS)
@given(st.integers(0, 999), st.integers(2, 12), st.sampled_from([0.1, 3, 30, 1e4]))
def test_the_clms_short_kappa_loss_is_the_long_one(link, seed, ranks, scale):
    """In float32 against float64, with each image's gradient to its own size."""
    torch.manual_seed(seed)
    head = create_head("clm", 1, [3] * ranks, link=link, loss="qwk")
    features, truth = scale * torch.randn(6, 1), torch.randint(ranks, (6,))
    short = head.loss(features.requires_grad_(), truth)
    (slopes,) = torch.autograd.grad(short, features)
    precise = features.double()
    long = qwk(head.double().predict(precise).log_probs, truth)
    (expected,) = torch.autograd.grad(long, precise)
    assert short.item() == pytest.approx(long.item(), abs=1e-5)
    torch.testing.assert_close(slopes.double(), expected, rtol=5e-3, atol=1e-8)
    assert (slopes[expected.abs() > 1e-12] != 0).all()


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("latent", [-1e4, 0.3, 1e4])
def test_a_batch_of_one_rank_gives_the_clms_kappa_loss_no_gradient(link, latent):
    head = create_head("clm", 1, [3, 3, 3], link=link, loss="qwk")
    (loss := head.loss(torch.full((7, 1), latent), torch.full((7,), 2))).backward()
    assert loss.item() == 1
    assert all((parameter.grad == 0).all() for parameter in head.parameters())


def test_a_bounded_tau_starts_between_1_and_10_and_never_acts_below_1():
    torch.manual_seed(0)
    heads = [create_head("clm", 4, [3, 3, 3], tau_range="bounded") for _ in range(200)]
    starts = torch.stack([head.learned()["tau"] for head in heads])
    assert 1 <= starts.min() < 1.5
    assert 9.5 < starts.max() <= 10
    heads[0].log_tau.data.fill_(-3)
    features = torch.randn(5, 4)
    assert torch.equal(heads[0].latent(features), heads[0].projection(features).squeeze(1))
