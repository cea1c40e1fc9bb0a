"""A model on the Hub counts by its commit, and the Hub, here a stand-in, is asked once."""

import hashlib
import importlib
import json

import huggingface_hub
import pytest
import safetensors.torch
import timm
import torch
from huggingface_hub.utils._http import default_client_factory

from ordbench.backbones import create_backbone
from ordbench.bench.planning import plan_sweep
from ordbench.bench.planning.planner import Planner
from ordbench.bench.store import Store
from tests.backbones.test_authors_features import save
from tests.support import run_in_process, write_sweep

# The client's library differs between releases of huggingface_hub.
http = importlib.import_module(type(huggingface_hub.get_session()).__module__.partition(".")[0])
BACKBONES = {
    "tagged": {"name": "timm", "model": "test_resnet.r160_in1k"},
    "timm": {"name": "timm", "model": "hf-hub:lab/net"},
    "transformers": {"name": "transformers", "model": "lab/net"},
}
KINDS = ["tagged", "timm", pytest.param("transformers", marks=pytest.mark.slow)]


class Hub:
    """Answers for one repository under any name, without a socket."""

    def __init__(self, folder):
        self.folder, self.commits, self.requests = folder, {}, []

    def publish(self, kind):
        number = len(self.commits) + 1
        (folder := self.folder / str(number)).mkdir()
        if kind == "transformers":
            save(folder, "vit")
        else:
            torch.manual_seed(number)
            model = timm.create_model("test_resnet")
            config = {"architecture": "test_resnet", "pretrained_cfg": model.pretrained_cfg}
            (folder / "config.json").write_text(json.dumps(config))
            safetensors.torch.save_file(model.state_dict(), folder / "model.safetensors")
        self.commits[str(number) * 40] = folder
        return str(number) * 40

    def answer(self, request):
        self.requests.append(request.url.path)
        revision, _, name = request.url.path.partition("/resolve/")[2].partition("/")
        commit = revision if revision in self.commits else max(self.commits)
        headers = {"X-Repo-Commit": commit}
        if not (file := self.commits[commit] / name).is_file():
            return http.Response(404, headers=headers | {"X-Error-Code": "EntryNotFound"})
        content = file.read_bytes()
        headers |= {"ETag": hashlib.sha1(content).hexdigest(), "Content-Length": str(len(content))}
        return http.Response(200, headers=headers, content=content)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = Hub(tmp_path)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    hooks = default_client_factory().event_hooks
    transport = http.MockTransport(hub.answer)
    huggingface_hub.set_client_factory(lambda: http.Client(transport=transport, event_hooks=hooks))
    yield hub
    huggingface_hub.set_client_factory(default_client_factory)


@pytest.fixture
def sweep(tmp_path, dataset):
    def write(kind, **options):
        data = {"path": str(dataset.folder), "augment": {"resize": 32}}
        tasks = {"t": {"data": data, "backbone": BACKBONES[kind] | options}}
        methods = {"m": {"head": {"name": "softmax"}, "train": {"epochs": 1}}}
        return write_sweep(tmp_path, dataset.folder, tasks=tasks, methods=methods)

    return write


def ids(sweep, store=None):
    return set(Planner.read(sweep, store).plan.by_id())


@pytest.mark.parametrize("kind", KINDS)
def test_new_weights_on_the_hub_make_new_trials(hub, sweep, kind):
    first = hub.publish(kind)
    before = ids(sweep(kind))
    hub.publish(kind)
    assert ids(sweep(kind)).isdisjoint(before)
    assert ids(sweep(kind, commit=first)) == before


@pytest.mark.parametrize("kind", ["tagged", "timm"])
def test_a_trial_starts_from_the_weights_of_its_commit(hub, kind):
    first = hub.publish(kind)
    hub.publish(kind)
    options = {"model": BACKBONES[kind]["model"], "commit": first}
    stored = safetensors.torch.load_file(hub.commits[first] / "model.safetensors")
    found = create_backbone("timm", (32, 32), **options).net.state_dict()
    assert torch.equal(found["conv1.0.weight"], stored["conv1.0.weight"])


@pytest.mark.parametrize("kind", KINDS)
def test_a_run_asks_the_hub_once_and_offline_never(hub, sweep, store, kind, monkeypatch, tmp_path):
    hub.publish(kind)
    run_in_process(sweep(kind), store)
    hub.requests.clear()
    run_in_process(sweep(kind, frozen=True), store)
    assert len(hub.requests) == 1

    hub.requests.clear()
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    run_in_process(sweep(kind, frozen=True), Store(tmp_path / "other"))
    assert hub.requests == []


def test_trials_from_before_models_were_pinned_stay_until_the_weights_change(hub, sweep, store):
    first = hub.publish("timm")
    file = sweep("timm", commit=first, commit_is_implied=True)
    unpinned = ids(file)
    stored = json.loads(plan_sweep(file).to_bytes())
    for trial in stored["entries"][0]["candidates"][0]["trials"]:
        del (
            trial["options"]["backbone"]["commit"],
            trial["options"]["backbone"]["commit_is_implied"],
        )
    store.files.write("sweeps/tiny/plan.json", json.dumps(stored).encode())
    assert ids(sweep("timm")).isdisjoint(unpinned)
    assert ids(sweep("timm"), store) == unpinned

    Planner.read(sweep("timm"), store).save(store)
    hub.publish("timm")
    assert ids(sweep("timm"), store).isdisjoint(unpinned)
    Planner.read(sweep("timm"), store).save(store)
    assert ids(sweep("timm", commit=first), store) == unpinned
