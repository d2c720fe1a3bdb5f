"""What a run measured, and the JSON file that keeps it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median
from typing import TypeVar

FORMAT_VERSION = 1
TOKENS_A_SECOND = "tokens/s"
MEBIBYTES = "MiB"


@dataclass
class Cell:
    """One comparison of rung with a baseline, which is llama.cpp unless `setting` says not."""

    suite: str
    measure: str
    title: str
    model: str
    unit: str
    rung: list[float]
    baseline: list[float]
    setting: str
    # The baseline's samples in every setting that was tried.
    tried: dict[str, list[float]] = field(default_factory=dict)
    # The limit that bounds this measure, and what rung reached in that limit's unit.
    limit: str | None = None
    reached: float | None = None
    # In place of a limit: the highest speed that the machine allows, in the cell's own unit.
    bound: float | None = None

    @property
    def ratio(self) -> float:
        """Of the medians, turned so that above 1 is always in rung's favour."""
        ratio = median(self.rung) / median(self.baseline)
        return ratio if self.unit == TOKENS_A_SECOND else 1 / ratio


@dataclass
class Reading:
    """A figure that is judged against a reference by one of report.py's criteria."""

    criterion: str
    title: str
    model: str
    unit: str
    samples: list[float]
    reference: float
    reference_name: str


@dataclass
class BudgetPoint:
    """Decode speeds within one budget, without and with what was learned from another text."""

    model: str
    budget_bytes: int
    file_bytes: int
    peak_rss_bytes: int
    cold: list[float]
    warm: list[float]

    @property
    def title(self) -> str:
        return f"{self.budget_bytes >> 20:,} {MEBIBYTES}"


Record = Cell | Reading | BudgetPoint
Kind = TypeVar("Kind", Cell, Reading, BudgetPoint)


def latest(records: list[Kind]) -> list[Kind]:
    return list({(record.title, record.model): record for record in records}.values())


@dataclass
class Results:
    command: str
    hardware: str
    # The highest reading of each of the machine's limits, so that no share is flattered.
    limits: dict[str, float] = field(default_factory=dict)
    cells: list[Cell] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    budgets: list[BudgetPoint] = field(default_factory=list)

    def add(self, record: Record) -> None:
        if isinstance(record, Cell):
            self.cells.append(record)
        elif isinstance(record, Reading):
            self.readings.append(record)
        else:
            self.budgets.append(record)

    def note_limits(self, limits: dict[str, float]) -> None:
        for name in ("memory_gbps", "int8_gops"):
            if name in limits:
                self.limits[name] = max(limits[name], self.limits.get(name, 0))

    def share(self, cell: Cell) -> float | None:
        if cell.bound is not None:
            return median(cell.rung) / cell.bound
        if cell.limit is None or cell.reached is None:
            return None
        return cell.reached / self.limits[cell.limit]

    def by_title(self) -> dict[str, list[Cell]]:
        groups: dict[str, list[Cell]] = {}
        for cell in self.cells:
            groups.setdefault(cell.title, []).append(cell)
        return groups

    def merge(self, later: "Results") -> None:
        """Adds a later run, whose cells replace those that it measured again."""
        if later.hardware != self.hardware:
            raise ValueError(f"it is from {later.hardware}, not {self.hardware}")
        self.cells = latest(self.cells + later.cells)
        self.readings = latest(self.readings + later.readings)
        self.budgets = latest(self.budgets + later.budgets)
        self.command += f"; {later.command}"
        self.notes = list(dict.fromkeys(self.notes + later.notes))
        self.note_limits(later.limits)

    def save(self, file: Path) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        scratch = file.with_name(f"{file.name}.unfinished")
        scratch.write_text(json.dumps({"version": FORMAT_VERSION, **asdict(self)}, indent=1) + "\n")
        scratch.replace(file)

    @staticmethod
    def load(file: Path) -> "Results":
        stored = json.loads(file.read_bytes())
        if not isinstance(stored, dict) or stored.pop("version", None) != FORMAT_VERSION:
            raise ValueError(f"it is not version {FORMAT_VERSION} of ./dev bench's results")
        cells = [Cell(**cell) for cell in stored.pop("cells", [])]
        readings = [Reading(**reading) for reading in stored.pop("readings", [])]
        budgets = [BudgetPoint(**point) for point in stored.pop("budgets", [])]
        return Results(**stored, cells=cells, readings=readings, budgets=budgets)
