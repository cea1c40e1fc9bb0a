"""TF32 and cuDNN's switches are set for each trial, recorded, and given back to the caller."""

import pytest
import torch
from torch.backends import cuda, cudnn

from ordbench.bench.execute import run_trial
from ordbench.bench.store import Result
from ordbench.bench.store.records import CudaSwitches
from ordbench.heads.softmax import Softmax
from ordbench.torch_state import default_torch_state
from tests.support import first_trial, made_up_result

OURS = CudaSwitches(tf32_convolutions=False, cudnn_deterministic=True)
CALLERS = {
    "defaults": [],
    "older switches": [(cuda.matmul, "allow_tf32", True), (cudnn, "benchmark", True)],
    "newer switches": [
        (cuda.matmul, "fp32_precision", "tf32"),
        (cudnn.conv, "fp32_precision", "ieee"),
    ],
    "one for all": [(torch.backends, "fp32_precision", "tf32")],
}


def switches():
    operations = (cuda.matmul, cudnn.conv, cudnn.rnn)
    uses_tf32 = [operation.fp32_precision == "tf32" for operation in operations]
    return (*uses_tf32, cudnn.benchmark, cudnn.deterministic)


@pytest.fixture
def _switches_reset():
    """Begin with torch's own defaults, and undo the test's changes."""
    with default_torch_state():
        cudnn.allow_tf32 = True
        cudnn.deterministic = False
        yield
        torch.backends.fp32_precision = "none"


@pytest.mark.usefixtures("_switches_reset")
@pytest.mark.parametrize("changes", CALLERS.values(), ids=CALLERS)
def test_a_trial_has_our_switches_and_the_caller_keeps_theirs(tmp_path, dataset, store, changes):
    for change in changes:
        setattr(*change)
    before = switches()
    during = set()
    trial = first_trial(tmp_path, dataset)
    run_trial(trial, dataset, store, on_progress=lambda fraction: during.add(switches()))
    assert during == {(False, False, False, False, True)}
    assert store.load(trial.id, Result).cuda_switches == OURS
    assert switches() == before


def test_code_that_reads_the_older_switch_still_works():
    with default_torch_state():
        assert not cudnn.allow_tf32
    assert cudnn.allow_tf32


def test_a_result_tells_of_a_switch_that_a_plug_in_has_changed(
    tmp_path, dataset, store, monkeypatch
):
    trial = first_trial(tmp_path, dataset, {"head": {"name": "softmax"}})
    loss = Softmax.loss

    def with_benchmark(head, *batch):
        cudnn.benchmark = True
        return loss(head, *batch)

    monkeypatch.setattr(Softmax, "loss", with_benchmark)
    assert run_trial(trial, dataset, store).cuda_switches.cudnn_benchmark
    assert not cudnn.benchmark


def test_an_earlier_result_opens_with_torchs_defaults():
    written = made_up_result(0.5).model_dump_json(exclude={"cuda_switches"})
    assert Result.model_validate_json(written).cuda_switches.model_dump() == {
        "tf32_convolutions": True,
        "tf32_matmul": False,
        "cudnn_benchmark": False,
        "cudnn_deterministic": False,
    }
