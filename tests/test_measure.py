"""`rung perplexity` and `rung bench`: what they report and refuse. No speed is judged."""

import json
import re
import statistics

import numpy as np
import pytest
from checkpoints import FAMILIES, Checkpoint
from conftest import ROOT

TINY = FAMILIES / "llama" / "model.gguf"
TEXT = ROOT / "LICENSE"


def report_of(rung, command, *flags, model=TINY, **options):
    return json.loads(rung.run(command, "-m", model, "--json", *flags, **options).stdout)


class Bigram:
    """A model whose layers add nothing, so that the test can compute its predictions."""

    def __init__(self, family, folder):
        checkpoint = Checkpoint(family, folder)
        weights = checkpoint.read_weights()
        for name, values in weights.items():
            if name.endswith(("o_proj.weight", "down_proj.weight")):
                values[:] = 0
        checkpoint.write_weights(weights)
        self.name = f"{folder}:f32"

        embedding = weights["model.embed_tokens.weight"].astype(np.float64)
        normed = embedding / np.sqrt(np.mean(embedding**2, axis=1, keepdims=True) + 1e-5)
        logits = normed * weights["model.norm.weight"] @ weights.get("lm_head.weight", embedding).T
        self.losses = np.log(np.exp(logits).sum(axis=1, keepdims=True)) - logits  # [last, next]


@pytest.mark.parametrize(("family", "bos"), [("llama", []), ("mistral", [1])])
@pytest.mark.parametrize("context", [16, 33, 300])
def test_perplexity_scores_the_second_half_of_each_whole_chunk(
    fresh_rung, tmp_path, family, bos, context
):
    model = Bigram(family, tmp_path / "model")
    tokens = bos + json.loads(fresh_rung.run("tokenize", "-m", model.name, "-f", TEXT).stdout)
    chunks = np.reshape(tokens[: len(tokens) // context * context], (-1, context))
    losses = model.losses[chunks[:, context // 2 : -1], chunks[:, context // 2 + 1 :]]

    report = report_of(fresh_rung, "perplexity", "-f", TEXT, "--ctx", context, model=model.name)
    expected = np.exp(losses.mean())
    assert report["perplexity"] == pytest.approx(expected, rel=1e-4)
    assert report["standard_error"] == pytest.approx(
        expected * losses.std(ddof=1) / np.sqrt(losses.size), rel=1e-3
    )
    assert (report["ctx"], report["chunks"]) == (context, len(chunks))
    assert report["scored_tokens"] == losses.size


def test_perplexity_prints_one_line_and_its_progress_apart(fresh_rung):
    flags = ["-f", TEXT, "--ctx", 64, "--chunks", 2]
    result = fresh_rung.run("perplexity", "-m", TINY, *flags)
    value = report_of(fresh_rung, "perplexity", *flags)["perplexity"]
    assert re.fullmatch(rf"perplexity {value:.4f} .* 62 tokens, in 2 chunks of 64\n", result.stdout)
    assert "chunk 2 of 2" in result.stderr


def test_perplexity_does_not_depend_on_threads(fresh_rung):
    one, three = (report_of(fresh_rung, "perplexity", "-f", TEXT, "-t", count) for count in (1, 3))
    assert one == three


def test_perplexity_takes_line_ends_and_bad_bytes_as_they_are(fresh_rung, tmp_path):
    text = tmp_path / "text"
    text.write_bytes(b"\xef\xbb\xbf" + TEXT.read_bytes().replace(b"\n", b"\r\n") + b"\xff\0" * 20)
    tokens = json.loads(fresh_rung.run("tokenize", "-m", TINY, "-f", text).stdout)
    assert report_of(fresh_rung, "perplexity", "-f", text, "--ctx", len(tokens))["chunks"] == 1
    result = fresh_rung.run(
        "perplexity", "-m", TINY, "-f", text, "--ctx", len(tokens) + 1, check=False
    )
    assert f"has {len(tokens)} tokens, fewer than one chunk" in result.stderr


def test_bench_reports_the_median_of_its_samples_beside_the_limits(fresh_rung):
    report = report_of(fresh_rung, "bench", "-p", 40, "-n", 5, "-d", 7, "-r", 3, "-t", 1)
    assert (report["prefill_tokens"], report["decode_tokens"], report["depth"]) == (40, 5, 7)
    assert (report["threads"], report["file_bytes"]) == (1, TINY.stat().st_size)
    for phase in ("prefill", "decode"):
        samples = report[f"{phase}_samples_tps"]
        assert len(samples) == 3
        assert report[f"{phase}_tps"] == statistics.median(samples) > 0
    assert report["peak_rss_bytes"] > report["file_bytes"]
    assert report["limits"]["memory_gbps"] > 0
    assert report["limits"]["int8_gops"] > 0


def test_bench_prints_the_share_of_each_limit(fresh_rung):
    output = fresh_rung.run("bench", "-m", TINY, "-p", 8, "-n", 2, "-r", 1, "-t", 1).stdout
    for phase, unit in [("prefill", "GOP/s"), ("decode", "GB/s")]:
        line = re.search(rf"{phase} .* ([\d.]+) {unit} +(\d+)% of this machine's ([\d.]+)", output)
        rate, share, limit = map(float, line.groups())
        assert rate == pytest.approx(share / 100 * limit, abs=0.1 + 0.005 * limit + share / 1000)


def test_bench_gives_null_for_what_it_did_not_measure(fresh_rung):
    report = report_of(fresh_rung, "bench", "-p", 0, "-n", 2, "--no-limits")
    assert (report["prefill_tps"], report["limits"]) == (None, None)
    assert report["decode_tps"] > 0


def test_bench_really_fills_the_cache_to_its_depth(fresh_rung):
    def kv_bytes(*flags):
        flags = ["-p", 0, "-n", 1, "-r", 1, "-d", 2047, "--no-limits", *flags]
        return report_of(fresh_rung, "bench", *flags)["kv_bytes"]

    # Keys and values, of 2 layers of 2 heads of 16 values.
    values = 2048 * 2 * 2 * 2 * 16
    in_16_bits = kv_bytes()
    assert in_16_bits >= 2 * values
    assert values <= kv_bytes("--kv", "q8") < in_16_bits


def test_bench_names_the_kernels_that_ran(fresh_rung):
    flags = ["-p", 2, "-n", 1, "--no-limits"]
    assert report_of(fresh_rung, "bench", *flags, env={"RUNG_ISA": "scalar"})["isa"] == "scalar"


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["perplexity"], 2, "--file is required"),
        (["perplexity", "-f", "absent.txt"], 1, "absent.txt"),
        (["perplexity", "-f", "/dev/null"], 1, "has 0 tokens"),
        (["perplexity", "-f", TEXT, "--ctx", 2], 2, "--ctx must be at least"),
        (["perplexity", "-f", TEXT, "--chunks", 0], 2, "--chunks takes a whole number"),
        (["bench", "-p", "many"], 2, "--prompt-tokens takes a whole number"),
        (["bench", "-p", 100, "-d", 50, "--ctx", 128], 2, "reaches 178 tokens, but --ctx is 128"),
        (["bench", "-d", 3000, "--memory", "512KiB"], 1, "not enough memory"),
    ],
)
def test_a_mistake_gets_its_cause_and_no_result(fresh_rung, arguments, code, cause):
    result = fresh_rung.run(*arguments, "-m", TINY, check=False)
    assert (result.returncode, result.stdout) == (code, "")
    assert cause in result.stderr
