"""The registry of losses, the newer heads' formulas, and class weights."""

import json
from typing import Literal

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ordbench.errors import InputError
from ordbench.heads import (
    HEADS,
    LOSSES,
    Head,
    OrdinalLoss,
    Prediction,
    create_head,
    create_loss,
    losses,
)
from ordbench.heads.losses import soft_labels
from ordbench.heads.options import LossOptions
from ordbench.heads.softmax import Softmax
from ordbench.testing import check_loss
from tests.support import FIXTURES

CASES = json.loads((FIXTURES / "golden" / "newer_methods.json").read_text())["cases"]
EACH_CASE = pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['ranks']} ranks")
COUNTS = [60, 0, 25, 10, 5]
WEIGHTS = torch.tensor([100 / 240, 0, 100 / 100, 100 / 40, 100 / 20])


def on_logits(name, case, drop=0):
    """A head whose features are its logits."""
    head = create_head(name, case["ranks"], [5] * case["ranks"])
    head.logits.weight.data = torch.eye(case["ranks"])[: case["ranks"] - drop]
    head.logits.bias.data.zero_()
    return head


@EACH_CASE
@pytest.mark.parametrize(
    "name", ["dldl", "dldl_v2", "mean_variance", "co2", "cdw_ce", "slace", "obd_ecoc"]
)
def test_a_loss_and_its_gradient_equal_the_reference_codes(name, case):
    (expected,) = [v for key, v in case["losses"].items() if key.split()[0].strip(",") == name]
    logits, ranks = (
        torch.tensor(case["logits"], requires_grad=True),
        torch.tensor(case["true_ranks"]),
    )
    if name == "obd_ecoc":
        loss = on_logits(name, case, drop=1).loss(logits, ranks)
    else:
        loss = create_loss(name, [5] * case["ranks"])(logits.log_softmax(1), ranks)
    loss.backward()
    assert loss.item() == pytest.approx(expected["loss"], abs=1e-4)
    torch.testing.assert_close(logits.grad, torch.tensor(expected["gradient"]), rtol=0, atol=1e-4)


@EACH_CASE
@pytest.mark.parametrize(("name", "drop"), [("copoc", 0), ("unimodal_net", 0), ("ord_acl", 1)])
def test_a_heads_probabilities_equal_the_reference_codes(name, drop, case):
    (expected,) = [v for key, v in case["probabilities"].items() if key.startswith(name)]
    probs = on_logits(name, case, drop).predict(torch.tensor(case["logits"])).log_probs.exp()
    torch.testing.assert_close(probs, torch.tensor(expected), rtol=0, atol=1e-4)


@EACH_CASE
def test_geometric_soft_labels_equal_the_reference_codes(case):
    expected = torch.tensor(case["soft_labels"]["geometric alpha=0.1"]).numpy()
    assert soft_labels.geometric(case["ranks"], 0.1) == pytest.approx(expected, abs=1e-5)


@EACH_CASE
def test_obd_ecoc_predicts_the_nearest_code(case):
    logits, k = torch.tensor(case["logits"]), case["ranks"]
    codes = (torch.arange(k)[:, None] > torch.arange(k - 1)).float()
    nearest = torch.cdist(logits[:, :-1].sigmoid(), codes).argmin(1)
    assert torch.equal(on_logits("obd_ecoc", case, drop=1).predict(logits).rank, nearest)


def test_the_gaussian_head_is_a_normal_density_on_the_ranks():
    head, features = create_head("gaussian", 3, COUNTS), torch.randn(6, 3)
    sd = head.spread(features / 3**0.5).exp().log1p()
    normal = torch.distributions.Normal(head.mean(features), sd)
    expected = normal.log_prob(torch.arange(5)).log_softmax(1)
    torch.testing.assert_close(head.predict(features).log_probs, expected)


@pytest.mark.parametrize("seed", range(3))
def test_the_gaussian_head_learns_from_wide_features_with_a_large_common_part(seed):
    torch.manual_seed(seed)
    ranks = torch.randint(5, (256,))
    features = 2 * torch.randn(768) + 0.3 * torch.randn(256, 768)
    features += 0.05 * ranks[:, None] * torch.randn(768)
    head = create_head("gaussian", 768, ranks.bincount().tolist())
    optimizer = torch.optim.Adam(head.parameters(), 5e-3)
    for _ in range(100):
        optimizer.zero_grad()
        head.loss(features, ranks).backward()
        optimizer.step()
    assert head.loss(features, ranks) < 1.4  # Flat probabilities give log 5, or 1.61.


@pytest.mark.parametrize("name", ["copoc", "unimodal_net", "ord_acl", "gaussian"])
@given(st.integers(0, 999), st.integers(2, 40))
def test_a_unimodal_head_never_rises_after_a_fall(name, seed, ranks):
    torch.manual_seed(seed)
    head = create_head(name, 4, [3] * ranks).double()
    for parameter in head.parameters():
        parameter.data.normal_()
    steps = head.predict(torch.randn(20, 4)).log_probs.diff()
    assert not ((steps < -1e-9).cummax(1).values & (steps > 1e-9)).any()


def test_cdw_ce_is_exact_at_a_logit_of_100():
    log_probs = torch.tensor([[0.0, 0.0, 100.0]]).log_softmax(1)
    loss = create_loss("cdw_ce", [1, 1, 1])(log_probs, torch.tensor([0]))
    assert loss.item() == pytest.approx(4 * (100 - 0.693147))


@pytest.mark.parametrize("name", LOSSES.entries)
def test_every_loss_conforms(name):
    check_loss(name)


class Backwards(OrdinalLoss):
    def forward(self, log_probs, ranks):
        return -losses.emd(log_probs, ranks)


class DividesByProgress(OrdinalLoss):
    def forward(self, log_probs, ranks):
        return losses.nll(log_probs, ranks) / self.progress


class LogOfOneMinus(OrdinalLoss):
    def forward(self, log_probs, ranks):
        return losses.nll(log_probs, ranks) - 1e-3 * (1 - log_probs.exp()).log().mean()


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (Backwards, "right predictions cost"),
        (DividesByProgress, "the loss is inf at progress 0"),
        (LogOfOneMinus, "up to 1e4: the loss is inf"),
    ],
)
def test_a_faulty_loss_is_caught(loss, message):
    with pytest.raises(AssertionError, match=message):
        check_loss(loss)


@pytest.mark.parametrize(
    ("head", "loss", "message"),
    [
        ("clm", "cdwce", "loss: unknown loss 'cdwce'. Did you mean 'cdw_ce'"),
        (
            "clm",
            {"name": "slace", "alfa": 1},
            "loss.alfa: unknown key 'alfa'. Did you mean 'alpha'",
        ),
        ("clm", {"name": "dldl", "sigma": 0}, "loss.sigma: should be greater than 0"),
        ("clm", {"alpha": 1}, "loss.name: is missing"),
        ("clm", ["nll"], "expected a name, or a mapping"),
        ("regression", {"name": "slace"}, "'slace' needs rank probabilities"),
        ("obd_ecoc", Backwards, "'Backwards' needs rank probabilities"),
    ],
)
def test_a_mistake_in_a_loss_is_named(head, loss, message):
    with pytest.raises(InputError, match=message):
        create_head(head, 2, [1, 1], loss=loss)


def test_each_way_to_write_a_loss_gives_the_same_options():
    config = HEADS.load("corn").Config
    assert config.parse({"loss": {"name": "qwk"}}).changed() == {"loss": "qwk"}
    for written in ("dldl", {"name": "dldl", "sigma": 2}, LOSSES.load("dldl")):
        assert config.parse({"loss": written}).changed() == {"loss": {"name": "dldl"}}
    assert config.parse({"loss": "dldl"}).model_dump()["loss"] == {"name": "dldl", "sigma": 2}


class Plain(Head):
    def __init__(self, in_features, rank_counts, config):
        super().__init__(in_features, rank_counts, config)
        self.logits = torch.nn.Linear(in_features, self.num_ranks)

    def predict(self, features):
        return Prediction(self.logits(features).argmax(1), self.logits(features).log_softmax(1))

    def loss(self, features, ranks):
        return self.logits(features).sum()


def test_a_head_without_a_loss_option_takes_any_loss_and_keeps_its_config():
    head, features, ranks = (
        create_head(Plain, 3, COUNTS, loss="emd"),
        torch.randn(5, 3),
        torch.arange(5),
    )
    assert head.loss(features, ranks) == losses.emd(head.predict(features).log_probs, ranks)
    assert head.config.loss == "emd"
    assert create_head(Plain, 3, COUNTS).config.model_dump() == {}


@pytest.mark.parametrize("declared", [str, Literal["nll", "slace"]])
def test_a_released_head_keeps_its_own_meaning_of_a_name_that_is_now_built_in(declared):
    class Own(Softmax):
        class Config(LossOptions):
            loss: declared = "nll"

    assert Own.Config.parse({"loss": "slace"}).changed() == {"loss": "slace"}
    assert Own.Config.parse({"loss": "slace"}).loss == "slace"


class Mean(OrdinalLoss):
    def forward(self, log_probs, ranks):
        return losses.emd(log_probs, ranks)


MEANS = [name for name in HEADS.entries if name not in ("cnnpor", "corn")]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in MEANS),
        *(("clm", {"loss": loss}) for loss in (Mean, *LOSSES.entries) if loss != "qwk"),
        ("softmax", {"soft_labels": "geometric"}),
        ("cnnpor", {"hinge_weight": 0}),
    ],
)
def test_class_weights_weigh_each_images_loss(name, options):
    torch.manual_seed(0)
    options = options | ({"cost": 1e9} if name == "red_svm" else {})
    options |= {"penalty": 1e-12} if name == "logistic_regression" else {}
    head = create_head(name, 3, COUNTS, **options).eval()
    features, ranks = torch.randn(7, 3), torch.tensor([0, 0, 0, 2, 3, 4, 4])
    alone = torch.stack([head.loss(features[[n]], ranks[[n]]) for n in range(7)])
    weighted = head.use_class_weights().loss(features, ranks)
    assert weighted.item() == pytest.approx((WEIGHTS[ranks] * alone).mean().item(), rel=1e-4)


@pytest.mark.parametrize(("name", "loss"), [("clm", "qwk"), ("softmax", "qwk"), ("corn", "bce")])
def test_a_class_weight_counts_an_image_that_many_times(name, loss):
    head, features = create_head(name, 3, [10, 20, 20], loss=loss), torch.randn(4, 3)
    ranks, repeated = torch.tensor([0, 1, 2, 1]), [0, 0, 1, 2, 3]
    expected = head.loss(features[repeated], ranks[repeated]).item()
    if name == "corn":  # The weights are 5/6 of the repeats, over 7 questions in place of 8.
        expected *= 5 / 6 * 8 / 7
    assert head.use_class_weights().loss(features, ranks).item() == pytest.approx(expected, 1e-4)
