"""Methods that own their training step, stages with their own settings, and the neck."""

import textwrap

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import ordbench
from ordbench.bench.execute import run_trial
from ordbench.bench.model import Model, snapshot
from ordbench.bench.model.frozen.backbone import FrozenBackbone
from ordbench.bench.model.stages import epochs_by_stage
from ordbench.bench.planning.planner import Planner
from ordbench.bench.store import History, Store
from ordbench.bench.training.stage import StageTrainer
from ordbench.bench.training.trainer import Trainer
from ordbench.data.loading.augment import Augment
from ordbench.data.loading.batches import SplitFeatures, SplitImages
from ordbench.data.loading.cache import CachedPixels
from ordbench.errors import InputError
from ordbench.heads import FEATURE_METHODS, Stage, create_head
from ordbench.testing import check_head
from tests.support import first_trial, stored_model, write_sweep

PLUGINS = """
import torch
from torch import nn
from ordbench.heads import FeatureLoss, Head, Prediction, Stage, Update
from ordbench.heads.softmax import Softmax

class Mixup(Softmax):
    def training_step(self, batch):
        other, w = torch.randperm(len(batch.ranks)), 0.7
        features = batch.embed(w * batch.inputs + (1 - w) * batch.inputs[other])
        self.log(progress=self.progress, rows=len(features))
        own, others = self.loss(features, batch.ranks), self.loss(features, batch.ranks[other])
        return w * own + (1 - w) * others

class Contrast(Head):
    def loss(self, features, ranks):
        first, second = features.chunk(2)
        self.log(rows=len(features), apart=(first - second).abs().mean())
        self.log(same_ranks=ranks.chunk(2)[0].eq(ranks.chunk(2)[1]))
        return (features.mean(1) - ranks).square().mean()

class TwoStage(Softmax):
    class Config(Softmax.Config):
        stage: dict = {}

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.contrast = Contrast(*arguments[:2], Head.Config())

    def stages(self):
        fit = Stage([Update(self.parameter_groups(), backbone=False)])
        return [Stage.pretraining(self.contrast, views=2, **self.config.stage), fit]

class Tied(Contrast):
    def predict(self, features):
        return Prediction(features.new_zeros(len(features)).long())

class TiedStages(TwoStage):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.contrast = Tied(*arguments[:2], Head.Config())

class KeepsLast(Softmax):
    def stages(self):
        return [Stage([Update(self.parameter_groups())], keep="last")]

class Stray(Softmax):
    def stages(self):
        return [Stage.pretraining(Softmax(self.logits.in_features, self.rank_counts, self.config))]

class CutOut(Softmax):
    def training_step(self, batch):
        return self.loss(batch.embed(batch.inputs[:, :, 2:, 2:]), batch.ranks)

class Misspelt(Softmax):
    def training_step(self, batch):
        return self.loss(batch.embed(batch.images), batch.ranks)

class Detached(Softmax):
    def training_step(self, batch):
        return self.loss(batch.embed(batch.inputs).detach(), batch.ranks)

class OwnEntropy(Softmax):
    def training_step(self, batch):
        return nn.functional.cross_entropy(self.logits(batch.embed(batch.inputs)), batch.ranks)

class Compact(Softmax):
    def loss(self, features, ranks):
        return super().loss(features, ranks) + 0.1 * features.square().mean()

class Projected(Softmax):
    def __init__(self, in_features, *arguments):
        super().__init__(in_features, *arguments)
        self.projection = nn.Linear(in_features, 4)

    def loss(self, features, ranks):
        return (self.projection(features).var() + super().loss(features, ranks)) / 2

class Penalised(Softmax):
    def loss(self, features, ranks):
        logits = self.logits(features)
        return super().loss(features, ranks) + logits.var() + self.logits.weight.abs().sum()

class Shrink(FeatureLoss):
    class Config(FeatureLoss.Config):
        weight: float = 0.1

    def forward(self, features, ranks):
        return self.config.weight * features.square().mean()
"""
FROZEN = {"backbone": {"frozen": True}}
NECK = {"backbone": {"frozen": True, "neck": [16, 8]}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("steps")
    (folder / "mine.py").write_text(PLUGINS)
    return folder


def head(name, **options):
    return {"head": {"name": f"mine.py:{name}", **options}}


def method(name, **options):
    return {"feature_method": {"name": name, **options}}


@pytest.fixture
def train(folder, dataset, store):
    def run(layer, **changes):
        trial = first_trial(folder, dataset, layer, **changes)
        result = run_trial(trial, dataset, store)
        return trial, result, store.load(trial.id, History).epochs

    return run


@pytest.mark.parametrize("backbone", [{}, FROZEN, NECK], ids=["trained", "frozen", "neck"])
def test_a_head_owns_its_step_and_logs_its_progress(train, backbone):
    _, result, epochs = train(head("Mixup") | backbone)
    assert result.val["qwk"] > 0.5
    assert [round(3 * epoch.terms["progress"] + 0.55) for epoch in epochs] == [1, 2, 3]


@pytest.mark.parametrize(
    "layer",
    [{}, NECK, {"data": {"augment": "mild", "read": "stream"}}],
    ids=["images", "cached features", "streamed"],
)
def test_a_stand_in_gets_two_views_and_need_not_predict(train, layer):
    _, result, epochs = train(head("TwoStage") | layer)
    assert [(e.stage, bool(e.val)) for e in epochs] == [(0, False)] * 3 + [(1, True)] * 3
    assert epochs[0].terms["rows"] == 32
    assert epochs[0].terms["same_ranks"] == 1
    assert epochs[0].terms["apart"] > 0
    assert result.epoch > 3


def backbone_after(folder, dataset, layer, epochs):
    """The backbone as training leaves it, and as it was after each epoch."""
    trial = first_trial(folder, dataset, layer | {"train": {"epochs": epochs, "patience": 1}})
    trainer = Trainer(trial, dataset, Store(folder / "kept"))
    each = []
    trainer.fit(lambda epoch: each.append(snapshot(trainer.model.backbone)))
    return snapshot(trainer.model.backbone), each


@pytest.mark.parametrize("name", ["TwoStage", "TiedStages", "KeepsLast"])
def test_a_stage_without_a_better_score_keeps_its_last_epoch(folder, dataset, name):
    kept, each = backbone_after(folder, dataset, head(name), epochs=4)
    torch.testing.assert_close(kept, each[3], rtol=0, atol=0)
    assert not all(kept[key].equal(each[2][key]) for key in kept)


def test_pretraining_that_once_lost_its_ties_has_other_ids(folder, dataset):
    separate = {"head": {"name": "red_svm"}}
    assert first_trial(folder, dataset, separate).revisions["pretraining"] == 2
    assert "pretraining" not in first_trial(folder, dataset, separate | FROZEN).revisions


def test_a_stage_has_its_own_share_rate_and_augmentation(train):
    stage = {"share": 0.5, "rate_factor": 0.1, "augment": "none"}
    _, _, epochs = train(head("TwoStage", stage=stage) | {"train": {"epochs": 4}})
    assert [(e.stage, e.lr) for e in epochs] == [(0, 0.001)] * 2 + [(1, 0.01)] * 4
    assert epochs[0].terms["apart"] < 1e-6


def test_a_stages_own_augmentation_reaches_a_neck(train):
    layer = head("TwoStage", stage={"augment": {"brightness": [0.5, 1.5]}}) | NECK | {"data": {}}
    trial, _, epochs = train(layer)
    assert not trial.caches_features
    assert epochs[0].terms["apart"] > 1e-3


@settings(max_examples=200, derandomize=True)
@given(st.lists(st.floats(0.01, 1), min_size=1, max_size=4), st.integers(4, 300))
def test_shares_that_sum_to_1_divide_the_epochs_exactly(weights, epochs):
    shares = [weight / sum(weights) for weight in weights]
    counts = epochs_by_stage([Stage([], share=share) for share in shares], epochs)
    assert sum(counts) == epochs
    assert min(counts) >= 1
    assert np.abs(counts - epochs * np.array(shares)).max() <= len(shares)


@pytest.mark.parametrize("resident", [False, True])
def test_the_views_of_a_cached_image_are_different_copies_of_it(resident):
    values = np.arange(60, dtype=np.float32).reshape(20, 3, 1)  # Image n has 3n, 3n + 1 and 3n + 2.
    rows = np.arange(5, 17)
    split = SplitFeatures(CachedPixels(values, rows), rows, rows, rows, torch.device("cpu"))
    split = split.without_waiting() if resident else split
    for batch in split.drawn(4, Augment(), "plain", seed=0, views=2):
        first, second = batch.values.flatten().chunk(2)
        assert batch.values.flatten().long().div(3, rounding_mode="floor").equal(batch.ranks)
        assert (first // 3).equal(second // 3)
        assert (first != second).all()


@pytest.mark.parametrize("name", [*FEATURE_METHODS.entries, "mine.py:Shrink"])
def test_a_feature_method_trains_the_neck_within_the_sweeps_epochs(train, dataset, store, name):
    options = {"draws": 3} if name == "poe" else {}
    longer = {"train": {"epochs": 5}}
    trial, result, epochs = train(NECK | longer | method(name, **options))
    plain = train(NECK | longer)[0]
    neck, plain_neck = (stored_model(t, dataset.manifest, store).neck for t in (trial, plain))
    untrained = Model.build(trial, dataset.manifest).neck
    assert len(epochs) == 5
    assert result.val["qwk"] > 0.5
    assert not neck[0].weight.equal(untrained[0].weight)
    assert not neck[0].weight.equal(plain_neck[0].weight)


def test_cloc_fixes_its_margins_in_the_second_stage(folder, dataset, store):
    trial = first_trial(folder, dataset, NECK | method("cloc") | {"train": {"epochs": 4}})
    trainer = Trainer(trial, dataset, store)
    margins = []
    trainer.fit(lambda _: margins.append(trainer.model.feature_method.raw_margins.tolist()))
    assert margins[0] != margins[1] == margins[2] == margins[3]


def test_necks_share_the_cached_features_and_start_alike_for_every_head(folder, dataset, store):
    layers = [FROZEN, NECK, NECK | {"head": {"name": "softmax"}} | method("poe")]
    bare, one, other = (Trainer(first_trial(folder, dataset, x), dataset, store) for x in layers)
    assert isinstance(bare.frozen, FrozenBackbone)
    assert bare.frozen is one.frozen is other.frozen
    torch.testing.assert_close(one.model.neck.state_dict(), other.model.neck.state_dict())


def test_a_stage_trains_the_neck_only_if_it_updates_the_backbone(folder, dataset):
    trial = first_trial(folder, dataset, {"head": {"name": "red_svm"}} | NECK)
    trainer = Trainer(trial, dataset, Store(folder / "necks"))
    necks = []
    trainer.fit(lambda _: necks.append(trainer.model.neck[0].weight.tolist()))
    assert necks[0] != necks[1]
    assert necks[3] == necks[4] == necks[5]


@pytest.mark.parametrize(
    "layer",
    [head("TwoStage"), method("rank_n_contrast"), {"head": {"name": "cnnpor"}}],
    ids=["two stages", "shared epochs", "every rank"],
)
def test_the_planned_budget_is_what_training_uses(folder, dataset, store, monkeypatch, layer):
    written = {"head": {"name": "clm"}, "data": {"augment": "flips"}, "train": {"sampling": "auto"}}
    sweep = write_sweep(folder, dataset.folder, methods={"m": written | layer})
    candidate = Planner.read(sweep).plan.entries[0].candidates[0]
    rows = []
    step = StageTrainer.step
    monkeypatch.setattr(
        StageTrainer, "step", lambda self, batch: rows.append(len(batch.ranks)) or step(self, batch)
    )
    run_trial(candidate.trials[0], dataset, store)
    assert candidate.budget.images == sum(rows)
    assert candidate.budget.steps == len(rows)


def test_rank_n_contrast_takes_one_view_where_two_would_be_the_same(folder, dataset):
    def views(layer, **options):
        trial = first_trial(folder, dataset, method("rank_n_contrast", **options) | layer)
        return trial.options["feature_method"]["views"]

    assert views({}) == 2
    assert views({"data": {}}) == 1
    assert views({"data": {}}, views=2) == 2


def test_a_search_tunes_the_feature_method_and_a_null_name_removes_it(folder, dataset):
    methods = {"plain": method(None), "mixed": {}, "near": {"feature_method": {"partners": "near"}}}
    top = {"head": {"name": "clm"}, "search": {"trials": 2}, **method("mixup")}
    plan = Planner.read(write_sweep(folder, dataset.folder, methods=methods, **top)).plan
    tuned = [[key for key in e.search.space if "feature_method" in key] for e in plan.entries]
    assert tuned == [[], ["feature_method.alpha"], [*tuned[1], "feature_method.bandwidth"]]


NEEDS_A_NECK = "nothing to train on a frozen backbone.*backbone.neck"
REFUSED = [
    *((method(name) | FROZEN, NEEDS_A_NECK) for name in FEATURE_METHODS.entries if name != "mixup"),
    (method("mine.py:Shrink") | FROZEN, NEEDS_A_NECK),
    (head("TwoStage") | FROZEN, NEEDS_A_NECK),
    (head("Compact") | FROZEN, NEEDS_A_NECK),
    (head("Projected") | FROZEN, NEEDS_A_NECK),
    (head("CutOut") | FROZEN, "IndexError.*cached .N, D. features.*data.views: 0"),
    (head("Misspelt"), "a training step of Misspelt fails .AttributeError"),
    (head("Contrast"), "Contrast has to define predict"),
    (head("Stray"), "stand-in Softmax has to be an attribute of the head"),
    (head("OwnEntropy", loss="emd"), "never calls self.loss"),
    (head("OwnEntropy") | {"train": {"class_weights": True}}, "never calls self.loss"),
    (head("Mixup") | method("poe"), "poe would pass over the training_step of Mixup"),
    (head("TwoStage", stage={"augment": "mlid"}), "wrong augment.*Did you mean 'mild'"),
    (head("TwoStage", stage={"augment": {"crop": 4}}), "crop: can be set only in the sweep"),
    (head("TwoStage", stage={"share": 0}), "share and rate_factor have to be above 0"),
    (method("cloc") | {"train": {"epochs": 1}}, "epochs: 1 is too few.*2 stages"),
    (method("cloc") | {"train": {"batch_size": 2}}, "fewer than 3 images"),
    (method("ranksim") | {"head": {"name": "constant"}}, "constant trains nothing"),
    (method("ranksym"), "feature_method.name: unknown feature method.*Did you mean 'ranksim'"),
    ({"feature_method": {"weight": 2}}, "feature_method.name: is missing"),
    ({"head": {"name": "cloc"}}, r"Write head: \{name: softmax\} and feature_method"),
    ({"backbone": {"neck": [8]}}, "neck: applies only with frozen: true"),
    ({"backbone": {"frozen": True, "neck": 8}}, r"a list of widths such as \[256\]"),
    ({"backbone": {"frozen": True, "neck": [0]}}, "neck: should be greater than or equal to 1"),
]


@pytest.mark.parametrize(("layer", "message"), REFUSED)
def test_planning_refuses_what_cannot_work(folder, dataset, layer, message):
    with pytest.raises(InputError, match=message):
        first_trial(folder, dataset, layer)


@pytest.mark.parametrize(
    "layer",
    [
        {"head": {"name": "cnnpor"}} | FROZEN,
        method("mixup") | FROZEN,
        head("Penalised") | FROZEN,
        head("Compact") | NECK,
        head("Mixup") | method("ranksim"),
        head("CutOut") | FROZEN | {"data": {"views": 0}},
    ],
)
def test_planning_accepts_what_can_work(train, layer):
    assert train(layer)[1].state == "done"


@pytest.mark.parametrize("name", ["Mixup", "TwoStage", "CutOut"])
def test_the_checks_accept_a_step_of_its_own(folder, name):
    findings = ordbench.check(f"{folder}/mine.py:{name}")
    assert [finding for finding in findings if finding.problem] == []


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("Misspelt", {}, "step in each stage: AttributeError.*mine.py, line"),
        ("Detached", {}, "no gradient reaches batch.embed"),
        ("Stray", {}, "has to be an attribute of the head"),
        ("TwoStage", {"stage": {"augment": "mlid"}}, "valid augmentations.*unknown preset"),
    ],
)
def test_the_checks_find_a_step_that_cannot_work(folder, name, options, message):
    with pytest.raises(AssertionError, match=message):
        check_head(f"{folder}/mine.py:{name}", **options)


def test_a_plug_in_may_have_a_progress_and_a_neck_of_its_own(tmp_path, dataset, store):
    source = """
        from ordbench.backbones.small_cnn import SmallCNN
        from ordbench.heads.softmax import Softmax

        class Counting(Softmax):
            def __init__(self, *arguments):
                super().__init__(*arguments)
                self.progress = 0

            def loss(self, features, ranks):
                self.progress += 1
                return super().loss(features, ranks)

        class Necked(SmallCNN):
            class Config(SmallCNN.Config):
                neck: int = 3
    """
    (tmp_path / "mine.py").write_text(textwrap.dedent(source))
    layer = head("Counting") | {"backbone": {"name": "mine.py:Necked", "neck": 5}}
    trainer = Trainer(first_trial(tmp_path, dataset, layer), dataset, store)
    trainer.fit()
    assert trainer.model.neck is None
    assert trainer.model.head.progress == 3 * (len(trainer.train.ranks) // 16)
    assert create_head("softmax", 2, [1, 1]).progress == 1


def test_peak_memory_is_that_of_the_trial_alone(train):
    before = train({})[1].peak_megabytes
    assert np.ones(50_000_000).all()  # 400 MB, which are freed again.
    after = train({"head": {"name": "softmax"}})[1].peak_megabytes
    assert abs(after - before) < 200


@pytest.mark.slow
def test_a_neck_and_a_staged_method_are_exported(folder, dataset, tmp_path):
    methods = {
        "stages": head("TwoStage") | NECK,
        "poe": {"head": {"name": "clm"}} | NECK | method("poe", draws=2),
        "own": {"head": {"name": "clm"}} | method("mine.py:Shrink"),
    }
    sweep = write_sweep(
        folder, dataset.folder, methods=methods, seeds=[0], report={"figures": False}
    )
    store = tmp_path / "store"
    ordbench.run(sweep, store, in_process=True)
    plan = Planner.read(sweep).plan
    images = next(SplitImages.load(dataset, 0, "test", torch.device("cpu")).source.in_order(999))
    for placed in plan.placed():
        ordbench.export(sweep, tmp_path / placed.method, store, method=placed.method)
        model = ordbench.load_model(tmp_path / placed.method, trust_code=placed.method == "stages")
        probabilities = model.predict(list(images)).filter(regex=r"^p_").to_numpy()
        expected = Store(store).predictions(placed.trial.id, "test").probs
        np.testing.assert_allclose(probabilities, expected, atol=1e-4)
