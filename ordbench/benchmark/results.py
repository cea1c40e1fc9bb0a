"""One method's runs on one task of a track, as a file that needs no store, images or torch.

The published files lie in published/TRACK/TASK/, and an entry's in its folder results/TASK/.
"""

import lzma
import re
from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from statistics import fmean
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from ordbench.bench.store.records import Scores
from ordbench.benchmark.track import Track
from ordbench.errors import InputError
from ordbench.files import Record, parse_record, short_digest
from ordbench.reports.analysis.rescoring import refitted
from ordbench.reports.results import Label, Method, Recipe, Run, Search, by_key, fold_means
from ordbench.reports.wording import slug
from ordbench.scoring.decoders import Decoder
from ordbench.scoring.metrics import HEADLINE_METRICS, METRICS, score_all
from ordbench.scoring.predictions import Predictions

PUBLISHED = Path(__file__).with_name("published")
ENTRY_FOLDER = "results"
SUFFIX = ".json.xz"
SHOWN_METRICS = (*HEADLINE_METRICS, "nll", "rps")
TESTED_METRIC = SHOWN_METRICS[0]
MOST_BYTES = 20_000_000
"""The limit of an unpacked file. An entry may come from anybody."""
_FIRST_LETTER = ord("0")


def _as_letters(ranks: NDArray[np.int64]) -> str:
    return (ranks + _FIRST_LETTER).astype(np.uint8).tobytes().decode()


def _as_ranks(letters: str) -> NDArray[np.int64]:
    return np.frombuffer(letters.encode(), np.uint8).astype(np.int64) - _FIRST_LETTER


def _by_image_id(predictions: Predictions) -> NDArray[np.intp]:
    return np.argsort(predictions.image.astype(str))


class Truth(BaseModel, frozen=True):
    """A fold's test images in the order of their ids, which are left out."""

    ranks: str
    """One letter per image, whose code is that of "0" plus its rank."""
    groups: tuple[int, ...] = ()
    """Each image's group, as a number. It is empty if every image is its own."""

    @classmethod
    def of(cls, test: Predictions) -> Self:
        test = test.take(_by_image_id(test))
        are_grouped = test.group_numbers.max() + 1 < len(test.rank)
        groups = test.group_numbers.tolist() if are_grouped else ()
        return cls(ranks=_as_letters(test.rank), groups=groups)


class StoredRun(BaseModel, frozen=True):
    """The fields of a report's `Run` that are kept, and for a final run its predicted ranks."""

    trial: str
    seed: int
    fold: int
    replicate: int
    setting: dict[str, Any]
    state: Literal["done", "diverged", "pruned", "failed"]
    reason: str
    val: Scores
    test: Scores
    """All metrics, with the ranks that the track's own rule gives."""
    headline: bool
    fresh: bool
    proposal: int | None
    given_up: bool
    epoch: int | None
    seconds: float | None
    peak_megabytes: int | None
    parameters: int | None
    threads: int | None
    device: str
    collapsed: bool
    decoder: Decoder
    recipe: Recipe
    shown: Scores = Field(default_factory=dict)
    """The leaderboard's test scores, each under the rule that is best for it."""
    predicted: dict[str, str] = Field(default_factory=dict)
    """By metric, the test ranks that its rule gives, written as `Truth.ranks` is."""

    @classmethod
    def of(cls, run: Run) -> Self:
        kept = {name: getattr(run, name) for name in _OF_A_RUN}
        kept["val"] = {name: score for name, score in run.val.items() if name == TESTED_METRIC}
        if not (run.headline and (test := run.predictions("test"))):
            return cls(**kept)
        val, test = run.predictions("val"), test.take(_by_image_id(test))
        shown, predicted = {name: run.test[name] for name in SHOWN_METRICS}, {}
        for name in HEADLINE_METRICS:
            decoded = refitted(run, METRICS[name].best_rule, val)(test)
            shown |= score_all(decoded, [name])
            predicted[name] = _as_letters(decoded.predicted)
        return cls(**kept, shown=shown, predicted=predicted)

    def as_run(self, dataset: str, test: Predictions | None) -> Run:
        kept = {name: getattr(self, name) for name in _OF_A_RUN}
        return Run(**kept, dataset=dataset, predictions=lambda s: test if s == "test" else None)


_OF_A_RUN = [field.name for field in fields(Run) if field.name in StoredRun.model_fields]


class MethodResult(Record):
    track: str
    task: str
    method: str
    definition: dict[str, Any]
    """The method, as its file wrote it."""
    track_digest: str
    fingerprint: str
    """The task's, as `benchmark prepare` prints it."""
    versions: str
    num_ranks: int
    test_over_train: float
    settings: int
    """How many settings there were to choose from."""
    search: Search | None
    truth: dict[int, Truth]
    """By fold. A fold has none if no run predicted its test images."""
    runs: tuple[StoredRun, ...]

    @property
    def file_name(self) -> str:
        """Its path in a folder of results. It is safe and distinct, whatever the method's name."""
        is_plain = re.fullmatch("[a-z0-9_]{1,60}", self.method)
        stem = self.method if is_plain else f"{slug(self.method)}-{short_digest(self.method)[:8]}"
        return f"{self.task}/{stem}{SUFFIX}"

    def packed(self) -> bytes:
        return lzma.compress(self.model_dump_json().encode())

    @property
    def final_runs(self) -> list[StoredRun]:
        return [run for run in self.runs if run.headline]

    @property
    def folds(self) -> list[int]:
        return sorted({run.fold for run in self.runs})

    @property
    def seconds(self) -> float:
        """The time of the search and the final runs, without that for cached features."""
        return sum(run.seconds or 0 for run in self.runs)

    def mean(self, metric: str) -> float:
        """Average a shown score over the seeds, and then the folds. One lost run makes it NaN."""
        scores = [(run.fold, run.shown.get(metric)) for run in self.final_runs]
        defined = [(fold, score) for fold, score in scores if score is not None]
        is_whole = len(defined) == len(scores) and sorted(by_key(defined)) == self.folds
        return fmean(fold_means(defined)) if is_whole else np.nan

    def predictions(self, run: StoredRun, metric: str) -> Predictions | None:
        """Rebuild a run's test predictions under a metric's rule, with numbers for ids."""
        if metric not in run.predicted:
            return None
        truth = self.truth[run.fold]
        images = np.arange(len(truth.ranks))
        groups = np.array(truth.groups) if truth.groups else images
        ranks = _as_ranks(truth.ranks), _as_ranks(run.predicted[metric])
        return Predictions(self.num_ranks, images, groups, *ranks)

    def as_scored(self, metric: str) -> Method:
        """Give the final runs with a leaderboard's scores, and the predictions behind `metric`."""
        runs = (
            replace(run.as_run(self.fingerprint, self.predictions(run, metric)), test=run.shown)
            for run in self.final_runs
        )
        return Method(self.method, list(runs))

    def as_rival(self, dataset: str, tests: Mapping[Label, Predictions]) -> Method:
        """Give all runs to a report, with the image ids of another method's `tests` by fold."""

        def with_ids(run: StoredRun) -> Predictions | None:
            own, other = self.predictions(run, TESTED_METRIC), tests.get(run.fold)
            if own is None or other is None:
                return None
            predicted = own.predicted[places[run.fold]]
            return Predictions(own.num_ranks, other.image, other.group, other.rank, predicted)

        places = {fold: np.argsort(_by_image_id(test)) for fold, test in tests.items()}
        runs = [run.as_run(dataset, with_ids(run)) for run in self.runs]
        is_reseeded = any(run.fresh for run in runs)
        return Method(self.method, runs, self.settings, is_reseeded, self.search)


def published(track: Track) -> list[MethodResult]:
    """Read a track's published results, with its own methods first."""
    order = {name: index for index, name in enumerate(track.methods)}
    results = [_read(path, track) for path in _files(PUBLISHED / track.name)]
    return sorted(results, key=lambda result: order.get(result.method, len(order)))


def of_entry(folder: Path, track: Track) -> list[MethodResult]:
    """Read the results in a folder that `benchmark run` has written."""
    if not (files := _files(folder / ENTRY_FOLDER)):
        raise InputError(f"{folder} is no entry. Give a folder that `benchmark run --out` wrote.")
    return [_read(path, track) for path in files]


def _files(folder: Path) -> list[Path]:
    return sorted(folder.rglob(f"[!.]*{SUFFIX}"))


def _read(path: Path, track: Track) -> MethodResult:
    remedy = "Run the entry again."
    try:
        with lzma.open(path) as file:
            content = file.read(MOST_BYTES)
    except (lzma.LZMAError, EOFError):
        raise InputError(f"{path} is damaged or was not written by ordbench. {remedy}") from None
    result = parse_record(MethodResult, content, path, remedy)
    if result.track != track.name:
        raise InputError(f"{path} is of the track {result.track}. Give --track {result.track}.")
    if result.task not in track.tasks or result.track_digest != track.digest(result.task):
        raise InputError(f"{path} is of another version of the track {track.name}. {remedy}")
    return result
