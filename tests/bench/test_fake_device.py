"""Training on fake tensors of another device, where a tensor left on the CPU raises an error.

Fake tensors have a shape and a device but no values, so these tests need no GPU.
"""

from contextlib import contextmanager

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from ordbench.bench.model import Model
from ordbench.bench.training import optimiser
from ordbench.bench.training.stage import StageTrainer
from ordbench.data.loading.augment import PRESETS, Augment
from ordbench.data.loading.batches import SplitImages
from ordbench.heads import FEATURE_METHODS, HEADS, LOSSES, Batch, create_feature_method, create_head
from ordbench.heads.softmax import Softmax
from tests.bench.test_fast_paths import EVERYTHING
from tests.heads.test_heads import variants
from tests.support import first_trial

DEVICE = torch.device("meta")
COUNTS = [5, 0, 3, 2]


class MadeUpValues(TorchDispatchMode):
    """Answers the few reads of values: a number is 1, and a mask selects everything."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func is torch.ops.aten._local_scalar_dense.default:
            return True if args[0].dtype == torch.bool else 1
        if func is torch.ops.aten._sample_dirichlet.default:  # It has no kernel for this device.
            return args[0].clone()
        if func is torch.ops.aten.index.Tensor and getattr(args[1][0], "dtype", 0) == torch.bool:
            return args[0].clone()
        return func(*args, **(kwargs or {}))


class StrictDevices(TorchDispatchMode):
    """Refuses the two mixes of devices that CUDA refuses and fake tensors let pass."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func is torch.ops.aten.add_.Tensor and torch.is_tensor(args[1]):
            if args[0].device != args[1].device and (args[1].ndim or args[0].is_cpu):
                raise RuntimeError("a sum in place of tensors on two devices")
        elif func is torch.ops.aten.index.Tensor:
            indices = [index for index in args[1] if index is not None]
            if args[0].is_cpu and not all(index.is_cpu for index in indices):
                raise RuntimeError("a tensor on the CPU is indexed from another device")
        return func(*args, **(kwargs or {}))


@contextmanager
def faked(module):
    """Move a module that was built on the CPU to the fake device, as a trainer does."""
    with FakeTensorMode(allow_non_fake_inputs=True), MadeUpValues(), StrictDevices():
        yield module.to(DEVICE)


def train_and_predict(head):
    with faked(head):
        features = torch.empty(10, 6, device=DEVICE, requires_grad=True)
        ranks = torch.zeros(10, dtype=torch.long, device=DEVICE)
        for part in [stage.stand_in or head for stage in head.stages()] or [head]:
            part.train().prepare(features)
            loss = part.loss(features, ranks)
            if loss.requires_grad:
                loss.backward()
            outputs = [loss, *vars(part.eval().predict(features)).values()]
            assert {output.device for output in outputs if output is not None} == {DEVICE}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "options"), list(variants()))
def test_a_head_stays_on_the_device(name, options):
    train_and_predict(create_head(name, 6, COUNTS, **options))


@pytest.mark.parametrize("name", HEADS.entries)
def test_a_head_with_class_weights_stays_on_the_device(name):
    train_and_predict(create_head(name, 6, COUNTS).use_class_weights())


@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
@pytest.mark.parametrize("name", LOSSES.entries)
def test_a_loss_stays_on_the_device(name, weighted):
    head = create_head("softmax", 6, COUNTS, loss=name)
    train_and_predict(head.use_class_weights() if weighted else head)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in FEATURE_METHODS.entries if name != "poe"),
        ("poe", {"draws": 2}),
        ("mixup", {"partners": "near"}),
    ],
)
def test_a_feature_method_stays_on_the_device(name, options):
    parts = [create_feature_method(name, 6, COUNTS, **options), create_head("softmax", 6, COUNTS)]
    with faked(torch.nn.ModuleList([*parts, torch.nn.Linear(6, 6)])) as (method, head, embed):
        ranks = torch.zeros(10, dtype=torch.long, device=DEVICE)
        loss = method.training_step(head, Batch(torch.empty(10, 6, device=DEVICE), ranks, embed))
        loss.backward()
        assert loss.device == DEVICE


class Faulty(Softmax):
    """Its table is no buffer, and so stays on the CPU."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.table = torch.ones(6)

    def loss(self, features, ranks):
        return super().loss(self.fault(self.table, features, ranks), ranks)


FAULTS = {
    "a product": lambda table, features, ranks: features * table,
    "a matrix product": lambda table, features, ranks: features @ table.diag(),
    "a sum in place": lambda table, features, ranks: features.clone().add_(table),
    "a look-up": lambda table, features, ranks: features * table[ranks].to(DEVICE)[:, None],
    "a new tensor": lambda table, features, ranks: features + torch.arange(6),
}


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_a_tensor_left_on_the_cpu_is_found(fault):
    head = create_head(Faulty, 6, COUNTS)
    head.fault = fault
    with pytest.raises(RuntimeError, match="device"):
        train_and_predict(head)


@pytest.mark.parametrize(
    "written", [*PRESETS, EVERYTHING | {"vflip": True, "tta": True}], ids=[*PRESETS, "everything"]
)
def test_an_augmentation_stays_on_the_device(written):
    augment = Augment.parse(written)
    with FakeTensorMode(), StrictDevices():
        images = torch.empty(4, 3, 12, 12, device=DEVICE)
        outputs = [augment(images, torch.Generator())]
        outputs += augment.flipped(augment.for_evaluation(images))
    assert {output.device for output in outputs} == {DEVICE}


CLIPPED_AND_AVERAGED = {"clip_norm": 1, "ema_decay": 0.9, "schedule": "cosine"}
LAYERS = {
    "adamw": {"train": CLIPPED_AND_AVERAGED | {"optimizer": "adamw", "class_weights": True}},
    "sgd": {"train": CLIPPED_AND_AVERAGED | {"optimizer": "sgd"}, "data": {"augment": EVERYTHING}},
    "frozen": {"train": CLIPPED_AND_AVERAGED, "backbone": {"frozen": True}},
    "two views": {
        "backbone": {"frozen": True, "neck": [4]},
        "feature_method": {"name": "rank_n_contrast"},
    },
    "two stages": {
        "train": CLIPPED_AND_AVERAGED,
        "head": {
            "name": "gp",
            "training": "separate",
            "updates": "alternating",
            "inducing_points": 8,
        },
    },
}


@pytest.fixture
def _unfused(monkeypatch):
    """torch has no fused optimisers for this device."""
    monkeypatch.setattr(optimiser, "FUSED", False)


@pytest.mark.slow
@pytest.mark.usefixtures("_unfused")
@pytest.mark.parametrize("resident", [False, True], ids=["plain", "resident"])
@pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)
def test_a_training_step_stays_on_the_device(tmp_path, dataset, layer, resident):
    trial = first_trial(tmp_path, dataset, layer)
    train = SplitImages.load(dataset, 0, "train", DEVICE)
    with faked(Model.build(trial, dataset.manifest)) as model:
        assert (model.scaler is not None) == ("backbone" in layer)
        train = train.without_waiting() if resident else train
        model.fit_scaler(train, 1000)
        for stage in model.stages():
            training = StageTrainer(model, stage, train, trial.train)
            training.prepare(seed=0)
            assert next(training.steps(seed=0)).device == DEVICE
            with training.as_scored():
                assert training.model.eval()(next(train.in_order(4))).rank.device == DEVICE
