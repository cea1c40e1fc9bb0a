"""Heads against other libraries' implementations of the same models."""

import numpy as np
import pytest
import torch
from coral_pytorch import dataset as coral_labels
from coral_pytorch import losses as coral_losses
from coral_pytorch.layers import CoralLayer
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from statsmodels.miscmodels.ordinal_model import OrderedModel

from ordbench.heads import create_head

WEIGHTS = np.array([1.0, -0.5, 0.25])


def sample(noise, images):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(images, 3))
    latent = features @ WEIGHTS + noise.rvs(size=images, random_state=rng)
    return features, np.digitize(latent, [-1.5, -0.5, 0.2, 1.0])


def fit(name, features, ranks, **options):
    torch.manual_seed(0)
    head = create_head(name, features.shape[1], np.bincount(ranks).tolist(), **options).double()
    optimizer = torch.optim.LBFGS(
        head.parameters(), max_iter=500, tolerance_change=1e-14, line_search_fn="strong_wolfe"
    )

    def closure():
        optimizer.zero_grad()
        loss = head.loss(torch.from_numpy(features), torch.from_numpy(ranks))
        loss.backward()
        return loss

    optimizer.step(closure)
    return head.requires_grad_(False)


@pytest.mark.parametrize("form", ["softplus", "squares"])
@pytest.mark.parametrize(
    ("link", "noise"),
    [("logit", stats.logistic), ("probit", stats.norm), ("cloglog", stats.gumbel_l)],
)
def test_the_clm_fits_as_statsmodels_does(link, noise, form):
    features, ranks = sample(noise, 500)
    theirs = OrderedModel(ranks, features, distr=noise).fit(method="bfgs", gtol=1e-7, disp=False)
    head = fit("clm", features, ranks, link=link, thresholds=form)
    thresholds = theirs.model.transform_threshold_params(theirs.params)[1:-1]
    assert head.latent(torch.eye(3).double()) == pytest.approx(theirs.params[:3], abs=1e-4)
    assert head.learned()["thresholds"] == pytest.approx(thresholds, abs=1e-4)
    probs = head.predict(torch.from_numpy(features)).log_probs.exp()
    assert probs.numpy() == pytest.approx(theirs.predict(features), abs=1e-4)


@pytest.mark.parametrize(
    ("noise", "low", "high"), [(stats.logistic, 0.6, 1.6), (stats.gumbel_l, 0, 0.1)]
)
def test_the_aranda_ordaz_link_finds_the_link_that_made_the_ranks(noise, low, high):
    head = fit("clm", *sample(noise, 10_000), link="aranda_ordaz")
    assert low < head.learned()["lambda"] < high


def assert_same_loss(ours, theirs, features):
    assert ours.item() == pytest.approx(theirs.item(), rel=1e-5)
    gradients = (torch.autograd.grad(loss, features)[0] for loss in (ours, theirs))
    assert torch.allclose(*gradients, atol=1e-6)


@pytest.fixture(params=[2, 5, 40])
def batch(request):
    torch.manual_seed(0)
    features = (4 * torch.randn(200, 6)).requires_grad_()
    return features, torch.randint(request.param, (200,)), request.param


def test_coral_agrees_with_coral_pytorch(batch):
    features, ranks, num_ranks = batch
    head, layer = create_head("coral", 6, [9] * num_ranks), CoralLayer(6, num_ranks)
    layer.coral_weights.weight.data = head.score.weight.data
    layer.coral_bias.data = -head.learned()["thresholds"].data
    logits, levels = layer(features), coral_labels.levels_from_labelbatch(ranks, num_ranks)
    assert torch.equal(head.predict(features).rank, coral_labels.proba_to_label(logits.sigmoid()))
    assert_same_loss(head.loss(features, ranks), coral_losses.coral_loss(logits, levels), features)


def test_corn_agrees_with_coral_pytorch(batch):
    features, ranks, num_ranks = batch
    head = create_head("corn", 6, [9] * num_ranks)
    logits = head.logits(features)
    assert torch.equal(head.predict(features).rank, coral_labels.corn_label_from_logits(logits))
    theirs = coral_losses.corn_loss(logits, ranks, num_ranks)
    assert_same_loss(head.loss(features, ranks), theirs, features)


@pytest.mark.parametrize("weights", [None, "balanced"])
def test_logistic_regression_solves_to_scikit_learns_probabilities(weights):
    features, ranks = sample(stats.logistic, 200)
    theirs = LogisticRegression(C=1 / (0.1 * 200), tol=1e-10, class_weight=weights)
    head = create_head("logistic_regression", 3, np.bincount(ranks).tolist(), penalty=0.1)
    if weights:
        head.use_class_weights()
    head.solve(torch.tensor(features).float(), torch.tensor(ranks))
    ours = head.predict(torch.tensor(features)).log_probs.detach().exp()
    np.testing.assert_allclose(ours, theirs.fit(features, ranks).predict_proba(features), atol=1e-4)


def test_red_svm_solves_the_reduction_to_a_binary_svm():
    """Each image is asked each question, and a long one-hot code leaves the thresholds free."""
    features, ranks = sample(stats.norm, 120)
    extended = np.hstack([np.repeat(features, 4, 0), -30 * np.tile(np.eye(4), (120, 1))])
    answers = (ranks[:, None] > np.arange(4)).ravel()
    theirs = SVC(kernel="linear", C=0.05, tol=1e-5).fit(extended, answers)
    head = fit("red_svm", features, ranks, cost=0.05, training="joint")
    assert head.score.weight[0] == pytest.approx(theirs.coef_[0, :3], abs=0.02)
    thresholds = 30 * theirs.coef_[0, 3:] - theirs.intercept_
    assert head.learned()["thresholds"] == pytest.approx(thresholds, abs=0.05)
