"""Writes a trial's outputs to the store, and last of all its result, which marks it as finished."""

import time
from dataclasses import dataclass
from typing import Any

import torch

from ordbench.bench.model import Model
from ordbench.bench.model.frozen.backbone import FrozenBackbone
from ordbench.bench.model.weights import save_weights
from ordbench.bench.store import Result, Store
from ordbench.bench.store.records import CudaSwitches
from ordbench.bench.training.checkpoints import Checkpoints
from ordbench.bench.training.loop import TrainingOutcome
from ordbench.bench.training.options import TrainerOptions
from ordbench.bench.training.scoring import FinalScores
from ordbench.bench.training.stopwatch import Stopwatch
from ordbench.bench.trial import Trial
from ordbench.versions import result_versions


@dataclass(frozen=True)
class TrialSaver:
    """Stores how a trial ended, with what it cost and what it ran on."""

    trial: Trial
    store: Store
    model: Model
    frozen: FrozenBackbone | None
    checkpoints: Checkpoints
    watch: Stopwatch
    options: TrainerOptions
    notes: tuple[str, ...]
    peak_megabytes: int | None

    def save_trained(self, outcome: TrainingOutcome, final: FinalScores) -> Result:
        """Save the predictions, the weights and the result."""
        if final.bootstrap:
            self.store.save(self.trial.id, final.bootstrap)
        for split, predictions in final.predictions.items():
            self.store.save_predictions(self.trial.id, split, predictions)
        save_weights(self.trial.id, self.store, self.model, self.frozen)
        test = final.predictions.get("test")
        return self._save_result(
            state="pruned" if outcome.pruned else "done",
            epoch=outcome.epoch,
            reason="its test predictions hold NaN" if self.trial.final and test is None else "",
            collapsed=test is not None and test.collapsed,
            learned={name: value.tolist() for name, value in self.model.head.learned().items()},
            decoder=final.decoder,
            **final.scores,
        )

    def save_diverged(self, error: FloatingPointError) -> Result:
        """Save a result without scores."""
        return self._save_result(state="diverged", reason=f"{error}; try a lower train.lr")

    def _save_result(self, **fields: Any) -> Result:
        self.watch.lap("saving")
        modules = [self.model, self.frozen.module] if self.frozen else [self.model]
        device = torch.device(self.options.device)
        result = Result(
            **fields,
            finished=time.time(),
            seconds=round(self.checkpoints.seconds, 3),
            phases={phase: round(seconds, 3) for phase, seconds in self.watch.seconds.items()},
            peak_megabytes=self.peak_megabytes,
            resumed_after=self.checkpoints.start.position.number or None,
            parameters=sum(p.numel() for module in modules for p in module.parameters()),
            threads=self.checkpoints.start.threads,
            device=torch.cuda.get_device_name(device) if device.type == "cuda" else str(device),
            cuda_switches=_cuda_switches(),
            gpu_mode=self.options.gpu_mode,
            notes=self.notes,
            versions=result_versions(self.trial.backbone),
        )
        self.store.save(self.trial.id, result)
        self.checkpoints.discard()
        return result


def _cuda_switches() -> CudaSwitches:
    """Read the switches as they are now, since a plug-in may have changed them."""
    cudnn: Any = torch.backends.cudnn
    return CudaSwitches(
        tf32_convolutions=cudnn.conv.fp32_precision == "tf32",
        tf32_matmul=torch.backends.cuda.matmul.fp32_precision == "tf32",
        cudnn_benchmark=cudnn.benchmark,
        cudnn_deterministic=cudnn.deterministic,
    )
