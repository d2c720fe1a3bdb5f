"""What a run measured, and the JSON file that keeps it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

FORMAT_VERSION = 1
TOKENS_A_SECOND = "tokens/s"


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

    @property
    def ratio(self) -> float:
        """Of the medians, turned so that above 1 is always in rung's favour."""
        ratio = median(self.rung) / median(self.baseline)
        return ratio if self.unit == TOKENS_A_SECOND else 1 / ratio


@dataclass
class Results:
    command: str
    hardware: str
    # The highest reading of each of the machine's limits, so that no share is flattered.
    limits: dict[str, float] = field(default_factory=dict)
    cells: list[Cell] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def note_limits(self, limits: dict[str, float]) -> None:
        for name in ("memory_gbps", "int8_gops"):
            if name in limits:
                self.limits[name] = max(limits[name], self.limits.get(name, 0))

    def share(self, cell: Cell) -> float | None:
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
        cells = {(cell.title, cell.model): cell for cell in self.cells + later.cells}
        self.cells = list(cells.values())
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
        return Results(**stored, cells=cells)
