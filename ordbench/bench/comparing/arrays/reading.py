"""Makes a report's results from each method's arrays and the true ranks."""

import hashlib
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ordbench.bench.comparing import decoding
from ordbench.bench.comparing.arrays.gathering import GROUPS, IMAGES, TRUTH, Gathered
from ordbench.bench.comparing.arrays.outputs import RunOutputs, runs_of, scale, true_ranks, whole
from ordbench.bench.comparing.arrays.values import Array
from ordbench.bench.comparing.assembly import assemble, describe_images
from ordbench.bench.comparing.options import CompareOptions
from ordbench.bench.comparing.run_keys import RunKey
from ordbench.bench.comparing.sources import Source, report_name, sources_of
from ordbench.bench.comparing.tasks import build_task
from ordbench.bench.results.metadata import with_levels
from ordbench.data.tables import clean_id
from ordbench.errors import InputError, count, some, unknown
from ordbench.reports.results import Results, Run
from ordbench.scoring.predictions import Predictions

_Runs = Mapping[str, Sequence[RunOutputs]]
"""Each method's runs."""


def read_arrays(sources: Sequence[Source], options: CompareOptions) -> Results:
    test, val = _gather(sources, options)
    options.require_methods(test.outputs)
    truth = true_ranks(test.truth)
    test_runs = _runs(test, options)
    val_runs = _runs(val, options)
    _require_same_runs(test_runs, val_runs)
    truths = [truth, true_ranks(val.truth)] if val_runs else [truth]
    every = [run for runs in (*test_runs.values(), *val_runs.values()) for run in runs]
    ranks = scale(truths, every, options.ranks)

    on_test = _images(test, truth, ranks)
    on_val = _images(val, truths[-1], ranks) if val_runs else on_test
    runs: dict[RunKey, Run] = {}
    for method, outputs in test_runs.items():
        for seed, output in enumerate(outputs):
            splits = {"test": output.with_truth(on_test, ranks.start)}
            if method in val_runs:
                splits["val"] = val_runs[method][seed].with_truth(on_val, ranks.start)
            key = RunKey("", method, (), 0, seed)
            runs[key] = key.run(predictions=splits.get)

    metric, scorers = decoding.metrics(options.metric, len(ranks), any(r.log_probs for r in every))
    if metric not in scorers:
        raise InputError(f"{metric} needs probabilities, and no method has any.")
    groups = len(set(on_test.group)) if GROUPS in test.columns else None
    data = [describe_images(len(truth.values), len(ranks), groups, "No groups were given")]
    if test.unused:
        data.append(f"These arrays were not used: {'; '.join(test.unused)}.")
    name = report_name(sources)
    task = build_task(name, runs, data, are_numbered=True)
    provenance = {"Source": _described(sources, len(runs)), "SHA-256": _digest(test, val)}
    results = assemble(name, [task], metric, scorers, options, provenance, len(ranks))
    return _with_levels(results, test, on_test, options) if options.by_names else results


def _gather(sources: Sequence[Source], options: CompareOptions) -> tuple[Gathered, Gathered]:
    options.refuse_table_options()
    test, val = Gathered("test", options.by_names), Gathered("val")
    test.add_column(TRUTH, "truth", options.truth)
    test.add_column(GROUPS, "groups", options.groups)
    val.add_column(TRUTH, "val_truth", options.val_truth)
    if isinstance(options.by, Mapping):
        for name, levels in options.by.items():
            test.add_column(name, f"by {name}", levels)
    for source in sources:
        test.add(source)
        val.add(source, "val")
    for source in sources_of(options.val, "--val") if options.val is not None else ():
        if source.is_table:
            raise InputError("--val takes arrays. In a table, give validation rows a column split.")
        val.add(source)
    if not test.outputs:
        raise InputError(f"{some([source.path for source in sources])}: there are no predictions.")
    if options.val_truth is not None and not val.outputs:
        raise InputError("--val-truth needs --val, each method's outputs on those images.")
    return test, val


def _runs(split: Gathered, options: CompareOptions) -> _Runs:
    return {
        method: runs_of(method, outputs, len(split.truth.values), options)
        for method, outputs in split.outputs.items()
    }


def _require_same_runs(test: _Runs, val: _Runs) -> None:
    for method, runs in val.items():
        if method not in test:
            raise InputError(f"--val: {unknown('method', method, test)}")
        on_val, on_test = ([run.kind for run in own] for own in (runs, test[method]))
        if on_val != on_test:
            raise InputError(
                f"{method} has {count(len(on_test), 'run')} on test ({some(on_test)}), but "
                f"{len(on_val)} on validation ({some(on_val)}). Give the same runs in one order."
            )


def _images(split: Gathered, truth: Array, ranks: range) -> Predictions:
    """Give the images' ids and true ranks, without any prediction yet."""
    size = len(truth.values)
    prefix = "" if split.split == "test" else "val "
    image = np.array([f"{prefix}{row}" for row in range(size)], object)
    if IMAGES in split.columns:
        image = _ids(split.columns[IMAGES], size)
        split.columns[IMAGES].refuse(pd.Series(image).duplicated().to_numpy(), "is there twice")
    group = _ids(split.columns[GROUPS], size) if GROUPS in split.columns else image
    undecoded = np.full(size, decoding.UNDECODED)
    return Predictions(len(ranks), image, group, whole(truth) - ranks.start, undecoded)


def _ids(column: Array, images: int) -> NDArray[np.object_]:
    column = column.one_per_image(images)
    texts = np.array([clean_id(text) for text in column.values.astype(str).tolist()], object)
    column.refuse(pd.isna(column.values) | np.isin(texts, ["", "nan"]), "is no id. Fill it in")
    return texts


def _with_levels(
    results: Results, test: Gathered, images: Predictions, options: CompareOptions
) -> Results:
    if options.metadata is not None and IMAGES in test.columns:
        return with_levels(results, options.metadata, options.by_names, options.image_col)
    if options.metadata is not None or not test.columns.keys() >= set(options.by_names):
        raise InputError(
            f"--by: give each image's level as by={{{options.by_names[0]!r}: levels}} in Python, "
            "or as an array of that name in an .npz file. A table after --metadata needs the "
            "images' names, in an array called images."
        )
    size = len(images.image)
    levels = {name: test.columns[name].one_per_image(size).values for name in options.by_names}
    return with_levels(results, pd.DataFrame({"image": images.image} | levels), options.by_names)


def _described(sources: Sequence[Source], runs: int) -> str:
    names = dict.fromkeys(source.path.name if source.path else "arrays" for source in sources)
    return f"{some(list(names), 20)}, with {count(runs, 'run')}"


def _digest(*splits: Gathered) -> str:
    """Hash the true ranks and the outputs, so that a report can be traced to its input."""
    hasher = hashlib.sha256()
    for split in (split for split in splits if split.outputs):
        outputs = (output.array for own in split.outputs.values() for output in own)
        for array in (split.truth, *outputs):
            hasher.update(array.numbers().values.tobytes())
    return hasher.hexdigest()
