"""From a sweep file to its plan. Every mistake in the file is found here, before any training."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pydantic import Field

from ordbench.backbones import BACKBONES
from ordbench.bench.merging import Merged, combinations
from ordbench.bench.plan import Candidate, Entry, Plan, PlannedData
from ordbench.bench.sweep import Sweep
from ordbench.bench.trial import TRAINING_REVISION, TrainSettings, Trial
from ordbench.data import loading
from ordbench.data.augment import Augment
from ordbench.data.manifest import Dataset
from ordbench.errors import InputError, SettingError
from ordbench.heads import HEADS
from ordbench.settings import Settings

FRESH_SEED_OFFSET = 1000


class DataSettings(Settings):
    path: str = Field(coerce_numbers_to_str=True)
    augment: Augment = Augment()


def plan_sweep(path: Path) -> Plan:
    sweep = Sweep.read(path)
    open_dataset = cache(Dataset.open)
    entries, data = [], {}
    for task in sweep.tasks:
        for method in sweep.methods:
            distinct: dict[str, _Setting] = {}
            for merged in combinations(sweep, task, method):
                setting = _resolve(sweep, task, method, merged, open_dataset)
                distinct.setdefault(setting.trials([0])[0].id, setting)
                data[setting.dataset.manifest.digest] = _describe(setting.dataset)
            reseed = sweep.top.select.reseed and len(distinct) > 1
            fresh = fresh_seeds(sweep.top.seeds) if reseed else []
            candidates = tuple(
                Candidate(varied=s.varied, trials=s.trials(sweep.top.seeds), fresh=s.trials(fresh))
                for s in distinct.values()
            )
            entries.append(Entry(task=task, method=method, candidates=candidates))
    return Plan(
        name=sweep.top.name,
        metric=sweep.top.select.metric,
        baseline=sweep.baseline,
        seeds=sweep.top.seeds,
        data=data,
        entries=tuple(entries),
    )


def fresh_seeds(seeds: Sequence[int]) -> list[int]:
    """For each seed, another that no selection has seen."""
    fresh: list[int] = []
    for seed in seeds:
        while seed in seeds or seed in fresh:
            seed += FRESH_SEED_OFFSET
        fresh.append(seed)
    return fresh


@dataclass(frozen=True)
class _Setting:
    varied: dict[str, object]
    dataset: Dataset
    metric: str
    head: str
    backbone: str
    options: dict[str, Settings]

    def trials(self, seeds: Sequence[int]) -> tuple[Trial, ...]:
        revisions = {
            "backbone": BACKBONES.load(self.backbone).revision,
            "head": HEADS.load(self.head).revision,
            "loading": loading.REVISION,
            "training": TRAINING_REVISION,
        }
        return tuple(
            Trial.identify(
                self.options,
                dataset=self.dataset.manifest.digest,
                fold=0,
                seed=seed,
                metric=self.metric,
                head=self.head,
                backbone=self.backbone,
                revisions=revisions,
            )
            for seed in seeds
        )


def _resolve(
    sweep: Sweep, task: str, method: str, merged: Merged, open_dataset: Callable[[Path], Dataset]
) -> _Setting:
    @contextmanager
    def located(section: str) -> Iterator[None]:
        """Point an error in a merged section at the layer that its value came from."""
        owner = ("methods", method) if section in ("head", "train") else ("tasks", task)
        try:
            yield
        except SettingError as error:
            place = merged.places.get((section, *error.key[:1]), (*owner, section, *error.key[:1]))
            shared = section == "head" and place[:2] != owner
            problem = f"for the method {method!r}, {error.problem}" if shared else error.problem
            raise sweep.document.error((*place, *error.key[1:]), problem) from None

    head, backbone = dict(merged.sections["head"]), dict(merged.sections["backbone"])
    options: dict[str, Settings] = {}
    with located("head"):
        if "name" not in head:
            raise SettingError(("name",), f"is missing. Choose from: {', '.join(HEADS.entries)}")
        head_name = head.pop("name")
        options["head"] = HEADS.load(head_name).Config.parse(head)
    with located("backbone"):
        backbone_name = backbone.pop("name", "small_cnn")
        options["backbone"] = BACKBONES.load(backbone_name).Config.parse(backbone)
    with located("train"):
        options["train"] = TrainSettings.parse(merged.sections["train"])
    with located("data"):
        data = DataSettings.parse(merged.sections["data"])
        options["augment"] = data.augment
        try:
            folder = sweep.document.path.parent / Path(data.path).expanduser()
            dataset = open_dataset(folder.resolve())
        except InputError as error:
            raise SettingError(("path",), str(error)) from None
    metric = sweep.top.select.metric
    return _Setting(merged.varied, dataset, metric, head_name, backbone_name, options)


def _describe(dataset: Dataset) -> PlannedData:
    manifest = dataset.manifest
    fold = manifest.folds[0]
    return PlannedData(
        path=str(dataset.folder),
        ranks=manifest.ranks,
        size=manifest.size,
        images={split: sum(counts) for split, counts in fold.counts.items()},
        test_groups=fold.groups["test"],
        note=manifest.note,
    )
