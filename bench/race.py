"""Alternates rung with llama.cpp, while finding llama.cpp's best setting for each measure.

Repacking changes only the matrix products and flash attention only the attention, so the first
round chooses one and then the other, in three full-size runs and not four. Each later round runs
only the setting whose median then leads, so one that led by luck loses its place.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from statistics import median
from typing import Any

from bench.models import Model
from bench.programs import Measure, Peer, PeerSamples, Rung, Setting, Workload
from bench.results import TOKENS_A_SECOND, Cell

# For each measure: its limit, and the field of rung's report that is in that limit's unit.
LIMITS = {"prefill": ("int8_gops", "prefill_gops"), "decode": ("memory_gbps", "decode_gbps")}


@dataclass
class Race:
    rung: Rung
    peer: Peer
    model: Model
    workload: Workload
    rung_reports: list[dict[str, Any]] = field(default_factory=list)
    peer_samples: PeerSamples = field(default_factory=dict)

    def run(self, rounds: int, repacks: set[bool]) -> None:
        """`repacks` are the values of that setting that are worth trying."""
        measures = self.workload.measures()
        self.run_peer(self.workload, repacks, flash_attention=True)
        self.run_rung()
        self.run_settings(
            {measure: replace(self.best(measure), flash_attention=False) for measure in measures}
        )
        for _ in range(rounds - 1):
            self.run_rung()
            self.run_settings({measure: self.best(measure) for measure in measures})

    def best(self, measure: Measure) -> Setting:
        tried = self.peer_samples_by_setting(measure)
        return max(tried, key=lambda setting: median(tried[setting]))

    def peer_samples_by_setting(self, measure: Measure) -> dict[Setting, list[float]]:
        return {key[1]: samples for key, samples in self.peer_samples.items() if key[0] == measure}

    def rung_samples(self, measure: Measure) -> list[float]:
        return [speed for report in self.rung_reports for speed in report[f"{measure}_samples_tps"]]

    def run_rung(self) -> None:
        self.rung_reports.append(self.rung.bench(self.model, self.workload))

    def run_settings(self, wanted: dict[Measure, Setting]) -> None:
        """Measures that want the same setting share a process."""
        groups: dict[Setting, list[Measure]] = defaultdict(list)
        for measure, setting in wanted.items():
            groups[setting].append(measure)
        for setting, measures in groups.items():
            part = replace(
                self.workload,
                prefill=self.workload.prefill if "prefill" in measures else 0,
                decode=self.workload.decode if "decode" in measures else 0,
            )
            self.run_peer(part, {setting.repack}, setting.flash_attention)

    def run_peer(self, workload: Workload, repacks: set[bool], flash_attention: bool) -> None:
        for key, samples in self.peer.bench(self.model, workload, repacks, flash_attention).items():
            self.peer_samples.setdefault(key, []).extend(samples)


def title(measure: Measure, workload: Workload) -> str:
    text = f"{measure.capitalize()} {getattr(workload, measure)}"
    return f"{text} after {workload.depth:,}" if workload.depth else text


def race_cells(suite: str, race: Race, suffix: str = "") -> Iterator[Cell]:
    for measure in race.workload.measures():
        tried = race.peer_samples_by_setting(measure)
        limit, reached = LIMITS[measure]
        yield Cell(
            suite=suite,
            measure=measure,
            title=title(measure, race.workload) + suffix,
            model=race.model.name,
            unit=TOKENS_A_SECOND,
            rung=race.rung_samples(measure),
            baseline=tried[race.best(measure)],
            setting=str(race.best(measure)),
            tried={str(setting): samples for setting, samples in tried.items()},
            limit=limit,
            reached=median(report[reached] for report in race.rung_reports),
        )
