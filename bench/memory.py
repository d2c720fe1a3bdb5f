"""Watches the page cache, and takes memory away from the machine for a while.

Run as a program, this file is the process that holds the memory.
"""

import ctypes
import mmap
import os
import re
import select
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from bench.programs import BenchError
from tools.project import ROOT

MIB = 1 << 20
STEP_BYTES = 64 * MIB
# With less than this available, the holder lets go before the kernel has to kill anything.
DANGER_BYTES = 1024 * MIB


def cached_bytes(file: Path) -> int:
    """How much of the file is in the page cache."""
    with file.open("rb") as stream:
        contents = np.frombuffer(mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ), np.uint8)
    pages = np.zeros(-(-len(contents) // mmap.PAGESIZE), np.uint8)
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mincore.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p]
    if libc.mincore(contents.ctypes.data, len(contents), pages.ctypes.data) != 0:
        raise BenchError(f"mincore failed on {file}: {os.strerror(ctypes.get_errno())}")
    return int(np.count_nonzero(pages & 1)) * mmap.PAGESIZE


def drop_from_page_cache(file: Path) -> None:
    with file.open("rb") as stream:
        os.fsync(stream.fileno())  # pages that are not written yet would stay
        os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    if cached_bytes(file) > file.stat().st_size / 100:
        raise BenchError(f"{file} stays in the page cache. Is it in use, or on a RAM disk?")


def memory_field(name: str) -> int:
    match = re.search(rf"^{name}: *(\d+) kB", Path("/proc/meminfo").read_text(), re.MULTILINE)
    assert match
    return int(match[1]) * 1024


def available_bytes() -> int:
    return memory_field("MemAvailable")


def has_container_limit() -> bool:
    files = [
        Path("/sys/fs/cgroup", name) for name in ("memory.max", "memory/memory.limit_in_bytes")
    ]
    limits = [file.read_text().strip() for file in files if file.exists()]
    return any(limit.isdecimal() and int(limit) < memory_field("MemTotal") for limit in limits)


@contextmanager
def leaving_free(free_bytes: int) -> Iterator[int]:
    """Another process holds all but `free_bytes` of the available memory. Yields what it holds."""
    if free_bytes < 2 * DANGER_BYTES:
        raise BenchError(f"it is not safe to leave under {2 * DANGER_BYTES // MIB} MiB free")
    if available_bytes() < free_bytes:
        raise BenchError(f"this needs {free_bytes // MIB} MiB of available memory")
    if memory_field("SwapTotal") or has_container_limit():
        raise BenchError("memory can be held only with no swap, and no limit on the container")
    command = [sys.executable, "-m", "bench.memory", str(free_bytes)]
    with subprocess.Popen(
        command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        assert holder.stdout is not None
        if held := holder.stdout.readline():
            yield int(held)
        if not held or holder.poll() is not None:
            raise BenchError("the process that held the memory ended early, so the run is void")


def hold(free_bytes: int) -> None:
    """Returns when standard input closes, as it does however the parent ends."""
    Path("/proc/self/oom_score_adj").write_text("1000")  # if anything is killed, let it be this
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | mmap.MAP_POPULATE
    pieces = []
    while available_bytes() >= free_bytes + STEP_BYTES:
        pieces.append(mmap.mmap(-1, STEP_BYTES, flags))
        # Pages of zeros may be merged or reclaimed.
        np.frombuffer(pieces[-1], np.uint64)[:: mmap.PAGESIZE // 8] = np.frombuffer(
            os.urandom(8 * STEP_BYTES // mmap.PAGESIZE), np.uint64
        )
    print(len(pieces) * STEP_BYTES, flush=True)
    while available_bytes() > DANGER_BYTES and not select.select([sys.stdin], [], [], 0.1)[0]:
        pass


if __name__ == "__main__":
    hold(int(sys.argv[1]))
