"""The commands that take a model out of the store, and grade images with it."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ordbench.cli.options import DEFAULT_STORE, StoredSweep, StoreLocation, sweep_name
from ordbench.cli.terminal import complain, say
from ordbench.errors import InputError, count


def export(
    sweep: StoredSweep,
    out: Annotated[Path, Argument(help="A new folder")],
    store: StoreLocation = DEFAULT_STORE,
    task: Annotated[str | None, Option(help="Needed if there are several")] = None,
    method: Annotated[str | None, Option(help="By default the best on validation")] = None,
    seed: Annotated[int | None, Option(help="By default the best on validation")] = None,
    ensemble: Annotated[bool, Option("--ensemble", help="All seeds together")] = False,
    fold: Annotated[int | None, Option(help="Needed if there are several")] = None,
    coverage: Annotated[
        float | None, Option(help="Of the rank intervals; by default the report's")
    ] = None,
) -> None:
    """Save the method chosen on validation as a model that stands alone."""
    from ordbench.bench.export.choosing import Wish
    from ordbench.bench.export.saving import export_model
    from ordbench.bench.store import Store
    from ordbench.reports.wording import number

    if coverage is not None and not 0 < coverage < 1:
        raise InputError(f"--coverage lies between 0 and 1 (got {coverage}).")
    plan = (opened := Store(store)).plan(sweep_name(sweep, opened))
    wish = Wish(task, method, fold, seed, ensemble)
    card = export_model(plan, opened, out, wish, coverage or plan.report.coverage)
    seeds = [str(member.trial.seed) for member in card.members]
    score = number(float("nan") if (own := card.val[plan.metric]) is None else own)
    say(
        f"Exported {card.method} on {card.task} to {out}: seed{'s' * bool(seeds[1:])} "
        f"{', '.join(seeds)}, with a validation {plan.metric} of {score}."
    )
    if card.conformal_threshold is None:
        say(f"Validation is too small for {card.coverage:.0%} coverage: intervals hold every rank.")


def predict(
    model: Annotated[Path, Argument(help="A folder that `export` wrote")],
    images: Annotated[list[Path], Argument(help="Image files, or folders of them")],
    out: Annotated[Path, Option(help="The CSV file to write")],
    device: Annotated[str, Option(help="Such as cuda")] = "cpu",
    skip_bad: Annotated[bool, Option("--skip-bad", help="Leave out unreadable images")] = False,
    trust_code: Annotated[bool, Option("--trust-code", help="Run the model's plug-ins")] = False,
) -> None:
    """Grade images: a row each, with its rank, rank interval and probabilities."""
    from ordbench.bench.export.grading import load_model
    from ordbench.data.listing import is_image
    from ordbench.files import write_atomically
    from ordbench.reports.csv_files import as_csv

    is_the_models = out.resolve().parent == model.resolve() and out.suffix != ".csv"
    if out.is_dir() or is_image(out.name) or is_the_models:
        raise InputError(f"--out {out}: give the name of a CSV file.")
    on_bad = (lambda problem: complain(f"Left out: {problem}.")) if skip_bad else None
    frame = load_model(model, device, trust_code).predict(images, on_bad)
    rows = [list(frame.columns), *frame.itertuples(index=False)]
    write_atomically(out, as_csv(rows).encode())
    say(f"Graded {count(len(frame), 'image')}: {out}")
