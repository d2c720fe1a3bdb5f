"""Whole public sets of JSON Schemas, on SmolLM2's vocabulary. Run it with -s for the figures."""

import pytest
from conftest import CACHE
from schemas import judge_real_schemas, judge_suite, read_rows

pytestmark = pytest.mark.slow

MODEL = CACHE / "models" / "SmolLM2-135M-Q8_0.gguf"


def test_most_real_schemas_are_strict_and_no_answer_is_invalid(shared_data):
    rows = read_rows(shared_data / "jsonschemabench.jsonl")
    strict, invalid = judge_real_schemas(MODEL, rows, samples=3)
    samples = [text for reply in strict for text in reply["samples"]]
    finished = sum(text is not None for text in samples)
    compiles = sorted(reply["compile_seconds"] for reply in strict)
    mask_seconds = sum(r["mask_seconds"] for r in strict) / sum(r["masks"] for r in strict)
    print(
        f"\n{len(strict)} of {len(rows)} strict; {finished} of {len(samples)} answers finished;"
        f" CPU to compile: median {compiles[len(compiles) // 2]:.3f} s, most {compiles[-1]:.3f} s;"
        f" for a mask: mean {mask_seconds * 1000:.2f} ms"
    )
    assert invalid == {}
    assert len(strict) >= 0.8 * len(rows)
    assert finished >= 0.9 * len(samples)


def test_no_invalid_instance_of_the_official_suite_passes(shared_data):
    rows = read_rows(shared_data / "jsonschema_suite.jsonl")
    verdicts = judge_suite(MODEL, rows)
    valid = [passed for _, test, passed in verdicts if test["valid"]]
    print(
        f"\n{len({row for row, _, _ in verdicts})} of {len(rows)} strict;"
        f" {len(verdicts) - len(valid)} invalid instances; {sum(valid)} of {len(valid)} valid pass"
    )
    assert [(row, test) for row, test, passed in verdicts if passed and not test["valid"]] == []
    assert sum(valid) > len(valid) / 2
