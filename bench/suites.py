"""The suites. Each measures one model and yields its cells."""

import platform
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from statistics import median

from bench.models import LARGE, SMALL, TARGETED, Model
from bench.programs import Measure, Peer, Rung, Workload
from bench.race import Race
from bench.results import TOKENS_A_SECOND, Cell

MEGABYTE = 1e6
MEMORY_ALLOWANCE_BYTES = 150 * MEGABYTE
QUESTION = "What is the capital of France?"

# For each measure: its limit, and the field of rung's report that is in that limit's unit.
LIMITS = {"prefill": ("int8_gops", "prefill_gops"), "decode": ("memory_gbps", "decode_gbps")}


@dataclass(frozen=True)
class Sizes:
    prefill: int = 512
    decode: int = 64
    depth: int = 4096
    rounds: int = 3
    deep_rounds: int = 1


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


def repacks_to_try(model: Model) -> set[bool]:
    return {False, True} if model.repacks_on_x86 or platform.machine() != "x86_64" else {True}


@dataclass
class Bench:
    """Later suites use what `speed` found for a model, if it ran, and otherwise find it again."""

    rung: Rung
    peer: Peer
    avx2_peer: Peer
    sizes: Sizes
    speed_races: dict[Model, Race] = field(default_factory=dict)

    @property
    def shallow(self) -> Workload:
        return Workload(self.sizes.prefill, self.sizes.decode)

    @property
    def deep(self) -> Workload:
        return replace(self.shallow, depth=self.sizes.depth)

    def speed(self, model: Model) -> Iterator[Cell]:
        race = Race(self.rung, self.peer, model, self.shallow)
        race.run(self.sizes.rounds, repacks_to_try(model))
        self.speed_races[model] = race
        yield from race_cells("speed", race)

    def memory(self, model: Model) -> Iterator[Cell]:
        known = self.speed_races.get(model)
        reports = known.rung_reports if known else [self.rung.bench(model, self.shallow)]
        worst = max(reports, key=lambda report: report["peak_rss_bytes"])
        allowed = worst["file_bytes"] + worst["kv_bytes"] + MEMORY_ALLOWANCE_BYTES
        yield Cell(
            suite="memory",
            measure="peak",
            title="Peak memory",
            model=model.name,
            unit="MB",
            rung=[worst["peak_rss_bytes"] / MEGABYTE],
            baseline=[allowed / MEGABYTE],
            setting="file + KV + 150 MB",
        )

    def eight(self, model: Model) -> Iterator[Cell]:
        race = Race(self.rung, self.peer, model, Workload(prefill=8, decode=0, repetitions=4))
        race.run(self.sizes.rounds, repacks_to_try(model))
        yield from race_cells("eight", race, " in one pass")

    def start(self, model: Model) -> Iterator[Cell]:
        race = self.speed_races.get(model)
        if race is None:
            race = Race(self.rung, self.peer, model, replace(self.shallow, prefill=0))
            race.run(1, repacks_to_try(model))
        setting = race.best("decode")
        # This untimed run also brings the file into the page cache.
        tokens = self.rung.count_prompt_tokens(model, QUESTION)
        ours, theirs = [], []
        for _ in range(self.sizes.rounds):
            theirs.append(self.peer.seconds_to_first_token(model, tokens, setting))
            ours.append(self.rung.seconds_to_first_token(model, QUESTION))
        yield Cell(
            suite="start",
            measure="first token",
            title="Start to first token",
            model=model.name,
            unit="s",
            rung=ours,
            baseline=theirs,
            setting=str(setting),
        )

    def depth(self, model: Model) -> Iterator[Cell]:
        repacks = repacks_to_try(model)
        # Depth adds only to the attention, so the repacking that won without it wins with it.
        if known := self.speed_races.get(model):
            repacks = {known.best(measure).repack for measure in self.deep.measures()}
        race = Race(self.rung, self.peer, model, self.deep)
        race.run(self.sizes.deep_rounds, repacks)
        yield from race_cells("depth", race)

    def kv(self, model: Model) -> Iterator[Cell]:
        """The 8-bit KV cache against the 16-bit one, at depth, where the cache matters most."""
        workload = replace(self.deep, repetitions=3)
        runs = [
            (kind, self.rung.bench(model, workload, "--kv", kind))
            for _ in range(self.sizes.deep_rounds)
            for kind in ("f16", "q8")
        ]
        for measure in workload.measures():
            samples: dict[str, list[float]] = {"f16": [], "q8": []}
            for kind, report in runs:
                samples[kind] += report[f"{measure}_samples_tps"]
            yield Cell(
                suite="kv",
                measure=measure,
                title=f"{title(measure, workload)}, --kv q8",
                model=model.name,
                unit=TOKENS_A_SECOND,
                rung=samples["q8"],
                baseline=samples["f16"],
                setting="rung --kv f16",
            )

    def avx2(self, model: Model) -> Iterator[Cell]:
        race = Race(replace(self.rung, isa="avx2"), self.avx2_peer, model, self.shallow)
        race.run(self.sizes.rounds, repacks_to_try(model))
        for cell in race_cells("avx2", race, ", AVX2 only"):
            yield replace(cell, limit=None, reached=None)  # the limits were read with AVX-512


@dataclass(frozen=True)
class Suite:
    measure: Callable[[Bench, Model], Iterator[Cell]]
    default_models: list[Model]
    summary: str


# In the order that they run.
SUITES = {
    "speed": Suite(Bench.speed, TARGETED, "prefill and decode"),
    "memory": Suite(Bench.memory, TARGETED, "peak memory against file + KV + 150 MB"),
    "eight": Suite(Bench.eight, TARGETED, "eight tokens in one pass"),
    "start": Suite(Bench.start, TARGETED, "start to first token, the file in the page cache"),
    "depth": Suite(Bench.depth, [SMALL, LARGE], "prefill and decode after --depth tokens"),
    "kv": Suite(Bench.kv, [SMALL], "--kv q8 against f16, after --depth tokens"),
    "avx2": Suite(Bench.avx2, TARGETED, "both programs held to AVX2, on an AVX-512 machine"),
}
