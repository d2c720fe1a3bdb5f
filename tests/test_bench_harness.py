"""./dev bench's choice of baseline, its arithmetic and its random weights. Nothing is timed."""

import math
import subprocess
import sys
from xml.etree import ElementTree

import gguf
import pytest

from bench import random_model, report
from bench.models import SMOLLM2
from bench.programs import Setting, Workload
from bench.race import Race
from bench.results import TOKENS_A_SECOND, Cell, Results
from tools.project import ROOT


class Scripted:
    """Stands in for one program. `speeds` has a list for each case, whose last entry repeats."""

    def __init__(self, turns, speeds=None):
        self.turns = turns
        self.speeds = speeds

    def bench(self, model, workload, repacks=None, flash_attention=None):
        if self.speeds is None:
            self.turns.append("rung")
            return {}
        self.turns.append("peer")
        samples = {}
        for measure in workload.measures():
            for repack in repacks:
                speeds = self.speeds[measure][repack, flash_attention]
                speed = speeds.pop(0) if len(speeds) > 1 else speeds[0]
                samples[measure, Setting(repack, flash_attention)] = [speed]
        return samples


def race(workload, speeds):
    turns = []
    result = Race(Scripted(turns), Scripted(turns, speeds), SMOLLM2[0], workload)
    result.run(3, {False, True})
    return result, turns


def test_each_measure_gets_its_own_best_setting():
    prefill = {(0, 1): [93], (1, 1): [59], (0, 0): [90], (1, 0): [57]}
    decode = {(0, 1): [17], (1, 1): [20], (0, 0): [18], (1, 0): [21]}
    result, _ = race(Workload(512, 64), {"prefill": prefill, "decode": decode})
    assert result.best("prefill") == Setting(repack=False, flash_attention=True)
    assert result.best("decode") == Setting(repack=True, flash_attention=False)
    assert result.peer_samples["decode", result.best("decode")] == [21, 21, 21]


def test_the_programs_alternate_and_a_lucky_setting_loses_its_place():
    prefill = {(0, 1): [101, 80], (1, 1): [100], (0, 0): [70]}
    result, turns = race(Workload(512, 0), {"prefill": prefill})
    assert turns == ["peer", "rung", "peer", "rung", "peer", "rung", "peer"]
    assert result.best("prefill") == Setting(repack=True, flash_attention=True)


def results(*cells):
    return Results("./dev bench", "a CPU", {"memory_gbps": 40, "int8_gops": 400}, list(cells))


def cell(rung, baseline, measure="prefill", model=SMOLLM2[0].name, **changes):
    usual = {"suite": "speed", "title": measure, "unit": TOKENS_A_SECOND, "setting": "any"}
    return Cell(measure=measure, model=model, rung=rung, baseline=baseline, **usual | changes)


@pytest.mark.parametrize(
    ("measured", "expected"),
    [
        (cell([10, 150, 151], [99, 100, 900]), "| 1.50x | 1.5x: met |"),
        (cell([149], [100]), "| 1.49x | 1.5x: **missed** |"),
        (cell([11], [10], "decode", limit="memory_gbps", reached=36), "met | 90% of memory |"),
        (cell([11], [10], "decode", limit="memory_gbps", reached=30), "**missed** | 75% of memory"),
        (cell([2], [1], suite="start", unit="s"), "| 0.50x | 1x: **missed** |"),
        (cell([400], [500], suite="memory", unit="MB"), "| 1.25x | 1x: met |"),
    ],
)
def test_a_cell_is_judged_by_its_target(measured, expected):
    assert expected in report.markdown(results(measured))


def test_a_mean_is_geometric_and_needs_all_its_cells():
    speeds = zip([1, 2, 2, 4], SMOLLM2, strict=True)
    cells = [cell([speed], [1], model=model.name) for speed, model in speeds]
    table = report.markdown(results(*cells))
    assert "| **2.00x** | 2.2x: **missed** |" in table and "all five" not in table
    assert "geometric" not in report.markdown(results(*cells[1:]))


def bench(*arguments):
    command = [sys.executable, "-m", "bench", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_saved_runs_merge_into_one_table_and_chart(tmp_path):
    results(cell([1], [1]), cell([5], [4], "decode")).save(tmp_path / "old.json")
    results(cell([3], [1])).save(tmp_path / "new.json")
    table = bench("--report", tmp_path / "old.json", tmp_path / "new.json").stdout
    assert "3.00x" in table and "1.25x" in table and "1.00x" not in table
    assert {"3.00x", "1.25x"} <= set(ElementTree.parse(tmp_path / "new.svg").getroot().itertext())


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["sped"], 2, "there is no suite 'sped'"),
        (["-m", "70B"], 2, "'70B' is not part of"),
        (["--rounds", "0"], 2, "above 0"),
        (["--report", "CMakePresets.json"], 1, "cannot use CMakePresets.json"),
    ],
)
def test_a_wrong_call_is_refused_before_any_work(arguments, status, message):
    result = bench(*arguments)
    assert result.returncode == status and message in result.stderr


def test_random_weights_decode_to_the_intended_spread(tmp_path):
    shape = random_model.Shape(
        layers=2, width=256, heads=4, kv_heads=2, ffn_width=768, vocabulary=99
    )
    random_model.write_model(shape, tmp_path / "model.gguf")
    matrices = [t for t in gguf.GGUFReader(tmp_path / "model.gguf").tensors if len(t.shape) == 2]
    assert {tensor.tensor_type.name for tensor in matrices} == {"Q4_K", "Q6_K"}
    for tensor in matrices:
        weights = gguf.dequantize(tensor.data, tensor.tensor_type) * math.sqrt(tensor.shape[0])
        assert weights.std() == pytest.approx(1, abs=0.05), tensor.name
        assert weights.mean() == pytest.approx(0, abs=0.03), tensor.name


def test_the_large_shape_has_the_published_parameter_count_of_qwen3_4b():
    tensors = random_model.tensors(random_model.SHAPES["Qwen3-4B-shape"])
    assert sum(math.prod(dimensions) for _, dimensions, _ in tensors) == 4_022_468_096
