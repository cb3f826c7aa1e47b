"""The commands other than `solve`. Each makes one library call and prints its result."""

import argparse
import json
import os
from dataclasses import asdict, fields

import ptrnet_fast as pf


def run_train(args: argparse.Namespace) -> None:
    names = [setting.name for setting in fields(pf.TrainConfig)]
    settings = {name: value for name, value in vars(args).items() if name in names}
    recipe = args.recipe or ("fine-tune" if "init" in settings else None)
    pf.train(
        args.out,
        pf.TrainConfig.recipe(recipe, **settings) if recipe else pf.TrainConfig(**settings),
        compile=args.compile,
        device=args.device,
        checkpoint_every=args.checkpoint_every,
        progress_bar=not args.quiet,
    )
    if os.environ.get("RANK", "0") == "0":  # print once under torchrun
        print(args.out / "model.safetensors")


def run_evaluate(args: argparse.Namespace) -> None:
    from ptrnet_fast.evaluation import run  # loads torch
    from ptrnet_fast.evaluation.scores import format_table

    options = {
        name: value for name, value in vars(args).items() if name not in ("command", "run", "json")
    }
    scores = run.evaluate(**options)
    print(json.dumps([asdict(score) for score in scores]) if args.json else format_table(scores))


def run_generate(args: argparse.Namespace) -> None:
    if args.out.exists() and not args.force:
        raise FileExistsError(f"{args.out} exists; --force replaces it")
    pf.generate(args.out, args.count, args.size, args.seed)
    print(args.out)


def run_info(args: argparse.Namespace) -> None:
    from ptrnet_fast.cli.info import describe_installation  # loads torch

    for label, text in describe_installation().items():
        print(f"{label + ':':19} {text}")
