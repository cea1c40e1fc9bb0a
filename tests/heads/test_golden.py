"""Heads and losses against values from 60-digit arithmetic."""

import math
from pathlib import Path

import pytest
import torch

from ordbench.heads import create_head, create_loss, decoders, losses
from ordbench.heads.cnnpor import pairwise_hinge
from ordbench.heads.numerics import inverse_softplus
from ordbench.heads.parts.links import LINKS
from ordbench.heads.parts.thresholds import MIN_GAP
from tests.support import GOLDEN, ROOT, golden

LARGEST = torch.finfo(torch.float32).max


def assert_matches(values, references):
    for value, reference in zip(values.tolist(), references, strict=True):
        if isinstance(reference, str) or abs(reference) > LARGEST:
            assert abs(value) <= LARGEST
        else:
            assert value == pytest.approx(reference, rel=1e-5, abs=1e-5)


@torch.no_grad()
def set_thresholds(module, values):
    values = torch.tensor(values, dtype=torch.float64)
    module.first.copy_(values[:1])
    gaps = values.diff()
    module.steps.copy_(
        gaps.sqrt() if module.form == "squares" else inverse_softplus(gaps - MIN_GAP)
    )


@pytest.mark.parametrize("case", golden("clm"))
def test_links_and_their_gradients(case):
    tiny_gap = case["link"] == "probit" and 2**-20 in case["thresholds"]
    dtype = torch.float64 if tiny_gap else torch.float32
    thresholds = torch.tensor(case["thresholds"], dtype=dtype)

    def log_probs(f):
        return LINKS[case["link"]]().log_probs(f, thresholds, thresholds.diff())

    f = torch.tensor(case["f"], dtype=dtype)
    assert_matches(log_probs(f), case["log_p"])
    assert_matches(torch.autograd.functional.jacobian(log_probs, f), case["dlogp_df"])


@pytest.mark.parametrize("case", golden("clm_100_classes"))
def test_links_with_a_hundred_ranks(case):
    thresholds = torch.arange(99.0) - 49
    values = LINKS[case["link"]]().log_probs(torch.tensor(case["f"]), thresholds, thresholds.diff())
    assert_matches(values[case["classes"]], case["log_p"])


@pytest.mark.parametrize("case", [c for c in golden("clm") if len(c["thresholds"]) == 4])
@pytest.mark.parametrize("form", ["softplus", "squares"])
def test_the_clm_head_end_to_end(case, form):
    head = create_head("clm", 1, [1] * 5, link=case["link"], thresholds=form)
    set_thresholds(head.thresholds, case["thresholds"])
    torch.nn.init.ones_(head.projection.weight)
    prediction = head.predict(torch.tensor([[case["f"]]]))
    assert_matches(prediction.log_probs[0], case["log_p"])
    assert prediction.rank.item() == sum(case["f"] > b for b in case["thresholds"])


@pytest.mark.parametrize("case", golden("clm_aranda_ordaz"))
def test_the_aranda_ordaz_link(case):
    link, thresholds = LINKS["aranda_ordaz"](), torch.tensor(case["thresholds"])
    link.shape.data.fill_(link.BOUND * math.atanh(math.log(case["lam"]) / link.BOUND))
    f = torch.tensor(case["f"], requires_grad=True)
    assert_matches(link.log_probs(f, thresholds, thresholds.diff()), case["log_p"])

    thresholds, f = thresholds.double(), f.double()
    assert torch.autograd.gradcheck(
        lambda f, _: link.log_probs(f, thresholds, thresholds.diff()), (f, link.double().shape)
    )


@pytest.mark.parametrize(
    ("name", "case"),
    [("emd", case) for case in golden("squared_emd")]
    + [("expected_se", case) for case in golden("expectation_squared_error")],
)
def test_losses_on_distances(name, case):
    value = create_loss(name, [1] * len(case["p"][0]))(
        torch.tensor(case["p"]).log(), torch.tensor(case["y"])
    )
    assert_matches(value[None], [case["value"]])


@pytest.mark.parametrize("case", golden("binary_decompositions"))
def test_binary_decompositions(case):
    logits, ranks = torch.tensor(case["z"]), torch.tensor(case["y"])
    niu, corn = (create_head(name, 3, [1] * 4) for name in ("niu", "corn"))
    niu.logits = corn.logits = torch.nn.Identity()
    assert_matches(niu.loss(logits, ranks)[None], [case["coral_or_niu_loss"]])
    assert_matches(corn.loss(logits, ranks)[None], [case["corn_loss"]])
    for values, references in zip(corn.predict(logits).log_probs, case["corn_log_p"], strict=True):
        assert_matches(values, references)


@pytest.mark.parametrize("case", golden("qwk_loss"))
def test_kappa_loss(case):
    value = losses.qwk(torch.tensor(case["p"]).log(), torch.tensor(case["y"]))
    assert_matches(value[None], [1.0 if case["value"] is None else case["value"]])


@pytest.mark.parametrize("case", golden("probability_metrics"))
def test_nll_and_decoders(case):
    log_probs = torch.tensor(case["p"]).log()
    assert_matches(losses.nll(log_probs, torch.tensor(case["y"]))[None], [case["nll"]])
    assert decoders.mode(log_probs).tolist() == case["mode"]
    assert decoders.median(log_probs).tolist() == case["median"]
    means = [round(sum(k * p for k, p in enumerate(row))) for row in case["p"]]
    assert decoders.mean(log_probs).tolist() == means


@pytest.mark.parametrize(
    ("distribution", "case"),
    [("binomial", case) for case in golden("binomial_head")]
    + [("poisson", case) for case in golden("poisson_head")],
)
def test_unimodal(distribution, case):
    options = {key: case[key] for key in ("tau", "first_count") if key in case}
    head = create_head("unimodal", 1, [1] * case["K"], distribution=distribution, **options)
    assert_matches(head.log_probs(torch.tensor([[case["z"]]]))[0], case["log_p"])


@pytest.mark.parametrize("case", golden("cnnpor_hinge"))
@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_hinge(case, reduction):
    value = pairwise_hinge(torch.tensor(case["r"]), torch.tensor(case["y"]), reduction)
    assert_matches(value[None], [case[reduction]])


@pytest.mark.parametrize("case", golden("gp_ordinal"))
def test_gp_likelihood(case):
    name = {"logit": "logistic", "probit": "gaussian"}[case["link"]]
    counts = [1] * (len(case["thresholds"]) + 1)
    likelihood = create_head("gp", 1, counts, likelihood=name, nodes=100).likelihood
    set_thresholds(likelihood.thresholds, case["thresholds"])
    likelihood.log_sigma.data = torch.tensor(case["sigma"]).log()
    latent = torch.tensor([case["mean"]]), torch.tensor([case["variance"]])
    assert_matches(likelihood.expected_log_probs(*latent)[0], case["expected_log_lik"])
    assert_matches(likelihood.predictive_log_probs(*latent)[0].exp(), case["predictive"])


@pytest.mark.parametrize("case", golden("gp_kl"))
def test_gp_kl(case):
    gp = create_head("gp", 1, [1, 1], inducing_points=2).gp
    whiten = torch.linalg.cholesky(torch.tensor(case["Kmm"])).inverse()
    mean, root = gp.variational_parameters()
    mean.data = whiten @ torch.tensor(case["v"])
    root.data = whiten @ torch.linalg.cholesky(torch.tensor(case["C"]))
    assert_matches(gp.kl()[None], [case["value"]])


@pytest.mark.parametrize("case", golden("gp_dnnor_eq11"))
def test_the_logistic_likelihood_is_liu_equation_11_with_its_sign_corrected(case):
    lo, hi, f = (torch.tensor([case[name]]) for name in ("lo", "hi", "f"))
    assert_matches(LINKS["logit"]().log_between(lo - f, hi - f, hi - lo), [case["log_p"]])


def test_no_kind_of_case_is_left_out():
    tests = Path(__file__).read_text() + (ROOT / "tests/reports/test_metrics.py").read_text()
    assert [name for name in GOLDEN if f'golden("{name}")' not in tests] == ["about"]
