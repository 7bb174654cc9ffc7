"""mixinfer init."""

from pathlib import Path

import click

from mixinfer.analysis.template import commented_file
from mixinfer.cli.options import NEW_FILE, say
from mixinfer.cli.scores import SIMULATED, EventFiles, file_options
from mixinfer.support.saving import refuse_overwrite, whole_file


@click.command()
@click.argument("path", type=NEW_FILE, default="analysis.toml")
@click.option("--observed", metavar="FILE", multiple=True, help="The observed events.")
@file_options
@click.option("--overwrite", is_flag=True, help="Replace the file if it exists.")
def command(path: Path, observed: tuple[str, ...], files: EventFiles, overwrite: bool) -> None:
    """Write a commented analysis file (PATH, by default analysis.toml) from the columns of your files.

    Example: mixinfer init --signal s.root --background b.root --observed data.root
    """
    if path.suffix.lower() != ".toml":
        raise click.UsageError(f"The file to write must end in .toml, unlike {path}. Events go after --signal.")
    refuse_overwrite(path, overwrite)
    tables = {name: files.table(name) for name in SIMULATED}
    if observed:
        tables["observed"] = files.table("observed", observed)
    text, questions = commented_file(tables, files.score, files.selection, path.parent)
    with whole_file(path, overwrite=overwrite) as scratch:
        scratch.write_text(text, encoding="utf-8")
    say("\n".join([f"Wrote {path}. Read it through, then run: mixinfer analyze {path}", *questions]))
