"""Everything that a report is made from, whether a store or another tool's table gave it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from ordbench.reports.budget import Budget
from ordbench.reports.settings import ReportSettings
from ordbench.scoring.decoders import OWN, Decoder
from ordbench.scoring.metrics import HEADLINE_METRICS, METRICS
from ordbench.scoring.predictions import Predictions
from ordbench.scoring.scorers import Floats, Scorer
from ordbench.settings import describe_value

Scored = Literal["val", "test"]
Scores = Mapping[str, float | None]
Label = int | str
"""A seed or a fold. Other tools' need not be numbers."""
FLOOR_HEAD = "constant"
_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Recipe:
    """The head, backbone and settings that a run was trained with."""

    head: str
    backbone: str
    options: Mapping[str, Mapping[str, Any]]
    """All settings of `augment`, `backbone`, `head` and `train`, and of any `feature_method`."""
    views: int = 0
    """If augmentation was drawn once and its features cached, how many times."""
    size: tuple[int, int] = (0, 0)
    """The height and width of the stored images."""
    share: float = 1.0
    read: str = "cache"
    standardised: bool = False
    """Whether a frozen backbone's features were standardised."""
    sampling: Sequence[str] = ("plain",)
    """How each stage of training draws its batches."""
    built_in_rule: str = ""
    """The `decoder` option of a built-in head. It is empty for a plug-in."""
    shared_rule: str = OWN
    """The rule that takes the place of the head's own, if any does."""
    sources: Mapping[str, str] = field(default_factory=dict)
    """The digests of the plug-ins, under `head`, `backbone`, `loss` and so on."""
    budget: Budget | None = None

    @property
    def loss(self) -> str:
        """The name of the loss, or nothing if the head has no such option."""
        loss = self.options["head"].get("loss") or ""
        return str(loss.get("name", "") if isinstance(loss, Mapping) else loss)

    @property
    def feature_method(self) -> str:
        """The name of the feature method, or nothing if there is none."""
        return str(self.options.get("feature_method", {}).get("name", ""))

    @property
    def rule(self) -> str:
        """The rule that gives this run's ranks, as far as the settings tell."""
        if self.shared_rule != OWN:
            return self.shared_rule
        option = self.options["head"].get("decoder")
        return self.built_in_rule or f"{self.head}'s own" + (f" ({option})" if option else "")


@dataclass(frozen=True)
class Curve:
    """A run's learning curve, with one value per epoch."""

    loss: Sequence[float]
    val: Sequence[float | None]
    """The selection metric."""


@dataclass(frozen=True)
class Run:
    """One method, trained with one setting on one seed and fold."""

    trial: str
    seed: Label
    fold: Label
    replicate: Label
    """The sweep's seed that this run stands for, and is paired by. A fresh seed differs from it."""
    setting: Mapping[str, Any]
    """The values of the varied settings."""
    state: Literal["done", "diverged", "pruned", "failed", "missing"]
    reason: str = ""
    val: Scores = field(default_factory=dict)
    test: Scores = field(default_factory=dict)
    headline: bool = False
    """Whether it is a final run of the setting chosen on validation."""
    fresh: bool = False
    """Whether it was trained after its setting had won."""
    proposal: int | None = None
    """Its place in a search, from 1. Such a run has validation scores only."""
    given_up: bool = False
    """Whether it failed, and its grid or search goes on without it."""
    epoch: int | None = None
    seconds: float | None = None
    """Leaves out the time for a frozen backbone's features, which one trial computes for all."""
    peak_megabytes: int | None = None
    parameters: int | None = None
    threads: int | None = None
    device: str = ""
    collapsed: bool = False
    dataset: str = ""
    """The data set's digest, or its name in another tool's table."""
    decoder: Decoder = field(default_factory=Decoder)
    """The rule that took the place of the head's own, if any did."""
    recipe: Recipe | None = None
    learned: Mapping[str, Any] = field(default_factory=dict)
    curve: Curve | None = None
    predictions: Callable[[Scored], Predictions | None] = lambda split: None
    """Reads the predictions again on each call, as those of all runs may not fit in memory."""
    resampled: Callable[[str], Floats | None] = lambda metric: None
    """Reads the bootstrap values that the trial stored of a user's metric, if there are any."""

    @property
    def in_grid(self) -> bool:
        return self.proposal is None and not self.fresh


@dataclass(frozen=True)
class Search:
    trials: int
    space: Mapping[str, Any]
    """The searched ranges, as a sweep file would write them."""
    prune: bool


@dataclass(frozen=True)
class Method:
    """A method's runs on one task, with all the settings that were tried."""

    name: str
    runs: Sequence[Run]
    settings: int = 1
    """How many settings there were to choose from."""
    reseeded: bool = False
    search: Search | None = None
    waiting: int = 0
    """How many runs are not yet in `runs`, as their setting is still to be proposed or chosen."""

    @property
    def headline(self) -> list[Run]:
        return [run for run in self.runs if run.headline]

    def finished(self, fold: Label) -> list[Run]:
        return [run for run in self.headline if run.fold == fold and run.state == "done"]

    @property
    def levels(self) -> dict[str, list[str]]:
        """The values of each varied setting, as text."""
        values = by_key(pair for run in self.runs for pair in run.setting.items())
        return {key: list(dict.fromkeys(map(describe_value, values[key]))) for key in values}

    @property
    def unfinished(self) -> int:
        left = (run.state in ("missing", "failed") and not run.given_up for run in self.runs)
        return self.waiting + sum(left)

    @property
    def is_tuned(self) -> bool:
        return self.settings > 1 or self.search is not None

    @property
    def is_floor(self) -> bool:
        return {run.recipe and run.recipe.head for run in self.runs} == {FLOOR_HEAD}


@dataclass(frozen=True)
class Summary:
    """The mean and SD of a method's scores on one metric."""

    mean: float
    sd: float
    n: int
    """The number of seeds, or of folds, that have a score."""
    runs: int


@dataclass(frozen=True)
class Task:
    """A data set and the methods that are compared on it."""

    name: str
    data: Sequence[str]
    """A few sentences on the data set."""
    methods: Sequence[Method]
    seeds: Sequence[Label]
    folds: Sequence[Label] = (0,)
    test_over_train: float = np.nan
    """A fold's number of test images, divided by its number of training images."""
    ranks: Sequence[str] = ()
    factorial: Sequence[Method] = ()
    """The grids, if each of `methods` is a single cell of one."""
    pictures: Callable[[Sequence[str]], Mapping[str, NDArray[np.uint8]]] | None = None
    """Reads the images with the given ids. It is None unless images are to be shown."""
    has_validation: bool = True
    """Whether the runs that have test predictions also have validation predictions."""
    key: str = ""
    """Its name in the sweep, if `name` is a display name. File names and labels come from it."""
    on_cohort: bool = False
    """Whether the test scores are another cohort's, which only the headline runs have."""
    trained_seeds: Sequence[Label] = ()
    """The sweep's seeds, if `seeds` names the runs of all folds, as it does on a cohort."""
    image_levels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For each column of `report --by`, the level of each test image that has one."""

    @property
    def is_folded(self) -> bool:
        return len(self.folds) > 1

    @property
    def contenders(self) -> list[Method]:
        """The methods without the floor."""
        return [method for method in self.methods if not method.is_floor]

    @property
    def shared_rule(self) -> str:
        """The rule that all heads are decoded by where it applies, or else `own`."""
        runs = [run for m in self.methods for run in m.runs]
        final_first = sorted(runs, key=lambda run: not (run.headline and run.state == "done"))
        rules = (run.recipe.shared_rule for run in final_first if run.recipe)
        return next((rule for rule in rules if rule != OWN), OWN)

    def with_runs(self, change: Callable[[Run], Run]) -> Self:
        methods = [replace(method, runs=list(map(change, method.runs))) for method in self.methods]
        return replace(self, methods=methods)

    def rank_names(self, ranks: int) -> Sequence[str]:
        """Return the ranks' names, or their numbers if the task's scale has another size."""
        return self.ranks if len(self.ranks) == ranks else [str(rank) for rank in range(ranks)]

    def best_on_validation(
        self, metric: str, folds: Sequence[Label], scorers: Mapping[str, Scorer] = METRICS
    ) -> Method | None:
        """Choose a method by the mean of its final runs. The floor wins only if it is alone.

        Among several methods without any validation score, none is chosen.
        """

        def key(method: Method) -> tuple[int, float]:
            scores = (run.val.get(metric) for fold in folds for run in method.finished(fold))
            return scorers[metric].sort_key_of_runs(scores)

        methods = self.contenders or self.methods
        best = max(methods, key=key)
        scored_runs, _ = key(best)
        return best if scored_runs or len(methods) == 1 else None

    def has_all_scores(
        self, runs: Sequence[Run], metric: str, split: Scored = "test", folds: Sequence[Label] = ()
    ) -> bool:
        """Say whether each fold has some of these runs, and each of the runs has a score.

        By default all the task's `folds` count. One is passed over if its images leave the metric
        undefined for every method.
        """
        lacking = {run.fold for run in runs if getattr(run, split).get(metric) is None}
        lacking |= set(folds or self.folds) - {run.fold for run in runs}
        return all(self._is_undefined(metric, split, fold) for fold in lacking)

    def _is_undefined(self, metric: str, split: Scored, fold: Label) -> bool:
        finals = [[run for run in method.headline if run.fold == fold] for method in self.methods]
        scores = [getattr(run, split) for runs in finals for run in runs]
        return all(finals) and all(found and found.get(metric) is None for found in scores)

    def summarise(
        self, runs: Sequence[Run], split: Scored, metric: str, folds: Sequence[Label] = ()
    ) -> Summary:
        """Take the mean and SD over the seeds, or with several folds over the folds' means.

        There is none if a run lacks its score. The runs that are left tend to be the better ones.
        """
        scored = [(run.fold, getattr(run, split).get(metric)) for run in runs]
        scored = [(fold, value) for fold, value in scored if value is not None]
        values = fold_means(scored) if self.is_folded else [value for _, value in scored]
        if not values or not self.has_all_scores(runs, metric, split, folds):
            return Summary(np.nan, np.nan, len(values), len(scored))
        sd = float(np.std(values, ddof=1)) if len(values) > 1 else np.nan
        return Summary(float(np.mean(values)), sd, len(values), len(scored))


@dataclass(frozen=True)
class Question:
    """What is to be tested."""

    metric: str
    higher_is_better: bool
    baseline: str
    pairs: Literal["baseline", "all", "none"] = "baseline"
    margin: float | None = None
    coverage: float = 0.9
    decoder: str | None = None
    focus: str | None = None
    scorers: Mapping[str, Scorer] = field(default_factory=lambda: METRICS)
    """The known metrics by name. Another tool's may be missing."""
    metric_names: Mapping[str, str] = field(default_factory=dict)
    equal_weights: bool = False
    """Whether data sets weigh the same in a mean, in place of a random-effects model's weights."""
    may_skip_tasks: bool = False
    """Whether a method may lack a whole task, without that counting as lost runs."""

    def name_of(self, metric: str) -> str:
        """Return a metric's display name."""
        return self.metric_names.get(metric, metric)

    def sign(self, metric: str) -> int:
        """Return 1 if a higher score is better, and −1 if a lower one is."""
        if metric == self.metric:
            return 1 if self.higher_is_better else -1
        return 1 if self.scorers[metric].higher_is_better else -1


@dataclass(frozen=True)
class Results:
    name: str
    question: Question
    tasks: Sequence[Task]
    metrics: Sequence[str] = tuple(METRICS)
    selected_by: str | None = None
    """The metric that chose epochs and settings. Unknown for another tool's results."""
    provenance: Mapping[str, str] = field(default_factory=dict)
    caveats: Sequence[str] = ()
    """Sentences that a reader has to see first."""
    settings: ReportSettings = field(default_factory=ReportSettings)
    """For the main table and the display names."""
    cohort: str = ""
    """The name of the cohort that the test scores are from, if they are from another one."""
    more_files: Mapping[str, str] = field(default_factory=dict)
    published: Sequence[str] = ()
    """The methods whose runs come from the benchmark's published results."""

    @property
    def main_metrics(self) -> list[str]:
        """The author's choice, or else the tested metric, and for one task the usual others."""
        is_alone = len(self.settings.main_tasks or self.tasks) == 1
        usual = dict.fromkeys((self.question.metric, *(HEADLINE_METRICS if is_alone else ())))
        return [name for name in self.settings.main_metrics or usual if name in self.metrics]

    def with_display_names(self) -> Self:
        """Return a copy in which tasks, methods and metrics have the author's names for them."""
        names = self.settings.names

        def shown(method: Any) -> Any:
            return names.methods.get(method, method)

        tasks = [
            replace(
                task,
                name=names.tasks.get(task.name, task.name),
                key=task.name,
                methods=[replace(method, name=shown(method.name)) for method in task.methods],
            )
            for task in self.tasks
        ]
        question = replace(
            self.question,
            baseline=shown(self.question.baseline),
            focus=shown(self.question.focus),
            metric_names=names.metrics,
        )
        return replace(self, tasks=tasks, question=question)

    def with_runs(self, change: Callable[[Run], Run]) -> Self:
        """Return a copy in which each run is replaced by what `change` makes of it."""
        return replace(self, tasks=[task.with_runs(change) for task in self.tasks])


def fold_means(values: Iterable[tuple[Label, float]]) -> list[float]:
    """Average (fold, value) pairs within each fold."""
    return [float(np.mean(in_fold)) for in_fold in by_key(values).values()]


def by_key(pairs: Iterable[tuple[_Key, _Value]]) -> defaultdict[_Key, list[_Value]]:
    """Collect the values of (key, value) pairs in one list per key, in their order."""
    grouped = defaultdict(list)
    for key, value in pairs:
        grouped[key].append(value)
    return grouped
