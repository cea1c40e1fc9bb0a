"""The `ordbench` command. Each command imports what it needs, so that `--help` is instant."""

import atexit
import gc
import io
import signal
import sys

import typer

from ordbench.cli import components, data, jobs, models, reports, sweeps
from ordbench.cli.terminal import complain
from ordbench.errors import InputError, StepError
from ordbench.process import collect_less_often

app = typer.Typer(
    help="Which ordinal head is better on these images, and how sure can we be?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    sweeps.demo,
    data.shard,
    data.inspect,
    sweeps.plan,
    sweeps.run,
    jobs.submit,
    jobs.status,
    jobs.logs,
    jobs.stop,
    *reports.COMMANDS,
    models.export,
    models.predict,
    sweeps.ui,
    sweeps.clean,
    components.check,
):
    app.command()(command)
app.command(hidden=True)(jobs.job)
app.command("list")(components.list_components)


def main() -> None:
    """Exit with 0 when done, 1 if a trial or step failed, 2 for bad input, 130 if interrupted."""
    collect_less_often()
    atexit.register(gc.freeze)  # Or Python spends seconds collecting what is about to go anyway.
    # Being told to end cleans up just as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A terminal without ± must not end a sweep.
    try:
        match sys.argv[1:]:
            case ["list", kind] if kind.isalpha():  # Typer's parser would double the time.
                components.list_components(kind)
                sys.exit(0)
            case _:
                app(prog_name="ordbench")
    except InputError as error:
        complain(f"Error: {error}")
        sys.exit(2)
    except StepError as error:
        complain(f"Error: {error}")
        sys.exit(1)
    except OSError as error:
        if error.filename is None and error.errno is None:
            raise
        complain(f"Error: {error.filename or 'input or output'}: {error.strerror}.")
        wrong_path = PermissionError | FileNotFoundError | FileExistsError | NotADirectoryError
        sys.exit(2 if isinstance(error, wrong_path | IsADirectoryError) else 1)
