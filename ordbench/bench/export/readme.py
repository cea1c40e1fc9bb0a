"""Writes the page in a model's folder that tells a reader what it is, how good, and what not."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import numpy as np

from ordbench.bench.export.card import Card, Referral
from ordbench.bench.export.fitting import FoldModel
from ordbench.data.manifest import Manifest
from ordbench.errors import count, some
from ordbench.reports.analysis import rescoring
from ordbench.reports.document import Block, Bullets, Section
from ordbench.reports.render import markdown_page
from ordbench.reports.results import Task
from ordbench.reports.stats.differences import corrected_t
from ordbench.reports.stats.means import Estimate, mean_score, score_range
from ordbench.reports.stats.referral import (
    RATES,
    rate_counts,
    referral_rates,
    referral_threshold,
    wilson,
)
from ordbench.reports.tables import UNDEFINED, Table
from ordbench.reports.wording import listed, number
from ordbench.scoring.decoders import OWN
from ordbench.scoring.metrics import HEADLINE_METRICS
from ordbench.scoring.predictions import Predictions
from ordbench.scoring.scorers import Scorer

_RULES = {
    "mode": "the likeliest rank",
    "median": "the median of the probabilities",
    "mean": "the expected rank, rounded",
    "kappa": "the expected rank or the score, and stretches it to the true ranks' mean and spread",
    "window": "the rank that is likeliest together with its two neighbours",
    "balanced mode": "the likeliest rank if all ranks were equally common",
    "balanced median": "the median if all ranks were equally common",
}
_RATES = {
    "sensitivity": "Share that is referred, of those that should be",
    "specificity": "Share that is not referred, of those that should not be",
    "ppv": "Share that should be referred, of those that are",
    "npv": "Share that should not be referred, of those that are not",
}


@dataclass(frozen=True)
class Readme:
    """The only part of exporting that reads test predictions, once all has been chosen."""

    card: Card
    task: Task
    folds: Sequence[FoldModel]
    manifest: Manifest
    scorers: Mapping[str, Scorer]
    detects_by_features: bool

    def markdown(self) -> str:
        sections = [
            Section("Data", [Bullets(list(self._data()))]),
            Section("Method", [Bullets(list(self._method()))]),
            Section("Test scores", list(self._scores())),
            Section("Limits", [Bullets(list(self._limits()))]),
        ]
        return markdown_page(f"{self.card.method} on {self.card.task}", sections)

    @cached_property
    def _tested(self) -> list[tuple[Predictions, Predictions]]:
        """Each fold's validation and test predictions, or none if some fold lacks the latter."""
        pairs = [(fold.val, test) for fold in self.folds if (test := fold.test())]
        return pairs if len(pairs) == len(self.folds) else []

    def _data(self) -> Iterator[str]:
        card, manifest = self.card, self.manifest
        counts = [manifest.folds[fold].counts for fold in card.folds]
        train, val, test = (
            f"{fmean(sum(of_fold[split]) for of_fold in counts):,.0f}"
            for split in ("train", "val", "test")
        )
        which = "Each fold has about" if counts[1:] else "There are"
        yield f"Ranks, from the lowest: {some(card.ranks, 20)}."
        yield f"{which} {train} training, {val} validation and {test} test images."
        if len(manifest.folds) > 1 and not counts[1:]:
            yield f"They are those of fold {card.folds[0]}, counting from 0."
        yield from filter(None, (manifest.protocol, manifest.note))
        if (share := min(member.trial.share for member in card.members)) < 1:
            yield f"A run may have trained on as few as {100 * share:.3g}% of the training groups."
        height, width = card.framing.size
        yield f"Images are resized to {height} × {width} pixels, with the fit {card.framing.fit}."
        yield f"The data set's digest starts with {manifest.digest[:12]}."

    def _method(self) -> Iterator[str]:
        card = self.card
        trials = [member.trial for member in card.members]
        heads = listed(list(dict.fromkeys(trial.head for trial in trials)))
        backbones = listed(list(dict.fromkeys(_backbone(t.backbone, t.options) for t in trials)))
        yield f"Head: {heads}. Backbone: {backbones}."
        if methods := dict.fromkeys(t.feature_method for t in trials if t.feature_method):
            yield f"Feature method: {listed(list(methods))}."
        yield f"Runs: {card.runs} of the sweep {card.sweep}. model.json has all their settings."
        rule = card.decoder.rule
        if rule != OWN and card.decoder.applies_to(self.folds[0].val):
            yield f"Decoder: the {rule} rule, which takes {_RULES[rule]}."
        elif trials[1:]:
            yield "Decoder: the median of the ranks that the runs give."
        else:
            own = trials[0].built_in_rule
            yield f"Decoder: the head's own rule{f', {own}' if own else ''}."
        if card.conformal_threshold is None:
            yield f"Intervals: every rank, as validation is too small for {card.coverage:.0%}."
        else:
            yield f"Intervals: set on validation to hold {card.coverage:.0%} of the true ranks."
        if referral := card.referral:
            yield (
                f"Referral: for rank {card.ranks[referral.rank]} or higher, at a threshold set on "
                f"validation for a sensitivity of {referral.sensitivity:g}. Unfamiliar images are "
                "always referred."
            )

    def _scores(self) -> Iterator[Block]:
        if not self._tested:
            yield "There are none, as a run's predictions for the test images held NaN."
            return
        if self.folds[1:]:
            yield (
                "The ensemble itself has no test score, since its members have trained on each "
                "other's test images. These are the means over the folds, where each fold's own "
                "model grades its own test images, with thresholds from its own validation. An "
                "ensemble usually does a little better. A method that was chosen on all folds' "
                "validation looks a little too good, as those images are test images too."
            )
            covers = "The intervals come from the corrected t over the folds."
        else:
            yield "These are this model's own scores, and nothing about it was chosen by them."
            groups = count(len(set(self._tested[0][1].group)), "test group")
            covers = f"The intervals allow for the {groups} being only a sample."
        rows = list(self._metric_rows())
        if self.card.referral:
            rows += self._referral_rows(self.card.referral)
        header = ["score", "meaning", "value", "95% interval"]
        yield Table("On the test images", header, rows, text_columns=(0, 1), note=covers)
        yield self._coverage()

    def _metric_rows(self) -> Iterator[list[str]]:
        for name in dict.fromkeys((self.card.members[0].trial.metric, *HEADLINE_METRICS)):
            if (scorer := self.scorers[name]).can_run:
                tests = [test for _, test in self._tested]
                if tests[1:]:
                    mean = corrected_t(_defined(map(scorer, tests)), self.task.test_over_train)
                    estimate = Estimate.of(mean).within(*score_range(scorer))
                else:
                    estimate = mean_score(scorer, tests)
                yield _row(name, scorer.description, estimate)

    def _referral_rows(self, referral: Referral) -> Iterator[list[str]]:
        cut = referral.rank
        tests = [test for _, test in self._tested]
        thresholds = [referral_threshold(val, cut, referral.sensitivity) for val, _ in self._tested]
        pairs = list(zip(tests, thresholds, strict=True))
        each = [referral_rates([test], cut, [threshold]) for test, threshold in pairs]
        sizes = sum(rate_counts(test, cut, threshold)[:, 1].sum(1) for test, threshold in pairs)
        for name, size in zip(RATES, np.asarray(sizes), strict=True):
            estimate = each[0][name]
            if each[1:]:
                values = _defined(rates[name].mean for rates in each)
                mean = corrected_t(values, self.task.test_over_train)
                estimate = wilson(mean, size, size / len(each))
            yield _row(name, _RATES[name], estimate)

    def _coverage(self) -> str:
        each = [
            rescoring.score_intervals(
                rescoring.rank_intervals(val, test, self.card.coverage), test.rank
            )
            for val, test in self._tested
        ]
        coverage, width = (
            fmean(scores[name] or 0 for scores in each) for name in ("coverage", "width")
        )
        return (
            f"The rank intervals held the true rank for {coverage:.1%} of the test images, and "
            f"spanned {width:.1f} of the {len(self.card.ranks)} ranks on average."
        )

    def _limits(self) -> Iterator[str]:
        val = Predictions.joined([fold.val for fold in self.folds])
        yield (
            "The scores hold for images like this data set's. Another camera, site or population "
            "can lower them, so test the model there before you rely on it."
        )
        yield "Intervals hold on average, and may hold less often for a rare rank or a subgroup."
        spaces = "features, colours or texture"
        if not self.detects_by_features:
            spaces = "colours or texture (the backbone was not run at export)"
        yield (
            f"An image is marked unfamiliar if its {spaces} are far from the training images'. Its "
            "interval is then the whole scale. An image without the mark may still be unsuitable."
        )
        if val.probs is not None and (share := (val.predicted != val.probs.argmax(1)).mean()):
            yield (
                f"The decoded rank was not the likeliest for {share:.0%} of the validation images. "
                "The column likeliest has that one."
            )
        if (first := self.folds[0].runs[0].predictions("val")) and first.variance is not None:
            yield (
                "The column variance is no measure of doubt. A Gaussian process's variance grows "
                "with the distance from the bulk of its latents, so it is often largest on easy "
                "images. Use the interval."
            )
        if self.card.plugins:
            yield "Loading the model runs its plug-ins' code, which stands in model.json."


def _backbone(name: str, options: Mapping[str, Mapping[str, object]]) -> str:
    settings = options["backbone"]
    text = f"{name} {settings['model']}" if settings.get("model") else name
    if settings.get("frozen") and settings.get("neck"):
        return f"{text} (frozen, with a trained neck)"
    return f"{text} (frozen)" if settings.get("frozen") else text


def _defined(values: Iterable[float]) -> list[float]:
    """Pass over the folds whose images leave a score undefined."""
    return [value for value in values if np.isfinite(value)] or [np.nan]


def _row(name: str, meaning: str, estimate: Estimate) -> list[str]:
    ends = UNDEFINED if np.isnan(estimate.lo) else f"{number(estimate.lo)} to {number(estimate.hi)}"
    return [name, meaning, number(estimate.mean), ends]
