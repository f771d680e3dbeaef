"""The `retina-lab` command. Each command imports what it needs: not all of them need torch."""

import typer

from training.cli import evaluate, measure, saliency, selective_eating, table, train, validate

cli = typer.Typer(
    help="Train, evaluate and validate model bundles.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
cli.command()(train.train)
cli.command()(evaluate.evaluate)
cli.command()(validate.validate)
cli.command()(table.table)
cli.command()(selective_eating.selective_eating)
cli.command()(saliency.saliency)
cli.command()(measure.measure)


@cli.callback()
def _group() -> None: ...


def main() -> None:
    cli()
