"""Each fast way of training agrees with the plain one. What needs a GPU skips without one."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves

from ordbench.bench.execute import run_trial
from ordbench.bench.model import Model, model
from ordbench.bench.store import History, Result, Store
from ordbench.bench.training import cuda_graphs as replay
from ordbench.bench.training import loop, stopwatch
from ordbench.bench.training.optimiser import Optimiser
from ordbench.bench.training.stage import StageTrainer
from ordbench.data.loading import transfer
from ordbench.data.loading.augment import Augment
from ordbench.data.loading.batches import Reading, SplitImages
from ordbench.errors import InputError
from ordbench.heads import HEADS
from ordbench.heads.softmax import Softmax
from perf import gpu
from perf.tape import Tape, graphs_on
from tests.support import DEVICES, epoch_of, first_trial

# A graph holds the learning rate in float32, and Adam magnifies the rounding. This rate has none.
TRAIN = {"epochs": 2, "lr": 2**-10}
LOSS_TOLERANCE = {"cpu": 1e-6, "cuda": 2e-2}
EVERYTHING = {"hflip": True, "rotate": [-9, 9], "brightness": [0.8, 1.2], "resize": 10, "crop": 8}
EVERYTHING |= {"shift": 0.1, "contrast": [0.8, 1.2], "saturation": [0.5, 1], "hue": [-9, 9]}
LAYERS = {
    **{name: {"head": {"name": name}} for name in HEADS.entries if name != "constant"},
    "kappa": {"head": {"name": "clm", "loss": "qwk", "link": "cloglog"}},
    "soft kappa": {"head": {"name": "softmax", "loss": "qwk"}},
    **{name: {"head": {"name": "softmax", "loss": name}} for name in ("cdw_ce", "slace", "co2")},
    "averaged": {"train": {"ema_decay": 0.9, "class_weights": True, "tuned_blocks": 2}},
    "two updates": {"head": {"name": "gp", "updates": "alternating"}},
    "scheduled": {"train": {"optimizer": "sgd", "schedule": "cosine", "clip_norm": 1}},
    "augmented": {"data": {"augment": EVERYTHING}},
    "frozen": {"backbone": {"frozen": True}},
}


@pytest.fixture(params=DEVICES)
def device(request, monkeypatch):
    monkeypatch.setattr(Tape, "replays", 0)
    if request.param == "cuda":
        real = torch.cuda.CUDAGraph.replay

        def counted(graph):
            Tape.replays += 1
            real(graph)

        monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", counted)
    with graphs_on(request.param):
        yield request.param


def losses(trial, dataset, folder, device="cpu", **options):
    run_trial(trial, dataset, store := Store(folder), device, **options)
    return [epoch.loss for epoch in store.load(trial.id, History).epochs]


@pytest.mark.slow
@pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)
def test_steps_need_no_host_and_replay_as_they_run(tmp_path, dataset, device, layer):
    train = TRAIN | layer.get("train", {})
    trial = first_trial(tmp_path, dataset, layer | {"train": train})
    plain = losses(trial, dataset, tmp_path / "a", device)
    replayed = losses(trial, dataset, tmp_path / "b", device, gpu_mode="graphs")
    stages = len(plain) // 2
    assert Tape.replays == 7 * len(plain) - stages * replay.WARM_UP_STEPS
    assert replayed == pytest.approx(plain, rel=LOSS_TOLERANCE[device])


@pytest.mark.parametrize(
    "wait", [lambda x: x.sum().item(), lambda x: x[x > 0], lambda x: x + torch.tensor([1.0])]
)
def test_a_step_that_needs_the_host_is_never_recorded(device, wait):
    def step(batch):
        wait(batch.values if device == "cpu" else batch.values.cpu())
        return batch.values + 1

    replayed = replay.GraphedStep(step)
    batches = [replay.Batch(*torch.full((3, 1), n, device=device)) for n in range(6)]
    assert [replayed(batch).item() for batch in batches] == [1, 2, 3, 4, 5, 6]
    assert Tape.replays == 0


def trained_by_auto(tmp_path, dataset, device, layer=(("head", {"name": "softmax"}),)):
    """Return the result, once its losses have proved to be those of the plain mode."""
    trial = first_trial(tmp_path, dataset, {"train": TRAIN} | dict(layer))
    chosen = losses(trial, dataset, tmp_path / "a", device, gpu_mode="auto")
    plain = losses(trial, dataset, tmp_path / "b", device)
    assert chosen == pytest.approx(plain, rel=LOSS_TOLERANCE[device])
    assert Store(tmp_path / "b").load(trial.id, Result).gpu_mode == "plain"
    return Store(tmp_path / "a").load(trial.id, Result)


@pytest.mark.parametrize(
    "layer",
    [LAYERS["clm"], LAYERS["frozen"], {"head": {"name": "gp", "training": "separate"}}],
    ids=["clm", "frozen", "two stages"],
)
def test_auto_takes_graphs_if_their_first_steps_agree(tmp_path, dataset, device, layer):
    result = trained_by_auto(tmp_path, dataset, device, layer)
    assert (result.gpu_mode, result.notes) == ("graphs", ())


def annealed(head, loss):
    head.steps = getattr(head, "steps", 0) + 1
    return loss * (1 + head.steps / 1e4)


def counted_in_a_list(head, loss):
    head.calls = [*getattr(head, "calls", []), None]
    return loss * len(head.calls)


def scaled_gradient(head, loss):
    head.calls = [*getattr(head, "calls", []), None]
    return loss.detach() + (loss - loss.detach()) * (len(head.calls) < 5)


def read_back(head, loss):
    return loss + 0 * loss.item()


def unrecordable(head, loss):
    if loss.is_cuda:
        torch.cuda.synchronize()
    elif isinstance(torch.utils._python_dispatch._get_current_dispatch_mode(), Tape):
        raise RuntimeError("operation not permitted when stream is capturing")
    return loss


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (annealed, "the model changes Python values"),
        (counted_in_a_list, "its first losses differ"),
        (scaled_gradient, "its first (losses|updates of the weights) differ"),
        (read_back, "a step waits for the GPU"),
        (unrecordable, "recording a step failed .*not permitted"),
    ],
)
def test_auto_passes_over_graphs_that_would_train_otherwise(
    tmp_path, dataset, device, monkeypatch, change, why
):
    loss = Softmax.loss
    monkeypatch.setattr(Softmax, "loss", lambda head, *batch: change(head, loss(head, *batch)))
    result = trained_by_auto(tmp_path, dataset, device)
    assert result.gpu_mode == "resident"
    (note,) = result.notes
    assert re.match(f"--gpu-mode graphs is not used, since {why}", note)


def test_a_trial_whose_recording_fails_goes_on_without_graphs(
    tmp_path, dataset, device, monkeypatch
):
    loss = Softmax.loss
    monkeypatch.setattr(Softmax, "loss", lambda head, *xy: unrecordable(head, loss(head, *xy)))
    trial = first_trial(
        tmp_path, dataset, {"head": {"name": "softmax"}, "train": {"lr": TRAIN["lr"]}}
    )
    stream = torch.cuda.current_stream()
    went_on = losses(trial, dataset, tmp_path / "a", device, gpu_mode="graphs")
    assert torch.cuda.current_stream() == stream
    assert Tape.replays == 0
    plain = losses(trial, dataset, tmp_path / "b", device)
    assert went_on == pytest.approx(plain, rel=LOSS_TOLERANCE[device])
    result = Store(tmp_path / "a").load(trial.id, Result)
    assert result.gpu_mode == "resident"
    assert "recording a step failed" in result.notes[0]


@pytest.mark.parametrize("name", ["gp", "gp_multiclass"])
def test_a_gp_with_a_weight_average_reads_nothing_back_after_an_epoch(
    tmp_path, dataset, device, name
):
    """With three steps in an epoch, the step that follows the scoring is the recorded one."""
    trial = first_trial(tmp_path, dataset, {"head": {"name": name}, "train": {"ema_decay": 0.9}})
    network = Model.build(trial, dataset.manifest).to(device)
    train = SplitImages.load(dataset, 0, "train", torch.device(device))
    training = StageTrainer(network, network.stages()[0], train, trial.train)
    training.prepare(seed=0)
    batch = next(train.drawn(16, network.augment, "plain", seed=0))
    training.step(batch)
    with training.as_scored():
        pass
    with replay.HostWatch() as watch:
        training.step(batch)
    assert watch.waits == set()


def test_auto_falls_back_to_plain_if_the_data_cannot_stay_on_the_device(
    tmp_path, dataset, device, monkeypatch
):
    def full(split):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(SplitImages, "without_waiting", full)
    result = trained_by_auto(tmp_path, dataset, device)
    assert result.gpu_mode == "plain"
    assert len(result.notes) == 2


@pytest.mark.parametrize(("read", "share"), [("cache", 1), ("cache", -1), ("stream", 1)])
@pytest.mark.parametrize("sampling", ["plain", "every_rank"])
def test_resident_and_prefetched_batches_are_the_plain_ones(
    folded, device, monkeypatch, read, share, sampling
):
    monkeypatch.setattr(transfer, "RESIDENT_SHARE", share)
    monkeypatch.setattr(transfer, "ROWS_PER_UPLOAD", 25)
    plain = SplitImages.load(folded, 1, "train", torch.device(device), Reading(read))
    fast = plain.without_waiting()
    assert (fast.on_device is not None) == (read == "cache" and share > 0)

    def batches(split):
        epoch = epoch_of(split, 7, Augment.parse(EVERYTHING), sampling, 3)
        return tree_leaves([*epoch, *split.in_order(7)])

    assert all(torch.equal(*both) for both in zip(batches(plain), batches(fast), strict=True))


def test_bfloat16_reaches_only_the_backbone_and_needs_the_hardware(
    tmp_path, dataset, device, monkeypatch
):
    full, half = (
        first_trial(tmp_path, dataset, {"train": {"precision": precision, "lr": 1e-3}})
        for precision in ("float32", "bfloat16")
    )
    monkeypatch.setattr(model, "has_bfloat16", lambda device: False)
    with pytest.raises(InputError, match="has no instructions for it"):
        losses(half, dataset, tmp_path, device)
    monkeypatch.setattr(model, "has_bfloat16", lambda device: True)
    exact, rough = (losses(trial, dataset, tmp_path, device) for trial in (full, half))
    assert exact != rough == pytest.approx(exact, rel=0.02)
    assert Store(tmp_path).predictions(half.id, "test").log_probs.dtype == np.float32


def test_each_second_of_a_trial_counts_for_the_phase_that_spent_it(tmp_path, dataset, monkeypatch):
    clock = [0]
    monkeypatch.setattr(stopwatch, "time", SimpleNamespace(perf_counter=lambda: clock[0]))

    def takes(owner, name, seconds):
        real = getattr(owner, name)

        def slowly(*arguments):
            clock[0] += seconds
            return real(*arguments)

        monkeypatch.setattr(owner, name, slowly)

    takes(StageTrainer, "prepare", 5)
    takes(SplitImages, "augmented", 1)
    takes(Optimiser, "step", 10)
    takes(Model, "predict", 100)
    takes(Store, "save_weights", 1000)
    result = run_trial(first_trial(tmp_path, dataset), dataset, Store(tmp_path))
    steps, evaluations = 3 * 7, 3 + 1
    assert result.phases == {
        "start-up": 5,
        "input": steps,
        "model": 10 * steps,
        "evaluation": 100 * evaluations,
        "saving": 1000,
    }


@pytest.mark.slow
def test_the_gpu_benchmark_counts_the_images_that_each_loop_trains_on(
    tmp_path, device, monkeypatch
):
    """On a clock that gains one second per backward pass, each loop does a batch per second."""
    steps = []
    backward = torch.Tensor.backward
    monkeypatch.setattr(
        torch.Tensor, "backward", lambda loss, **options: steps.append(backward(loss, **options))
    )
    clock = SimpleNamespace(time=lambda: len(steps), perf_counter=lambda: len(steps))
    monkeypatch.setattr(gpu, "time", clock)
    monkeypatch.setattr(loop, "time", clock)
    dataset = gpu.prepare(tmp_path, 30)
    (trial,) = gpu.trials(dataset, 1, epochs=2)
    assert gpu.eager(dataset, device, 2, workers=0) == gpu.BATCH
    assert gpu.ours(trial, dataset.folder, device, "resident") == gpu.BATCH
