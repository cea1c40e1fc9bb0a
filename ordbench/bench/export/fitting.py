"""Fits an exported model's decoder, intervals, temperature and referral on validation.

One fold's validation images are other folds' training images, so no image is new to a whole
ensemble over folds. Each fold's runs therefore predict only their own validation images, and those
predictions are pooled. The ensemble errs less than its members, so its intervals hold more often.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Self

from ordbench.bench.export.card import Referral
from ordbench.bench.export.choosing import Choice
from ordbench.bench.export.options import ExportOptions
from ordbench.bench.store.records import Scores
from ordbench.errors import InputError
from ordbench.reports.analysis import rescoring
from ordbench.reports.results import Run, Scored
from ordbench.reports.settings import ReportSettings
from ordbench.reports.stats.referral import referral_threshold
from ordbench.scoring.decoders import OWN, Decoder
from ordbench.scoring.ensembles import averaged, fit_ensemble
from ordbench.scoring.metrics import score_all
from ordbench.scoring.predictions import Predictions
from ordbench.scoring.scorers import Scorer


@dataclass(frozen=True)
class FoldModel:
    """The exported runs of one fold as one model, with a decoder for that fold's validation."""

    runs: Sequence[Run]
    decoder: Decoder
    val: Predictions

    @classmethod
    def fit(cls, runs: Sequence[Run], rule: str | None) -> Self:
        """Fit the runs' own decoder, or else `rule`."""
        first, each = runs[0], _stored(runs, "val")
        decoder = first.decoder
        if rule is not None:
            decoder = rescoring.refitted(first, rule, each[0])
            if not decoder.applies_to(each[0]):
                raise InputError(
                    f"--decoder: the {rule} rule needs probabilities, which this method's head "
                    "does not give. Leave the flag out, or give another --method."
                )
        if each[1:]:
            decoder = fit_ensemble(decoder, _built_in_rule(first), each)
        return cls(runs, decoder, _decoded(each, decoder))

    def test(self) -> Predictions | None:
        """Predict the fold's test images, unless a run failed on them."""
        each = _stored(self.runs, "test")
        return _decoded(each, self.decoder) if len(each) == len(self.runs) else None

    def val_scores(self, scorers: Mapping[str, Scorer]) -> Scores:
        scores = score_all(self.val, scorers)
        first, *others = self.runs
        if others or self.decoder != first.decoder:
            return scores
        return scores | dict(first.val)  # The run's own scores include a user's metric.


def fit_folds(choice: Choice, rule: str | None) -> list[FoldModel]:
    """Fit each fold's model, and refuse folds whose outputs cannot be averaged."""
    folds = [FoldModel.fit(runs, rule) for runs in choice.by_fold]
    if len({(fold.runs[0].dataset, fold.val.log_probs is None) for fold in folds}) > 1:
        raise InputError(
            f"the folds of {choice.method} chose different data sets or kinds of head, which "
            "cannot form one ensemble. Give --fold."
        )
    return folds


def joint_decoder(folds: Sequence[FoldModel]) -> Decoder:
    """Fit the decoder for the average of all folds' runs."""
    first, *others = folds
    if not others:
        return first.decoder
    each = [fold.val for fold in folds]
    if first.decoder.rule == OWN:
        return fit_ensemble(first.decoder, _built_in_rule(first.runs[0]), each)
    return first.decoder.fitted(*each)


def mean_val_scores(folds: Sequence[FoldModel], scorers: Mapping[str, Scorer]) -> Scores:
    """Average the folds' validation scores. A fold in which one is undefined is passed over."""
    each = [fold.val_scores(scorers) for fold in folds]
    defined = {
        name: [value for scores in each if (value := scores.get(name)) is not None]
        for name in each[0]
    }
    return {name: fmean(values) if values else None for name, values in defined.items()}


def fit_referral(
    val: Predictions, options: ExportOptions, report: ReportSettings
) -> Referral | None:
    """Set the threshold for referral, if the options or else the sweep's report ask for one."""
    rank = report.refer if options.refer is None else options.refer
    sensitivity = options.sensitivity or report.sensitivity
    if rank is None:
        if options.sensitivity:
            raise InputError("--sensitivity needs --refer, the lowest rank that is to be referred.")
        return None
    if not 0 < rank < val.num_ranks:
        raise InputError(
            f"--refer should be a rank from 1 to {val.num_ranks - 1}, counting from 0 (got {rank})."
        )
    if math.isnan(threshold := referral_threshold(val, rank, sensitivity)):
        raise InputError(
            f"no validation image has rank {rank} or higher, so no threshold for referral can be "
            "set. Give a lower rank to --refer."
        )
    return Referral(rank=rank, sensitivity=sensitivity, threshold=threshold)


def _stored(runs: Sequence[Run], split: Scored) -> list[Predictions]:
    return [found for run in runs if (found := run.predictions(split))]


def _decoded(each: Sequence[Predictions], decoder: Decoder) -> Predictions:
    return decoder(averaged(each) if each[1:] else each[0])


def _built_in_rule(run: Run) -> str:
    return run.recipe.built_in_rule if run.recipe else ""
