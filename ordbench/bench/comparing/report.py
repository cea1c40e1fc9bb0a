"""The report on a table of results that another tool wrote."""

from pathlib import Path

from pandas import DataFrame

from ordbench.bench.comparing.from_table import read_results
from ordbench.bench.comparing.options import CompareOptions
from ordbench.bench.results.report import Report, overridden
from ordbench.bench.store.outputs import save_report_in
from ordbench.errors import InputError
from ordbench.files import user_path
from ordbench.reports.analysis.analysis import analyse
from ordbench.reports.render import render
from ordbench.reports.settings import ReportSettings


def report_of_table(table: str | Path | DataFrame, options: CompareOptions) -> Report:
    overridden(ReportSettings(), {"pairs": options.pairs})  # This refuses an unknown value.
    if isinstance(table, str | Path):
        table = user_path(table)
    elif not isinstance(table, DataFrame):
        raise InputError(f"compare takes a path or a DataFrame, not a {type(table).__name__}.")
    analysis = analyse(read_results(table, options))
    source = table if isinstance(table, Path) else "the DataFrame"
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
    if isinstance(table, Path) and table.resolve() in {(out / n).resolve() for n in built.files}:
        raise InputError(f"the report would overwrite {table}. Give another folder to --out.")
    save_report_in(out, built.files, options.overwrite)
    return Report(built, str(out))
