"""The command line. Each command lives in its own module, which is imported only when it runs."""

from __future__ import annotations

import importlib
import io
import sys
import warnings
from typing import Any

import click

NOT_VALID = 3  # the exit code; click's own are 1 for bad input and 2 for bad options
COMMANDS = {
    "demo": "Run the whole chain on a simulated neutrino telescope.",
    "count": "The curve for one observed count.",
    "analyze": "The curve from files of scores or of features.",
    "init": "Write a commented analysis file from your event files.",
    "workspace": "The curve of a pyhf workspace, HEPData archive or Combine datacard.",
    "inspect": "List what a workspace, archive or datacard holds.",
    "scan": "Limits at every signal point of a search.",
    "study": "Expected results, from pseudo-experiments.",
    "combine": "Multiply the saved curves of independent experiments.",
    "plot": "Draw saved curves.",
}


class _Commands(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        for stream in (sys.stdout, sys.stderr):  # a pipe on Windows has an encoding without ≥ or σ
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors=stream.errors)
        return super().main(*arguments, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return importlib.import_module(f"mixinfer.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
            try:
                super().invoke(ctx)
            except BrokenPipeError:
                raise
            except (ValueError, OSError) as error:
                raise click.ClickException(str(error)) from None
        if not ctx.meta.get("valid", True):
            ctx.exit(NOT_VALID)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="mixinfer")
def main() -> None:
    """The marginal likelihood of a rare signal, from classifier scores."""
