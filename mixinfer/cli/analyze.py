"""mixinfer analyze."""

from typing import Any

import click

from mixinfer.analysis.models import LABELS
from mixinfer.cli.options import PRIOR_HELP, Output, integration_options, output_options, prior_options
from mixinfer.cli.scores import EventFiles, ModelChoice, score_options


@click.command(epilog=PRIOR_HELP)
@score_options
@click.option("--observed", metavar="FILE", multiple=True, required=True, help="The observed events.")
@prior_options
@integration_options
@output_options
def command(
    files: EventFiles,
    choice: ModelChoice,
    observed: tuple[str, ...],
    b: Any,
    efficiency: Any,
    output: Output,
    **options: Any,
) -> None:
    """The marginal likelihood of the signal, from files of classifier scores.

    Example: mixinfer analyze --signal s.csv --background b.csv --observed data.csv --b 9960+-300
    """
    kinds, samples, scores = choice.kinds, files.samples(), files.observed(observed)
    curves = {
        kind: choice.build(*samples, kind, b=b, efficiency=efficiency).marginal_likelihood(scores, **options)
        for kind in kinds
    }
    if len(curves) == 1:
        output.emit(curves[kinds[0]])
        return
    figures = {kind: curve.to_dict(output.level, output.prior) for kind, curve in curves.items()}
    texts = [f"{LABELS[kind]}: {curve.summary(output.level, output.prior)}" for kind, curve in curves.items()]
    output.show(figures["bins"] | {"curves": figures}, "\n\n".join(texts))
    output.write(curves["bins"], {LABELS[kind]: curve for kind, curve in curves.items()})
