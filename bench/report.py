"""Judges results against the targets, and writes them as a Markdown table."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import geometric_mean, median

from bench.models import SMOLLM2, TARGETED
from bench.results import TOKENS_A_SECOND, Cell, Results


@dataclass(frozen=True)
class Target:
    each: float
    mean: float | None = None
    # A cell that reaches this share of its limit has met the target whatever its ratio.
    or_share: float | None = None

    def is_met(self, ratio: float, share: float | None) -> bool:
        if self.or_share is not None and share is not None and share >= self.or_share:
            return True
        return ratio >= self.each

    def __str__(self) -> str:
        return f"{self.each:g}x" + (f" or {self.or_share:.0%}" if self.or_share else "")


TARGETS = {
    ("speed", "prefill"): Target(each=1.5, mean=2.2),
    ("speed", "decode"): Target(each=1.15, mean=1.3, or_share=0.9),
    ("depth", "prefill"): Target(each=2),
    ("depth", "decode"): Target(each=1.5),
    ("eight", "prefill"): Target(each=1.7),
}
MEANS = {"the four SmolLM2": SMOLLM2, "all five": TARGETED}

HEADINGS = ["Measure", "Model", "rung", "Baseline", "Baseline's setting", "Ratio", "Target"]
HEADINGS += ["Share of limit"]
ALIGNMENTS = ["---", "---", "--:", "--:", "---", "--:", "---", "--:"]


def target_of(cell: Cell) -> Target:
    """Where no more is asked, rung must be at least level."""
    return TARGETS.get((cell.suite, cell.measure), Target(each=1))


def verdict(target: object, is_met: bool) -> str:
    return f"{target}: {'met' if is_met else '**missed**'}"


def figure(samples: list[float], unit: str) -> str:
    value = median(samples)
    decimals = 0 if value >= 100 else 1 if value >= 10 else 2
    return f"{value:,.{decimals}f}" + ("" if unit == TOKENS_A_SECOND else f" {unit}")


def cell_row(results: Results, cell: Cell) -> list[str]:
    target, share = target_of(cell), results.share(cell)
    limit = "int8" if cell.limit == "int8_gops" else "memory"
    return [
        cell.title,
        cell.model,
        figure(cell.rung, cell.unit),
        figure(cell.baseline, cell.unit),
        cell.setting,
        f"{cell.ratio:.2f}x",
        verdict(target, target.is_met(cell.ratio, share)),
        "" if share is None else f"{share:.0%} of {limit}",
    ]


def mean_rows(cells: list[Cell]) -> Iterator[list[str]]:
    """A mean is given only when every one of its cells was measured."""
    target = target_of(cells[0]).mean
    ratios = {cell.model: cell.ratio for cell in cells}
    for name, models in MEANS.items():
        if target and all(model.name in ratios for model in models):
            mean = geometric_mean(ratios[model.name] for model in models)
            label = f"geometric mean of {name}"
            judged = verdict(f"{target:g}x", mean >= target)
            yield [cells[0].title, label, "", "", "", f"**{mean:.2f}x**", judged, ""]


def table_line(row: list[str]) -> str:
    return f"| {' | '.join(row)} |"


def markdown(results: Results) -> str:
    rows = [HEADINGS, ALIGNMENTS]
    for cells in results.by_title().values():
        rows += [cell_row(results, cell) for cell in cells]
        rows += mean_rows(cells)
    return "\n".join(
        [
            f"`{results.command}` on {results.hardware}.",
            f"Measured limits: memory {results.limits['memory_gbps']:.1f} GB/s, "
            f"int8 {results.limits['int8_gops']:.0f} GOP/s.",
            "Figures are medians, in tokens a second unless marked. A ratio above 1 favours rung.",
            "The baseline is llama.cpp, unless its setting says otherwise.",
            *results.notes,
            "",
            *map(table_line, rows),
        ]
    )
