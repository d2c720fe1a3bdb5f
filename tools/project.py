"""Where the project and its cache are, and a way to ask ./dev for what is missing."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("RUNG_DEV_CACHE") or Path.home() / ".cache" / "rung-dev")
JOBS = int(os.environ.get("RUNG_DEV_JOBS") or len(os.sched_getaffinity(0)))


def dev(*arguments: str) -> None:
    """Runs ./dev, and ends this program if it fails: it has said why."""
    status = subprocess.run([ROOT / "dev", *arguments], check=False).returncode
    if status != 0:
        raise SystemExit(status)
