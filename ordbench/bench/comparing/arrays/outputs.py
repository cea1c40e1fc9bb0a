"""Tells a method's runs apart by their shapes, and reads each as ranks, probabilities or scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ordbench.bench.comparing import decoding
from ordbench.bench.comparing.arrays.gathering import Output
from ordbench.bench.comparing.arrays.values import Array
from ordbench.bench.comparing.options import CompareOptions
from ordbench.data.building.ranks import MOST_RANKS
from ordbench.errors import InputError
from ordbench.scoring.predictions import Predictions
from ordbench.scoring.scorers import Floats


@dataclass(frozen=True)
class RunOutputs:
    """One run's outputs. Its ranks and scores still count as the user counts."""

    ranks: Array | None = None
    log_probs: Array | None = None
    scores: Array | None = None

    @property
    def kind(self) -> str:
        return "probabilities" if self.log_probs else "scores" if self.scores else "ranks"

    def with_truth(self, truth: Predictions, first_rank: int) -> Predictions:
        """Put these outputs beside the images' ids and true ranks."""
        return replace(
            truth,
            predicted=whole(self.ranks) - first_rank if self.ranks else truth.predicted,
            log_probs=self.log_probs.values if self.log_probs else None,
            score=self.scores.values - first_rank if self.scores else None,
        )


def runs_of(
    method: str, outputs: Sequence[Output], images: int, options: CompareOptions
) -> list[RunOutputs]:
    runs = []
    for output in outputs:
        arrays = list(_each_run(output.array, images))
        own = list(_each_run(output.own_ranks, images)) if output.own_ranks else []
        if own and len(own) != len(arrays):
            raise InputError(f"{own[0].place} and {arrays[0].place} have other numbers of runs.")
        for index, array in enumerate(arrays):
            run = _read(method, array, output.are_logits, options)
            if own:
                run = replace(run, ranks=_ranks(own[index].one_per_image(images), method))
            runs.append(run)
    return runs


def scale(truths: Sequence[Array], runs: Sequence[RunOutputs], declared: int | None) -> range:
    """Find the ranks of the scale. They count from 1 only if `declared` is the highest of them."""
    predicted = [run.ranks for run in runs if run.ranks]
    tables = [run.log_probs for run in runs if run.log_probs]
    size = declared or (tables[0].values.shape[1] if tables else None)
    reason = "as --ranks says" if declared or not tables else f"as {tables[0].place} has"
    for table in (table for table in tables if table.values.shape[1] != size):
        raise InputError(
            f"{table.place} has {table.values.shape[1]} columns, and not {size}, {reason}. Each "
            "run needs one column per rank."
        )
    lowest = min(int(truth.values.min()) for truth in truths)
    highest = max(int(truth.values.max()) for truth in truths)
    top = max(int(array.values.max()) for array in (*truths, *predicted))
    if declared is None and lowest > 0 and size in (None, highest):
        from_zero = "" if size else f" If no image has rank 0, give --ranks {top + 1}."
        raise InputError(
            f"{truths[0].place} runs from {lowest} to {highest}, but ranks count from 0. If all "
            f"yours count from 1, give --ranks {size or top}.{from_zero}"
        )
    if size is None:
        for array in (a for a in predicted if a.values.min() > 0 and a.values.max() > highest):
            raise InputError(
                f"{array.place} runs from {array.values.min():g} to {array.values.max():g}, but "
                f"the truth from 0 to {highest}. If it counts from 1, subtract 1. Otherwise give "
                "--ranks, the number of ranks."
            )
        return range(max(top + 1, 2))
    ranks = range(1, size + 1) if declared == top and lowest > 0 else range(size)
    for array in (*truths, *predicted):
        array.refuse(
            ~np.isin(array.values, ranks),
            f"is not on the scale from {ranks[0]} to {ranks[-1]}, with {size} ranks {reason}",
        )
    return ranks


def true_ranks(truth: Array) -> Array:
    truth = truth.numbers()
    truth.refuse(np.isnan(truth.values), "is no rank. Drop the image from every array")
    truth.refuse(~_is_rank(truth.values), "is not a whole number from 0. Number the ranks in order")
    return truth


def whole(ranks: Array) -> NDArray[np.int64]:
    return ranks.values.astype(np.int64)


def _each_run(array: Array, images: int) -> Iterator[Array]:
    """Split (S, N) and (S, N, K) into runs. If the first axis counts the images, it is one run."""
    array = array.numbers()
    shape = array.values.shape
    if shape[:1] == (images,) and len(shape) <= 2:
        yield array
    elif shape[1:2] == (images,) and len(shape) <= 3 and shape[0]:
        for index, values in enumerate(array.values):
            yield Array(f"{array.place}[{index}]", values)
    else:
        raise InputError(
            f"{array.place} has the shape {shape}, but the truth has {images:,} images. A run is "
            f"({images},) ranks or ({images}, K) probabilities, and several runs are a list."
        )


def _read(method: str, array: Array, are_logits: bool, options: CompareOptions) -> RunOutputs:
    values = array.values
    if values.shape[1:] == (1,):
        array = Array(array.place, values := values.ravel())
    array.refuse(
        np.isnan(values).reshape(len(values), -1).any(1),
        "is no prediction. Fill it in, or drop the image from every array",
    )
    if values.ndim == 2:
        if options.scores is not True and method in options.scores:
            raise InputError(
                f"--scores: {array.place} has {values.shape[1]} columns, but a regression gives "
                "one score per image. Give several runs as a list, and logits after --logits."
            )
        are_logits = are_logits or options.logits is True or method in options.logits
        return RunOutputs(log_probs=_log_probs(array, method, are_logits))
    if are_logits or (options.logits is not True and method in options.logits):
        raise InputError(f"{array.place} has one value per image, but logits have one per rank.")
    if decoding.are_scores(values, method, options):
        array.refuse(np.isinf(values), "is not a finite score")
        return RunOutputs(scores=array)
    return RunOutputs(ranks=_ranks(array, method))


def _ranks(array: Array, method: str) -> Array:
    array.refuse(
        ~_is_rank(array.values),
        "is not a whole number from 0, so it is no rank. If these are a regression's scores, "
        f"{_say_so('scores', method)}. Probabilities need one row per image",
    )
    return array


def _log_probs(array: Array, method: str, are_logits: bool) -> Array:
    values = array.values
    are_probabilities = decoding.are_probabilities(values)
    if are_logits and are_probabilities.all():
        raise InputError(
            f"{array.place} holds probabilities, and not logits. Give --logits only the names of "
            "the methods that have logits."
        )
    if are_logits:
        array.refuse(~np.isfinite(values.max(1)), "are not finite logits")
        return Array(array.place, decoding.log_probabilities(values, are_logits))
    remedy = f"If they are logits or log-probabilities, {_say_so('logits', method)}"
    if _is_rank(values).all():
        remedy = f"If each of the {values.shape[1]} columns is a run, give the runs as a list"
    array.refuse(~are_probabilities, f"are not probabilities that sum to 1. {remedy}")
    return Array(array.place, decoding.log_probabilities(values, are_logits))


def _is_rank(values: Floats) -> NDArray[np.bool_]:
    return (values >= 0) & (values <= MOST_RANKS) & (values == values.round())


def _say_so(option: str, method: str) -> str:
    return f"say so with {option}={[method]!r} in Python, or with --{option}"
