"""The `ocsvm` command, and the one place where a failure becomes a message and an exit status."""

import atexit
import errno
import gc
import inspect
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Annotated, Any, NoReturn

import typer

from ocsvm_cli.cli import (
    config_commands,
    explain,
    model_commands,
    run,
    run_commands,
    score,
    terminal,
    watch,
)
from ocsvm_cli.errors import FitError, InputError
from ocsvm_cli.version import __version__

GC_THRESHOLD = 500_000


def _bind_sweep(summary: str, **fixed: Any) -> Callable[..., None]:
    """Return the command `sweep` without the options in `fixed`."""

    def run_command(**options: Any) -> None:
        run.run_sweep(**options, **fixed)

    parameters = inspect.signature(run.run_sweep).parameters
    signature = inspect.Signature([parameters[name] for name in parameters if name not in fixed])
    run_command.__signature__ = signature  # type: ignore[attr-defined]
    run_command.__doc__ = summary
    return run_command


app = typer.Typer(
    name="ocsvm",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
COMMANDS: dict[str, Callable[..., None]] = {
    "run": _bind_sweep(
        "Fit, score, sweep what the config declares, and write a report.", param=[], values=None
    ),
    "sweep": run.run_sweep,
    "sweep-nu": _bind_sweep("The same as sweep --param nu.", param=["nu"]),
    "sweep-gamma": _bind_sweep("The same as sweep --param gamma.", param=["gamma"]),
    "benchmark": run.compare_detectors,
    "fit": model_commands.fit_model,
    "score": score.score_data,
    "watch": watch.watch_source,
    "accept": watch.accept_state,
    "report": run_commands.redraw_report,
    "explain": explain.explain_row,
    "check": run_commands.check_directory,
    "compare": run_commands.compare_directories,
    "inspect": model_commands.inspect_model,
    "export": model_commands.export_model,
    "init": config_commands.write_initial_config,
    "schema": config_commands.print_schema,
}
for name, command in COMMANDS.items():
    app.command(name)(command)


def _print_version(requested: bool) -> None:
    if requested:
        typer.echo(f"ocsvm {__version__}")
        raise typer.Exit


@app.callback()
def parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Find abnormal rows and days with an exact, certified One-Class SVM.

    Start with `ocsvm run data.csv`, or `ocsvm run valley` for a bundled study.
    """


def main() -> None:
    # Imports create many long-lived objects. Scanning them, also at exit, frees nothing.
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)
    try:
        with _buffer_standard_output():
            app()
    except BrokenPipeError:
        sys.exit(1)
    except InputError as error:
        _exit_with_error(str(error), 2)
    except FitError as error:
        _exit_with_error(str(error), 1)
    except OSError as error:
        _exit_with_error(_describe_os_error(error), 2)
    except MemoryError:
        _exit_with_error("There is not enough memory. Use fewer rows or columns.", 1)
    except (KeyboardInterrupt, Exception) as error:
        # Native libraries wrap an interrupt in errors of their own.
        if "KeyboardInterrupt" not in "".join(traceback.format_exception(error)):
            raise
        sys.exit(128 + signal.SIGINT)


@contextmanager
def _buffer_standard_output() -> Iterator[None]:
    """A buffered stream raises on a short write, where `python -u` would drop the rest."""
    encoding = sys.stdout.encoding  # a redirected stream's may have no Greek letters
    with (
        open(
            sys.stdout.fileno(), "w", encoding=encoding, errors="backslashreplace", closefd=False
        ) as stream,
        redirect_stdout(stream),
    ):
        yield


def _describe_os_error(error: OSError) -> str:
    if error.filename:
        return f"{error.filename}: {error.strerror}."
    is_write_error = error.errno in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
    return f"Cannot write the output: {error.strerror}." if is_write_error else str(error)


def _exit_with_error(message: str, status: int) -> NoReturn:
    terminal.print_message(f"Error: {message}", color="red")
    sys.exit(status)
