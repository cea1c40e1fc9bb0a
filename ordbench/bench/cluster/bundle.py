"""What a job takes along: the package, the sweep file and its plug-ins, and nothing else."""

import base64
from pathlib import Path

from ordbench.bench.planning.planner import Planner
from ordbench.bench.planning.resolving import ResolvedPaths
from ordbench.bench.planning.sweep import Sweep
from ordbench.bench.planning.yaml_file import Document
from ordbench.bench.resources.run_options import RunOptions
from ordbench.files import Record
from ordbench.plugins import Sources
from ordbench.versions import copy_package

FILE = "bundle.json"


class Bundle(Record):
    job: str
    name: str
    path: str
    """The sweep file's path on the submitting machine, for messages and for the plan's origin."""
    sweep: str
    """The sweep file's bytes, in Base64."""
    resolved: ResolvedPaths
    sources: dict[str, Sources]
    """The plug-ins' sources, by the keys of `resolved.plugins`."""
    store: str
    options: RunOptions

    @classmethod
    def of(cls, job: str, planner: Planner, store: str, options: RunOptions) -> "Bundle":
        document = planner.sweep.document
        return cls(
            job=job,
            name=planner.plan.name,
            path=str(document.path.absolute()),
            sweep=base64.b64encode(document.source).decode(),
            resolved=planner.resolved,
            sources={key: plugin.sources() for key, plugin in planner.resolved.plugins.items()},
            store=store,
            options=options,
        )

    def pack(self, folder: Path) -> None:
        copy_package(folder)
        (folder / FILE).write_bytes(self.to_bytes())

    def planner(self) -> Planner:
        plugins = {
            key: plugin.on_this_node(self.sources[key])
            for key, plugin in self.resolved.plugins.items()
        }
        document = Document.parse(Path(self.path), base64.b64decode(self.sweep))
        resolved = self.resolved.model_copy(update={"plugins": plugins})
        return Planner(Sweep.parse(document), resolved=resolved)
