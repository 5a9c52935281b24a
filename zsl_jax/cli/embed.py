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
        list[str] | None,
        typer.Option(
            metavar="NAME|PATH",
            help="A SigLIP, CLIP, DINOv2, ViT or timm ResNet on huggingface.co, or its local copy. "
            "Repeat it for several side by side.",
            show_default="timm/resnet50.a1_in1k",
        ),
    ] = None,
    whole_frame: Annotated[
        bool, typer.Option("--whole-frame", help="Squeeze each image to a square; crop nothing.")
    ] = False,
    like: Annotated[
        Path | None, typer.Option(metavar="RUN", help="Use this run's encoder and preprocessing.")
    ] = None,
    weights: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="With --like: a copy of that encoder."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Encode folders of images with a pretrained network."""
    import zsl_jax

    with progress_bar() as report:
        result = zsl_jax.embed_images(
            folder,
            out,
            unlabelled=unlabelled,
            model=model,
            whole_frame=whole_frame,
            like=zsl_jax.load_model(like) if like else None,
            weights=weights,
            overwrite=overwrite,
            progress=report,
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
    charset: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of a file that is not Unicode: cp1251.")
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME|DIR",
            help="A sentence model on huggingface.co, or its folder. Repeat it for several.",
            show_default="by the texts' language",
        ),
    ] = None,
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
            charset=charset,
            model=model,
            overwrite=overwrite,
            progress=report,
        )
    count, width = result.descriptions.shape
    typer.echo(f"Wrote {out}. Classes: {count}, numbers for each: {width}.")
