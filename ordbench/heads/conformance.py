"""The rules that every head keeps, built-in or not. Each check is named for its rule."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ordbench.conformance import copy_state, require
from ordbench.heads import HEADS, create_head
from ordbench.heads.base import Head, Prediction, Stage
from ordbench.heads.made_up_steps import made_up_steps, stray_stand_in

Build = Callable[[Sequence[int]], Head]
"""Builds a new head for WIDTH features from rank counts."""
WIDTH = 8


def builder(name: str | type[Head], /, **options: Any) -> Build:
    """Return what the checks take. Raise InputError for an unknown name or a wrong option."""
    head = HEADS.load(name)
    head.Config.parse(options)
    return partial(create_head, head, WIDTH, **options)


def check_batch(head: Head, features: Tensor, ranks: Tensor, case: str = "") -> None:
    """Check one training step and one prediction. bfloat16 features turn autocast on."""
    features = features.clone().requires_grad_()
    with torch.autocast(features.device.type, torch.bfloat16, features.dtype == torch.bfloat16):
        loss = head.train().loss(features, ranks)
        prediction = head.eval().predict(features)
    require(isinstance(loss, Tensor) and loss.ndim == 0, "the loss has to be a scalar tensor")
    require(loss.isfinite(), f"the loss is {loss.item()}{case}")
    require(loss.requires_grad, "the loss has no gradient")
    head.zero_grad()
    loss.backward()
    require(features.grad is not None, "no gradient reaches the features, so no backbone learns")
    for name, tensor in (("the features", features), *head.named_parameters()):
        finite = tensor.grad is None or tensor.grad.isfinite().all()
        require(finite, f"the gradient of {name} is not finite{case}")
    _check_prediction(prediction, len(features), head.num_ranks, case)


def check_steps(
    head: Head, stages: Sequence[Stage], ranks: Tensor, case: str, scale: float = 1
) -> None:
    """Check a step of each update, on images or else on the features that a backbone has cached."""
    try:
        steps = list(made_up_steps(head, stages, WIDTH, ranks, (3, 32, 32), scale))
    except Exception as on_images:
        try:
            steps = list(made_up_steps(head, stages, WIDTH, ranks, (WIDTH,), scale))
        except Exception:
            raise on_images from None
    for step in steps:
        require(step.loss.isfinite(), f"a training step's loss is {step.loss.item()}{case}")
        require(step.loss.requires_grad, f"a training step's loss has no gradient{case}")
        own = (tensor for group in step.update.parameters for tensor in group.tensors)
        tensors = [step.backbone.layer.weight, *(t for t in own if t.requires_grad)]
        gradients = torch.autograd.grad(step.loss, tensors, allow_unused=True)
        reaches_backbone = gradients[0] is not None or not step.update.backbone
        require(reaches_backbone, f"no gradient reaches batch.embed{case}, so no backbone learns")
        is_finite = all(g is None or g.isfinite().all() for g in gradients)
        require(is_finite, f"a training step's gradient is not finite{case}")


def _check_prediction(prediction: Prediction, images: int, num_ranks: int, case: str) -> None:
    require(isinstance(prediction, Prediction), "predict has to return a Prediction")
    for name, value in vars(prediction).items():
        if value is not None or name == "rank":
            shape = (images, num_ranks) if name == "log_probs" else (images,)
            fits = isinstance(value, Tensor) and value.shape == shape
            require(fits, f"{name} has to be a tensor of shape {shape}{case}")
            require(value.isfinite().all(), f"{name} is not finite{case}")
    rank = prediction.rank
    require(not rank.is_floating_point(), f"rank has to hold integers, not {rank.dtype}")
    require(((rank >= 0) & (rank < num_ranks)).all(), f"a rank is outside the scale{case}")
    if prediction.log_probs is not None:
        require(prediction.log_probs.element_size() >= 4, f"log_probs is below float32{case}")
        sums = prediction.log_probs.double().exp().sum(1)
        worst = sums[(sums - 1).abs().argmax()].item()
        require(abs(worst - 1) <= 1e-4, f"probabilities sum to {worst:.6g}{case}")
    if prediction.variance is not None:
        require((prediction.variance >= 0).all(), f"a variance is negative{case}")


def takes_2_to_100_ranks(build: Build) -> None:
    for num_ranks in (2, 3, 5, 100):
        ranks = torch.arange(12) * 9 % num_ranks
        check_batch(build([20] * num_ranks), _features(12), ranks, f" with {num_ranks} ranks")


def takes_ranks_without_images(build: Build) -> None:
    for counts in ([0, 30, 30], [30, 0, 0, 30], [30, 30, 0], [0, 30, 0]):
        ranks = torch.arange(12) % len(counts)
        check_batch(build(counts), _features(12), ranks, f" with rank counts {counts}")


def takes_batches_of_one_rank(build: Build) -> None:
    for images, rank in itertools.product((1, 6), range(3)):
        case = f" for a batch of {images} of rank {rank}"
        check_batch(build([20] * 3), _features(images), torch.full((images,), rank), case)


def stays_finite_for_features_up_to_1e4(build: Build) -> None:
    for scale, num_ranks in itertools.product((0, 30, 1e4), (2, 5, 100)):
        head = build([20] * num_ranks)
        for size in (scale, 1e4):
            case = f" for features of size {size:g}"
            check_batch(head, size * _features(12), torch.arange(12) * 9 % num_ranks, case)


def keeps_its_precision_under_bfloat16(build: Build) -> None:
    for num_ranks in (5, 100):
        features = 10 * _features(12).bfloat16()
        ranks = torch.arange(12) * 9 % num_ranks
        check_batch(build([20] * num_ranks), features, ranks, " under bfloat16 autocast")


def refuses_a_rank_outside_the_scale(build: Build) -> None:
    head = build([20] * 3)
    for rank in (-100, -1, 3):  # torch's cross-entropy would silently ignore -100.
        try:
            head.loss(_features(2), torch.tensor([0, rank]))
        except ValueError:
            continue
        require(False, f"the loss accepts rank {rank} on a scale of 0 to 2")


def predicts_each_image_alone(build: Build) -> None:
    head = _trained(build)
    features = _features(12)
    whole = _outputs(head, features)
    require(_agree(whole, _outputs(head, features)), "two calls in eval mode differ")
    parts = torch.cat([_outputs(head, part) for part in features.split([1, 4, 7])])
    require(_agree(whole, parts), "in eval mode, an image's result depends on its batch")


def is_restored_by_its_state_dict(build: Build) -> None:
    trained = _trained(build)
    fresh = build([24] * 4)
    features = _features(12)
    _outputs(fresh, features)  # Nothing that this caches may outlive the loading.
    copy_state(trained, fresh)
    same = _agree(_outputs(trained, features), _outputs(fresh, features))
    require(same, "a restored head's results differ. Keep all state in parameters or buffers")


def repeats_itself_for_one_torch_seed(build: Build) -> None:
    runs = []
    for _ in range(2):
        torch.manual_seed(0)
        runs.append(_outputs(_trained(build), _features(12)))
    require(_agree(*runs), "two runs differ. Draw random numbers from torch alone")


def updates_each_parameter(build: Build) -> None:
    head = build([24] * 4)
    if head.solves:  # That step may set any parameter.
        return
    updated = set()
    for update in (update for stage in head.stages() for update in stage.updates):
        tensors = [id(tensor) for group in update.parameters for tensor in group.tensors]
        require(len(set(tensors)) == len(tensors), "an update lists a parameter twice")
        updated |= set(tensors)
    for name, tensor in head.named_parameters():
        require(id(tensor) in updated or not tensor.requires_grad, f"no stage updates {name}")


def makes_a_step_in_each_stage(build: Build) -> None:
    for case, ranks, scale in (
        ("", torch.arange(12) % 4, 1),
        (" for a batch of one rank", torch.ones(6).long(), 1),
        (" for a batch of all different ranks", torch.arange(4), 1),
        (" for equal features", torch.arange(12) % 4, 0),
    ):
        head = build([24] * 4)
        stages = head.stages()
        require(not (problem := stray_stand_in(head, stages)), problem)
        check_steps(head, stages, ranks, case, scale)


def learns_in_a_loop_that_calls_no_hook(build: Build) -> None:
    head = _trained(build, steps=80)
    if not list(head.parameters()):  # A baseline such as `constant` need not learn.
        return
    features, ranks = separable()
    prediction = head.predict(features)
    error = (prediction.rank - ranks).abs().float().mean()
    require(error < 0.6, f"on ranks that a line separates, the MAE is still {error:.2f}")
    if prediction.score is not None:
        rises = prediction.score[ranks == 3].mean() > prediction.score[ranks == 0].mean()
        require(rises, "the score has to grow with the rank")


CHECKS = (
    takes_2_to_100_ranks,
    takes_ranks_without_images,
    takes_batches_of_one_rank,
    stays_finite_for_features_up_to_1e4,
    keeps_its_precision_under_bfloat16,
    refuses_a_rank_outside_the_scale,
    predicts_each_image_alone,
    is_restored_by_its_state_dict,
    repeats_itself_for_one_torch_seed,
    updates_each_parameter,
    makes_a_step_in_each_stage,
    learns_in_a_loop_that_calls_no_hook,
)


def _features(images: int) -> Tensor:
    return 2 * torch.rand(images, WIDTH) - 1


def separable() -> tuple[Tensor, Tensor]:
    """Draw features that lie along one direction in the order of their four ranks."""
    ranks = torch.arange(96) % 4
    direction = torch.arange(WIDTH) % 2 - 0.5
    return 0.25 * _features(96) + (ranks[:, None] - 1.5) * direction, ranks


def _trained(build: Build, steps: int = 2) -> Head:
    head = build([24] * 4)
    features, ranks = separable()
    if parameters := list(head.parameters()):
        optimizer = torch.optim.Adam(parameters, 0.03)
        for _ in range(steps):
            optimizer.zero_grad()
            head.train().loss(features, ranks).backward()
            optimizer.step()
    return head.eval()


@torch.no_grad()
def _outputs(head: Head, features: Tensor) -> Tensor:
    """Stack all that a head predicts, with one row per image."""
    values = vars(head.eval().predict(features)).values()
    return torch.column_stack([value.double() for value in values if value is not None])


def _agree(a: Tensor, b: Tensor) -> bool:
    return torch.allclose(a, b, rtol=1e-3, atol=1e-4)
