"""Turns a trial's predictions into ranks and scores. Whatever is fitted is fitted on validation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from ordbench.bench.model import Model
from ordbench.bench.model.settings import selection_metric
from ordbench.bench.model.stages import sampling
from ordbench.bench.store.records import Bootstrap, Scores
from ordbench.bench.trial import Trial
from ordbench.data.loading.batches import SplitImages
from ordbench.errors import TestSplitError
from ordbench.heads.base import Stage
from ordbench.scoring.decoders import Decoder, rank_frequencies
from ordbench.scoring.metrics import METRICS, score_all
from ordbench.scoring.predictions import Predictions
from ordbench.scoring.user_metrics import MetricError


@dataclass(frozen=True)
class FinalScores:
    """A trained model's decoded predictions and their scores, by split."""

    decoder: Decoder
    predictions: dict[str, Predictions]
    scores: dict[str, Scores]
    bootstrap: Bootstrap | None = None


class TrialScorer:
    """Decodes predictions by a trial's rule, and scores them by every metric."""

    def __init__(self, trial: Trial, train_ranks: NDArray[np.int64]) -> None:
        self._trial = trial
        self._settings = trial.train
        self._train_ranks = train_ranks
        self._metric = selection_metric(trial).scorer
        self._scorers = METRICS | {trial.metric: self._metric}

    def sort_key(self, scores: Scores) -> float:
        """Return the score that chooses the epoch, turned so that higher is better."""
        return self._metric.sort_key(scores.get(self._trial.metric))

    def score_epoch(self, val: Predictions, stage: Stage) -> Scores:
        """Score the validation split after an epoch of `stage`."""
        return score_all(self._decoder(val, [stage])(val), self._scorers)

    def score_model(self, model: Model, val: Predictions, test: Predictions | None) -> FinalScores:
        """Score a trained model's predictions, by the rule as it is fitted on `val`."""
        decoder = self._decoder(val, model.stages()[-1:])
        predictions = {"val": decoder(val)}
        scores = {"val": score_all(predictions["val"], self._scorers)}
        if test is None:
            return FinalScores(decoder, predictions, scores)
        predictions["test"] = decoder(test)
        try:
            scores["test"] = score_all(predictions["test"], self._scorers)
        except MetricError as error:
            raise TestSplitError(f"an error on the test split, {error}") from error
        return FinalScores(decoder, predictions, scores, self._bootstrap(predictions["test"]))

    @torch.no_grad()
    def calibrate(self, model: Model, val: SplitImages) -> None:
        """Let the head tune its own rule, such as its cut points, for the validation score."""
        batch_size = self._settings.batch_size
        before = model.predict(val, batch_size)

        def score(ranks: torch.Tensor) -> float:
            predictions = replace(before, predicted=ranks.cpu().numpy())
            return self._metric.sort_key(self._metric(predictions))

        features = [model.features(images) for images in val.in_order(batch_size)]
        model.head.calibrate(torch.cat(features), score)

    def _decoder(self, val: Predictions, stages: Sequence[Stage]) -> Decoder:
        """Fit the trial's rule on validation, for a model that `stages` have trained."""
        rule = self._trial.decoder
        is_resampled = any(sampling(stage, self._settings) != "plain" for stage in stages)
        if rule.startswith("balanced") and not (is_resampled or self._settings.class_weights):
            frequencies = rank_frequencies(self._train_ranks, val.num_ranks)
            return Decoder(rule=rule, frequencies=frequencies)
        return Decoder(rule=rule).fitted(val)

    def _bootstrap(self, test: Predictions) -> Bootstrap | None:
        """Resample a user's metric now, so that a report need not run its code."""
        if "metric" not in self._trial.plugins:
            return None
        draws = self._metric.resampled(test).tolist()
        values = tuple(value if math.isfinite(value) else None for value in draws)
        return Bootstrap(metric=self._trial.metric, values=values)
