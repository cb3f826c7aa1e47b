"""The results of the latency benchmark, as a table and as a plot."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Row:
    """One implementation on one batch shape. Times are for a whole batch."""

    cities: int
    batch: int
    name: str
    device: str
    threads: int
    median_ms: float
    p99_ms: float | None
    first_call_ms: float | None
    samples: int
    gap_percent: float | None
    length: float | None
    instances: int
    """The number of instances over which `gap_percent` and `length` are averaged."""

    progress: list[tuple[float, float]] = field(default_factory=list)
    """The (milliseconds, gap in per cent) of an anytime search while it runs."""

    @property
    def tours_per_second(self) -> float:
        return 1000 * self.batch / self.median_ms


def compute_speedups(rows: list[Row]) -> list[dict[str, float]]:
    """Return each row's speedup over eager PyTorch, and greedy_decode's speedup over the row."""
    median_ms = {row.name: row.median_ms for row in rows}
    return [
        {
            "vs_eager": median_ms["eager PyTorch"] / row.median_ms,
            "our_lead": row.median_ms / median_ms["greedy_decode"],
        }
        for row in rows
    ]


def _format_number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 999.5 else f"{value:#.3g}".rstrip(".")


def print_table(rows: list[Row]) -> None:
    headings = ["gap %", "median ms", "p99 ms", "first ms", "samples", "tours/s", "threads"]
    headings += ["length", "instances", "vs eager", "our lead"]
    format_line = ("  {:<40}" + "".join(f"{{:>{len(text) + 2}}}" for text in headings)).format
    print(f"\nN = {rows[0].cities}, batch = {rows[0].batch}")
    print(format_line("", *headings))
    for row, speedups in zip(rows, compute_speedups(rows), strict=True):
        line = format_line(
            row.name,
            "-" if row.gap_percent is None else f"{row.gap_percent:z.2f}",
            *map(_format_number, (row.median_ms, row.p99_ms, row.first_call_ms)),
            row.samples,
            _format_number(row.tours_per_second),
            row.threads if row.device == "cpu" else "GPU",
            "-" if row.length is None else f"{row.length:.3f}",
            row.instances,
            *(f"{_format_number(speedup)}x" for speedup in speedups.values()),
        )
        print(line, flush=True)


def plot_gap_against_time(rows: list[Row], title: str, path: Path) -> None:
    """Plot one panel per size and batch, with a point per call and a line per anytime search."""
    from matplotlib.figure import Figure

    rows = [row for row in rows if row.progress or (row.gap_percent is not None and row.p99_ms)]
    sizes = sorted({row.cities for row in rows})
    batches = sorted({row.batch for row in rows})
    names = list(dict.fromkeys(row.name for row in rows))
    figure_size = max(7.5, 3.7 * len(sizes)), 1 + 2.9 * len(batches)
    figure = Figure(figsize=figure_size, layout="constrained")
    figure.suptitle(title, fontsize=10)
    panels = figure.subplots(len(batches), len(sizes), squeeze=False)
    handles = {}
    for row in rows:
        axes = panels[batches.index(row.batch), sizes.index(row.cities)]
        index = names.index(row.name)
        if row.progress:
            [handles[row.name]] = axes.plot(*zip(*row.progress, strict=True), color=f"C{index}")
        else:
            style = {"color": f"C{index}", "marker": "osD^vPX*"[index % 8], "clip_on": False}
            [handles[row.name]] = axes.plot(row.median_ms, row.gap_percent, ls="", **style)
        axes.set_title(f"{row.cities} cities, batch of {row.batch}", fontsize=10)
    for axes in panels.flat:
        axes.set_xscale("log")
        axes.set_yscale("symlog", linthresh=0.1, linscale=0.4)
        axes.set_ylim(0, 2 * axes.dataLim.y1 + 0.1)
        axes.xaxis.set_major_formatter("{x:,g}")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.tick_params(which="minor", labelbottom=False)
        axes.grid(alpha=0.3)
    for axes in panels[-1]:
        axes.set_xlabel("median ms per call")
    for axes in panels[:, 0]:
        axes.set_ylabel("mean gap, %")
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=3, fontsize=9)
    figure.savefig(path, dpi=110)
