"""The command line. Each module here that defines `command` adds one subcommand.

The modules import the library inside their functions, which keeps `--help` instant.
"""

import atexit
import gc
import io
import pkgutil
import shlex
import signal
import sys
from functools import partial
from importlib import import_module
from typing import Any

import click

from wineclass import __version__
from wineclass.core.exceptions import InputError, Option

# The options whose flag is not named after their parameter or, for a column role, their value.
_FLAGS = {
    ("random_state", None): "--seed",
    ("roles", "error"): "--error-column",
    ("roles", "ignored"): "--ignore",
    ("error_columns", None): "--error-feature or --error-unit",
}


def format_flag(command: click.Command, option: Option) -> str | None:
    """Return `option` as it is typed after `command`, or None if `command` has no such flag."""
    name, value = option
    if name == "roles":
        flag, value = _FLAGS.get((name, str(value)), f"--{value}"), None
    else:
        flag = _FLAGS.get((name, None), f"--{name.replace('_', '-')}")
    for parameter in command.params:
        if isinstance(parameter, click.Option) and flag.split()[0] in parameter.opts:
            if parameter.is_flag:
                return next(iter(parameter.secondary_opts), None) if value is False else flag
            text = str(value).replace("\t", r"\t")
            quoted = "','" if text == "," else shlex.quote(text)  # an operator in PowerShell
            return flag if value is None else f"{flag} {quoted}"
    return None


class ErrorReportingGroup(click.Group):
    """Reports an InputError, an OSError or an interrupt in one line. Bugs keep their traceback."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        # On Windows, redirected output would use a code page that lacks names such as "δ13C".
        for stream in sys.stdout, sys.stderr:
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        return super().main(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click exits silently when the reader of standard output has closed it
        except InputError as error:
            command = self.commands.get(ctx.invoked_subcommand or "", self)
            message = error.format_message(partial(format_flag, command))
            raise click.ClickException(message) from error
        except OSError as error:
            raise click.ClickException(str(error)) from error
        except Exception as error:
            # An extension module that is interrupted while it loads raises ImportError instead.
            if ctx.meta.get("interrupted"):
                raise click.Abort from error
            raise


@click.group(cls=ErrorReportingGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
@click.pass_context
def main(ctx: click.Context) -> None:
    """Which class does a measured sample belong to, and how sure can one be?"""

    def raise_interrupt(*_: object) -> None:
        ctx.meta["interrupted"] = True
        raise KeyboardInterrupt

    # SIGTERM unwinds like SIGINT, which removes partial output. The servers replace both handlers.
    for signal_number in signal.SIGINT, signal.SIGTERM:
        signal.signal(signal_number, raise_interrupt)
    # Imports allocate millions of long-lived objects, which each collection would traverse.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


for module_info in pkgutil.iter_modules(__path__):
    if command := getattr(import_module(f"{__name__}.{module_info.name}"), "command", None):
        main.add_command(command)
