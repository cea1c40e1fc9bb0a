"""A pretrained model gives the features that its own library gives, and keeps loading."""

import json

import numpy as np
import pytest
import timm
import torch
from PIL import Image

import ordbench
from ordbench.backbones import BACKBONES, create_backbone
from ordbench.errors import InputError
from tests.support import FIXTURES

SIDE = 32
VIT = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 8}
VIT |= {"image_size": SIDE, "intermediate_size": 16}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
SWIN = {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 1], "window_size": 4, "image_size": SIDE}
MOBILE = {"hidden_sizes": [8, 8, 8], "neck_hidden_sizes": [8] * 7, "image_size": SIDE}
EFFICIENT = {"width_coefficient": 0.1, "depth_coefficient": 0.1, "hidden_dim": 128}
EFFICIENT |= {"image_size": SIDE}
# Each family's model, its configuration, and its processor with that one's options.
FAMILIES = {
    "vit": ("ViTForImageClassification", VIT, "ViT", {}),
    "deit": ("DeiTForImageClassification", VIT, "DeiT", {}),
    "beit": ("BeitForImageClassification", VIT, "Beit", {}),
    "dinov2": ("Dinov2Model", VIT, "Bit", {}),
    "mae": ("ViTMAEModel", VIT, "ViT", {}),
    "clip": ("CLIPVisionModel", VIT, "CLIP", {}),
    "siglip": ("SiglipVisionModel", VIT, "Siglip", {}),
    "swin": ("SwinForImageClassification", SWIN, "ViT", {"do_rescale": False}),
    "resnet": ("ResNetForImageClassification", STAGES | {"embedding_size": 8}, "ConvNext", {}),
    "convnext": ("ConvNextForImageClassification", STAGES | {"num_stages": 2}, "ConvNext", {}),
    "mobilevit": ("MobileViTForImageClassification", MOBILE, "MobileViT", {}),
    "efficientnet": (
        "EfficientNetForImageClassification",
        EFFICIENT,
        "EfficientNet",
        {"include_top": True, "rescale_offset": True},
    ),
}


def save(folder, family):
    """Saves a small random model, whose norms differ from their initial state."""
    import transformers

    torch.manual_seed(0)
    name, config, processor, options = FAMILIES[family]
    kind = getattr(transformers, name)
    model = kind(kind.config_class(**config)).eval()
    with torch.no_grad():
        for tensor in model.parameters():
            tensor.normal_(1, 0.3) if tensor.ndim == 1 else tensor.normal_(0, 0.2)
        for norm in (m for m in model.modules() if isinstance(m, torch.nn.BatchNorm2d)):
            norm.momentum = 1.0
        model.train()(pixel_values=torch.rand(8, 3, SIDE, SIDE) * 4 - 2)
    model.eval().save_pretrained(folder)
    processor = getattr(transformers, f"{processor}ImageProcessor")(**options)
    processor.save_pretrained(folder)
    return model, processor


def libraries_features(model, inputs):
    """Gives the input of the library's own classifier, or else its pooled output."""
    if hasattr(model, "classifier"):
        model.classifier = torch.nn.Flatten()
        return model(**inputs).logits
    if model.config.model_type == "vit_mae":
        model.config.mask_ratio = 0.0
        return model(**inputs).last_hidden_state[:, 0]
    return model(**inputs).pooler_output


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_features_equal_those_of_the_librarys_processor_and_model(tmp_path, family):
    model, processor = save(tmp_path, family)
    pixels = np.random.default_rng(0).integers(256, size=(2, SIDE, SIDE, 3), dtype=np.uint8)
    framing = {"do_resize": False, "do_center_crop": False}
    inputs = processor([*map(Image.fromarray, pixels)], return_tensors="pt", **framing)
    expected = libraries_features(model, {"pixel_values": inputs["pixel_values"].float()})
    backbone = create_backbone("transformers", (SIDE, SIDE), model=str(tmp_path), frozen=True)
    images = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255
    assert not torch.allclose(expected[0], expected[1], atol=1e-3)
    torch.testing.assert_close(backbone(images), expected, rtol=1e-3, atol=1e-3)
    assert torch.equal(backbone(images), backbone(images))


@pytest.mark.slow
@pytest.mark.parametrize("family", ["vit", "dinov2", "resnet"])
def test_a_model_that_needs_nothing_special_keeps_the_options_of_stored_trials(tmp_path, family):
    save(tmp_path, family)
    config = BACKBONES.load("transformers").Config(model=str(tmp_path)).resolved_from(tmp_path)
    assert config.changed().keys() == {"model", "description", "pretrained", "weights"}


@pytest.mark.slow
def test_a_processor_that_cannot_be_reproduced_is_refused(tmp_path):
    save(tmp_path, "vit")
    patches = {"image_processor_type": "Siglip2ImageProcessor"}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(patches))
    with pytest.raises(InputError, match="cannot reproduce"):
        create_backbone("transformers", (SIDE, SIDE), model=str(tmp_path))


@pytest.mark.parametrize(
    "model",
    ["test_vit", "test_resnet", "test_convnext", "test_efficientnet", "test_vit3", "test_byobnet"],
)
def test_features_equal_those_of_timms_transform_and_model(tmp_path, model):
    reference = timm.create_model(model, num_classes=0).eval()
    torch.save(reference.state_dict(), tmp_path / "weights.pt")
    described = timm.data.resolve_model_data_config(reference) | {"crop_pct": 1.0}
    side = described["input_size"][1]
    pixels = np.random.default_rng(0).integers(256, size=(side, side, 3), dtype=np.uint8)
    expected = reference(timm.data.create_transform(**described)(Image.fromarray(pixels))[None])
    weights = str(tmp_path / "weights.pt")
    backbone = create_backbone("timm", (side, side), model=model, weights=weights, frozen=True)
    found = backbone(torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "pretrained"),
    [
        ({"model": "resnet18.a1_in1k", "frozen": True}, True),
        ({"model": "hf-hub:timm/resnet18.a1_in1k"}, True),
        ({"model": "resnet18.a1_in1k", "pretrained": False}, False),
        ({"model": "resnet18.a1_in1k", "weights": "mine.pt"}, False),
        ({"model": "resnet18"}, False),
    ],
)
def test_a_tagged_name_or_a_repository_means_pretrained(options, pretrained):
    assert BACKBONES.load("timm").Config.parse(options).pretrained is pretrained


def test_random_weights_are_frozen_only_on_request():
    with pytest.raises(InputError, match="write pretrained: false"):
        create_backbone("timm", (SIDE, SIDE), model="test_resnet", frozen=True)
    asked = create_backbone(
        "timm", (SIDE, SIDE), model="test_resnet", frozen=True, pretrained=False
    )
    assert asked.frozen


def test_a_vit_with_register_tokens_loads_at_another_size(tmp_path):
    options = {"model": "vit_small_patch14_reg4_dinov2", "options": {"depth": 1}}
    source = timm.create_model(options["model"], depth=1, img_size=56)
    torch.save(source.state_dict(), tmp_path / "weights.pt")
    backbone = create_backbone("timm", (28, 28), weights=str(tmp_path / "weights.pt"), **options)
    assert torch.equal(backbone.net.reg_token, source.reg_token)
    assert backbone(torch.rand(2, 3, 28, 28)).shape == (2, 384)


@pytest.mark.slow
def test_a_model_exported_under_transformers_5_0_gives_the_grades_that_it_gave():
    images = [np.full((8, 8, 3), (30 + 80 * k, 60, 60), np.uint8) for k in range(3)]
    grades = ordbench.predict(FIXTURES / "transformers-5.0-model", images)
    then = [
        [0.525476, 0.336783, 0.137741],
        [0.525975, 0.333908, 0.140117],
        [0.162582, 0.254262, 0.583156],
    ]
    np.testing.assert_allclose(grades[["p_0", "p_1", "p_2"]], then, atol=1e-5)


@pytest.mark.slow
def test_tokens_and_position_embeddings_are_spared_weight_decay(tmp_path):
    def spared(name, **options):
        backbone = create_backbone(name, (SIDE, SIDE), **options)
        tensors = set(backbone.parameters_without_decay())
        return {key.split(".")[-1] for key, t in backbone.named_parameters() if t in tensors}

    save(tmp_path, "vit")
    assert spared("transformers", model=str(tmp_path)) == {"cls_token", "position_embeddings"}
    assert spared("timm", model="test_vit") == {"cls_token", "pos_embed"}
    assert spared("timm", model="test_resnet") == set()
