"""The commands and their options. Nothing heavy is imported, so that help is instant."""

from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction
from collections.abc import Callable
from typing import NoReturn

SOURCE_HELP = "a folder, table, archive, quoted pattern, bucket or torchvision data set's name"
CLUSTER_HELP = "a cluster's id or name"
METHOD_NAMES = "scan, kmeans, spice, cc, pica, dccm, dec or dcn"
ENCODER_NAMES = "simclr, swav, sela, deepcluster, or scratch for the method to train"
AddCommand = Callable[..., ArgumentParser]


class OneLineParser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"covey: {message}. See `{self.prog} --help`.\n")


def parser() -> ArgumentParser:
    root = OneLineParser(
        prog="covey", description="Sort unlabelled images into groups, and keep them sorted."
    )
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(module: str, name: str, text: str, *, named: bool = True) -> ArgumentParser:
        # An option that is left out must not override the stored setting with a default.
        command = commands.add_parser(name, help=text, description=text, argument_default=SUPPRESS)
        command.set_defaults(module=module)
        if named:
            command.add_argument("name", metavar="NAME", help="the collection")
        return command

    _running(add)
    _comparing(add)
    _teaching(add)
    _correcting(add)
    _searching(add)
    _auditing(add)
    _exporting(add)
    _keeping(add)
    return root


def _running(add: AddCommand) -> None:
    demo = add("running", "demo", "run the whole chain on 1,797 digits, offline", named=False)
    demo.add_argument("--out", metavar="FILE", help="write the assignments as .parquet or .csv")

    run = add("running", "run", "cluster a source and publish the result", named=False)
    run.add_argument("source", metavar="SOURCE", nargs="?", help=SOURCE_HELP)
    run.add_argument("--name", help="the collection (default: from the source's name)")
    run.add_argument("-k", dest="n_clusters", metavar="N|auto", help="clusters (default: auto)")
    run.add_argument(
        "--classes", metavar="A,B,C|FILE", help="sort into these, as lines or YAML; '' for none"
    )
    _encoder_options(run, f"a timm name, an encoder's folder, or one to train: {ENCODER_NAMES}")
    _method_options(run)
    run.add_argument("--labels", metavar="COLUMN|folders", help="true labels, for scoring only")
    run.add_argument(
        "--vocabulary", metavar="FILE", help="names to suggest, one a line; '' for the built-in"
    )
    run.add_argument("--seed", metavar="N", help="the same seed gives the same result")
    run.add_argument(
        "--retrain",
        action="store_true",
        help="train the encoder again, and cluster without preferring the published version",
    )
    run.add_argument(
        "--allow-shrink", action="store_true", help="confirm that most images were removed"
    )
    run.add_argument("--config", metavar="FILE", help="a YAML or JSON file with any settings")
    run.add_argument("--out", metavar="FILE", help="write the assignments as .parquet or .csv")

    embed = add("running", "embed", "write a vector for each image", named=False)
    embed.add_argument("source", metavar="SOURCE", help=SOURCE_HELP)
    embed.add_argument("--out", metavar="FILE", required=True, help="a .parquet file")
    _encoder_options(embed, "a timm name or an encoder's folder")

    assign = add("running", "assign", "place images with the published model; changes nothing")
    assign.add_argument("source", metavar="SOURCE", help=SOURCE_HELP)
    assign.add_argument("--out", metavar="FILE", required=True, help="a .parquet or .csv file")

    for command in (run, embed, assign):
        _cutout_options(command)
        for role, cells in {"image": "images", "path": "paths", "embedding": "vectors"}.items():
            text = f"a table's column of {cells}, if several could be"
            command.add_argument(f"--{role}-column", metavar="COLUMN", help=text)

    ui = add("serving", "ui", "serve the review page, Dagster and MLflow on loopback", named=False)
    for page, port in {"review": 8470, "dagster": 3000, "mlflow": 5000}.items():
        text = f"default: {port}, or the next that is free"
        ui.add_argument(f"--{page}-port", dest=page, type=int, metavar="N", help=text)


def _cutout_options(command: ArgumentParser) -> None:
    text = "take the boxes of a COCO file, a YOLO data file or folder, or a VOC folder"
    command.add_argument("--boxes", metavar="ANNOTATIONS", help=text)
    text = "take videos too, as a frame every so many seconds"
    command.add_argument("--frames-every", metavar="SECONDS", help=text)


def _encoder_options(command: ArgumentParser, kinds: str) -> None:
    command.add_argument("--encoder", metavar="E", help=f"{kinds} (default: DINOv2-S and SigLIP 2)")
    command.add_argument("--preset", metavar="fast|default|best", help="speed against accuracy")
    command.add_argument("--ray-address", metavar="HOST:PORT", help="a Ray cluster to work on")
    command.add_argument("--ray-gpus", metavar="N", help="of that cluster (default: 0, its CPUs)")


def _method_options(run: ArgumentParser) -> None:
    run.add_argument("--method", metavar="M", help=f"{METHOD_NAMES} (default: scan)")
    run.add_argument(
        "--train-on", metavar="embeddings|pixels", help="pixels trains the network, as papers do"
    )
    run.add_argument("--retraining", metavar="R", help="fixmatch (default), self-labelling or none")
    for flag, change in {"color": "changing color", "orientation": "mirroring"}.items():
        text = f"train without {change}, if that carries the meaning"
        run.add_argument(f"--keep-{flag}", action=BooleanOptionalAction, help=text)


def _comparing(add: AddCommand) -> None:
    compare = add("comparing", "compare", "try methods on the embeddings; publishes nothing")
    compare.add_argument("--methods", metavar="M", nargs="+", help=f"{METHOD_NAMES} (default: all)")
    compare.add_argument("-k", dest="n_clusters", metavar="N", help="default: as published")
    compare.add_argument("--seed", metavar="N", help="default: the collection's")
    compare.add_argument("--out", metavar="FILE", help="write the table as .parquet or .csv")
    compare.add_argument("--plot", metavar="FILE", help="draw the plot as .png, .svg or .pdf")


def _teaching(add: AddCommand) -> None:
    ask = add("teaching", "ask", "write the images whose answers would help most")
    ask.add_argument("-n", type=int, metavar="N", help="how many (default: 20, or 100 at random)")
    ask.add_argument("--random", action="store_true", help="a fair sample, to measure accuracy")
    ask.add_argument("--out", metavar="FILE", required=True, help="a .csv or .parquet file")

    answer = add("teaching", "answer", "take images' classes from a file; similar images follow")
    answer.add_argument("file", metavar="FILE", help="with the columns path and answer (or label)")

    accuracy = add("teaching", "accuracy", "estimate the accuracy from an answered fair sample")
    accuracy.add_argument("--out", metavar="FILE", help="write the table as .parquet or .csv")


def _correcting(add: AddCommand) -> None:
    rename = add("correcting", "rename", "give a cluster a name")
    rename.add_argument("cluster", metavar="CLUSTER", help=CLUSTER_HELP)
    rename.add_argument("text", metavar="TEXT", help="any text; empty removes the name")

    merge = add("correcting", "merge", "merge clusters into the first one given")
    merge.add_argument("clusters", metavar="CLUSTER", nargs="+", help=CLUSTER_HELP)

    split = add("correcting", "split", "divide a cluster in two")
    split.add_argument("cluster", metavar="CLUSTER", help=CLUSTER_HELP)

    move = add("correcting", "move", "move images to a cluster, and keep them there")
    move.add_argument("paths", metavar="PATH", nargs="+", help="as in the assignments, or a file")
    move.add_argument("--to", metavar="CLUSTER", required=True, help=CLUSTER_HELP)

    for name, text in {
        "exclude": "take images out of every cluster",
        "include": "bring excluded images back",
    }.items():
        add("correcting", name, text).add_argument("paths", metavar="PATH", nargs="+")

    add("correcting", "undo", "take back the latest correction")
    add("correcting", "redo", "bring back what the last undo took back")


def _searching(add: AddCommand) -> None:
    search = add("searching", "search", "find images by words or by an example, best first")
    search.add_argument("text", metavar="TEXT", nargs="?", help="what the images show")
    search.add_argument("--like", metavar="FILE", help="any image, or a path in the assignments")
    search.add_argument("-n", type=int, metavar="N", help="how many (default: 20)")
    search.add_argument("--out", metavar="FILE", help="write the results as .parquet or .csv")


def _auditing(add: AddCommand) -> None:
    audit = add("auditing", "audit", "find wrong labels, and leaks between splits; changes nothing")
    audit.add_argument("--out", metavar="FILE", required=True, help="a .parquet or .csv file")


def _exporting(add: AddCommand) -> None:
    export = add("exporting", "export", "write the result as a table or as folders of images")
    export.add_argument(
        "--out",
        metavar="FILE|DIR",
        required=True,
        help="a new .parquet or .csv file, or a new folder to hold a folder per cluster",
    )
    export.add_argument("--version", type=int, metavar="N", help="default: the published one")
    export.add_argument(
        "--min-confidence", type=float, metavar="C", help="only clustered images this sure, 0 to 1"
    )
    export.add_argument(
        "--no-duplicates",
        dest="duplicates",
        action="store_false",
        help="leave out exact and near copies",
    )
    export.add_argument(
        "--no-problems",
        dest="problems",
        action="store_false",
        help="leave out blurry, dark, overexposed, blank and tiny images",
    )
    export.add_argument(
        "--embeddings", action="store_true", help="add each image's vector and map coordinates"
    )
    export.add_argument("--links", action="store_true", help="symbolic links in place of copies")


def _keeping(add: AddCommand) -> None:
    add("keeping", "list", "show the collections", named=False)
    add("keeping", "history", "show the versions and what changed between them")

    explain = add("keeping", "explain", "show where an image's answer came from")
    explain.add_argument("path", metavar="PATH", help="as in the assignments, or a file")

    rollback = add("keeping", "rollback", "publish an earlier version again")
    rollback.add_argument("version", metavar="VERSION", type=int, help="from `covey history`")

    prune = add("keeping", "prune", "delete old versions and whatever only they needed")
    prune.add_argument("--keep", type=int, metavar="N", help="newest versions to keep (default: 3)")

    add("keeping", "delete", "remove a collection for good; its source is left alone")

    schedule = add("keeping", "schedule", "have the Dagster daemon re-cluster a collection")
    schedule.add_argument("cron", metavar="CRON|off", nargs="?", help="such as '0 3 * * *'")
    schedule.add_argument(
        "--watch", action=BooleanOptionalAction, help="place new images as they arrive"
    )
