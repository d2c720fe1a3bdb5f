"""Draws rung's ratio to llama.cpp in every cell, and its speed against the memory budget."""

from pathlib import Path
from statistics import median

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bench.report import target_of
from bench.results import Cell, Results

SUITES_AGAINST_PEER = ("speed", "eight", "start", "depth", "avx2", "experts", "large")
MET_COLOUR, MISSED_COLOUR = "#2b6cb0", "#dd8a2e"
INCHES_A_ROW = 0.21


def draw(results: Results, file: Path) -> bool:
    """Returns False, and writes nothing, if no cell compares rung with llama.cpp."""
    # A row is a heading or a bar.
    rows: list[str | Cell] = []
    for title, cells in results.by_title().items():
        if cells[0].suite in SUITES_AGAINST_PEER:
            rows += [title, *cells]
    if not rows:
        return False

    figure = Figure(figsize=(8, 1.5 + INCHES_A_ROW * len(rows)), layout="constrained")
    axes = figure.subplots()
    for position, row in enumerate(rows):
        if isinstance(row, Cell):
            target = target_of(row)
            is_met = target.is_met(row.ratio, results.share(row))
            axes.barh(
                position, row.ratio, height=0.7, color=MET_COLOUR if is_met else MISSED_COLOUR
            )
            axes.vlines(target.each, position - 0.45, position + 0.45, color="black")
            end = (max(row.ratio, target.each), position)
            text = f"{row.ratio:.2f}x"
            axes.annotate(text, end, (4, 0), textcoords="offset points", va="center", fontsize=8)

    names = [row.model if isinstance(row, Cell) else row for row in rows]
    axes.set_yticks(range(len(rows)), names, fontsize=8)
    for label, row in zip(axes.get_yticklabels(), rows, strict=True):
        label.set_fontweight("normal" if isinstance(row, Cell) else "bold")
    axes.set_ylim(len(rows) - 0.3, -0.7)
    axes.margins(x=0.1)
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.axvline(1, color="grey", linestyle=":")
    axes.set_xlabel("rung's speed, as a multiple of llama.cpp's at its best setting")
    figure.suptitle(results.hardware, fontsize=10)
    legend = [
        Line2D([], [], color=MET_COLOUR, linewidth=6, label="target met"),
        Line2D([], [], color=MISSED_COLOUR, linewidth=6, label="target missed"),
        Line2D([], [], color="black", marker="|", markersize=10, linestyle="", label="target"),
        Line2D([], [], color="grey", linestyle=":", label="llama.cpp"),
    ]
    figure.legend(handles=legend, loc="outside lower center", ncols=4, frameon=False, fontsize=8)
    save(figure, file)
    return True


def draw_budgets(results: Results, file: Path) -> bool:
    """Returns False, and writes nothing, if speed against the budget was not measured."""
    points = sorted(results.budgets, key=lambda point: point.budget_bytes)
    if not points:
        return False
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    budgets = [point.budget_bytes >> 20 for point in points]
    warm, cold = [median(p.warm) for p in points], [median(p.cold) for p in points]
    axes.plot(budgets, warm, "o-", color=MET_COLOUR, label="warm: learned from another text")
    axes.plot(budgets, cold, "s--", color=MISSED_COLOUR, label="cold: nothing learned")
    on_disk = points[0].file_bytes / 2**20
    axes.axvline(on_disk, color="grey", linestyle=":", label=f"the file on disk, {on_disk:.0f} MiB")
    ticks = [f"{p.budget_bytes >> 20}\n({p.peak_rss_bytes / 2**20:.0f})" for p in points]
    axes.set_xticks(budgets, ticks)
    axes.set_xlabel("--memory, and the peak RAM that was used, in MiB")
    axes.set_ylabel("decode, tokens a second")
    axes.set_ylim(0, 1.1 * max(warm + cold))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", fontsize=8)
    figure.suptitle(f"{points[0].model}\n{results.hardware}", fontsize=10)
    save(figure, file)
    return True


def save(figure: Figure, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    # Text stays text, and the same results give the same bytes, so the file suits version control.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "rung"}):
        figure.savefig(file, metadata={"Date": None})
