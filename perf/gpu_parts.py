"""The parts of `perf.gpu_check`. Each prints Markdown, and returns whether it passed."""

import multiprocessing
import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np

import ordbench
from ordbench.bench.execute import run_trial
from ordbench.bench.planning.planner import Planner
from ordbench.bench.running.progress import Observer
from ordbench.bench.store import History, Result, Store
from ordbench.bench.store.selection import load_results
from ordbench.bench.training.options import GpuMode
from ordbench.bench.trial import Trial
from ordbench.data.manifest import Dataset
from ordbench.data.workers import usable_cores
from ordbench.errors import describe_error
from ordbench.heads import HEADS
from perf import gpu
from perf.tape import graphs_on

MODES = get_args(GpuMode)
TOLERANCE = 0.03
"""How far an epoch's mean loss may lie from the plain one's. Rounding grows as training goes on."""
TEST_FILES = [
    f"tests/bench/test_{name}.py"
    for name in ("checkpoints", "fast_paths", "features", "optimisation", "training")
]


@dataclass(frozen=True)
class Check:
    data: Path
    folder: Path
    device: str

    @property
    def is_shrunk(self) -> bool:
        return self.device == "cpu"

    def tests(self) -> bool:
        chosen = "cpu and first_steps_agree" if self.is_shrunk else "cuda or gpu"
        workers = 0 if self.is_shrunk else max(1, min(6, usable_cores() - 4))
        flags = ["-q", "--tb=short", "-p", "no:cacheprovider", f"--numprocesses={workers}"]
        command = [sys.executable, "-m", "pytest", *flags, "-k", chosen, *TEST_FILES]
        print("```text", flush=True)
        status = subprocess.call(command)
        print("```")
        return status == 0

    def modes(self) -> bool:
        heads = {name: {"name": name} for name in HEADS.entries if name != "constant"}
        heads["clm, kappa loss"] = {"name": "clm", "loss": "qwk"}
        print(
            "The last epoch's plain loss, and each mode's largest relative gap over the epochs.\n"
        )
        print(f"| Head | {' | '.join(MODES)} |\n|---{'|---' * len(MODES)}|")
        passed = True
        for name, head in heads.items():
            trial = self._trial(head, epochs=2)
            plain = self._losses(trial, self._train(trial, "plain", "plain"))
            cells = [f"{plain[-1]:.4f}"]
            for mode in MODES[1:]:
                cell, agrees = self._against_plain(trial, mode, plain)
                cells.append(cell if agrees else f"**{cell}**")
                passed &= agrees
            print(f"| {name} | {' | '.join(cells)} |")
        return passed

    def _against_plain(self, trial: Trial, mode: GpuMode, plain: np.ndarray) -> tuple[str, bool]:
        try:
            store = self._train(trial, mode, mode)
        except Exception as error:
            return describe_error(error), False
        result = store.load(trial.id, Result)
        gap = _gap(self._losses(trial, store), plain)
        is_as_meant = result.gpu_mode == ("graphs" if mode == "auto" else mode)
        return " ".join([f"{gap:.1e}", *result.notes]), is_as_meant and gap <= TOLERANCE

    def sweep(self) -> bool:
        families = ["softmax", "clm", "gp", "cnnpor", "unimodal"][: 2 if self.is_shrunk else None]
        sweep = self._sweep({name: {"name": name} for name in families}, 2 if self.is_shrunk else 8)
        sweep["seeds"] = [0, 1] if self.is_shrunk else [0, 1, 2]
        flags = {"gpus_per_trial": 0 if self.is_shrunk else 1, "gpu_mode": "auto"}
        print("```text")
        done = ordbench.run(sweep, self.folder, in_process=True, observer=Observer(), **flags)
        print("```\n")
        store = Store(self.folder)
        results = load_results(store.plan("check"), store).values()
        for method, runs in done.runs.groupby("method", sort=False):
            print(f"- {method}: validation kappa {runs.val_qwk.mean():.3f}")
        used = sorted({(result.device, result.gpu_mode) for result in results})
        print(
            "\n" + " ".join(f"It trained on {device} in the {mode} mode." for device, mode in used)
        )
        on_device = all((device == "cpu") == self.is_shrunk for device, _ in used)
        return on_device and all(result.state == "done" for result in results)

    def resumption(self) -> bool:
        trial = self._trial({"name": "clm"}, epochs=4)
        passed = True
        for mode in ("plain", "graphs"):
            arguments = (trial, mode, f"killed-{mode}", 0.75)
            child = multiprocessing.get_context("spawn").Process(target=self._train, args=arguments)
            child.start()
            child.join()
            store = self._train(trial, mode, f"killed-{mode}")
            after = store.load(trial.id, Result).resumed_after
            calm = self._losses(trial, self._train(trial, mode, mode))
            gap = _gap(self._losses(trial, store), calm)
            print(
                f"- {mode}: it was killed in epoch 3, and went on after epoch {after}. "
                f"Its losses lie within {gap:.1e} of an undisturbed trial's."
            )
            passed &= child.exitcode == -signal.SIGKILL and after == 2 and gap <= TOLERANCE
        return passed

    def rerun(self) -> bool:
        """A GPU need not repeat itself exactly, so only a gap beyond rounding fails."""
        trial = self._trial({"name": "clm"}, epochs=3)
        passed = True
        for mode in ("plain", "graphs"):
            stores = [self._train(trial, mode, f"{mode}-{turn}") for turn in range(2)]
            first, second = (store.predictions(trial.id, "val") for store in stores)
            gap = _gap(*(self._losses(trial, store) for store in stores))
            if np.array_equal(first.log_probs, second.log_probs):
                print(f"- {mode}: a rerun gives identical predictions.")
            else:
                changed = (first.predicted != second.predicted).mean()
                print(
                    f"- {mode}: a rerun is not identical. Its losses differ by up to {gap:.1e}, "
                    f"and {changed:.1%} of its validation ranks differ."
                )
            passed &= gap <= TOLERANCE
        return passed

    def benchmark(self) -> bool:
        if self.is_shrunk:
            gpu.compare(self.device, sharing=[1], images=45, epochs=2)
        else:
            gpu.compare(self.device, sharing=[1, 4], images=1500, epochs=4)
        return True

    def _sweep(self, heads: dict[str, dict[str, str]], epochs: int) -> dict[str, Any]:
        data = {"path": str(self.data), "augment": "mild"}
        if self.is_shrunk:
            data["share"] = 0.1
        return {
            "name": "check",
            "select": {"metric": "qwk", "decoder": "auto"},
            "train": {"epochs": epochs, "batch_size": 32, "lr": 1e-3, "sampling": "plain"},
            "backbone": {"name": "small_cnn", "width": 4 if self.is_shrunk else 32},
            "tasks": {"images": {"data": data}},
            "methods": {name: {"head": head} for name, head in heads.items()},
        }

    def _trial(self, head: dict[str, str], epochs: int) -> Trial:
        return next(Planner.read(self._sweep({"only": head}, epochs)).plan.placed()).trial

    def _train(self, trial: Trial, mode: GpuMode, name: str, killed_at: float = 2) -> Store:
        """Train into the store `name`. At that fraction of the epochs, kill this process."""

        def on_progress(fraction: float) -> None:
            if fraction >= killed_at:
                os.kill(os.getpid(), signal.SIGKILL)

        store = Store(self.folder / name)
        options = {"gpu_mode": mode, "checkpoint_seconds": 0, "on_progress": on_progress}
        with graphs_on(self.device):
            run_trial(trial, Dataset.open(self.data), store, self.device, **options)
        return store

    @staticmethod
    def _losses(trial: Trial, store: Store) -> np.ndarray:
        return np.array([epoch.loss for epoch in store.load(trial.id, History).epochs])


def _gap(losses: np.ndarray, expected: np.ndarray) -> float:
    return float(np.abs(losses / expected - 1).max())


if __name__ == "__main__":
    part, data, folder, device = sys.argv[1:]
    sys.exit(not getattr(Check(Path(data), Path(folder), device), part)())
