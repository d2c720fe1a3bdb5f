"""What every suite is given: the programs, and how much to measure."""

from dataclasses import dataclass, replace
from pathlib import Path

from bench.programs import Peer, Rung, Workload


@dataclass(frozen=True)
class Sizes:
    prefill: int = 512
    decode: int = 64
    depth: int = 4096
    rounds: int = 3
    deep_rounds: int = 1


@dataclass
class Rig:
    rung: Rung
    peer: Peer
    avx2_peer: Peer
    sizes: Sizes
    text: Path | None = None

    @property
    def shallow(self) -> Workload:
        return Workload(self.sizes.prefill, self.sizes.decode)

    @property
    def deep(self) -> Workload:
        return replace(self.shallow, depth=self.sizes.depth)
