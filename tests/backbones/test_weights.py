import pytest
import safetensors.torch
import timm
import torch

from ordbench.backbones import create_backbone
from ordbench.errors import InputError


def load(path, model="test_resnet", **options):
    return create_backbone("timm", (32, 32), model=model, weights=str(path), **options)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("w.safetensors", safetensors.torch.save_file),
        ("w.pth", torch.save),
        ("w.ckpt", lambda state, path: torch.save({"epoch": 3, "state_dict": state}, path)),
        (
            "w.pt",
            lambda state, path: torch.save({f"module.{k}": v for k, v in state.items()}, path),
        ),
    ],
)
def test_a_timm_checkpoint_loads_without_its_classifier(tmp_path, name, save):
    source = timm.create_model("test_resnet", num_classes=7).eval()
    save(source.state_dict(), tmp_path / name)
    source.reset_classifier(0)
    images = torch.rand(2, 3, 32, 32)
    assert torch.equal(load(tmp_path / name, frozen=True).net(images), source(images))


def test_a_transformer_saved_at_its_own_size_loads_at_ours(tmp_path):
    source = timm.create_model("test_vit")
    torch.save(source.state_dict(), tmp_path / "w.pth")
    loaded = load(tmp_path / "w.pth", "test_vit").net
    assert torch.equal(loaded.blocks[0].attn.qkv.weight, source.blocks[0].attn.qkv.weight)


@pytest.mark.parametrize(
    ("saved", "model", "message"),
    [
        ("resnet10t", "test_resnet", "other shapes for"),
        ("resnet18", "resnet34", "lacks layer1.2"),
        ("resnet34", "resnet18", "has extra layer1.2"),
    ],
)
def test_another_models_weights_are_refused(tmp_path, saved, model, message):
    torch.save(timm.create_model(saved).state_dict(), tmp_path / "w.pth")
    with pytest.raises(InputError, match=rf"w\.pth does not fit.*{message}"):
        load(tmp_path / "w.pth", model)


@pytest.mark.parametrize("name", ["w.pth", "w.safetensors"])
def test_a_missing_or_damaged_file_is_named(tmp_path, name):
    with pytest.raises(InputError, match=f"{name} does not exist"):
        load(tmp_path / name)
    (tmp_path / name).write_text("<html>Not found</html>")
    with pytest.raises(InputError, match=f"{name} is damaged"):
        load(tmp_path / name)


def test_a_file_of_pickled_objects_is_refused_without_being_run(tmp_path):
    class MakesAFile:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    torch.save({"state_dict": MakesAFile()}, tmp_path / "w.pth")
    with pytest.raises(InputError, match="more than tensors"):
        load(tmp_path / "w.pth")
    assert not (tmp_path / "made").exists()


def test_weights_come_from_one_place():
    with pytest.raises(InputError, match="weights: applies only with pretrained: false"):
        load("w.pth", pretrained=True)
