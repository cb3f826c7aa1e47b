"""Gap and latency of greedy_decode, best_decode and solve_batch, beside PyTorch and OR-Tools.

Run it on an idle machine. docs/benchmarks.md explains the columns.
"""

import argparse
import json
import math
import statistics
import sys
from dataclasses import asdict, replace

import decoders
import numpy as np
import report
import timing
import torch
from arguments import parse_duration, parse_output_path, parse_positive_int
from report import Row
from torch import Tensor

import ptrnet_fast as pf
from ptrnet_fast.backends.cpu import ISA
from ptrnet_fast.model.agreement import LOGIT_TOLERANCE, compute_max_logit_gap
from ptrnet_fast.model.storage import BUNDLED

REPLAYED_INSTANCE_COUNT = 8
TIMED_INSTANCE_COUNT = 1024


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    count = {"type": parse_positive_int}
    add("--sizes", **count, nargs="+", default=[20, 100], help="cities per instance")
    add("--batches", **count, nargs="+", default=[1, 64], help="instances per call")
    peers = [*decoders.PEERS, "all"]
    add("--peers", nargs="+", choices=peers, default=["ortools"], help="besides eager PyTorch")
    add("--model", choices=BUNDLED, default="default", help="a bundled model")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    add("--device", choices=sorted({"cpu", device}), default=device, help="of the tensors")
    add("--threads", **count, default=torch.get_num_threads(), help="the maximum CPU threads")
    add("--seconds", type=parse_duration, default=0.2, help="timing budget per row")
    add("--gap-instances", **count, default=64, help="per size, for the gap and length")
    add("--ortools-limit", type=parse_duration, default=0.25, help="seconds per instance")
    add("--ortools-instances", **count, default=4, help="per size and first-solution strategy")
    add("--seed", type=int, default=2, help="of the uniform instances")
    add("--json", type=parse_output_path, metavar="FILE", help="write the rows and the setup")
    add("--plot", type=parse_output_path, metavar="FILE", help="plot gap against time")
    return parser.parse_args()


def select_available_peers(args: argparse.Namespace) -> list[str]:
    peers = []
    for peer in decoders.PEERS:
        if peer == "eager" or {peer, "all"} & set(args.peers):
            if reason := decoders.get_unavailable_reason(peer, args.device):
                print(f"{peer} is unavailable: {reason}")
            else:
                peers.append(peer)
    return peers


def measure_tours(name: str, instances: Tensor, tours: Tensor) -> np.ndarray:
    """Return the float64 tour lengths. Exits unless every tour is a permutation."""
    if not (tours.sort(1).values == torch.arange(tours.shape[1])).all():
        sys.exit(f"{name} returned a tour that is not a permutation")
    return pf.tour_length(instances.double(), tours).numpy()


def compute_gap_percent(lengths: np.ndarray, reference_lengths: np.ndarray) -> float:
    """Return the mean gap over the first `len(lengths)` instances."""
    return 100 * float(np.mean(lengths / reference_lengths[: len(lengths)] - 1))


def verify_implementation(
    implementation: timing.Implementation, batches: list[Tensor], instance_count: int
) -> np.ndarray:
    """Return the lengths of its first tours. Exits if a greedy decoder disagrees with its model."""
    batches = batches[: math.ceil(instance_count / len(batches[0]))]
    torch.set_num_threads(implementation.thread_count)
    results = [implementation.call(batch.to(implementation.device)).cpu() for batch in batches]
    tours = torch.cat(results)[:instance_count]
    instances = torch.cat(batches)[:instance_count]
    lengths = measure_tours(implementation.name, instances, tours)
    if implementation.greedy_model is not None:
        replayed = instances[:REPLAYED_INSTANCE_COUNT], tours[:REPLAYED_INSTANCE_COUNT]
        logit_gap = compute_max_logit_gap(pf.load_model(implementation.greedy_model), *replayed)
        if not logit_gap <= LOGIT_TOLERANCE:
            sys.exit(f"{implementation.name} chose a city {logit_gap:.2g} below the best logit")
    return lengths


class SizeBenchmark:
    """The instances of one size, their reference lengths, and the rows measured on them."""

    def __init__(self, args: argparse.Namespace, city_count: int) -> None:
        self.args = args
        self.city_count = city_count
        scored_count = max(args.gap_instances, args.ortools_instances)
        # The last batch is dropped if it is incomplete.
        count = max(TIMED_INSTANCE_COUNT, scored_count + max(args.batches))
        generator = torch.Generator().manual_seed(args.seed)
        self.instances = torch.rand(count, city_count, 2, generator=generator)
        solutions = pf.solve(self.instances[:scored_count])
        self.reference_lengths = np.array([solution.length for solution in solutions])
        self._eager_lengths: np.ndarray | None = None

    def time_implementations(self, peers: list[str], batch_size: int) -> list[Row]:
        args = self.args
        batches = list(self.instances.split(batch_size)[: len(self.instances) // batch_size])
        implementations = decoders.make_public_calls(args.model, args.device, args.threads)
        for implementation in implementations:
            implementation.first_call_seconds = decoders.time_first_call(implementation, batches[0])
        for peer in peers:
            variants = decoders.make_peer_variants(
                peer, args.model, batches[0], args.device, args.threads
            )
            implementations.append(timing.select_fastest(variants, batches, args.seconds / 10))
        tour_lengths = [
            self._measure_lengths(implementation, batches) for implementation in implementations
        ]
        timing.time_interleaved(implementations, batches, args.seconds)
        return [
            Row(
                cities=self.city_count,
                batch=batch_size,
                name=implementation.name,
                device=implementation.device,
                threads=implementation.thread_count,
                median_ms=1000 * implementation.median,
                p99_ms=1000 * implementation.p99,
                first_call_ms=1000 * implementation.first_call_seconds,
                samples=len(implementation.seconds),
                gap_percent=compute_gap_percent(lengths, self.reference_lengths),
                length=lengths.mean(),
                instances=len(lengths),
            )
            for implementation, lengths in zip(implementations, tour_lengths, strict=True)
        ]

    def _measure_lengths(
        self, implementation: timing.Implementation, batches: list[Tensor]
    ) -> np.ndarray:
        count = self.args.gap_instances
        if implementation.name != "eager PyTorch":
            return verify_implementation(implementation, batches, count)
        # Eager PyTorch is slow on small batches and accepts any shape, so one call serves all.
        if self._eager_lengths is None:
            single_batch = [self.instances[:count]]
            self._eager_lengths = verify_implementation(implementation, single_batch, count)
        return self._eager_lengths

    def run_ortools(self) -> list[Row]:
        """Return rows for one instance: at the time limit, and on matching greedy_decode's tour."""
        from ptrnet_fast.evaluation.guided_search import FIRST_SOLUTION_STRATEGIES

        return [row for name in FIRST_SOLUTION_STRATEGIES for row in self._run_strategy(name)]

    def _run_strategy(self, strategy: str) -> list[Row]:
        from ptrnet_fast.evaluation.guided_search import run_guided_search

        time_limit = self.args.ortools_limit
        instances = self.instances[: self.args.ortools_instances]
        run_guided_search(instances[0].numpy(), time_limit / 50, strategy)  # warm-up
        results = [run_guided_search(points.numpy(), time_limit, strategy) for points in instances]

        def make_row(name: str, seconds: list[float], lengths: np.ndarray | None) -> Row:
            is_solved = lengths is not None
            return Row(
                cities=self.city_count,
                batch=1,
                name=f"OR-Tools {strategy}, {name}",
                device="cpu",
                threads=1,
                median_ms=1000 * statistics.median(seconds),
                p99_ms=None,
                first_call_ms=None,
                samples=len(results),
                gap_percent=compute_gap_percent(lengths, self.reference_lengths)
                if is_solved
                else None,
                length=lengths.mean() if is_solved else None,
                instances=len(results),
            )

        seconds = [result.seconds for result in results]
        if any(result.tour is None for result in results):
            return [make_row(f"{time_limit:g} s", seconds, None)]
        lengths = measure_tours("OR-Tools", instances, torch.tensor([r.tour for r in results]))
        progress = self._compute_progress([result.trace for result in results], max(seconds))
        rows = [replace(make_row(f"{time_limit:g} s", seconds, lengths), progress=progress)]

        greedy_tours = pf.greedy_decode(instances, self.args.model)
        greedy_lengths = measure_tours("greedy_decode", instances, greedy_tours)
        match_seconds = [
            result.find_seconds_to_reach(length) or math.inf
            for result, length in zip(results, greedy_lengths, strict=True)
        ]
        print(
            f"N = {self.city_count}: OR-Tools from {strategy} matched greedy_decode's tour on "
            f"{len(results) - match_seconds.count(math.inf)} of {len(results)} instances"
        )
        if statistics.median(match_seconds) < math.inf:
            rows.append(make_row("to match", match_seconds, greedy_lengths))
        return rows

    def _compute_progress(
        self, traces: list[list[tuple[float, float]]], end_seconds: float
    ) -> list[tuple[float, float]]:
        """Return (milliseconds, mean gap) from the time at which every search has a tour."""
        progress = []
        for seconds in np.geomspace(max(trace[0][0] for trace in traces), end_seconds, 30):
            lengths = [
                min((length for found, length in trace if found <= seconds), default=trace[0][1])
                for trace in traces
            ]
            gap = compute_gap_percent(np.array(lengths), self.reference_lengths)
            progress.append((1000 * seconds, gap))
        return progress


def scale_to_batch(row: Row, batch_size: int, thread_count: int) -> Row:
    """Extrapolate a single-instance row to a batch that is spread perfectly over the threads."""
    factor = math.ceil(batch_size / thread_count)
    return replace(
        row,
        batch=batch_size,
        threads=min(batch_size, thread_count),
        median_ms=row.median_ms * factor,
        progress=[(ms * factor, gap) for ms, gap in row.progress],
    )


def main() -> None:
    args = parse_arguments()
    torch.set_num_threads(args.threads)
    hardware = f"{timing.get_processor_name()} ({ISA}, {args.threads} threads)"
    if args.device == "cuda":
        hardware = f"{torch.cuda.get_device_name()}, {hardware}"
    title = f"{args.model} model on {hardware}, torch {torch.__version__}"
    print(title)
    print("Gaps are to the tours of solve with default settings, on uniform instances.")
    peers = select_available_peers(args)
    network_peers = [peer for peer in peers if peer != "ortools"]
    if "ortools" in peers:
        print("OR-Tools' batch times are extrapolated from single instances, one per thread.")

    rows = []
    records = []
    for city_count in args.sizes:
        print()
        benchmark = SizeBenchmark(args, city_count)
        ortools_rows = benchmark.run_ortools() if "ortools" in peers else []
        for batch_size in args.batches:
            table = benchmark.time_implementations(network_peers, batch_size)
            table += [scale_to_batch(row, batch_size, args.threads) for row in ortools_rows]
            report.print_table(table)
            rows += table
            for row, speedups in zip(table, report.compute_speedups(table), strict=True):
                records.append(asdict(row) | {"tours_per_second": row.tours_per_second} | speedups)
            if args.json:  # after every table, so that an interrupted run keeps its results
                setup = {"hardware": hardware, "torch": torch.__version__, "arguments": vars(args)}
                text = json.dumps(setup | {"rows": records}, indent=1, default=str)
                args.json.write_text(text + "\n")
    if args.plot:
        report.plot_gap_against_time(rows, title, args.plot)


if __name__ == "__main__":
    main()
