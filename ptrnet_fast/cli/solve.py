"""The `solve` command: read, solve, write and print."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import ptrnet_fast as pf
from ptrnet_fast.base import checks
from ptrnet_fast.cli import report
from ptrnet_fast.cli.flags import get_flag, translate_parameters
from ptrnet_fast.cli.solve_arguments import FLEET_OPTIONS, READER_OPTIONS, TOUR_OPTIONS
from ptrnet_fast.decoding.frozen import Model
from ptrnet_fast.io import drill, plot
from ptrnet_fast.io.files import check_route_path
from ptrnet_fast.io.fleet_options import apply_fleet_options
from ptrnet_fast.io.source import get_source
from ptrnet_fast.model.storage import BUNDLED
from ptrnet_fast.solving.tsp import INITIAL_TOURS

# From this time limit in seconds, the input summary is printed before the search, so that the
# user can interrupt a run on a misread file.
_EARLY_SUMMARY_TIME_LIMIT = 1.0


def run_solve(args: argparse.Namespace) -> None:
    try:
        if drill.is_drill_file(args.file):
            _solve_drill_file(args)
        else:
            _solve_problem_file(args)
    except ValueError as error:
        raise ValueError(translate_parameters(str(error))) from error


def _solve_problem_file(args: argparse.Namespace) -> None:
    _reject_inputs_as_outputs(args)
    has_fleet_options = bool(_get_given_options(args, FLEET_OPTIONS))
    problem = pf.read_instance(
        args.file,
        args.metric,
        depot=_get_depot(args) if has_fleet_options else None,
        vehicles=_get_vehicle_table(args),
        **{name: getattr(args, name) for name in READER_OPTIONS},
    )
    is_batch = isinstance(problem, list)
    instances = problem if isinstance(problem, list) else [problem]
    is_fleet = has_fleet_options or get_source(instances[0]).is_fleet
    _check_outputs(args, problem, is_fleet)
    if is_fleet:
        _reject_options(args, TOUR_OPTIONS, "a fleet")
        instances = [_apply_fleet_options(args, instance) for instance in instances]
        problem = instances if is_batch else instances[0]
    search = (_make_fleet_search if is_fleet else _make_tour_search)(args, problem)

    is_summary_early = (args.time_limit or 0) >= _EARLY_SUMMARY_TIME_LIMIT
    if is_summary_early:
        report.print_input_summary(args.file, instances, is_batch, is_fleet)
    result = search(problem, closed=not args.open, **_get_search_limits(args))
    if not is_summary_early:
        report.print_input_summary(args.file, instances, is_batch, is_fleet)

    # Files are written first, since a closed pipe aborts printing. Results are printed even if
    # writing fails.
    results = result if is_batch else [result]
    try:
        if args.output:
            pf.write_solution(args.output, problem, result)
        if args.plot:
            pf.plot_tour(problem, result, args.plot, greedy=args.plot_greedy)
    finally:
        report.print_results(instances, results, is_batch, args.json)
    if is_fleet:
        report.raise_if_unserved(instances, results)


def _solve_drill_file(args: argparse.Namespace) -> None:
    _reject_inputs_as_outputs(args)
    unsupported = (*READER_OPTIONS, *TOUR_OPTIONS, *FLEET_OPTIONS, "start", "initial")
    _reject_options(args, unsupported, "a drill file")
    if args.plot:
        plot.check_plot_path(args.plot)
    _reject_foreign_outputs(args, is_drill_file=True)
    drilling = pf.reorder_holes(
        args.file, args.output, metric=args.metric, **_get_search_limits(args)
    )
    try:
        if args.plot:
            plot.plot_drilling(drilling, args.file.stem, args.plot)
    finally:
        report.print_drilling(args.file, drilling, args.json)


def _get_search_limits(args: argparse.Namespace) -> dict[str, Any]:
    return {"time_limit": args.time_limit, "effort": args.effort, "seed": args.seed}


def _get_given_options(args: argparse.Namespace, names: tuple[str, ...]) -> list[str]:
    values = {name: getattr(args, name) for name in names}
    return [name for name, value in values.items() if value is not None and value is not False]


def _reject_options(args: argparse.Namespace, names: tuple[str, ...], subject: str) -> None:
    if given := _get_given_options(args, names):
        raise ValueError(f"{get_flag(given[0])} does not apply to {subject}")


def _get_depot(args: argparse.Namespace) -> Any:
    if args.depot is not None and args.start not in (None, args.depot):
        raise ValueError(f"--start {args.start} must equal --depot {args.depot} for a fleet")
    return args.start if args.depot is None else args.depot


def _get_vehicle_table(args: argparse.Namespace) -> str | None:
    return args.vehicles if isinstance(args.vehicles, str) else None


def _reject_inputs_as_outputs(args: argparse.Namespace) -> None:
    for output_path in filter(None, [args.output, args.plot]):
        for input_path in filter(None, [args.file, args.matrix, _get_vehicle_table(args)]):
            if (
                output_path.exists()
                and Path(input_path).exists()
                and output_path.samefile(input_path)
            ):
                raise ValueError(f"{output_path} is the input file; choose another name")


def _reject_foreign_outputs(args: argparse.Namespace, is_drill_file: bool = False) -> None:
    """Raise if an output path holds a file that this command did not write."""
    for path in filter(None, [args.output, args.plot]):
        if path.exists() and not args.force:
            from ptrnet_fast.io import overwrite

            if is_drill_file and path is args.output:
                is_replaceable = overwrite.is_drill_file_replaceable(path, args.file)
            else:
                is_replaceable = overwrite.is_replaceable(path)
            if not is_replaceable:
                raise FileExistsError(
                    f"{path} exists and is not output of this command; --force replaces it"
                )


def _check_outputs(
    args: argparse.Namespace, problem: pf.Instance | list[pf.Instance], is_fleet: bool
) -> None:
    """Raise before the search for an output that could not be written after it."""
    if args.output:
        check_route_path(args.output, problem, is_fleet)
    if args.plot:
        if isinstance(problem, list):
            raise ValueError(f"--plot needs one instance, but {args.file} is a batch")
        plot.check_drawable(problem, args.plot, args.plot_greedy)
    elif args.plot_greedy:
        raise ValueError("--plot-greedy needs --plot")
    _reject_foreign_outputs(args)


def _load_model(name: str | None) -> Model:
    """Pass a bundled model by name, since loading a file imports torch."""
    return name if name is None or name in BUNDLED else pf.freeze(pf.load_model(name))


def _read_initial(args: argparse.Namespace, problem: Any, reader: Callable[..., Any]) -> Any:
    if isinstance(problem, list) or not Path(args.initial).exists():
        raise ValueError(
            f"--initial takes {', '.join(INITIAL_TOURS)}, or the route file of one instance, "
            f"got {args.initial}"
        )
    return reader(args.initial, problem)


def _make_tour_search(args: argparse.Namespace, problem: Any) -> Callable[..., Any]:
    initial = args.initial or "auto"
    if initial not in INITIAL_TOURS:
        initial = _read_initial(args, problem, partial(pf.read_tour, whole=False))
    model = _load_model(args.model)
    return partial(pf.solve, model=model, start=args.start, end=args.end, initial=initial)


def _make_fleet_search(args: argparse.Namespace, problem: Any) -> Callable[..., Any]:
    has_schedule = Path(args.initial or "").suffix.lower() in (".csv", ".xlsx")
    arguments: dict[str, Any] = {"objective": args.objective or "distance"}
    if args.now is not None:
        from ptrnet_fast.io.times import parse_time

        if not has_schedule:
            raise ValueError(
                f"--now needs a plan's .csv or .xlsx file as --initial, got {args.initial}"
            )
        arguments["now"] = parse_time(args.now, get_source(problem), "--now")
    if args.initial not in (None, "auto"):
        reader = partial(pf.read_plan, now=arguments.get("now")) if has_schedule else pf.read_routes
        arguments["initial"] = _read_initial(args, problem, reader)
    return partial(pf.solve_vrp, **arguments)


def _apply_fleet_options(args: argparse.Namespace, instance: pf.Instance) -> pf.Instance:
    with checks.prefix_errors(args.file):
        return apply_fleet_options(
            instance,
            vehicle_count=None if _get_vehicle_table(args) else args.vehicles,
            capacities=args.capacity or (),
            max_duration=args.max_duration,
            depot=args.start if args.depot is None else None,
        )
