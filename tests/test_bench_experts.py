"""./dev bench's suites for mixtures of experts, on scripted programs. Nothing is timed."""

import json
import math
import subprocess
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import gguf
import numpy as np
import pytest
from checkpoints import read_tensors, values_of

from bench import __main__ as command
from bench import chart, experts, memory, models, programs, random_model, report
from bench.models import GRANITE, LARGE_MIXTURE, SPARSE_MIXTURE
from bench.programs import BenchError, Finished, Peer, Rung
from bench.results import Reading, Results
from bench.rig import Rig, Sizes

MIB = 1 << 20
FILE_BYTES = 800 * MIB


class Machine:
    """Answers for rung and llama-bench, and notes what they were asked."""

    def __init__(self):
        self.events = []
        self.experts = {
            "total_bytes": 700 * MIB,
            "hit_rate": 0.7,
            "best_hit_rate": 0.8,
            "missed_bytes_per_token": 40e6,
            "zero_neuron_share": 0.6,
        }
        self.page_cache_bytes = 100 * MIB

    def run(self, words, **variables):
        words = [str(word) for word in words]
        options = dict(zip(words, words[1:], strict=False))
        if words[0].endswith("llama-bench"):
            self.events.append(f"peer {options['--repack']} {options['--load-mode']}")
            test = {"model_filename": options["-m"], "repack": False}
            speeds = {512: [20], 0: [15]}
            answer = [test | {"n_prompt": size, "samples_ts": speeds[size]} for size in speeds]
        elif words[1] == "plan":
            answer = {"prefill_tps": 500, "decode_tps": 60, "smallest_memory_bytes": 300 * MIB}
        else:
            self.events.append("rung")
            answer = self.bench(options, variables.get("RUNG_HOME"))
        return Finished(json.dumps(answer), "", 0)

    def bench(self, options, home):
        budget = int(options.get("--memory", 4 * FILE_BYTES))
        is_streaming = budget < FILE_BYTES + 1024 * MIB or "30B" in options["-m"]
        decode = 42 if is_streaming else 100
        decode -= 6 * (options.get("--prefetch") == "off") + 2 * (
            options.get("--sparsity") == "off"
        )
        assert ("--cold" in options) != bool(home) or "-f" not in options
        if home:
            learned = Path(home, "routing")
            text = Path(options["-f"]).read_text()
            if learned.exists():
                assert not learned.read_text().startswith(text[:5]), "it has seen this text"
                decode += 5
            Path(home).mkdir(exist_ok=True)
            learned.write_text(text)
        compute = 0.010 if options.get("--sparsity") == "off" else 0.009
        return {
            "prefill_samples_tps": [450],
            "decode_samples_tps": [decode],
            "decode_tps": decode,
            "prefill_gops": 200,
            "decode_gbps": decode * 0.25,
            "file_bytes": FILE_BYTES,
            "peak_rss_bytes": budget - MIB,
            "limits": None if "--no-limits" in options else {"disk_gbps": 2, "memory_gbps": 40},
            "experts": {"streaming": is_streaming, "compute_seconds_per_token": compute}
            | self.experts,
        }

    @contextmanager
    def leaving_free(self, free_bytes):
        self.events.append(f"hold {free_bytes >> 30}")
        yield
        self.events.append("release")


@pytest.fixture
def machine(monkeypatch, tmp_path):
    (tmp_path / "models").mkdir()
    for model in models.MIXTURES:
        with (tmp_path / "models" / f"{model.name}.gguf").open("wb") as file:
            file.truncate(FILE_BYTES)
    scripted = Machine()
    monkeypatch.setattr(models, "CACHE", tmp_path)
    monkeypatch.setattr(programs, "run", scripted.run)
    monkeypatch.setattr(memory, "leaving_free", scripted.leaving_free)
    monkeypatch.setattr(memory, "drop_from_page_cache", lambda _: scripted.events.append("drop"))
    monkeypatch.setattr(memory, "cached_bytes", lambda _: scripted.page_cache_bytes)
    return scripted


@pytest.fixture
def measure(machine, tmp_path):
    text = tmp_path / "text"
    text.write_text("first half\nsecond half\n")
    peer = Peer(tmp_path, 1)
    rig = Rig(Rung(tmp_path / "rung", 1), peer, peer, Sizes(rounds=2), text)

    def run(suite, model):
        results = Results("./dev bench", "a CPU", {"memory_gbps": 40, "int8_gops": 400})
        for record in suite(rig, model):
            results.add(record)
        results.save(tmp_path / "results.json")
        return Results.load(tmp_path / "results.json")

    return run


def row(results, title):
    (line,) = [line for line in report.markdown(results).splitlines() if title in line]
    return line


def test_resident_experts_have_their_own_targets(measure):
    results = measure(experts.resident, GRANITE)
    assert "| 22.50x | 1.5x: met |" in row(results, "Prefill 512")
    assert "| 1.2x: met |" in row(results, "Decode 64")
    assert "| 111% | 75% to 125%: met |" in row(results, "Planned prefill")
    assert "| 60% | 75% to 125%: **missed** |" in row(results, "Planned decode")


def test_the_bound_is_the_slower_of_resident_speed_and_the_disk(measure, machine):
    # 40 MB a token at 2 GB/s is 50 tokens a second.
    assert "| 84% | at least 80%: met |" in row(measure(experts.budget, GRANITE), "Decode 128")
    for missed_bytes in (1e6, 0):
        machine.experts["missed_bytes_per_token"] = missed_bytes
        line = row(measure(experts.budget, GRANITE), "Decode 128")
        assert "| 42% | at least 80%: **missed** |" in line


def test_experts_in_the_page_cache_miss_the_target(measure, machine):
    assert "met |" in row(measure(experts.budget, GRANITE), "Page cache")
    assert machine.events[:2] == ["drop", "rung"]
    machine.page_cache_bytes = 200 * MIB
    assert "**missed**" in row(measure(experts.budget, GRANITE), "Page cache")


@pytest.mark.parametrize(
    ("criterion", "met", "missed"),
    [("at most", 80, 80.1), ("hit rate", 65, 64.9), ("plan", 100, 101), ("saving", 68, 69)],
)
def test_each_criterion_has_its_edge(criterion, met, missed):
    for value, verdict in [(met, ": met"), (missed, ": **missed**")]:
        reading = Reading(criterion, "", "", "%", [value], 80, "")
        assert report.reading_row(reading)[-1].endswith(verdict)


@pytest.mark.parametrize(
    ("change", "words"),
    [({"streaming": False}, "did not stream"), ({"best_hit_rate": None}, "did not measure")],
)
def test_a_run_that_did_other_work_is_void(measure, machine, change, words):
    machine.experts |= change
    with pytest.raises(BenchError, match=words):
        measure(experts.budget, GRANITE)


def test_the_curve_starts_at_the_smallest_budget_and_warms_on_other_text(measure, tmp_path):
    results = measure(experts.curve, GRANITE)
    assert [point.budget_bytes // MIB for point in results.budgets] == [350, 450, 600, 750, 1000]
    assert "| 450 MiB | 449 MiB | 800 MiB | 42.0 | 47.0 |" in row(results, "450 MiB")
    assert chart.draw_budgets(results, tmp_path / "chart.svg")
    texts = set(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())
    assert {"450", "(449)", "the file on disk, 800 MiB"} <= texts


def test_only_llama_cpp_runs_while_memory_is_held_and_it_is_mapped(measure, machine):
    results = measure(experts.large, LARGE_MIXTURE)
    turn = ["hold 8", "peer 0 mmap", "release"]
    assert machine.events[:8] == [*turn, "drop", "rung", *turn]
    assert "| 2.80x | 2x or 80%: met | 84% of bound |" in row(results, "Decode 64")


def test_each_gain_is_measured_against_its_own_switch(measure):
    results = measure(experts.sparse, SPARSE_MIXTURE)
    assert "| 36.0 | rung --prefetch off | 1.17x |" in row(results, "early routing")
    assert "| 40.0 | rung --sparsity off | 1.05x |" in row(results, "GiB, sparsity")
    assert "| 90% | at most 85%: **missed** |" in row(results, "Expert time")


def test_memory_is_held_only_when_that_suite_is_named():
    by_default = {name for name, _ in command.plan([], None, has_text=True)}
    assert {"experts", "budget", "curve", "sparse"} <= by_default and "large" not in by_default
    assert command.plan([], [GRANITE], has_text=False) == [("experts", GRANITE)]
    assert command.plan(["large"], None, has_text=False) == [("large", LARGE_MIXTURE)]
    assert command.plan(["budget"], [models.SMALL], has_text=True) == []


@pytest.mark.parametrize(("free_bytes", "words"), [(MIB, "not safe"), (1 << 60, "this needs")])
def test_a_hold_that_cannot_be_safe_is_refused(free_bytes, words):
    with pytest.raises(BenchError, match=words), memory.leaving_free(free_bytes):
        pass


def test_the_page_cache_is_seen_to_empty_and_fill(tmp_path):
    kind = subprocess.check_output(["stat", "--file-system", "--format=%T", tmp_path], text=True)
    if kind.strip() in ("tmpfs", "ramfs"):
        pytest.skip("the temporary folder is in RAM")
    file = tmp_path / "file"
    file.write_bytes(b"x" * 4 * MIB)
    memory.drop_from_page_cache(file)
    assert memory.cached_bytes(file) == 0
    file.read_bytes()
    assert memory.cached_bytes(file) == 4 * MIB


def test_the_30b_shape_has_the_published_parameter_count():
    tensors = random_model.tensors(random_model.SHAPES["Qwen3-30B-A3B-shape"])
    assert sum(math.prod(dimensions) for _, dimensions, _ in tensors) == 30_532_122_624


def test_random_gates_silence_about_six_neurons_in_ten(tmp_path):
    shape = random_model.SHAPES["SmallThinker-4B-shape"]
    shape = replace(shape, layers=1, experts=2, used_experts=1, vocabulary=200)
    random_model.write_model(shape, tmp_path / "model.gguf")
    tensors = read_tensors(tmp_path / "model.gguf")
    assert tensors["blk.0.ffn_gate_exps.weight"].tensor_type == gguf.GGMLQuantizationType.Q4_0
    inputs = values_of(tensors["token_embd.weight"]).T
    for name, share in [("gate", 0.6), ("up", 0.5)]:
        outputs = values_of(tensors[f"blk.0.ffn_{name}_exps.weight"]) @ inputs
        assert np.mean(outputs <= 0) == pytest.approx(share, abs=0.02), name
        assert outputs.std() == pytest.approx(1, abs=0.05), name
