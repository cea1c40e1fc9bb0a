"""Reads the runs in another tool's table that has one row per prediction."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ordbench.bench.comparing import decoding, output_columns
from ordbench.bench.comparing.assembly import describe_images
from ordbench.bench.comparing.options import CompareOptions
from ordbench.bench.comparing.run_keys import RowsByRun
from ordbench.bench.comparing.sheet import Sheet
from ordbench.bench.comparing.tidying import splits
from ordbench.bench.comparing.true_ranks import true_ranks
from ordbench.data.building.groups import plain_spelling
from ordbench.data.building.ranks import MOST_RANKS
from ordbench.data.image_names import NameIndex
from ordbench.data.tables import MISSING, clean_id
from ordbench.errors import InputError
from ordbench.reports.results import Label, Run, Scored, by_key
from ordbench.scoring.predictions import Predictions
from ordbench.scoring.scorers import Floats

_TitledRows = tuple[str, NDArray[np.intp]]
"""A run's title, and its rows sorted by image."""


class PredictionRows:
    """Reads runs, and checks that those of one task and fold have the same images and truth."""

    def __init__(self, sheet: Sheet, runs: RowsByRun, options: CompareOptions) -> None:
        self._sheet = sheet
        self._columns = {"image": sheet.require_role("image")}
        if (predicted := sheet.role("predicted")) is not None:
            self._columns["predicted"] = predicted
        self._columns["rank"], truth = true_ranks(sheet, predicted)
        self._image, self._image_names = self._ids(self._columns["image"])
        self._group, self._group_names = self._image, self._image_names
        if (group := sheet.role("group")) is not None:
            self._columns["group"] = group
            self._group, self._group_names = self._ids(group)
        answers, scores = output_columns.ranks_and_scores(sheet, runs, options)
        self._rank, self._predicted, ranks = self._ranks(truth, answers, options.ranks)
        self._scores = scores - ranks.start
        self._log_probs = output_columns.log_probabilities(sheet, runs, options, len(ranks))
        self.num_ranks = len(ranks) if self._log_probs is None else self._log_probs.shape[1]
        self._is_test = splits(sheet) == "test"
        has_probs = self._log_probs is not None
        self.metric, self.metrics = decoding.metrics(options.metric, self.num_ranks, has_probs)
        if self.metric not in self.metrics:
            wanted = f"in columns p_0 to p_{self.num_ranks - 1}"
            raise InputError(f"{sheet.name}: {self.metric} needs probabilities, {wanted}.")
        self.described: dict[str, list[str]] = {}
        """Sentences about each task's test images."""
        self._first_runs: dict[tuple[str, Label], _TitledRows] = {}

    def run(self, run: Run, rows: NDArray[np.intp], task: str, title: str) -> Run:
        """Give `run` the predictions of these rows."""
        if first_run := self._first_runs.get((task, run.fold)):
            self._match_names(rows[self._is_test[rows]], first_run[1])
        rows = rows[np.argsort(self._image[rows], kind="stable")]
        every, val_rows, rows = rows, rows[~self._is_test[rows]], rows[self._is_test[rows]]
        if len(rows) == 0:
            return replace(run, state="missing", reason="no test rows in the file")
        self._check((title, rows), self._first_runs.setdefault((task, run.fold), (title, rows)))
        if task not in self.described:
            self.described[task] = [self._describe(rows)]
        answered = self._answered(every)
        if not answered[self._is_test[every]].any():
            return replace(run, state="diverged", reason="no predictions in the file")
        if not answered.all():
            row = every[~answered].min()
            if (self._predicted[every] >= 0).any():
                raise self._error(row, "predicted", "is empty. Fill it in")
            raise self._error(row, "image", "has no prediction. Fill it in")

        def predictions(split: Scored) -> Predictions | None:
            chosen = rows if split == "test" else val_rows
            return self._predictions(chosen) if len(chosen) else None

        return replace(run, predictions=predictions)

    def levels(self, by: Sequence[str]) -> pd.DataFrame:
        """Tabulate the test images' names with their cells in the columns `by`."""
        rows = np.flatnonzero(self._is_test) if by else np.zeros(0, np.intp)
        cells = {"image": self._image_names[self._image[rows]]}
        for name in by:
            column = self._sheet.require(name, remedy="Check --by, or give --metadata.")
            codes, labels = self._sheet.labels(column, plain_spelling, required=False)
            filled = rows[np.array([text.lower() not in MISSING for text in labels])[codes[rows]]]
            level = np.zeros(len(self._image_names), np.int32)
            level[self._image[filled[::-1]]] = codes[filled[::-1]]
            if (differs := filled[level[self._image[filled]] != codes[filled]]).size:
                problem = "differs from this image's on an earlier line. Correct one of them"
                raise self._sheet.error(differs[0], column, problem)
            cells[name] = np.array(labels, object)[codes[rows]]
        return pd.DataFrame(cells).drop_duplicates()

    def folds_share_images(self) -> bool:
        """Say whether some task tests an image in two folds, as no cross-validation does."""
        by_task = by_key((task, rows) for (task, _), (_, rows) in self._first_runs.items())
        images = (self._image[np.concatenate(folds)] for folds in by_task.values())
        return any(len(np.unique(tested)) < len(tested) for tested in images)

    def _answered(self, rows: NDArray[np.intp]) -> NDArray[np.bool_]:
        """Mark the rows that have this run's kind of prediction: ranks, scores or probabilities."""
        for answered in (self._predicted[rows] >= 0, np.isfinite(self._scores[rows])):
            if answered.any():
                return answered
        if self._log_probs is None:
            return np.zeros(len(rows), bool)
        return np.asarray(~np.isnan(self._log_probs[rows]).any(1))

    def _predictions(self, rows: NDArray[np.intp]) -> Predictions:
        log_probs = None if self._log_probs is None else self._log_probs[rows]
        return Predictions(
            self.num_ranks,
            self._image_names[self._image[rows]],
            self._group_names[self._group[rows]],
            self._rank[rows].astype(np.int64),
            self._predicted[rows].astype(np.int64),
            None if log_probs is None or np.isnan(log_probs).any() else log_probs,
            None if np.isnan(self._scores[rows]).any() else self._scores[rows],
        )

    def _ids(self, column: int) -> tuple[NDArray[np.int32], NDArray[np.object_]]:
        """Number the ids in sorted order, so that the order of the rows changes nothing.

        Return each row's number, and the id that each number stands for.
        """
        codes, written = self._sheet.labels(column, clean_id)
        names = [*map(clean_id, written)]
        return np.argsort(np.argsort(names)).astype(np.int32)[codes], np.array(
            sorted(names), object
        )

    def _match_names(self, rows: NDArray[np.intp], first: NDArray[np.intp]) -> None:
        """Give a run's images the first run's ids, where it writes 1.png for test/1.png."""
        own, theirs, names = self._image[rows], self._image[first], self._image_names
        if not (unmatched := np.setdiff1d(own, theirs).tolist()):
            return
        index = NameIndex((names[image], image) for image in np.setdiff1d(theirs, own).tolist())
        matches = [index.matches(names[image]) for image in unmatched]
        only = [found[0] for found in matches if len(found) == 1]
        if len(set(only)) == len(unmatched):  # Otherwise `_check` names an image that differs.
            ids = np.arange(len(names))
            ids[unmatched] = only
            self._image[rows] = ids[own]

    def _ranks(
        self, truth: Floats, answers: Floats, declared: int | None
    ) -> tuple[NDArray[np.int16], NDArray[np.int16], range]:
        """Return the true and the predicted ranks from 0, and the scale as the table counts it."""
        most = declared or MOST_RANKS
        scale = f"from 0 to {most - 1}, as --ranks says" if declared else f"from 0 to {most - 1}"
        problem = f"is not a whole number {scale}. Number the ranks in order"
        columns = []
        for name, values in (("rank", truth), ("predicted", answers)):
            valid = (values >= 0) & (values <= most) & (values == values.round())
            if name == "predicted":
                valid |= np.isnan(values)
            if not valid.all():
                hint = ", or name a regression after --scores" if name == "predicted" else ""
                raise self._error(int(valid.argmin()), name, problem + hint)
            columns.append(np.nan_to_num(values, nan=decoding.UNDECODED).astype(np.int16))
        rank, predicted = columns
        top = int(max(rank.max(), predicted.max()))
        if top != declared:
            return rank, predicted, range(declared or max(top + 1, 2))
        if (rank == 0).any() or (predicted == 0).any():
            name, ranks = ("rank", rank) if rank.max() == top else ("predicted", predicted)
            raise self._error(int(ranks.argmax()), name, problem)
        return rank - 1, predicted - 1, range(1, top + 1)

    def _check(self, run: _TitledRows, first_run: _TitledRows) -> None:
        (_, rows), (_, first) = run, first_run
        images = self._image[rows]
        if (repeats := np.flatnonzero(images[1:] == images[:-1])).size:
            problem = (
                f"is in the same run as on line {self._sheet.line(rows[repeats[0]])}. Drop one, or "
                "tell the runs apart by a column seed, task or fold, or by --factors"
            )
            raise self._error(rows[repeats[0] + 1], "image", problem)
        if not np.array_equal(images, self._image[first]):
            for having, (title, lacking) in ((first, run), (rows, first_run)):
                if (extra := ~np.isin(self._image[having], self._image[lacking])).any():
                    problem = (
                        f"is not in the run ({title}) from line {self._sheet.line(lacking.min())}. "
                        "All runs of one task and fold need the same images"
                    )
                    raise self._error(having[extra].min(), "image", problem)
        for name, values in (("rank", self._rank), ("group", self._group)):
            if (differs := np.flatnonzero(values[rows] != values[first])).size:
                problem = f"differs from this image's on line {self._sheet.line(first[differs[0]])}"
                raise self._error(rows[differs[0]], name, f"{problem}. Correct one of them")

    def _describe(self, rows: NDArray[np.intp]) -> str:
        groups = len(np.unique(self._group[rows])) if "group" in self._columns else None
        return describe_images(len(rows), self.num_ranks, groups, "The table has no group column")

    def _error(self, row: int, name: str, problem: str) -> InputError:
        return self._sheet.error(row, self._columns[name], problem)
