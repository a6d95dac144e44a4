"""The command line's grammar, and the one place where errors become messages."""

import argparse
import io
import os
import sys
from dataclasses import fields

from lstm_toolkit.cli import commands
from lstm_toolkit.cli.jobs import require_file
from lstm_toolkit.data.terminal import printable
from lstm_toolkit.errors import InputError, suggestion
from lstm_toolkit.paths import expand_path
from lstm_toolkit.tasks.language.settings import Sampling
from lstm_toolkit.tuning.space import SweepSettings


def _parser() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = argparse.ArgumentParser("lstm-toolkit", description="Train, score and ship LSTMs.")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)

    def command(name: str, subject: str | None) -> argparse.ArgumentParser:
        function = getattr(commands, name)
        sub = subparsers.add_parser(name, help=function.__doc__, description=function.__doc__)
        sub.set_defaults(command=function)
        if subject == "recipe":
            sub.add_argument("recipe", metavar="RECIPE", help="a task's name, or a YAML file")
            sub.add_argument(
                "--data", type=expand_path, metavar="FILE", help="your data, in place of the example"
            )
            sub.add_argument(
                "--test", type=expand_path, metavar="FILE", help="score on this, not on held-out rows"
            )
            sub.add_argument(
                "--out", type=expand_path, metavar="RUN", help="the run's folder (models/RECIPE)"
            )
        elif subject == "run":
            sub.add_argument("run", type=expand_path, metavar="RUN", help="the folder that `train` wrote")
        if subject:
            sub.add_argument(
                "settings", nargs="*", metavar="key=value", help="`lstm-toolkit tasks TASK` lists them"
            )
        return sub

    command("train", "recipe").add_argument(
        "--from", type=expand_path, dest="earlier", metavar="RUN", help="go on training this run's model"
    )
    tune = command("tune", "recipe")
    _add_options(tune, SweepSettings)
    tune.add_argument("--join", metavar="HOST:PORT", help="work for the chief of this same sweep")
    command("evaluate", "run").add_argument(
        "--data", type=expand_path, metavar="FILE", help="without it, the stored scores"
    )
    predict = command("predict", "run")
    explain = command("explain", "run")
    for sub in (predict, explain):
        sub.add_argument("--data", type=expand_path, metavar="FILE")
        sub.add_argument(
            "--future", type=expand_path, metavar="FILE", help="a forecast's known-future columns"
        )
    predict.add_argument(
        "--out",
        type=expand_path,
        metavar="FILE",
        help="a table in the format of its extension; for frames, a directory",
    )
    explain.add_argument(
        "--out", type=expand_path, metavar="FILE", help="a table, or a page if it ends in .html"
    )
    explain.add_argument("--first", type=int, metavar="N", help="explain only the first N predictions")
    explain.add_argument("--top", type=int, metavar="N", help="list only each one's N largest attributions")
    explain.add_argument("--label", metavar="CLASS", help="the class to explain (the likeliest)")
    explain.add_argument("--step", type=int, metavar="N", help="the step ahead to explain (their mean)")
    backtest = command("backtest", "run")
    backtest.add_argument(
        "--data", type=expand_path, metavar="FILE", help="without it, training's own held-out part"
    )
    backtest.add_argument("--windows", type=int, metavar="N", help="origins in each series")
    backtest.add_argument("--stride", type=int, metavar="N", help="steps between origins (the horizon)")
    backtest.add_argument("--refit", action="store_true", help="train again before each origin")
    backtest.add_argument("--by", choices=["point", "series", "step"], help="write this table")
    backtest.add_argument("--out", type=expand_path, metavar="FILE", help="where to write it (by point)")
    detect = command("detect", "run")
    detect.add_argument("--data", type=expand_path, metavar="FILE", help="without it, the stored history")
    detect.add_argument(
        "--out", type=expand_path, metavar="FILE", help="a table in the format of its extension"
    )
    detect.add_argument(
        "--false-alarm-rate", type=float, default=0.001, metavar="P", help="of ordinary values (0.001)"
    )
    for sub in (predict, backtest, detect):
        sub.add_argument(
            "--plot", type=expand_path, metavar="FILE", help="draw the result: .png, .svg or .pdf"
        )
    generate = command("generate", "run")
    generate.add_argument("--prompt", default="", metavar="TEXT", help="the text to go on from")
    generate.add_argument("--count", type=int, default=1, metavar="N", help="texts to write (1)")
    _add_options(generate, Sampling)
    export = command("export", "run")
    export.add_argument("--format", default="saved_model", help="saved_model, onnx or litert")
    export.add_argument("--quantize", action="store_true", help="store LiteRT's weights in 8 bits")
    export.add_argument(
        "--data", type=expand_path, metavar="FILE", help="measure on this what --quantize costs"
    )
    export.add_argument("--out", type=expand_path, metavar="PATH", help="by default inside the run")
    command("tasks", None).add_argument("task", nargs="?", metavar="TASK", help="list this task's settings")
    return parser, subparsers.choices


def _add_options(parser: argparse.ArgumentParser, kind: type) -> None:
    for declared in fields(kind):
        about = declared.metadata["about"] + ("" if declared.default is None else f" ({declared.default})")
        parser.add_argument(f"--{declared.name.replace('_', '-')}", default=argparse.SUPPRESS, help=about)


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    parser, subparsers = _parser()
    if isinstance(sys.stdout, io.TextIOWrapper):  # A CSV is UTF-8 whatever the locale.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    try:
        if not arguments or arguments[0].startswith("-"):
            parser.parse_args(arguments or ["--help"])
        if arguments[0] not in subparsers:
            hint = suggestion(arguments[0], subparsers)
            raise InputError(
                f"There is no command {arguments[0]!r}.{hint} The commands are {', '.join(subparsers)}."
            )
        options = vars(subparsers[arguments[0]].parse_intermixed_args(arguments[1:]))
        for file in filter(None, map(options.get, ("data", "test", "future"))):
            require_file(file)
        options.pop("command")(**options)
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError, MemoryError) as error:
        print(f"Error: {printable(str(error)) or 'out of memory.'}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("Stopped. Earlier runs are untouched.", file=sys.stderr)
        return 130
    return 0
