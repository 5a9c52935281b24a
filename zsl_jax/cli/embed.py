"""`zsl embed`: photographs to features, and sentences to class descriptions."""

from pathlib import Path
from typing import Annotated

import typer

from zsl_jax.cli.console import progress_bar
from zsl_jax.cli.flags import Overwrite

app = typer.Typer(
    help="Turn images into features, or texts into class descriptions.", no_args_is_help=True
)


@app.command()
def images(
    folder: Annotated[Path, typer.Argument(help="Has a subfolder of images for each class.")],
    out: Annotated[Path, typer.Option(metavar="FILE.npz", help="The features to write.")],
    unlabelled: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Images with no class, for the transductive methods."),
    ] = None,
    model: Annotated[
        str,
        typer.Option(
            metavar="NAME|FILE", help="A timm ResNet on huggingface.co, or its safetensors file."
        ),
    ] = "timm/resnet50.a1_in1k",
    overwrite: Overwrite = False,
) -> None:
    """Encode folders of images with a pretrained ResNet."""
    from zsl_jax.encoders import embed_images

    with progress_bar() as report:
        result = embed_images(
            folder, out, unlabelled=unlabelled, model=model, overwrite=overwrite, progress=report
        )
    count, width = result.features.shape
    typer.echo(
        f"Wrote {out}. Images: {count}, classes: {len(set(result.labels) - {''})}, "
        f"unlabelled: {result.labels.count('')}, features: {width}."
    )


@app.command()
def text(
    file: Annotated[Path, typer.Argument(help="A table with the columns class and text.")],
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="The descriptions to write.")],
    class_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column of class names.")
    ] = None,
    text_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column of texts.")
    ] = None,
    model: Annotated[
        str,
        typer.Option(
            metavar="NAME|DIR", help="An ONNX sentence encoder on huggingface.co, or its folder."
        ),
    ] = "Xenova/all-MiniLM-L6-v2",
    overwrite: Overwrite = False,
) -> None:
    """Encode a text about each class with a pretrained sentence encoder."""
    from zsl_jax.encoders import embed_text

    with progress_bar() as report:
        result = embed_text(
            file,
            out,
            class_column=class_column,
            text_column=text_column,
            model=model,
            overwrite=overwrite,
            progress=report,
        )
    count, width = result.descriptions.shape
    typer.echo(f"Wrote {out}. Classes: {count}, numbers for each: {width}.")
