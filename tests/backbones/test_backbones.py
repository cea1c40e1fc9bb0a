import pytest
import timm
import torch

from ordbench.backbones import BACKBONES, create_backbone
from ordbench.backbones.base import Standardise
from ordbench.errors import InputError
from ordbench.testing import check_backbone


@pytest.mark.parametrize("size", [(1, 1), (28, 28), (33, 100), (512, 512)])
@pytest.mark.parametrize("name", ["small_cnn", "maxpool_cnn"])
def test_the_small_nets_take_any_size(name, size):
    backbone = create_backbone(name, size)
    assert backbone(torch.rand(2, 3, *size)).shape == (2, backbone.out_features)


def test_maxpool_cnn_sees_a_finding_as_strongly_in_a_larger_frame():
    backbone = create_backbone("maxpool_cnn", (256, 256), width=4).eval()
    small = torch.full((1, 3, 256, 256), 0.5)
    large = torch.full((1, 3, 512, 512), 0.5)
    small[..., 120:136, 120:136] = large[..., 120:136, 120:136] = 1
    assert backbone(small).max() > 0
    assert torch.allclose(backbone(small), backbone(large), atol=1e-6)


@pytest.mark.parametrize(("trunk_size", "last_side"), [(32, 7), (28, 7), (16, 4), (1, 1)])
def test_small_cnn_halves_an_image_to_its_trunk_size(trunk_size, last_side):
    backbone = create_backbone("small_cnn", (28, 28), trunk_size=trunk_size)
    assert backbone.layers(torch.rand(2, 3, 28, 28)).shape[2:] == (last_side, last_side)


@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
@pytest.mark.parametrize("mean", [[0.4], [0.4, 0.5, 0.6]])
def test_standardising_is_exact_and_keeps_its_input(layout, mean):
    images = torch.rand(2, 3, 5, 7).contiguous(memory_format=layout)
    before = images.clone()
    scale = Standardise(mean, [value / 3 for value in mean])
    scaled = scale(images)
    assert torch.equal(scaled, (images - scale.mean) / scale.std)
    assert torch.equal(images, before)
    assert scaled.stride() == images.stride()


@pytest.mark.parametrize("model", ["test_resnet", "test_vit", "mobilenetv3_small_050"])
def test_timm_models_give_the_width_they_declare_at_our_size(model):
    backbone = create_backbone("timm", (48, 48), model=model)
    assert backbone(torch.rand(2, 3, 48, 48)).shape == (2, backbone.out_features)


def test_a_frozen_backbone_keeps_its_statistics_in_training():
    backbone = create_backbone(
        "timm", (32, 32), model="test_resnet", frozen=True, pretrained=False
    ).train()
    before = {name: value.clone() for name, value in backbone.state_dict().items()}
    assert not backbone(torch.rand(4, 3, 32, 32)).requires_grad
    assert all(torch.equal(before[name], value) for name, value in backbone.state_dict().items())


@pytest.mark.parametrize("model", ["resnet18.a1_in1kk", "resnet188"])
def test_an_unknown_timm_model_gets_the_nearest_name(model):
    with pytest.raises(InputError, match="Did you mean 'resnet18"):
        create_backbone("timm", (32, 32), model=model)


@pytest.mark.slow
def test_a_pretrained_model_sees_the_scaling_it_was_trained_with():
    try:
        reference = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    except (OSError, RuntimeError) as error:
        pytest.skip(f"the weights cannot be downloaded: {error}")
    backbone = create_backbone("timm", (32, 32), model="resnet18.a1_in1k", pretrained=True).eval()
    images = torch.rand(2, 3, 32, 32)
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1)
    assert torch.allclose(backbone(images), reference((images - mean) / std), atol=1e-5)


@pytest.mark.parametrize("name", [name for name in BACKBONES.entries if name != "transformers"])
def test_every_backbone_conforms(name):
    check_backbone(name, **{"model": "test_resnet"} if name == "timm" else {})


def test_a_faulty_backbone_is_caught():
    class Faulty(BACKBONES.load("small_cnn")):
        def forward(self, images):
            return super().forward((images - images.mean()) / images.std())[:, 1:].detach()

    with pytest.raises(AssertionError) as caught:
        check_backbone(Faulty, (16, 16))
    assert caught.match(r"its output is \(3, 63\), not \(3, 64\)")
    assert caught.match("passes gradients to its weights")
    assert caught.match("depend on its batch")
