"""Runs rung and llama.cpp, and reads what they measured."""

import json
import os
import re
import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from bench.models import Model, model_file

Measure = Literal["prefill", "decode"]

# llama-bench warms up by running the whole prompt once more. That matters to a short test, where
# the first touch of its buffers would show, but it would double the time of the long ones.
WARM_UP_BELOW_TOKENS_TIMES_BYTES = 512 * 500e6


class BenchError(Exception):
    """A program failed, or did something other than what it was asked."""


@dataclass(frozen=True)
class Workload:
    """Prefill and decode are timed apart, each starting from `depth` tokens. 0 leaves one out."""

    prefill: int
    decode: int
    depth: int = 0
    repetitions: int = 1

    def measures(self) -> list[Measure]:
        tokens: dict[Measure, int] = {"prefill": self.prefill, "decode": self.decode}
        return [measure for measure in tokens if tokens[measure]]

    def options(self) -> list[object]:
        return ["-p", self.prefill, "-n", self.decode, "-d", self.depth, "-r", self.repetitions]


@dataclass(frozen=True)
class Setting:
    """The choices that change llama.cpp's speed."""

    repack: bool
    flash_attention: bool

    def __str__(self) -> str:
        return f"repack {int(self.repack)}, fa {on_or_off(self.flash_attention)}"


# Tokens a second in each repetition.
PeerSamples = dict[tuple[Measure, Setting], list[float]]


def on_or_off(value: bool) -> str:
    return "on" if value else "off"


@dataclass(frozen=True)
class Finished:
    output: str
    log: str
    seconds_to_first_byte: float


def run(command: Iterable[object], **variables: str) -> Finished:
    """Runs a program in a clean environment, since both read settings from theirs."""
    words = [str(word) for word in command]
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryFile() as log_file:
        environment = {"PATH": os.defpath, "HOME": home, **variables}
        start = time.perf_counter()
        with subprocess.Popen(
            words,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log_file,
        ) as process:
            assert process.stdout is not None
            output = process.stdout.read(1)
            seconds = time.perf_counter() - start
            output += process.stdout.read()
        log_file.seek(0)
        log = log_file.read().decode(errors="replace")
    if process.returncode != 0:
        raise BenchError(f"{shlex.join(words)} ended with {process.returncode}:\n{log[-2000:]}")
    return Finished(output.decode(errors="replace"), log, seconds)


@dataclass(frozen=True)
class Rung:
    binary: Path
    threads: int | None  # None leaves the choice to rung
    isa: str | None = None
    home: Path | None = None  # None gives each run an empty one

    def run(self, command: str, model: Model, *options: object) -> Finished:
        threads = ["--threads", self.threads] if self.threads else []
        variables = {"RUNG_ISA": self.isa} if self.isa else {}
        variables |= {"RUNG_HOME": str(self.home)} if self.home else {}
        file = model_file(model.name)
        return run([self.binary, command, "-m", file, *threads, *options], **variables)

    def bench(self, model: Model, workload: Workload, *options: object) -> dict[str, Any]:
        finished = self.run("bench", model, *workload.options(), "--json", "--no-limits", *options)
        return dict(json.loads(finished.output))

    def describe_machine(self, model: Model) -> dict[str, Any]:
        """A report that is only good for its `threads`, `isa` and `limits`."""
        # The disk is measured only after a decode that streams.
        options = Workload(prefill=1, decode=1 if model.budget_bytes else 0).options()
        options += ["--memory", model.budget_bytes] if model.budget_bytes else []
        return dict(json.loads(self.run("bench", model, *options, "--json").output))

    def plan(self, model: Model) -> dict[str, Any]:
        finished = self.run("plan", model, "--memory", model.budget_bytes, "--json")
        return dict(json.loads(finished.output))

    def count_prompt_tokens(self, model: Model, text: str) -> int:
        finished = self.run("ask", model, "--max-tokens", 1, "--json", text)
        return int(json.loads(finished.output)["usage"]["prompt_tokens"])

    def seconds_to_first_token(self, model: Model, text: str) -> float:
        return self.run("ask", model, "--max-tokens", 1, text).seconds_to_first_byte


@dataclass(frozen=True)
class Peer:
    """llama.cpp."""

    folder: Path
    threads: int
    load_mode: str = "auto"

    def bench(
        self, model: Model, workload: Workload, repacks: Iterable[bool], flash_attention: bool
    ) -> PeerSamples:
        """One process for all of `repacks`, so that the depth is computed once."""
        file = model_file(model.name)
        files = [model_file(model.filler), file] if workload.depth and model.filler else [file]
        command = [self.folder / "llama-bench", *workload.options(), "-t", self.threads]
        command += [word for each in files for word in ("-m", each)]
        command += ["--repack", ",".join(str(int(repack)) for repack in sorted(repacks))]
        command += ["-fa", on_or_off(flash_attention), "--load-mode", self.load_mode, "-o", "json"]
        if workload.prefill * file.stat().st_size > WARM_UP_BELOW_TOKENS_TIMES_BYTES:
            command.append("--no-warmup")

        samples: PeerSamples = {}
        for test in json.loads(run(command).output):
            if test["model_filename"] == str(file):
                measure: Measure = "prefill" if test["n_prompt"] else "decode"
                samples[measure, Setting(test["repack"], flash_attention)] = test["samples_ts"]
        return samples

    def seconds_to_first_token(self, model: Model, tokens: int, setting: Setting) -> float:
        command: list[object] = [self.folder / "llama-completion", "-m", model_file(model.name)]
        command += ["-t", self.threads, "-n", 1, "-p", "a" + " a" * (tokens - 1)]
        command += ["--repack" if setting.repack else "--no-repack"]
        command += ["-fa", on_or_off(setting.flash_attention), "-no-cnv", "--no-display-prompt"]
        # Its quickest start: no warm-up, no trial load to fit memory, and a small KV cache.
        command += ["--no-warmup", "--fit", "off", "-c", 512]
        finished = run(command)
        evaluated = re.search(r"prompt eval time =.*?/ *(\d+) tokens", finished.log)
        if not evaluated or int(evaluated[1]) != tokens:
            raise BenchError(f"llama-completion did not read {tokens} tokens:\n{finished.log}")
        return finished.seconds_to_first_byte
