"""Users' own losses, metrics and augmentations, from a sweep file to its report and its model."""

import shutil
import sys

import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score

import ordbench
from ordbench.bench.execute import run_trial
from ordbench.bench.planning import plan_sweep
from ordbench.bench.results.report import ReportRequest, report_of_sweep
from ordbench.bench.store import History
from ordbench.bench.tracking import values
from ordbench.bench.training.trainer import Trainer
from ordbench.errors import InputError, TestSplitError
from ordbench.heads import HEADS, create_head
from ordbench.scoring.user_metrics import ChosenMetric
from ordbench.testing import check_augmentation, check_metric
from perf.false_positives import AS_A_USERS, draw
from tests.support import DOC_FILES as FILES
from tests.support import first_trial, run_in_process, write_sweep

LOSS = {"name": "annealed.py:Annealed", "alpha": 1}
MINE = """\
import os, random
import numpy as np, torch
import ordbench
from ordbench.heads import OrdinalLoss, losses, options
from ordbench.heads.softmax import Softmax

def mark():
    with open(os.environ["MARKER"], "a"):
        pass
mark()

class Close(ordbench.Metric):
    higher_is_better = True
    class Config(ordbench.Metric.Config):
        within: int = 0
    def __call__(self, truth, predicted, probs):
        mark()
        return np.mean(np.abs(truth - predicted) <= self.config.within)

class NeedsProbs(Close):
    def __call__(self, truth, predicted, probs):
        return probs.max()

class FailsOnTest(Close):
    def __call__(self, truth, predicted, probs):
        return 1 / (len(truth) - 36)

class NoDirection(ordbench.Metric):
    def __call__(self, truth, predicted, probs):
        return 0

class Learned(OrdinalLoss):
    search_space = {"head.loss.alpha": {"log": [1, 2]}}
    class Config(OrdinalLoss.Config):
        alpha: float = 1.0
    def __init__(self, rank_counts, config):
        super().__init__(rank_counts, config)
        self.scale = torch.nn.Parameter(torch.ones(()))
    def forward(self, log_probs, ranks):
        self.log(progress=self.progress)
        return losses.nll((log_probs * self.scale).log_softmax(1), ranks)

class Summed(OrdinalLoss):
    def forward(self, log_probs, ranks):
        return losses.nll(log_probs, ranks) * len(ranks)

class Vector(OrdinalLoss):
    def forward(self, log_probs, ranks):
        return log_probs[:, 0]

class OpenLoss(Softmax):
    class Config(options.LossOptions):
        loss: str = "nll"
        decoder: str = "mode"

class WithDropout(Softmax):
    def loss(self, features, ranks):
        return super().loss(torch.nn.functional.dropout(features), ranks)

class Dim(ordbench.Augmentation):
    def __call__(self, images, ranks):
        return images * 0.9, ranks

class Restless(ordbench.Augmentation):
    def __call__(self, images, ranks):
        return images * random.random(), ranks
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("MARKER", str(tmp_path / "marker"))
    monkeypatch.chdir(tmp_path)
    for name, code in (FILES | {"mine.py": MINE}).items():
        (tmp_path / name).write_text(code)
    return tmp_path


@pytest.fixture
def plan(folder, dataset):
    def planned(head, method=(), **changes):
        methods = {"m": {"head": head, **dict(method)}}
        return plan_sweep(write_sweep(folder, dataset.folder, methods=methods, **changes))

    return planned


WITH_PROBABILITIES = [
    name
    for name in HEADS.entries
    if create_head(name, 2, [1, 1]).predict(torch.ones(1, 2)).log_probs is not None
]


@pytest.mark.slow
@pytest.mark.parametrize("head", [*WITH_PROBABILITIES, "adjacent.py:Adjacent"])
def test_the_docs_short_loss_trains_every_head_with_probabilities(folder, dataset, store, head):
    assert len(FILES["annealed.py"].splitlines()) < 15
    layer = {"head": {"name": head, "loss": LOSS}, "train": {"epochs": 6}}
    trial = first_trial(folder, dataset, layer)
    result = run_trial(trial, dataset, store)
    assert result.collapsed if head == "constant" else result.val["qwk"] > 0.5
    if head != "logistic_regression":  # Its epochs are those of a softmax, before it is solved.
        assert all(epoch.terms["cost"] > 0 for epoch in store.load(trial.id, History).epochs)


def test_a_trials_id_follows_the_losss_options_and_source_but_not_its_path(plan, folder):
    def ids(loss):
        return set(plan({"name": "clm", "loss": loss}).by_id())

    first = ids("annealed.py:Annealed")
    shutil.copy(folder / "annealed.py", folder / "moved.py")
    assert ids({"name": "moved.py:Annealed", "alpha": 2}) == first
    assert not ids(LOSS) & first
    (folder / "annealed.py").write_text(FILES["annealed.py"].replace(".abs()", ".square()"))
    assert not ids("annealed.py:Annealed") & first


@pytest.mark.parametrize("head", ["clm", "gp"])
def test_a_loss_learns_knows_the_progress_and_is_named_in_mlflow(plan, dataset, store, head):
    placed = next(plan({"name": head, "loss": "mine.py:Learned"}).placed())
    trainer = Trainer(placed.trial, dataset, store)
    trainer.run()
    epochs = store.load(placed.trial.id, History).epochs
    assert [epoch.terms["progress"] for epoch in epochs] == pytest.approx(
        [3 / 21, 10 / 21, 17 / 21]
    )
    assert trainer.model.head.criterion.function.scale != 1
    params = {param.key: param.value for param in values.params(placed)}
    assert (params["head.loss"], params["head.loss.alpha"]) == ("Learned", "1.0")
    assert "epoch/loss_progress" in [metric.key for metric in values.curves(epochs[0])]


def test_a_search_covers_a_losss_options_unless_the_file_sets_them(plan):
    def space(loss, **method):
        return plan({"name": "softmax", "loss": loss}, method, search={"trials": 2}).entries[0]

    assert space("mine.py:Learned").search.space["head.loss.alpha"] == {"log": [1, 2]}
    assert "head.loss.alpha" not in space({"name": "cdw_ce", "alpha": 3}).search.space
    entry = space(LOSS, space={"head.loss.alpha": {"uniform": [5, 6]}})
    assert all(5 <= c.trials[0].options["head"]["loss"]["alpha"] <= 6 for c in entry.candidates)


def test_a_later_layer_overrides_or_drops_a_losss_options(folder, dataset):
    def losses(loss):
        top = {"head": {"loss": "cdw_ce"}, "grid": {"head.loss.alpha": [3, 4]}}
        planned = plan_sweep(
            write_sweep(
                folder, dataset.folder, methods={"m": {"head": {"name": "clm", **loss}}}, **top
            )
        )
        return [c.trials[0].options["head"]["loss"] for c in planned.entries[0].candidates]

    assert losses({}) == [{"name": "cdw_ce", "alpha": 3}, {"name": "cdw_ce", "alpha": 4}]
    assert losses({"loss": {"name": "cdw_ce", "alpha": 5}}) == [{"name": "cdw_ce", "alpha": 5}]
    assert losses({"loss": "qwk"}) == ["qwk"]


WEIGHED = {"train": {"class_weights": True}}


@pytest.mark.parametrize(
    ("head", "changes", "message"),
    [
        ({"name": "mine.py:OpenLoss", "loss": "nl"}, {}, "head.loss: unknown loss 'nl'. Did you"),
        ({"name": "clm", "loss": "mine.py:Vector"}, {}, "Vector fails .* has to return a scalar"),
        ({"name": "clm", "loss": "mine.py:Close"}, {}, "subclass of ordbench.heads.OrdinalLoss"),
        ({"name": "clm", "loss": LOSS | {"alfa": 1}}, {}, r"line \d+: methods.m.head.loss.alfa"),
        ({"name": "regression", "loss": LOSS}, {}, "needs rank probabilities"),
        ({"name": "clm", "loss": "mine.py:Summed"}, WEIGHED, "no mean over images"),
        ({"name": "adjacent.py:Adjacent"}, WEIGHED, "the loss of Adjacent ignores them"),
        ({"name": "cnnpor"}, {"train": WEIGHED["train"] | {"sampling": "auto"}}, "sampling: plain"),
        ({"name": "regression"}, {"select": {"metric": "mine.py:NeedsProbs"}}, "no probabilities"),
        ({"name": "clm"}, {"select": {"metric": "mine.py:NoDirection"}}, "set higher_is_better"),
        ({"name": "clm"}, {"select": {"metric": "macro_fl"}}, "Did you mean 'macro_f1'"),
        ({"name": "clm"}, {"report": {"metric": "auc_3"}}, "the ranks count from 0 to 2"),
        ({"name": "clm"}, {"data": {"augment": "mine.py:Close"}}, "of ordbench.Augmentation"),
    ],
)
def test_a_mistake_is_caught_at_planning(plan, head, changes, message):
    with pytest.raises(InputError, match=message):
        plan(head, **changes)


@pytest.fixture
def finished(folder, dataset, store):
    """A sweep with every kind of plug-in. Then their files are gone, as in a stranger's store."""
    methods = {"softmax": {"head": {"name": "softmax"}}}
    methods["mine"] = {"head": {"name": "clm", "loss": "mine.py:Learned"}}
    sweep = write_sweep(
        folder,
        dataset.folder,
        methods=methods,
        train={"epochs": 4, "batch_size": 16, "lr": 0.01},
        select={"metric": "mine.py:Close", "decoder": "auto"},
        data={"augment": {"custom": "mine.py:Dim"}},
        report={"figures": False},
    )
    run_in_process(sweep, store)
    with_code = report_of_sweep(store.plan("tiny"), store, ReportRequest(trust_code=True))
    for name in ("marker", "mine.py"):
        (folder / name).unlink()
    return with_code


def test_a_store_gives_its_verdicts_and_models_without_running_its_code(finished, folder, store):
    report = ordbench.report("tiny")
    assert report.pairwise.equals(finished.pairwise)
    assert report.pairwise[["metric", "test"]].values.tolist() == [["Close", "seeds-and-groups"]]
    assert ordbench.load_runs("tiny").test_Close.equals(report.runs.test_accuracy)
    assert "the loss was Learned (alpha=1.0)" in report.built.texts["report.md"].replace("\\", "")
    ordbench.export("tiny", "model", method="mine", ensemble=True)
    assert len(ordbench.load_model("model").predict(np.zeros((8, 8, 3), np.uint8))) == 1
    with pytest.raises(InputError, match="give --trust-code"):
        ordbench.report("tiny", decoder="mode")
    assert not (folder / "marker").exists()

    assert ordbench.report("tiny", decoder="mode", trust_code=True).pairwise.metric[0] == "Close"
    assert (folder / "marker").exists()


def test_report_and_compare_score_saved_predictions_by_any_metric(folder, dataset, store):
    run_in_process(write_sweep(folder, dataset.folder, report={"figures": False}), store)
    runs = ordbench.report("tiny", metric={"name": "mine.py:Close", "within": 1}).runs
    assert runs.test_Close_within_1.equals(runs.test_one_off)
    assert ordbench.report("tiny", metric="auc_2").runs.test_auc_2.min() > 0.5
    compared = ordbench.compare(
        ordbench.load_predictions("tiny"), metric="mine.py:Close", figures=False
    )
    assert compared.runs.test_Close.equals(compared.runs.test_accuracy)


def test_a_metric_that_fails_on_the_test_split_costs_no_setting_its_place(folder, dataset, store):
    trial = first_trial(folder, dataset, select={"metric": "mine.py:FailsOnTest"})
    with pytest.raises(TestSplitError, match="FailsOnTest failed: ZeroDivisionError"):
        run_trial(trial, dataset, store)


class MacroF1(ordbench.Metric):
    higher_is_better = True

    def __call__(self, truth, predicted, probs):
        return f1_score(truth, predicted, average="macro")


def test_the_simulations_stand_in_has_the_bootstrap_of_a_users_metric():
    (run,), _ = draw(np.random.default_rng(0), 60, 1, "noisy")
    assert ChosenMetric.parse(MacroF1).scorer.resampled(run) == pytest.approx(
        AS_A_USERS.resampled(run)
    )


def test_classes_may_stand_for_a_loss_a_metric_and_an_augmentation(dataset):
    class Still(ordbench.Augmentation):
        def __call__(self, images, ranks):
            return images, ranks

    class Plain(ordbench.heads.OrdinalLoss):
        def forward(self, log_probs, ranks):
            return torch.nn.functional.nll_loss(log_probs, ranks)

    sweep = {
        "select": {"metric": MacroF1},
        "tasks": {"t": {"data": {"path": dataset.folder, "augment": Still}}},
        "methods": {"m": {"head": {"name": "clm", "loss": Plain}}},
    }
    plugins = next(plan_sweep(sweep).placed()).trial.plugins
    names = {kind: plugin.name for kind, plugin in plugins.items()}
    assert names == {"metric": "MacroF1", "augmentation": "Still", "loss": "Plain"}


def test_every_head_sees_the_same_batches_from_a_users_augmentation(folder, dataset, store):
    def ranks_seen(head):
        layer = {"head": {"name": head}, "data": {"augment": "mirror.py:Mirror"}}
        trainer = Trainer(
            first_trial(folder, dataset, layer | {"backbone": {"frozen": True}}), dataset, store
        )
        seen = []
        trainer.model.head.criterion.register_forward_pre_hook(
            lambda _, given: seen.append(given[1])
        )
        trainer.fit()
        assert not trainer.trial.caches_features
        return torch.cat(seen)

    assert torch.equal(ranks_seen("softmax"), ranks_seen("mine.py:WithDropout"))


def test_check_finds_the_kind_of_a_plug_in_and_its_faults(folder):
    for name in ("annealed.py:Annealed", "worst.py:GrossErrors", "mirror.py:Mirror", "slace"):
        assert [
            finding.problem for finding in ordbench.check(name, size=8) if finding.problem
        ] == []
    with pytest.raises(AssertionError, match=r"takes a head without probabilities: .*NoneType"):
        check_metric("mine.py:NeedsProbs")
    with pytest.raises(AssertionError, match="two calls differ"):
        check_augmentation("mine.py:Restless", (8, 8))


def test_a_stored_trial_cannot_name_code_that_it_has_not_recorded(folder, dataset, store):
    trial = first_trial(folder, dataset).model_copy(update={"head": "mine.py:OpenLoss"})
    with pytest.raises(InputError, match="without its source"):
        Trainer(trial, dataset, store)
    assert not (folder / "marker").exists()
