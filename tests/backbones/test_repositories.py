"""Models from the Hugging Face Hub and from local folders, by timm and by transformers."""

import json
import shutil

import huggingface_hub
import numpy as np
import pytest
import safetensors.torch
import timm
import torch

import ordbench
from ordbench.backbones import create_backbone
from ordbench.bench.planning import plan_sweep
from ordbench.errors import InputError
from ordbench.testing import check_backbone
from tests.support import run_in_process, write_sweep

TINY = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "patch_size": 4}
TINY |= {"image_size": 16, "intermediate_size": 16}
SCALING = {"mean": [0.2, 0.3, 0.4], "std": [0.5, 0.6, 0.7]}


def scaled(images):
    mean, std = torch.tensor([*SCALING.values()]).view(2, 3, 1, 1)
    return (images - mean) / std


def save_timm(folder):
    model = timm.create_model("test_vit", depth=2).eval()
    config = {"architecture": "test_vit", "model_args": {"depth": 2}}
    config["pretrained_cfg"] = model.pretrained_cfg | SCALING
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    safetensors.torch.save_file(model.state_dict(), folder / "model.safetensors")
    return model


def save_transformers(folder, kind="ViTForImageClassification", **config):
    import transformers

    kind = getattr(transformers, kind)
    model = kind(kind.config_class(**config or TINY)).eval()
    model.save_pretrained(folder)
    processor = transformers.ViTImageProcessor(image_mean=SCALING["mean"], image_std=SCALING["std"])
    processor.save_pretrained(folder)
    return model


def test_timms_constructor_gets_the_options():
    backbone = create_backbone("timm", (32, 32), model="test_vit", options={"embed_dim": 24})
    assert backbone.out_features == 24
    with pytest.raises(InputError, match=r"timm refuses its options .*'embed_dims'"):
        create_backbone("timm", (32, 32), model="test_vit", options={"embed_dims": 24})
    with pytest.raises(InputError, match="img_size follows from the data"):
        create_backbone("timm", (32, 32), model="test_vit", options={"img_size": 24})


@pytest.mark.parametrize("side", [160, 48])
def test_a_local_timm_model_gives_what_timm_does_at_any_size(tmp_path, side):
    save_timm(tmp_path / "m")
    name, images = f"local-dir:{tmp_path / 'm'}", torch.rand(2, 3, side, side)
    reference = timm.create_model(name, pretrained=True, num_classes=0, img_size=side).eval()
    backbone = create_backbone("timm", (side, side), model=name, pretrained=True).eval()
    torch.testing.assert_close(backbone(images), reference(scaled(images)))


def test_a_vit_on_the_hub_is_built_for_our_size(tmp_path, monkeypatch):
    save_timm(tmp_path / "m")
    cache = tmp_path / "hub" / "models--lab--vit"
    shutil.copytree(tmp_path / "m", cache / "snapshots" / ("a" * 40))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(cache.parent))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    name = f"hf-hub:lab/vit@{'a' * 40}"
    backbone = create_backbone("timm", (48, 48), model=name, pretrained=True)
    assert backbone(torch.rand(2, 3, 48, 48)).shape == (2, 64)
    alone = type(backbone).Config(model=name).without_downloads()
    shutil.rmtree(cache)
    rebuilt = create_backbone("timm", (48, 48), **alone.model_dump())
    assert rebuilt.state_dict().keys() == backbone.state_dict().keys()


@pytest.mark.slow
@pytest.mark.parametrize("pooling", ["auto", "cls", "mean", "cls_mean"])
def test_each_pooling_of_a_vit_at_another_size(tmp_path, pooling):
    model, images = save_transformers(tmp_path), torch.rand(2, 3, 24, 24)
    tokens = model.vit(scaled(images), interpolate_pos_encoding=True).last_hidden_state
    parts = {"auto": [tokens[:, 0]], "cls": [tokens[:, 0]], "mean": [tokens[:, 1:].mean(1)]}
    expected = torch.cat(parts.get(pooling, parts["cls"] + parts["mean"]), 1)
    backbone = create_backbone("transformers", (24, 24), model=str(tmp_path), pooling=pooling)
    torch.testing.assert_close(backbone.eval()(images), expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "config", "blocks"),
    [
        ("ViTForImageClassification", TINY, 4),
        ("Dinov2WithRegistersModel", TINY, 4),
        ("CLIPModel", {"vision_config": TINY, "text_config": TINY | {"vocab_size": 9}}, 4),
        ("SiglipVisionModel", TINY, 4),
        ("ResNetModel", {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 2]}, 4),
        ("SwinModel", {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 1], "window_size": 4}, 3),
    ],
)
def test_transformers_models_of_each_family_conform(tmp_path, kind, config, blocks):
    save_transformers(tmp_path, kind, **config)
    check_backbone("transformers", (32, 32), model=str(tmp_path))
    backbone = create_backbone("transformers", (32, 32), model=str(tmp_path))
    assert len(backbone.parameters_by_block()) == blocks


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pooling": "pooler"}, "has no weights that fit pooler.dense"),
        ({"options": {"hidden_size": 8}}, "has no weights that fit"),
        ({"options": {"hiden_act": "relu"}}, "Did you mean 'hidden_act'"),
    ],
)
def test_no_layer_is_silently_left_random(tmp_path, options, message):
    save_transformers(tmp_path)
    with pytest.raises(InputError, match=message):
        create_backbone("transformers", (16, 16), model=str(tmp_path), **options)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["timm", "transformers"])
def test_a_local_model_counts_by_its_content_and_exports_without_its_folder(
    tmp_path, dataset, store, name
):
    def sweep(folder):
        backbone = {"name": name, "model": f"local-dir:{folder}", "pretrained": True}
        data = {"path": str(dataset.folder), "augment": {"resize": 32}}
        tasks = {"t": {"data": data, "backbone": backbone}}
        methods = {"m": {"head": {"name": "softmax"}, "train": {"epochs": 1, "tuned_blocks": 1}}}
        return write_sweep(tmp_path, dataset.folder, tasks=tasks, methods=methods, seeds=[0])

    for folder in ("a", "other"):
        {"timm": save_timm, "transformers": save_transformers}[name](tmp_path / folder)
    shutil.copytree(tmp_path / "a", tmp_path / "copy")
    ids = [set(plan_sweep(sweep(folder)).by_id()) for folder in ("a", "copy", "other")]
    assert ids[0] == ids[1] != ids[2]
    run_in_process(sweep("a"), store)
    shutil.rmtree(tmp_path / "a")
    ordbench.export("tiny", tmp_path / "model", store.location)
    grades = ordbench.load_model(tmp_path / "model").predict(np.zeros((8, 8, 3), np.uint8))
    assert grades[["p_0", "p_1", "p_2"]].sum(axis=1)[0] == pytest.approx(1)


@pytest.mark.slow
def test_dinov2_gives_the_features_that_transformers_does():
    from transformers import AutoModel

    try:
        reference = AutoModel.from_pretrained("facebook/dinov2-small")
    except OSError as error:
        pytest.skip(f"the weights cannot be downloaded: {error}")
    backbone = create_backbone("transformers", (56, 56), model="facebook/dinov2-small").eval()
    images = torch.rand(2, 3, 56, 56)
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1)
    expected = reference((images - mean) / std).pooler_output
    torch.testing.assert_close(backbone(images), expected, rtol=0, atol=1e-3)
    with pytest.raises(InputError, match="use the backbone `transformers`"):
        create_backbone("timm", (56, 56), model="hf-hub:facebook/dinov2-small")


@pytest.mark.parametrize("text", ["{", '"vit"', "[1]"])
def test_a_config_that_is_no_json_object_is_named(tmp_path, text):
    (tmp_path / "config.json").write_text(text)
    with pytest.raises(InputError, match=r"config\.json of .* cannot be read"):
        create_backbone("timm", (32, 32), model=f"local-dir:{tmp_path}")
