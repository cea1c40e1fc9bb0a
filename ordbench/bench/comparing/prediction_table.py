"""Scores the runs in another tool's table that has one row per prediction."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ordbench.bench.comparing.sheet import Sheet
from ordbench.bench.comparing.tidying import splits
from ordbench.bench.comparing.true_ranks import true_ranks
from ordbench.bench.results.more_scores import asked_metric
from ordbench.data.building.ranks import MOST_RANKS
from ordbench.data.image_names import NameIndex
from ordbench.data.tables import clean_id
from ordbench.errors import InputError, count
from ordbench.reports.results import Label, Run, Scored, by_key
from ordbench.scoring.metrics import METRICS, score_all
from ordbench.scoring.predictions import Predictions

_TitledRows = tuple[str, NDArray[np.intp]]
"""A run's title, and its rows sorted by image."""


class PredictionRows:
    """Scores runs, and checks that those of one task and fold have the same images and truth."""

    def __init__(self, sheet: Sheet, asked: object, num_ranks: int | None) -> None:
        self._sheet = sheet
        self._columns = {role: sheet.require_role(role) for role in ("image", "predicted")}
        self._columns["rank"], truth = true_ranks(sheet, self._columns["predicted"])
        self._image, self._image_names = self._ids(self._columns["image"])
        self._group = self._image
        if (group := sheet.role("group")) is not None:
            self._columns["group"] = group
            self._group, _ = self._ids(group)
        self._rank, self._predicted, self._num_ranks = self._ranks(truth, num_ranks)
        self._log_probs = self._probabilities()
        self._is_test = splits(sheet) == "test"
        chosen = asked_metric(asked, "--metric", [self._num_ranks])
        self.metric = metric = chosen.name
        self.metrics = METRICS | {metric: chosen.scorer}
        if self._log_probs is None:
            self.metrics = {n: m for n, m in self.metrics.items() if not m.needs_probabilities}
        if metric not in self.metrics:
            wanted = f"p_0 to p_{self._num_ranks - 1}"
            raise InputError(f"{sheet.name}: {metric} needs probabilities, in columns {wanted}.")
        self.described: dict[str, list[str]] = {}
        """Sentences about each task's test images."""
        self._first_runs: dict[tuple[str, Label], _TitledRows] = {}

    def run(self, run: Run, rows: NDArray[np.intp], task: str, title: str) -> Run:
        """Give `run` the scores and predictions of these rows."""
        if first_run := self._first_runs.get((task, run.fold)):
            self._match_names(rows[self._is_test[rows]], first_run[1])
        rows = rows[np.argsort(self._image[rows], kind="stable")]
        every, val_rows, rows = rows, rows[~self._is_test[rows]], rows[self._is_test[rows]]
        if len(rows) == 0:
            return replace(run, state="missing", reason="no test rows in the file")
        self._check((title, rows), self._first_runs.setdefault((task, run.fold), (title, rows)))
        if task not in self.described:
            self.described[task] = [self._describe(rows)]
        if (self._predicted[rows] < 0).all():
            return replace(run, state="diverged", reason="no predictions in the file")
        if (unanswered := self._predicted[every] < 0).any():
            raise self._error(every[unanswered].min(), "predicted", "is empty. Fill it in")

        def predictions(split: Scored) -> Predictions | None:
            chosen = rows if split == "test" else val_rows
            return self._predictions(chosen) if len(chosen) else None

        test = self._predictions(rows)
        val = predictions("val")
        run = replace(run, test=score_all(test, self.metrics), collapsed=test.collapsed)
        return replace(
            run, val=score_all(val, self.metrics) if val else {}, predictions=predictions
        )

    def folds_share_images(self) -> bool:
        """Say whether some task tests an image in two folds, as no cross-validation does."""
        by_task = by_key((task, rows) for (task, _), (_, rows) in self._first_runs.items())
        images = (self._image[np.concatenate(folds)] for folds in by_task.values())
        return any(len(np.unique(tested)) < len(tested) for tested in images)

    def _predictions(self, rows: NDArray[np.intp]) -> Predictions:
        log_probs = None if self._log_probs is None else self._log_probs[rows]
        return Predictions(
            self._num_ranks,
            self._image[rows],
            self._group[rows],
            self._rank[rows].astype(np.int64),
            self._predicted[rows].astype(np.int64),
            None if log_probs is None or np.isnan(log_probs).any() else log_probs,
        )

    def _ids(self, column: int) -> tuple[NDArray[np.int32], list[str]]:
        """Number the ids in sorted order, so that the order of the rows changes nothing.

        Return each row's number, and the id that each number stands for.
        """
        codes, written = self._sheet.labels(column, clean_id)
        names = [*map(clean_id, written)]
        return np.argsort(np.argsort(names)).astype(np.int32)[codes], sorted(names)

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
        self, truth: NDArray[np.float64], declared: int | None
    ) -> tuple[NDArray[np.int16], NDArray[np.int16], int]:
        """Return the true ranks, the predicted ranks (−1 for none) and the number of ranks."""
        most = declared or MOST_RANKS
        scale = f"from 0 to {most - 1}, as --ranks says" if declared else f"from 0 to {most - 1}"
        problem = f"is not a whole number {scale}. Number the ranks in order"
        columns = []
        answers = self._sheet.numbers(self._columns["predicted"])
        for name, values in (("rank", truth), ("predicted", answers)):
            valid = (values >= 0) & (values <= most) & (values == values.round())
            if name == "predicted":
                valid |= np.isnan(values)
            if not valid.all():
                raise self._error(int(valid.argmin()), name, problem)
            columns.append(np.nan_to_num(values, nan=-1).astype(np.int16))
        rank, predicted = columns
        top = int(max(rank.max(), predicted.max()))
        if top != declared:
            return rank, predicted, declared or max(top + 1, 2)
        if (rank == 0).any() or (predicted == 0).any():
            name, ranks = ("rank", rank) if rank.max() == top else ("predicted", predicted)
            raise self._error(int(ranks.argmax()), name, problem)
        return rank - 1, predicted - 1, top  # They count from 1 to K.

    def _probabilities(self) -> NDArray[np.float64] | None:
        """Return log-probabilities, if there are columns of them. These set the number of ranks."""
        sheet = self._sheet
        prefix = next((p for p in ("log_p", "p", "prob") if sheet.find(f"{p}_0") is not None), None)
        if prefix is None:
            return None
        while sheet.find(f"{prefix}_{self._num_ranks}") is not None:
            self._num_ranks += 1
        names = [f"{prefix}_{rank}" for rank in range(self._num_ranks)]
        columns = [sheet.require(name, remedy="Each rank needs one.") for name in names]
        values = np.column_stack([sheet.numbers(column) for column in columns])
        probs = np.exp(values) if prefix == "log_p" else values
        absent = np.isnan(probs).all(1)
        if (wrong := ~absent & ((probs < 0).any(1) | ~(abs(probs.sum(1) - 1) < 0.02))).any():
            raise InputError(
                f"{sheet.name}, line {sheet.line(int(wrong.argmax()))}: {sheet.header[columns[0]]} "
                "and the columns after it are not probabilities that sum to 1."
            )
        with np.errstate(divide="ignore"):
            return values if prefix == "log_p" else np.log(values)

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
        sizes = f"{count(len(rows), 'test image')} on a scale of {self._num_ranks} ranks"
        if "group" in self._columns:
            return f"{sizes}, in {count(len(np.unique(self._group[rows])), 'group')}."
        return (
            f"{sizes}. The table has no group column, so each image counts as independent. If a "
            "patient has several images, the intervals are too narrow."
        )

    def _error(self, row: int, name: str, problem: str) -> InputError:
        return self._sheet.error(row, self._columns[name], problem)
