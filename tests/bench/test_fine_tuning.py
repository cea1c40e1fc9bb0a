"""The weights' average, tuning the last blocks, layer-wise decay, shifts and colour jitter."""

import pytest
import torch
from torchvision.transforms.v2 import functional as vision

from ordbench.backbones import create_backbone
from ordbench.bench.execute import run_trial
from ordbench.bench.model import snapshot
from ordbench.bench.store import History
from ordbench.bench.training.averaging import WeightAverage
from ordbench.bench.training.optimiser import Optimiser
from ordbench.bench.training.trainer import Trainer
from ordbench.bench.trial import TrainSettings
from ordbench.data.loading.augment import Augment
from ordbench.errors import InputError
from ordbench.heads import Update
from tests.support import first_trial, stored_model


def test_the_average_gives_each_step_a_decaying_share_and_the_start_none():
    model = torch.nn.BatchNorm1d(1)
    average = WeightAverage(model, 0.5)
    for value in (4, 8, 16):
        model.weight.data.fill_(value)
        model.running_mean.fill_(-value)
        average.update()
    with average.in_place():
        assert model.weight.item() == pytest.approx((4 / 4 + 8 / 2 + 16) / 1.75)
        assert model.running_mean.item() == -model.weight.item()
    assert model.weight.item() == 16


def test_the_average_is_scored_and_kept_but_does_not_change_training(tmp_path, dataset, store):
    plain, averaged = (
        first_trial(tmp_path, dataset, {"train": t}) for t in ({}, {"ema_decay": 0.9})
    )
    results = [run_trial(trial, dataset, store) for trial in (plain, averaged)]
    before, after = (store.load(trial.id, History).epochs for trial in (plain, averaged))
    assert [epoch.loss for epoch in after] == [epoch.loss for epoch in before]
    assert after[0].val["nll"] != before[0].val["nll"]
    assert results[1].val == after[results[1].epoch - 1].val
    again = stored_model(averaged, dataset.manifest, store).predict(
        Trainer(plain, dataset, store).val, 16
    )
    assert again.log_probs == pytest.approx(store.predictions(averaged.id, "val").log_probs, 1e-4)


def test_only_the_last_blocks_and_their_statistics_change(tmp_path, dataset, store):
    trainer = Trainer(
        first_trial(tmp_path, dataset, {"train": {"tuned_blocks": 2}}), dataset, store
    )
    before = snapshot(trainer.model.backbone)
    trainer.fit()
    after = trainer.model.backbone.state_dict()
    changed = {name.split(".")[1] for name in before if not torch.equal(before[name], after[name])}
    assert changed == {"10", "11", "13", "14"}


@pytest.mark.parametrize(
    ("model", "last"), [("test_vit", {"blocks.5", "norm"}), ("resnet18", {"layer4.1"})]
)
def test_a_timm_models_last_block_is_its_last_layer_with_any_normalisation(model, last):
    backbone = create_backbone("timm", (32, 32), model=model).freeze_all_but(1)
    tuned = [name for name, tensor in backbone.net.named_parameters() if tensor.requires_grad]
    assert {next(p for p in last if name.startswith(p)) for name in tuned} == last


def test_each_block_trains_at_the_decay_times_the_next_ones_rate():
    backbone = create_backbone("small_cnn", (8, 8))
    settings = TrainSettings(optimizer="sgd", momentum=0, lr=0.8, layer_decay=0.5)
    firsts = [block[0] for block in backbone.parameters_by_block()]
    before = [tensor.detach().clone() for tensor in firsts]
    Optimiser(Update([]), backbone, settings, 1).step(sum(t.sum() for t in backbone.parameters()))
    moved = [(old - new).mean().item() for old, new in zip(before, firsts, strict=True)]
    assert moved == pytest.approx([0.05, 0.1, 0.2, 0.4, 0.8], 1e-4)


def test_blocks_that_cannot_be_tuned_are_refused(tmp_path, dataset):
    with pytest.raises(InputError, match="tuned_blocks is 9, but it has 5 blocks"):
        create_backbone("small_cnn", (8, 8)).freeze_all_but(9)
    with pytest.raises(InputError, match="layer_decay: has no effect on a frozen backbone"):
        first_trial(
            tmp_path, dataset, {"train": {"layer_decay": 0.5}, "backbone": {"frozen": True}}
        )


def augmented(images, **options):
    return Augment.parse(options)(images, torch.Generator().manual_seed(0))


@pytest.mark.parametrize("key", ["contrast", "saturation"])
@pytest.mark.parametrize("factor", [0, 0.6, 1.7])
def test_contrast_and_saturation_equal_torchvisions(key, factor):
    images = torch.rand(3, 3, 6, 5)
    expected = getattr(vision, f"adjust_{key}")(images, factor)
    torch.testing.assert_close(
        augmented(images, **{key: [factor] * 2}), expected, rtol=0, atol=1e-3
    )


def test_a_third_of_the_colour_wheel_takes_red_to_green():
    images = torch.rand(2, 3, 4, 4)
    torch.testing.assert_close(augmented(images, hue=[120, 120]), images.roll(1, 1))


@pytest.mark.parametrize("more", [{}, {"hflip": True, "rotate": [40, 50], "zoom": [1.5, 1.5]}])
def test_each_image_is_shifted_by_its_own_amount_within_the_limit(more):
    images = torch.zeros(400, 3, 21, 41)
    images[..., 9:12, 19:22] = 1
    moved = augmented(images, shift=0.2, **more)[:, 0]
    for side, mass in ((21, moved.sum(2)), (41, moved.sum(1))):
        offsets = ((mass * torch.arange(side)).sum(1) / mass.sum(1) - side // 2) / side
        assert offsets.min().item() == pytest.approx(-0.2, abs=0.01)
        assert offsets.max().item() == pytest.approx(0.2, abs=0.01)


def test_weight_decay_shrinks_a_vits_matrices_but_not_its_tokens():
    backbone = create_backbone("timm", (32, 32), model="test_vit")
    before = snapshot(backbone.net)
    settings = TrainSettings(optimizer="adamw", lr=0.1, weight_decay=1.0)
    Optimiser(Update([]), backbone, settings, 1).step(0 * backbone(torch.rand(2, 3, 32, 32)).sum())
    after = backbone.net.state_dict()
    assert torch.equal(after["cls_token"], before["cls_token"])
    assert torch.equal(after["pos_embed"], before["pos_embed"])
    name = "patch_embed.proj.weight"
    torch.testing.assert_close(after[name], 0.9 * before[name])


@pytest.mark.parametrize(
    ("model", "decay", "is_new"),
    [("test_vit", 0.1, True), ("test_vit", 0, False), ("test_resnet", 0.1, False)],
)
def test_only_trials_whose_tokens_once_decayed_get_new_ids(tmp_path, dataset, model, decay, is_new):
    layer = {"backbone": {"name": "timm", "model": model}, "train": {"weight_decay": decay}}
    layer["data"] = {"augment": {"resize": 32}}
    assert ("weight_decay" in first_trial(tmp_path, dataset, layer).revisions) == is_new
