"""Checks that each folder under src/ includes only the folders that it may depend on."""

import re
from collections.abc import Iterator
from pathlib import Path

INFERENCE = {
    "quant": set(),
    "kernels": {"quant"},
    "weights": {"quant", "kernels"},
    "text": set(),
    "grammar": set(),
    "model": {"quant", "kernels", "weights"},
    "convert": {"quant", "weights", "text", "model"},
    "split": {"model", "weights"},
    "engine": {"model", "weights", "text", "grammar"},
}
INFERENCE["measure"] = set(INFERENCE)

# Every folder may also include itself, base and config, except that base includes only itself.
MAY_INCLUDE: dict[str, set[str]] = {
    "base": set(),
    "config": set(),
    "net": set(),
    "chat": set(),
    **INFERENCE,
    "api": {"chat"},
    "solver": set(),
    "ladder": {"chat", "solver"},
    "privacy": {"chat"},
    "ledger": set(),
    "remote": {"chat", "api", "net", "privacy"},
    "router": {"chat", "ladder", "privacy", "ledger"},
    "hub": {"chat", "net", "convert", "weights"},
    "local": {"chat", "hub", *INFERENCE},
}
MAY_INCLUDE["gates"] = set(MAY_INCLUDE)
MAY_INCLUDE["server"] = {"chat", "net", "api", "router", "ledger", "gates"}
MAY_INCLUDE["cli"] = set(MAY_INCLUDE)

# Libraries that one folder wraps for all the others.
CONFINED_LIBRARIES = {"boost/asio": "net", "boost/beast": "net"}

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def is_test_code(path: Path) -> bool:
    return path.stem.endswith(("_test", "_fuzz")) or "testing" in path.parts


def objection(folder: str, included: str) -> str | None:
    """Why product code in `folder` may not include `included`, or None if it may."""
    for prefix, owner in CONFINED_LIBRARIES.items():
        if included.startswith(prefix) and folder != owner:
            return f"only {owner} may use {prefix}"
    parts = Path(included).parts
    if ".." in parts:
        return "write the path from src/, without '..'"
    # <net/if.h> is the system's, though net is also a folder here.
    if parts[0] not in MAY_INCLUDE or included == "net/if.h":
        return None
    if is_test_code(Path(included)):
        return "only tests may include test code"
    allowed = {"base"} if folder == "base" else {folder, "base", "config", *MAY_INCLUDE[folder]}
    if parts[0] in allowed:
        return None
    return f"{folder} may include only {', '.join(sorted(allowed))}"


def violations(root: Path, files: list[Path]) -> Iterator[str]:
    """One message for each forbidden include in `files`, which are relative to `root`."""
    for file in files:
        if file.parts[0] != "src":
            continue
        folder = file.parts[1]
        if folder not in MAY_INCLUDE:
            yield f"{file}: src/{folder} is not in the table in tools/folder_rule.py"
            continue
        if is_test_code(file):
            continue
        text = (root / file).read_text(encoding="utf-8-sig", errors="replace")
        for number, line in enumerate(text.split("\n"), start=1):
            match = INCLUDE.match(line)
            if match and (reason := objection(folder, match[1])):
                yield f"{file}:{number}: includes {match[1]}, but {reason}"
