"""mixinfer inspect."""

import json
from pathlib import Path
from typing import Any

import click

from mixinfer.cli.model_files import MODEL_FILE, ModelFile, model_file_options
from mixinfer.files.inspection import as_text, contents, open_archive
from mixinfer.models.published import PublishedModel


@click.command()
@click.argument("file", type=MODEL_FILE)
@model_file_options
@click.option("--json", "as_json", is_flag=True, help="Print it as JSON, with the yields of every bin.")
def command(file: Path, source: ModelFile, as_json: bool) -> None:
    """The channels, samples, yields, parameters and patches of the workspace, archive or datacard in FILE.

    Example: mixinfer inspect likelihoods.tar.gz --region RegionA
    """
    model: PublishedModel | None
    held: dict[str, Any]
    if source.is_card(file):
        model, held = source.open(file)[0], {}
    else:
        model, held = open_archive(file, patch=source.patch, **source.of_workspace)
        model = model and model.with_priors(dict(source.priors))
    held = (contents(model) if model else {}) | held
    click.echo(json.dumps(held, indent=1) if as_json else as_text(held))
