"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import atexit
import gc
import io
import logging
import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from topicspot.cli import (
    bench,
    call,
    daemon,
    demo,
    distil,
    evaluate,
    hmm,
    index,
    listen,
    phones,
    scan,
    search,
    strength,
    train,
)
from topicspot.cli.terminal import complain, log_handler
from topicspot.errors import TopicspotError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    demo.demo,
    daemon.run,
    daemon.check,
    listen.listen,
    call.call,
    scan.scan,
    phones.phones,
    train.train,
    evaluate.evaluate,
    index.index,
    search.search,
    strength.strength,
    bench.bench,
    distil.distil,
    hmm.train_hmm,
    listen.keys,
):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"topicspot {version('topicspot')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Tell what telephone calls are about, while they are going on."""


def main() -> None:
    # Our matrices are small: a pool of BLAS threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing Numba makes many objects that stay, and the collector would keep visiting them.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the locale cannot show
    logging.basicConfig(handlers=[log_handler()])
    for package in ("topicspot", "topicspot_plugins"):
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        app(prog_name="topicspot")
    except TopicspotError as error:
        for line in str(error).splitlines():
            complain(f"error: {line}")
        sys.exit(2)
