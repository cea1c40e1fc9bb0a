"""Keeps the import paths and names of earlier releases working, with a DeprecationWarning."""

import importlib
import importlib.util
import sys
import warnings
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

# Each row has an old module, the modules that now hold its names, and any renames as old=new.
# A module may have several rows. All paths start at `ordbench`.
MOVES = """
bench.bundle               bench.cluster.bundle
bench.checkpoints          bench.training.checkpoints
bench.cluster.nodes        bench.cluster.nodes bench.cluster.room
bench.claims               bench.store.leases
bench.cleaning             bench.store.cleaning Waste=UnusedFile find_waste=find_unused
bench.demo                 bench.running.demo
bench.document             bench.planning.yaml_file
bench.driver               bench.running.driver deprecated.removed
bench.estimate             bench.running.time_left Estimate=TimeLeft
bench.execute              bench.training.trainer
bench.export.choosing      bench.export.choosing Wish=ExportOptions
bench.failures             bench.running.failures
bench.features             bench.training.features
bench.forecast             bench.running.costs
bench.foreign              bench.results
bench.foreign.predictions  bench.results.prediction_table
bench.foreign.runs         bench.results.from_table
bench.foreign.sheet        bench.results.sheet data.tables simplified=bare_name
bench.frames               bench.results.frames
bench.ledger               bench.store.selection Ledger=ResultCache
bench.loopback             loopback private_ray_variables=local_ray_variables
bench.machine              bench.running.resources Share=TrialResources Machine=RunOptions
bench.merging              bench.planning.merging
bench.mirror               bench.tracking
bench.mirror.__main__      bench.tracking.mirror
bench.mirror.experiment    bench.tracking.experiment
bench.mirror.server        bench.tracking.server
bench.mirror.values        bench.tracking.values
bench.model                bench.model.model
bench.node_check           bench.cluster.node_check Findings=NodeReport
bench.optimisation         bench.training.optimiser Stepper=Optimiser
bench.optimisers           deprecated.removed
bench.pictures             bench.results.pictures
bench.plan                 bench.store.plan
bench.planning             bench.planning.planner
bench.precision            bench.model.model
bench.preflight            bench.running.preflight Specimen=BackboneCheck specimens=backbone_checks
bench.presence             bench.store.leases bench.store.paths Presence=Heartbeat
bench.presence             presence_file=heartbeat present=beating
bench.private_ray          bench.cluster.local_ray PrivateRay=LocalRay
bench.proposing            bench.planning.proposing
bench.pruning              bench.planning.pruning bars=thresholds
bench.records              bench.store.records
bench.region               bench.planning.search_space Region=SearchSpace
bench.replay               bench.training.cuda_graphs Replayed=GraphedStep
bench.resolving            bench.planning.resolving deprecated.removed Found=ResolvedPaths
bench.results              bench.results.from_store
bench.schedule             bench.running.scheduler Schedule=Scheduler
bench.search               bench.planning.search
bench.selection            bench.store.selection Standing=TrialsLeft standing=trials_left
bench.selection            standing_after=trials_left_after
bench.space                bench.planning.ranges Dimension=Range read_dimension=read_range
bench.status               bench.store.status
bench.stopwatch            bench.training.stopwatch deprecated.removed
bench.storage              bench.store.filesystem
bench.store                bench.store.store bench.store.paths
bench.submission           bench.cluster.submission
bench.sweep                bench.planning.sweep
bench.tracking             bench.tracking.processes DATABASE=MLFLOW_DATABASE
bench.training             bench.training.trainer deprecated.removed
bench.trial                bench.store.trial
bench.versions             bench.training.versions
bench.weights              bench.model.weights
bench.worker               bench.running.worker Orders=WorkerConfig
cli.components             api list_components=components
cli.data                   api
cli.driving                deprecated.removed
cli.forecast               deprecated.removed
cli.jobs                   api cli.commands cli.showing bench.cluster.submission deprecated.removed
cli.models                 api
cli.options                api bench.planning.sweep deprecated.removed Gpu=GpuMode
cli.progress               cli.showing SweepProgress=TerminalObserver
cli.reports                api deprecated.removed
cli.sweeps                 api bench.running.demo
data.audit                 data.building.audit
data.augment               data.loading.augment
data.borders               data.images
data.cache                 data.loading.cache
data.contact_sheet         data.building.audit
data.damage                data.importers.damage PATCHES_A_TILE=PATCHES_PER_TILE
data.destination           data.building.destination
data.download              data.importers.download
data.encoding              data.building.encoding
data.importers.adience     data.importers.named read=read_adience AGES=ADIENCE_AGES
data.importers.adience     FOLDS=ADIENCE_FOLDS
data.importers.aesthetics  data.importers.named read=read_aesthetics
data.importers.aptos       data.importers.named read=read_aptos
data.importers.cells       data.tables data.table_files whole=clean_id
data.importers.columns     data.importers.columns data.tables read_table=read_label_table
data.importers.columns     Table=LabelTable
data.importers.eyepacs     data.importers.named read=read_eyepacs TEST_LABELS=EYEPACS_TEST_LABELS
data.importers.historical  data.importers.named read=read_historical PROTOCOL=HISTORICAL_PROTOCOL
data.importers.tars        data.importers.webdataset
data.importing             data.building.importing
data.images                data.images data.decoding
data.listing               data.listing data.image_files
data.loading               data.loading.batches
data.protocols             data.building.splits
data.ranks                 data.building.ranks
data.sampling              data.loading.sampling
data.shared_rows           data.loading.shared_rows
data.splits                data.building.splits data.loading.sampling
data.streaming             data.loading.streaming
data.transfer              data.loading.transfer ROWS_AN_UPLOAD=ROWS_PER_UPLOAD
reports.across_tasks       reports.analysis.across_tasks
reports.analysis           reports.analysis.analysis deprecated.removed
reports.comparison         reports.analysis.comparison reports.analysis.families
reports.digest             reports.analysis.diagnostics Digest=Diagnostics
reports.digest             Digester=DiagnosticsReader Evidence=ComparisonInput DOUBT=ERROR_AUC
reports.digest             KEPT_SHARES=KEPT_FRACTIONS evenly=evenly_spaced
reports.evidence_tables    reports.content.significance_tables
reports.figures.canvas     reports.figures.canvas deprecated.removed Easel=FigureWriter
reports.figures.canvas     rule=gridlines first_of=omission_note
reports.figures.latent     reports.figures.latent PICTURES_A_ROW=PICTURES_PER_ROW
reports.findings           reports.content.findings reports.content.data_set_findings
reports.grids              reports.analysis.grids
reports.latex              reports.tex.files reports.tex.escaping reports.tex.floats
reports.latex              ROWS_A_PAGE=ROWS_PER_PAGE
reports.layout             reports.content.layout
reports.meanings           scoring.metrics scoring.scorers MEANINGS=METRICS Meaning=SummedScorer
reports.methods_text       reports.content.methods_text
reports.metrics            scoring.metrics scoring.scorers Metric=SummedScorer
reports.predictions        scoring.predictions
reports.recipes            reports.content.recipes
reports.references         reports.content.references
reports.rescoring          reports.analysis.rescoring scoring.decoders scoring.ensembles
reports.rescoring          score_doubts=score_error_detection
reports.score_tables       reports.content.score_tables doubts=error_detection
reports.score_tables       TASKS_A_TABLE=TASKS_PER_TABLE
reports.settings           reports.settings scoring.decoders
reports.wording            reports.wording arrowed=with_arrow
"""
# These moved too, but are documented under their old paths and so give no warning.
_STILL_OFFERED = {
    "ordbench.bench.execute": "run_trial",
    "ordbench.bench.planning": "plan_sweep",
    "ordbench.bench.trial": "Trial",
    "ordbench.data.importing": "import_dataset",
}

_homes: dict[str, list[str]] = defaultdict(list)
_renames: dict[str, dict[str, str]] = defaultdict(dict)
for _old, *_words in map(str.split, MOVES.strip().splitlines()):
    _homes[f"ordbench.{_old}"] += [f"ordbench.{word}" for word in _words if "=" not in word]
    _renames[f"ordbench.{_old}"].update(word.partition("=")[::2] for word in _words if "=" in word)


def _old_name(module: ModuleType, name: str) -> Any:
    """Find a name that `module` used to have. This is that module's `__getattr__`."""
    old = module.__name__
    homes = map(importlib.import_module, _homes[old])
    if name == "__all__" and not hasattr(module, "__file__"):  # For `from old import *`.
        return [*(key for home in homes for key in vars(home) if key[0] != "_"), *_renames[old]]
    is_submodule = "__path__" in vars(module) and importlib.util.find_spec(f"{old}.{name}")
    new_name = _renames[old].get(name, name)
    if not name.startswith("_") and not is_submodule:
        for home in (home for home in homes if new_name in vars(home)):
            if _STILL_OFFERED.get(old) != name:
                _warn(f"{old}.{name}", f"{home.__name__}.{new_name}")
            return getattr(home, new_name)
    raise AttributeError(f"module {old!r} has no attribute {name!r}")


def _warn(old: str, new: str) -> None:
    warnings.warn(f"{old} is deprecated. Use {new}.", DeprecationWarning, stacklevel=3)


class _Importer(MetaPathFinder, Loader):
    """Gives each module of the table its old names, and stands in for those that are gone."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _homes:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None or spec.origin is None:
            is_package = any(old.startswith(f"{name}.") for old in _homes)
            return ModuleSpec(name, self, is_package=is_package)
        spec.loader = _LoaderWithOldNames(name, spec.origin)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(_old_name, module)
        if module.__name__ not in _STILL_OFFERED:
            _warn(module.__name__, _homes[module.__name__][0])


class _LoaderWithOldNames(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        vars(module)["__getattr__"] = partial(_old_name, module)


sys.meta_path.insert(0, _Importer())
