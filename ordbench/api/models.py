"""The commands that export a model and grade images with it."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from ordbench.api.parameters import (
    DEFAULT_STORE,
    PRINTING,
    Observed,
    OverwriteFile,
    StoredSweep,
    StorePath,
)
from ordbench.arguments import Location, command
from ordbench.bench.export.options import ExportOptions
from ordbench.data.options import Bits, Page
from ordbench.errors import count, some

if TYPE_CHECKING:
    from pandas import DataFrame

    from ordbench.bench.export.card import Card


@command
def export(
    sweep: StoredSweep,
    out: Annotated[Location, "A new folder for the model."],
    store: StorePath = DEFAULT_STORE,
    *,
    options: ExportOptions,
    observer: Observed = PRINTING,
) -> "Card":
    """Save the method chosen on validation as a model that stands alone."""
    from ordbench.bench.export.saving import export_model
    from ordbench.bench.planning.lookup import find_plan, names_all_plugins
    from ordbench.bench.results.from_store import gather
    from ordbench.bench.store import Store
    from ordbench.files import user_path

    opened = Store(store)
    plan = find_plan(sweep, opened, observer.warn)
    needs_code = any("backbone" in placed.trial.plugins for placed in plan.placed())
    if needs_code and names_all_plugins(sweep, plan, opened):
        options = replace(options, trust_code=True)
    card = export_model(gather(plan, opened), plan, opened, user_path(out), options, observer)
    observer.note(card.summary(out))
    return card


@command
def predict(
    model: Annotated[Location, "A folder that `export` wrote."],
    images: Annotated[Any, "Image files, or folders of them."],
    *,
    out: Annotated[Location | None, "The CSV file to write."] = None,
    overwrite: OverwriteFile = False,
    device: Annotated[str, "Where the model runs, such as cuda."] = "cpu",
    skip_bad: Annotated[bool, "Leave out the images that cannot be read."] = False,
    bits: Annotated[
        Bits, "The depth that 16-bit files really use. By default that of the training images."
    ] = None,
    page: Annotated[
        Page, "The page to read of a stack, from 1. By default that of the training images."
    ] = None,
    trust_code: Annotated[bool, "Allow the model's plug-ins to run."] = False,
    observer: Observed = PRINTING,
) -> "DataFrame":
    """Grade images, giving one row per image with its rank, rank interval and probabilities."""
    from ordbench.bench.export.grading import load_model
    from ordbench.bench.store.outputs import check_file, save_file
    from ordbench.files import user_path
    from ordbench.reports.csv_files import as_csv

    if out is not None:
        check_file(user_path(out), "--out", overwrite)
    on_bad = (lambda problem: observer.warn(f"Left out: {problem}.")) if skip_bad else None
    frame = load_model(model, device, trust_code).predict(images, on_bad, observer.warn, bits, page)
    if unfamiliar := frame.image[frame.unfamiliar.astype(bool)].tolist():
        observer.warn(
            f"Warning: do not rely on the grades of {count(len(unfamiliar), 'image')} unlike the "
            f"training images: {some(unfamiliar)}. See the column unfamiliar."
        )
    if out is not None:
        rows = [[*frame.columns], *frame.itertuples(index=False)]
        save_file(user_path(out), "--out", overwrite, as_csv(rows))
    return frame
