"""The `ptrnet-fast` command's arguments."""

import argparse
import math
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, NoReturn

import ptrnet_fast as pf
from ptrnet_fast.cli import commands, solve, solve_arguments
from ptrnet_fast.evaluation.strategies import DEFAULT_STRATEGY, FIRST_SOLUTION_STRATEGIES
from ptrnet_fast.training.config import TrainConfig
from ptrnet_fast.training.distributions import DISTRIBUTIONS
from ptrnet_fast.training.recipes import RECIPES


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}\n")  # one line, without the usage


def _make_bounded_type(minimum: float, number_type: type = int) -> Callable[[str], Any]:
    """Return an argparse type that accepts finite numbers from `minimum`."""

    def parse_number(text: str) -> Any:
        if not minimum <= number_type(text) < math.inf:
            raise argparse.ArgumentTypeError(f"must be finite and at least {minimum}, got {text}")
        return number_type(text)

    parse_number.__name__ = number_type.__name__  # argparse prints it for invalid text
    return parse_number


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="ptrnet-fast", description=pf.__doc__)
    parser.add_argument("--version", action="version", version=pf.__version__)
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    for name, run, add_arguments, summary in (
        ("solve", solve.run_solve, solve_arguments.add_arguments, "find routes for a file"),
        ("train", commands.run_train, _add_train_arguments, "train a model, or resume a run"),
        ("evaluate", commands.run_evaluate, _add_evaluate_arguments, "score models' greedy tours"),
        ("generate", commands.run_generate, _add_generate_arguments, "write uniform instances"),
        ("info", commands.run_info, None, "show the build, the backends and the models"),
    ):
        subparser = subparsers.add_parser(name, help=summary)
        subparser.set_defaults(run=run)
        if add_arguments:
            add_arguments(subparser)
    return parser


def _add_train_arguments(train: argparse.ArgumentParser) -> None:
    train.add_argument("--out", type=Path, required=True, help="the run's directory")
    train.add_argument("--recipe", choices=RECIPES, help="named settings (with --init: fine-tune)")
    for setting in fields(TrainConfig):
        option = setting.metadata
        shows_default = not option["is_list"] and setting.default is not None
        train.add_argument(
            f"--{setting.name.replace('_', '-')}",
            type=option["type"],
            choices=option["choices"] or None,
            nargs="+" if option["is_list"] else None,
            default=argparse.SUPPRESS,
            help=option["help"] + (f" (default {setting.default})" if shows_default else ""),
        )
    train.add_argument("--compile", action="store_true", help="torch.compile the attention encoder")
    train.add_argument("--device", help="cpu, cuda or cuda:N (default: the GPU if there is one)")
    train.add_argument("--checkpoint-every", type=int, default=100, help="steps (default 100)")
    train.add_argument("--quiet", action="store_true", help="show no progress bar")


def _add_evaluate_arguments(evaluate: argparse.ArgumentParser) -> None:
    positive = _make_bounded_type(1)
    non_negative = _make_bounded_type(0)
    seconds = _make_bounded_type(0.001, float)
    add = evaluate.add_argument
    add("files", type=Path, nargs="*", metavar="FILE", help="instances with coordinates")
    add("--tours", type=Path, nargs="+", default=[], help="reference tours, a file for each FILE")
    add("--optima", type=Path, help="a file of lines such as 'berlin52 : 7542'")
    add("--device", default="cpu", help="cpu, cuda or cuda:N (default cpu)")
    add("--model", dest="models", nargs="+", default=["default"], help="bundled names or files")
    add("--sizes", type=positive, nargs="+", default=[], help="(default 20 100 200 if no FILE)")
    add("--distribution", choices=DISTRIBUTIONS, default="uniform", help="(default uniform)")
    add("--instances", type=positive, help="per set (default: 100,000 cities in all)")
    add("--seed", type=non_negative, default=0, help="of the instances (default 0)")
    add("--ortools-instances", type=non_negative, default=32, help="per set (default 32)")
    add("--ortools-limit", type=seconds, default=10, help="seconds (default 10)")
    add(
        "--ortools-strategy",
        choices=FIRST_SOLUTION_STRATEGIES,
        default=DEFAULT_STRATEGY,
        help=f"first-solution strategy (default {DEFAULT_STRATEGY})",
    )
    add("--cache", type=Path, default=Path("ortools-cache"), help="(default ./ortools-cache)")
    add("--figures", type=Path, metavar="DIRECTORY", help="draw gaps by size and example tours")
    add("--runs", type=Path, nargs="+", default=[], help="also draw these runs' validation curves")
    add("--json", action="store_true", help="print the result as JSON")


def _add_generate_arguments(generate: argparse.ArgumentParser) -> None:
    generate.add_argument("--out", type=Path, required=True, help="the [count, N, 2] .npy to write")
    generate.add_argument("--size", type=int, required=True, help="cities per instance")
    generate.add_argument("--count", type=int, required=True, help="instances")
    generate.add_argument("--seed", type=int, default=0, help="(default 0)")
    generate.add_argument("--force", action="store_true", help="replace an existing file")
