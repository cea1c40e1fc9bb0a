"""The commands, in the order of `--help`. Their flags and help come from `ordbench.api`."""

import json
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import ordbench
from ordbench import api
from ordbench.cli import showing
from ordbench.cli.flags import flags_of
from ordbench.cli.showing import TerminalObserver, following_a_sweep
from ordbench.cli.terminal import say
from ordbench.errors import InputError, StepError, count

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

_IMPORT_PANELS = {"exclude": "Images", "labels": "Labels", "group_col": "Splits"}
_COMPARE_PANELS = {
    "logits": "Predictions",
    "truth": "Arrays",
    "method_col": "Columns, if their names are unusual",
}
AsJson = Annotated[bool, typer.Option("--json", help="Print everything as one JSON object.")]


@app.callback(invoke_without_command=True)
def _before_any_command(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Which ordinal head is better on these images, and how sure can we be?"""
    if version:
        print(f"ordbench {ordbench.__version__}")
        raise typer.Exit


@app.command()
@flags_of(api.demo)
def demo(**flags: Any) -> None:
    with following_a_sweep() as observer:
        api.demo(**flags, observer=observer)


@app.command()
@flags_of(api.init, without=("test_only", "like"), panels=_IMPORT_PANELS)
def init(**flags: Any) -> None:
    showing.show_preview(api.init(**flags, observer=TerminalObserver()))
    say(f"\nRead the file, and then: {shlex.join(['ordbench', 'run', flags['out']])}")


@app.command()
@flags_of(api.shard, panels=_IMPORT_PANELS)
def shard(**flags: Any) -> None:
    api.shard(**flags, observer=TerminalObserver())


@app.command()
@flags_of(api.inspect)
def inspect(as_json: AsJson = False, **flags: Any) -> None:
    dataset = api.inspect(**flags, observer=TerminalObserver())
    if as_json:
        described = dataset.manifest.model_dump(exclude={"index", "shards"})
        print(json.dumps(described | described["folds"][flags["fold"]]))
    else:
        showing.show_dataset(dataset, flags["fold"], flags["sheet"])


@app.command()
@flags_of(api.plan)
def plan(**flags: Any) -> None:
    showing.show_preview(api.plan(**flags))


@app.command()
@flags_of(api.run)
def run(**flags: Any) -> None:
    # A progress bar would draw over a debugger's prompt.
    with following_a_sweep(with_bar=not flags["in_process"]) as observer:
        api.run(**flags, observer=observer)


@app.command()
@flags_of(api.submit, without=("in_process", "cores"))
def submit(**flags: Any) -> None:
    api.submit(**flags, observer=TerminalObserver())
    for command in (["status"], ["logs", "--follow"], ["stop"]):
        say(f"  {shlex.join(['ordbench', *command, flags['sweep'], '--store', flags['store']])}")


@app.command()
@flags_of(api.status)
def status(as_json: AsJson = False, **flags: Any) -> None:
    found = api.status(**flags)
    if as_json:
        print(json.dumps(asdict(found), indent=1))
    else:
        showing.show_status(found)


@app.command()
@flags_of(api.logs)
def logs(**flags: Any) -> None:
    for text in api.logs(**flags):
        print(text, end="", flush=True)


@app.command()
@flags_of(api.stop)
def stop(**flags: Any) -> None:
    say(api.stop(**flags))


@app.command()
@flags_of(api.report)
def report(**flags: Any) -> None:
    showing.show_report(api.report(**flags))


@app.command()
@flags_of(api.evaluate, panels={"out": "The report"})
def evaluate(**flags: Any) -> None:
    showing.show_report(api.evaluate(**flags, observer=TerminalObserver()))


@app.command()
@flags_of(api.compare, panels=_COMPARE_PANELS)
def compare(table: list[str], *, out: str, **flags: Any) -> None:
    showing.show_report(api.compare(table, out=out, **flags))


@app.command()
@flags_of(api.export)
def export(**flags: Any) -> None:
    api.export(**flags, observer=TerminalObserver())


@app.command()
@flags_of(api.predict)
def predict(images: list[str], *, out: str, **flags: Any) -> None:
    grades = api.predict(images=images, out=out, **flags, observer=TerminalObserver())
    say(f"Graded {count(len(grades), 'image')}: {out}")


@app.command()
@flags_of(api.ui)
def ui(**flags: Any) -> None:
    api.ui(**flags, observer=TerminalObserver())


@app.command()
@flags_of(api.clean)
def clean(**flags: Any) -> None:
    showing.show_unused(api.clean(**flags), flags["dry_run"])


@app.command()
@flags_of(api.check)
def check(options: list[str] | None = None, **flags: Any) -> None:
    findings = api.check(options=dict(map(_key_and_value, options or [])), **flags)
    for found in findings:
        say(f"FAIL  {found.rule}: {found.problem}" if found.problem else f"ok    {found.rule}")
    if failed := sum(found.problem is not None for found in findings):
        raise StepError(f"{flags['name']} failed {failed} of {len(findings)} checks.")
    say(f"{flags['name']} passed all {len(findings)} checks.")


@app.command("list")
@flags_of(api.components)
def list_components(kind: str) -> None:
    descriptions = api.components(kind)
    width = max(map(len, descriptions))
    for name, description in descriptions.items():
        say(f"{name:{width}}  {description}")


benchmark = typer.Typer(no_args_is_help=True, help="Work with the public benchmark.")
app.add_typer(benchmark, name="benchmark")


@benchmark.command()
@flags_of(api.benchmark_prepare)
def prepare(**flags: Any) -> None:
    api.benchmark_prepare(**flags, observer=TerminalObserver())


@benchmark.command("plan")
@flags_of(api.benchmark_plan)
def benchmark_plan(**flags: Any) -> None:
    for preview in api.benchmark_plan(**flags):
        showing.show_preview(preview)


@benchmark.command("run")
@flags_of(api.benchmark_run)
def benchmark_run(**flags: Any) -> None:
    with following_a_sweep(with_bar=not flags["in_process"], with_report=False) as observer:
        entry = api.benchmark_run(**flags, observer=observer)
    showing.show_leaderboard(entry.leaderboard)
    say(f"Report: {entry.report.folder}/report.html")


@benchmark.command()
@flags_of(api.benchmark_table)
def table(**flags: Any) -> None:
    showing.show_leaderboard(api.benchmark_table(**flags))


@app.command(hidden=True)
def job(file: Path) -> None:
    """Run a submitted job on the cluster's head."""
    from ordbench.bench.cluster.submission import run_job

    with following_a_sweep() as observer:
        run_job(file, observer)


def commands() -> dict[str, Any]:
    """List the parsers of the commands that users see, by names such as `benchmark prepare`."""
    top: Any = typer.main.get_command(app)
    found: dict[str, Any] = {}
    for name, command in top.commands.items():
        inner = getattr(command, "commands", {"": command})
        found |= {f"{name} {word}".strip(): each for word, each in inner.items()}
    return {name: command for name, command in found.items() if not command.hidden}


def _key_and_value(text: str) -> tuple[str, Any]:
    from ordbench.bench.planning.yaml_file import plain_value

    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"expected an option as key=value, not {text!r}.")
    return key, plain_value(value)
