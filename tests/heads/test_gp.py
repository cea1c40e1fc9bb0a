import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from ordbench.errors import InputError
from ordbench.heads import create_head
from ordbench.heads.gaussian_process.algebra import TraceMinusLogDet, WhitenedKernel
from ordbench.heads.gaussian_process.softplus_bound import SoftplusBound
from tests.support import golden


def train(head, features, ranks, steps, rate=0.05):
    optimizer = torch.optim.Adam(head.parameters(), rate)
    for _ in range(steps):
        optimizer.zero_grad()
        head.loss(features, ranks).backward()
        optimizer.step()
    return head.eval()


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"likelihood": "gaussian"},
        {"expectation": "piecewise_quadratic", "thresholds": "squares", "first_threshold": "fixed"},
    ],
    ids=["logistic", "gaussian", "as_published"],
)
def test_it_recovers_a_known_latent_function(options):
    """Ranks fix the latent only up to a shift and a scale, which the thresholds give back."""
    torch.manual_seed(0)
    x, grid = 6 * torch.rand(600, 1) - 3, torch.linspace(-2.8, 2.8, 100)[:, None]
    true_thresholds = torch.tensor([-1.2, -0.2, 0.3, 1.2])

    def true_latent(x):
        return 1.8 * torch.sin(1.5 * x.squeeze(1))

    ranks = torch.bucketize(true_latent(x) + 0.5 * torch.randn(600), true_thresholds)
    head = create_head("gp", 1, ranks.bincount().tolist(), width=2, inducing_points=15, **options)
    train(head, x, ranks, steps=250)
    thresholds, prediction = head.learned()["thresholds"].detach(), head.predict(grid)
    slope, shift = np.polyfit(thresholds, true_thresholds, 1)
    assert slope * thresholds.numpy() + shift == pytest.approx(true_thresholds, abs=0.1)
    assert (slope * prediction.score + shift - true_latent(grid)).square().mean().sqrt() < 0.2
    low, high = (slope * end + shift for end in prediction.credible_interval())
    assert ((low < true_latent(grid)) & (true_latent(grid) < high)).float().mean() > 0.7

    away = head.predict(torch.tensor([[2.0], [3.5], [4.5], [9.0]])).variance
    assert (away.diff() > 0).all()
    assert away[-1] > 10 * prediction.variance.median()


def test_the_gp_is_less_sure_away_from_its_data():
    torch.manual_seed(0)
    features = torch.rand(200, 2) * 2 - 1
    ranks = torch.bucketize(features.norm(dim=1), torch.tensor([0.55, 0.9]))
    head = create_head("gp", 2, ranks.bincount().tolist(), width=4, inducing_points=30)
    train(head, features, ranks, steps=150)
    near, far = head.predict(features), head.predict(features + 50)
    assert (near.rank == ranks).float().mean() > 0.9  # No linear head can fit rings.
    assert far.variance.min() > 5 * near.variance.median()


def test_the_gp_kernel_passes_a_gradient_to_wide_features():
    torch.manual_seed(0)
    features = (10 * torch.randn(64, 512)).requires_grad_()
    head = create_head("gp", 512, [32, 32], linear_mean=False)
    head.prepare(features)
    torch.nn.init.normal_(next(head.gp.variational_parameters()))
    head.loss(features, torch.arange(64) % 2).backward()
    assert features.grad.norm() > 1e-4


def test_credible_intervals_are_central_and_give_a_range_of_ranks():
    torch.manual_seed(0)
    head, features = create_head("gp", 3, [9] * 6).eval(), 5 * torch.randn(50, 3)
    prediction = head.predict(features)
    low, high = prediction.credible_interval(0.9)
    latent = torch.distributions.Normal(prediction.score, prediction.variance.sqrt())
    assert torch.allclose(latent.cdf(torch.stack([low, high], 0)).T, torch.tensor([0.05, 0.95]))
    lowest, highest = head.credible_ranks(features, 0.9)
    assert (lowest <= prediction.rank).all()
    assert (prediction.rank <= highest).all()
    assert (lowest < highest).any()
    with pytest.raises(InputError, match="latent variance"):
        create_head("clm", 3, [9, 9]).predict(features).credible_interval()


def test_the_papers_thresholds_start_one_apart_and_the_first_stays_at_minus_one():
    head = create_head("gp", 2, [50, 3, 9, 20], thresholds="squares", first_threshold="fixed")
    assert head.learned()["thresholds"].tolist() == [-1, 0, 1]
    train(head, torch.randn(20, 2), torch.arange(20) % 4, steps=3)
    first, second, third = head.learned()["thresholds"].tolist()
    assert first == -1
    assert second != 0
    assert third != 1


STATED_GAPS = {(20, 1): 0.0038, (20, 2): 0.0002}


@pytest.mark.parametrize("pieces", [3, 4, 7, 20, 100])
@pytest.mark.parametrize("degree", [1, 2])
def test_the_pieces_lie_above_softplus_and_within_their_gap(pieces, degree):
    bound, x = SoftplusBound(pieces, degree), torch.linspace(-25, 25, 20_011, dtype=torch.float64)
    excess = bound.expectation(x, torch.zeros(())) + torch.nn.functional.logsigmoid(-x)
    assert excess.min() >= 0
    assert 0.7 * bound.gap < excess.max() <= bound.gap
    assert bound.gap <= STATED_GAPS.get((pieces, degree), 1)


@pytest.mark.parametrize("degree", [1, 2])
@given(mean=st.floats(-40, 40), sd=st.floats(1e-3, 30))
def test_the_bounds_expectation_is_an_integral(degree, mean, sd):
    bound = SoftplusBound(20, degree)
    exact, _ = integrate.quad(
        lambda z: np.logaddexp(0, mean + sd * z) * stats.norm.pdf(z), -9, 9, points=[0], limit=200
    )
    excess = bound.expectation(*torch.tensor([mean, sd], dtype=torch.float64)) - exact
    assert 0 <= excess <= bound.gap


@pytest.mark.parametrize("case", [c for c in golden("gp_ordinal") if c["link"] == "logit"])
@pytest.mark.parametrize("expectation", ["piecewise_linear", "piecewise_quadratic"])
def test_the_bound_stays_below_the_exact_expected_log_likelihood(case, expectation):
    thresholds = torch.tensor(case["thresholds"], dtype=torch.float64)
    head = create_head("gp", 1, [1] * (len(thresholds) + 1), expectation=expectation).double()
    del head.likelihood.thresholds
    head.likelihood.thresholds = lambda: (thresholds, thresholds.diff())
    head.likelihood.log_sigma.data.fill_(np.log(case["sigma"]))
    latent = torch.tensor([[case["mean"]], [case["variance"]]], dtype=torch.float64)
    short = (
        np.array(case["expected_log_lik"]) - head.expected_log_probs(*latent)[0].detach().numpy()
    )
    assert short.min() >= 0
    assert short.max() <= 2 * head.bound.gap


@pytest.mark.parametrize("likelihood", ["softmax", "robustmax"])
def test_the_multiclass_likelihoods_agree_with_sampling(likelihood):
    torch.manual_seed(0)
    mean, variance = torch.randn(6, 4), 0.5 + torch.rand(6, 4)
    latents = mean + variance.sqrt() * torch.randn(100_000, 6, 4)
    if likelihood == "softmax":
        probs = latents.softmax(2)
    else:
        probs = torch.where(latents == latents.amax(2, keepdim=True), 0.999, 0.001 / 3)
    ours = create_head("gp_multiclass", 1, [1] * 4, likelihood=likelihood).likelihood
    assert torch.allclose(ours.predictive_log_probs(mean, variance).exp(), probs.mean(0), atol=0.01)
    assert torch.allclose(ours.expected_log_probs(mean, variance), probs.log().mean(0), atol=0.04)


@pytest.mark.parametrize("name", ["gp", "gp_multiclass"])
def test_the_marginals_and_the_kl_term_are_gpytorchs(name):
    torch.manual_seed(0)
    head = create_head(name, 8, [5, 5, 5], inducing_points=20, width=4, linear_mean=False)
    head.prepare(torch.randn(40, 8))
    gp, x = head.gp, torch.randn(9, 4, requires_grad=True)
    for parameter in gp.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)

    def with_gradients(mean, variance, kl):
        total = mean.sin().sum() + variance.sqrt().sum() + kl
        return mean, variance, kl, *torch.autograd.grad(total, [x, *gp.parameters()])

    theirs = gp(x)
    moments = (values.reshape(-1, 9).T for values in (theirs.mean, theirs.variance))
    expected = with_gradients(*moments, gp.variational_strategy.kl_divergence().sum())
    torch.testing.assert_close(
        with_gradients(*gp.marginals(x), gp.kl()), expected, rtol=2e-3, atol=2e-3
    )


@given(st.integers(1, 5), st.integers(1, 4), st.integers(1, 3), st.integers(0, 99))
def test_the_written_gradients_are_those_of_finite_differences(points, images, width, seed):
    torch.manual_seed(seed)
    rows, scale = torch.randn(points + images, width).double(), 0.5 + torch.rand(()).double()
    raw, lower = 3 + torch.rand(2, points, points).double(), torch.ones(points, points).tril()
    raw[0] *= -1
    rows, scale, raw = (tensor.requires_grad_() for tensor in (rows, scale, raw))
    assert torch.autograd.gradcheck(WhitenedKernel.apply, (rows, points, scale))
    assert torch.autograd.gradcheck(TraceMinusLogDet.apply, (raw, lower))
