"""The report on the tables or arrays that another tool wrote."""

from ordbench.bench.comparing.arrays.reading import read_arrays
from ordbench.bench.comparing.from_table import read_results
from ordbench.bench.comparing.options import CompareOptions
from ordbench.bench.comparing.sources import sources_of
from ordbench.bench.results.report import Report, overridden
from ordbench.bench.store.outputs import save_report_in
from ordbench.errors import InputError, some
from ordbench.files import user_path
from ordbench.reports.analysis.analysis import analyse
from ordbench.reports.render import render
from ordbench.reports.results import Results
from ordbench.reports.settings import ReportSettings


def read(given: object, options: CompareOptions) -> Results:
    """Read tables, or else arrays."""
    sources = sources_of(given)
    if all(source.is_table for source in sources):
        return read_results(given, options)
    if any(source.is_table for source in sources):
        raise InputError(
            "a table names its images, and an array has only their order, so the two cannot be "
            "matched. Give every method as a table, or every method as arrays."
        )
    return read_arrays(sources, options)


def report_of_given(given: object, options: CompareOptions) -> Report:
    overridden(ReportSettings(), {"pairs": options.pairs})  # This refuses an unknown value.
    analysis = analyse(read(given, options))
    paths = [source.path for source in sources_of(given) if source.path]
    source = some(paths) or "the DataFrame"
    for analysed in analysis.tasks:
        if empty := next((grid.empty for grid in analysed.grids if grid.empty), None):
            place = f"{source}, task {analysed.name}" if analysis.tasks[1:] else source
            raise InputError(
                f"{place}: {empty}. An ANOVA needs every combination of --factors: add those "
                "runs, or drop a level."
            )
    built = render(analysis, options.figures is not False)
    if options.out is None:
        return Report(built, None)
    out = user_path(options.out)
    written = {(out / name).resolve() for name in built.files}
    for path in (path for path in paths if path.resolve() in written):
        raise InputError(f"the report would overwrite {path}. Give another folder to --out.")
    save_report_in(out, built.files, options.overwrite)
    return Report(built, str(out))
