"""Machines whose GPU cannot be used, and what a run says about its devices."""

import json
import os
import subprocess
import sys

import pytest

from ordbench.bench.resources import gpus
from ordbench.bench.resources.gpus import Gpus, gpus_here
from ordbench.bench.resources.run_options import RunOptions, TrialResources, idle_warning
from ordbench.bench.running import driver, executor, preflight, worker
from ordbench.bench.store.selection import load_results
from ordbench.errors import InputError, StepError
from perf import gpu_check, gpu_parts
from tests.support import (
    ROOT,
    made_up_result,
    ordbench,
    python_path,
    run_in_process,
    scheduler_of,
    write_sweep,
)

# A card that torch lists, but has no kernels for. Every Python process of a test loads this.
STARTUP = (ROOT / "tests/startup/sitecustomize.py").read_text()
OLD_CARD = """
import sys

class Finder:
    def find_spec(self, name, path=None, target=None):
        if name == "torch.hub":  # By now torch has its functions.
            torch = sys.modules["torch"]
            ones = torch.ones

            def no_kernel(*size, device=None, **options):
                if str(device).startswith("cuda"):
                    raise RuntimeError("CUDA error: no kernel image is available\\n\\nA long hint.")
                return ones(*size, device=device, **options)

            torch.ones, torch.cuda.device_count = no_kernel, lambda: 1

sys.meta_path.insert(0, Finder())
"""


@pytest.fixture(autouse=True)
def _probe_afresh(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    gpus_here.cache_clear()
    yield
    gpus_here.cache_clear()


@pytest.fixture
def sweep(tmp_path, dataset):
    return write_sweep(tmp_path, dataset.folder)


def pretend(monkeypatch, found):
    for module in (gpus, driver, executor, preflight):
        monkeypatch.setattr(module, "gpus_here", lambda: found)


@pytest.mark.slow
def test_a_gpu_that_ray_advertises_and_torch_cannot_use_leaves_all_cores_to_train(
    tmp_path, sweep, store
):
    (tmp_path / "sitecustomize.py").write_text(STARTUP + OLD_CARD)
    advertised = {"RAY_OVERRIDE_RESOURCES": json.dumps({"CPU": 2, "GPU": 1})}
    variables = os.environ | advertised | {"PYTHONPATH": python_path(tmp_path)}
    refused = ordbench("run", sweep, "--gpus-per-trial", 1, cwd=tmp_path, env=variables)
    assert refused.returncode == 2
    assert "asks for a GPU, but torch cannot use the GPU (CUDA error: no kernel" in refused.stderr
    assert store.sweeps() == []

    done = ordbench("run", sweep, cwd=tmp_path, env=variables)
    assert (done.returncode, done.stderr) == (0, "")
    assert "(CUDA error: no kernel image is available). Install a build" in done.stdout
    assert "holds 1 CPU and 0 GPU, and trains on the CPU. There is room for 2 at" in done.stdout
    assert [r.device for r in load_results(store.plan("tiny"), store).values()] == ["cpu"] * 4


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        ({"names": ["A", "B"], "problem": ""}, Gpus(("A", "B"))),
        ({"names": ["A", None], "problem": "old"}, "torch cannot use GPU 1 (old). Name the GPUs"),
        (subprocess.TimeoutExpired("probe", 1), "torch crashes or hangs"),
        (subprocess.CalledProcessError(-11, "probe"), "torch crashes or hangs"),
    ],
)
def test_what_the_probe_prints_is_put_in_words(monkeypatch, printed, expected):
    def run(*_, **__):
        if isinstance(printed, Exception):
            raise printed
        return subprocess.CompletedProcess([], 0, f"A banner\n{json.dumps(printed)}\n")

    monkeypatch.setattr(gpus.subprocess, "run", run)
    found = gpus.probe({})
    if isinstance(expected, Gpus):
        assert found == expected
    else:
        assert found.names == ()
        assert found.problem.startswith(expected)


def test_on_apple_silicon_every_core_gets_a_trial(monkeypatch):
    monkeypatch.setattr(gpus.platform, "system", lambda: "Darwin")
    monkeypatch.setattr(gpus.platform, "machine", lambda: "arm64")
    notes, node = [], {"CPU": 10, "GPU": 1}
    assert gpus.for_gpus_here(RunOptions(), notes.append).per_trial([node]).slots(node) == 10
    assert notes == [
        "Warning: ordbench does not train on Apple's GPU. The trials train on the CPU."
    ]


def test_a_gpu_that_was_asked_for_must_be_there(monkeypatch):
    pretend(monkeypatch, Gpus())
    with pytest.raises(InputError, match="asks for a GPU, but this machine has none"):
        gpus.for_gpus_here(RunOptions(gpus_per_trial=0.5), print)


def test_windows_is_pointed_to_wsl(cli, sweep, monkeypatch):
    monkeypatch.setattr("ordbench.bench.cluster.launch.sys", type("sys", (), {"platform": "win32"}))
    status, _, errors = cli("run", sweep)
    assert status == 2
    assert "WSL" in errors


def test_a_late_node_whose_gpu_fails_says_so(sweep, store, monkeypatch):
    monkeypatch.setattr(worker, "has_gpu_hardware", lambda: True)
    monkeypatch.setattr(
        "ordbench.bench.resources.gpu_probe.kernel_problem", lambda index: "too old"
    )
    config = worker.WorkerConfig(store.location, {}, RunOptions(), TrialResources(1, 1))
    with pytest.raises(StepError, match=r"a node whose GPU torch cannot use \(too old\)"):
        worker.work(config, scheduler_of(sweep, store).next(), print)


def test_a_run_names_its_device_its_idle_gpus_and_each_surprise_once(sweep, store, monkeypatch):
    def train(store, held):
        surprise = {"device": "cpu", "notes": ("--gpu-mode graphs is not used.",)}
        store.save(held.trial, made_up_result(0.5).model_copy(update=surprise))

    pretend(monkeypatch, Gpus(("NVIDIA A10G",) * 2))
    notes = run_in_process(sweep, store, train)[1].notes
    assert notes[0].endswith("1 GPU, and trains on NVIDIA A10G. There is room for 1 at once.")
    assert notes[1:] == [
        "Warning: 1 GPU stands idle on this machine, since --in-process trains trials one by one.",
        "Trials also train on the CPU.",
        "Warning: for softmax, --gpu-mode graphs is not used.",
        "Warning: for clm, --gpu-mode graphs is not used.",
    ]


@pytest.mark.parametrize(
    ("held", "node", "idle"),
    [
        ((4, 1), (16, 4), 0),
        ((8, 1), (16, 4), 2),
        ((1, 0), (16, 4), 4),
        ((2, 0.25), (10, 4), 2),
        ((1, 0), (16, 0), 0),
    ],
)
def test_idle_gpus_are_counted(held, node, idle):
    resources, (cores, cards) = TrialResources(*held), node
    assert resources.idle_gpus(cards, resources.slots({"CPU": cores, "GPU": cards})) == idle
    remedy = "Lower --cpus-per-trial" if resources.gpus else "Give --gpus-per-trial 1"
    assert remedy in idle_warning(idle, "a node", resources)


def test_the_gpu_check_imports_and_has_each_part_that_it_lists():
    assert set(gpu_check.TOGETHER | gpu_check.ALONE) <= set(dir(gpu_parts.Check))


@pytest.mark.slow
@pytest.mark.exhaustive
def test_the_gpu_check_passes_shrunk_on_a_cpu_without_ray_or_mlflow(tmp_path):
    hidden = "import sys; sys.modules.update(ray=None, mlflow=None, optuna=None)"
    (tmp_path / "sitecustomize.py").write_text(STARTUP + hidden)
    out = tmp_path / "page.md"
    done = subprocess.run(
        [sys.executable, "-m", "perf.gpu_check", "--device", "cpu", "--out", out],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": python_path(tmp_path)},
        capture_output=True,
        text=True,
    )
    page = out.read_text() if out.exists() else ""
    assert done.returncode == 0, page + done.stderr
    assert page.count("| passed |") == 6
    assert "**No GPU was tried.**" in page
    assert "MLflow is not installed" in page
    assert page.count("a rerun gives identical predictions") == 2
