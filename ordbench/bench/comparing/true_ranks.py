"""Finds the true ranks in a table of predictions. In `predict`'s output, they are not `rank`."""

import numpy as np
from numpy.typing import NDArray

from ordbench.bench.comparing.column_names import USUAL_NAMES
from ordbench.bench.comparing.sheet import Sheet
from ordbench.data.building.ranks import as_number, identity
from ordbench.errors import InputError

_JOINED = ("rank_y", "rank_x")
"""What pandas calls the columns after a join of two tables that both have `rank`."""


def true_ranks(sheet: Sheet, predicted: int | None) -> tuple[int, NDArray[np.float64]]:
    """Return the column of the true ranks, and those ranks on the scale of `predicted`."""
    if predicted is None:
        labels = sheet.require_role("label")
        return labels, sheet.numbers(labels)
    candidates = map(sheet.find, ("rank", *reversed(_JOINED)))
    names = next((c for c in candidates if _repeats_predictions(sheet, c, predicted)), None)
    others = (sheet.find(name) for name in (*USUAL_NAMES["label"], *_JOINED))
    other = next((column for column in others if column not in (None, names)), None)
    column = sheet.role("label") if "label" in sheet.named else other
    is_from_predict = names is not None and sheet.find("lowest") is not None
    if column is None and is_from_predict:
        raise InputError(
            f"{sheet.name} is the output of `predict`, whose column rank is the prediction. Add "
            "the true labels in a column called label, or name their column with --label-col."
        )
    if column is None:  # Every prediction may be right.
        column = sheet.require_role("label")
    if names is None or names == column:
        return column, sheet.numbers(column)
    return column, _numbered(sheet, column, names, predicted)


def _repeats_predictions(sheet: Sheet, column: int | None, predicted: int) -> bool:
    """Say whether a column only repeats the predictions, maybe under the ranks' names."""
    if column is None:
        return False
    names = sheet.labels(column, required=False)[0].astype(np.int64)
    numbers = sheet.labels(predicted, required=False)[0].astype(np.int64)
    pairs = len(np.unique(names * (numbers.max() + 1) + numbers))
    return pairs == names.max() + 1 == numbers.max() + 1


def _numbered(sheet: Sheet, column: int, names: int, predicted: int) -> NDArray[np.float64]:
    """Turn labels such as `mild`, or 1 to 5, into the numbers from 0 that `predicted` has."""
    codes, spellings = sheet.labels(names, required=False)
    numbers = sheet.numbers(predicted)[np.unique(codes, return_index=True)[1]]
    known = {identity(name): n for name, n in zip(spellings, numbers, strict=True) if name}
    offsets = {n - float(name) for name, n in known.items() if not isinstance(name, str)}
    codes, labels = sheet.labels(column)
    values = []
    for code, label in enumerate(labels):
        if identity(label) in known:
            values.append(known[identity(label)])
        elif (number := as_number(label)) is not None and len(offsets) <= 1:
            values.append(float(number) + sum(offsets))
        else:
            problem = "is never predicted, so its rank is unknown. Number the labels from 0"
            raise sheet.error(codes == code, column, f"{problem}, and drop the column rank")
    return np.array(values)[codes]
