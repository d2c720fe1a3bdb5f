"""What `rung convert` does for a mixture of experts beyond what test_convert.py checks of all."""

import re

import numpy as np
import pytest
from checkpoints import FAMILIES, read_keys, read_tensors, values_of
from test_convert import convert, copy_of, output, refusal  # noqa: F401

# ruff: noqa: F811


def fuse(tensors, gate, up, down):
    """From three matrices for each expert to the two tensors that transformers 5 holds."""
    fused = {
        name.replace("block_sparse_moe", "mlp"): values
        for name, values in tensors.items()
        if ".experts." not in name
    }
    for first in [name for name in tensors if name.endswith(f".experts.0.{gate}.weight")]:
        prefix = first.removesuffix(f"0.{gate}.weight")
        gates, ups, downs = (
            np.stack([tensors[f"{prefix}{expert}.{part}.weight"] for expert in range(8)])
            for part in (gate, up, down)
        )
        prefix = prefix.replace("block_sparse_moe", "mlp")
        fused[f"{prefix}gate_up_proj"] = np.concatenate([gates, ups], axis=1)
        fused[f"{prefix}down_proj"] = downs
    return fused


def split(tensors):
    """The reverse, with Qwen's names."""
    parts = {name: values for name, values in tensors.items() if ".experts." not in name}
    for name in [name for name in tensors if name.endswith("gate_up_proj")]:
        prefix = name.removesuffix("gate_up_proj")
        for expert, both in enumerate(tensors[name]):
            gate, up = np.split(both, 2)
            parts[f"{prefix}{expert}.gate_proj.weight"] = gate
            parts[f"{prefix}{expert}.up_proj.weight"] = up
            parts[f"{prefix}{expert}.down_proj.weight"] = tensors[f"{prefix}down_proj"][expert]
    return parts


def rename_granite(tensors):
    def rename(name):
        name = name.replace("input_linear.weight", "experts.gate_up_proj")
        name = name.replace("output_linear.weight", "experts.down_proj")
        return name.replace("router.layer", "router")

    return {rename(name): values for name, values in tensors.items()}


@pytest.mark.parametrize(
    ("family", "rearrange"),
    [
        ("mixtral", lambda tensors: fuse(tensors, "w1", "w3", "w2")),
        ("qwen2moe", lambda tensors: fuse(tensors, "gate_proj", "up_proj", "down_proj")),
        ("qwen3moe", split),
        ("granitemoe", rename_granite),
    ],
)
def test_the_other_layout_of_experts_gives_the_same_file(convert, copy_of, family, rearrange):
    model = copy_of(family)
    expected = convert(model.folder, "q4_0").read_bytes()
    tensors = model.read_weights()
    rearranged = rearrange(tensors)
    assert rearranged.keys() != tensors.keys()
    model.write_weights(rearranged)
    assert convert(model.folder, "q4_0").read_bytes() == expected


def test_fused_experts_of_many_rounds_are_whole_on_any_number_of_threads(convert, copy_of):
    model, inner = copy_of("qwen3moe"), 70_001
    model.edit("config.json", num_hidden_layers=1, num_experts=2, moe_intermediate_size=inner)
    tensors = {n: v for n, v in model.read_weights().items() if not re.search(r"layers\.[12]", n)}
    random = np.random.default_rng(1)
    both = random.random((2, 2 * inner, 64), np.float32).astype("<f2")
    tensors["model.layers.0.mlp.experts.gate_up_proj"] = both
    tensors["model.layers.0.mlp.experts.down_proj"] = np.zeros((2, 64, inner), "<f2")
    tensors["model.layers.0.mlp.gate.weight"] = np.ones((2, 64), "<f2")
    model.write_weights(tensors)
    converted = read_tensors(convert(model.folder, "f16", "--threads", 3))
    assert np.array_equal(converted["blk.0.ffn_gate_exps.weight"].data, both[:, :inner])
    assert np.array_equal(converted["blk.0.ffn_up_exps.weight"].data, both[:, inner:])


def test_routers_are_never_rounded(convert):
    converted = read_tensors(convert(FAMILIES / "qwen2moe" / "hf", "q4_0"))
    exact = read_tensors(FAMILIES / "qwen2moe" / "model.gguf")
    routers = [name for name in exact if "ffn_gate_inp" in name]
    assert len(routers) == 2 * 3
    for name in routers:
        assert np.array_equal(converted[name].data, values_of(exact[name])), name
    assert converted["blk.0.ffn_up_exps.weight"].tensor_type.name == "Q4_0"


def test_mixtral_has_its_own_defaults_and_may_have_a_window(convert, copy_of):
    model = copy_of("mixtral")
    assert "llama.attention.sliding_window" not in read_keys(convert(model.folder))
    model.edit("config.json", rope_theta=None, rms_norm_eps=None, sliding_window=24)
    keys = read_keys(convert(model.folder))
    assert keys["llama.rope.freq_base"].value == 1e6
    assert keys["llama.attention.layer_norm_rms_epsilon"].value == pytest.approx(1e-5)
    assert keys["llama.attention.sliding_window"].value == 24


def test_a_config_without_a_type_is_known_by_its_class(convert, copy_of):
    model = copy_of("smallthinker")
    expected = convert(model.folder).read_bytes()
    model.edit("config.json", model_type=None)
    assert convert(model.folder).read_bytes() == expected


@pytest.mark.parametrize(
    ("family", "changes", "words"),
    [
        ("qwen3moe", {"norm_topk_prob": False}, "only with it set to true"),
        ("qwen2moe", {"norm_topk_prob": True}, "only with it set to false"),
        ("qwen3moe", {"mlp_only_layers": [0]}, "experts in every layer"),
        ("qwen2moe", {"decoder_sparse_step": 2}, "experts in every layer"),
        ("qwen2moe", {"qkv_bias": False}, "qkv_bias"),
        ("qwen3moe", {"use_sliding_window": True, "sliding_window": 8}, "use_sliding_window"),
        ("qwen3moe", {"moe_intermediate_size": 64}, "calls for 8 x 128 x 64"),
        ("mixtral", {"num_experts_per_tok": 9}, "a whole number from 1 to 8"),
        ("mixtral", {"num_local_experts": 9}, "calls for 9 x 32"),
        ("mixtral", {"num_local_experts": 10**6}, "from 2 to 4096"),
        ("granitemoe", {"residual_multiplier": 0}, "residual_multiplier to 0"),
        ("smallthinker", {"rope_layout": [1, 0, 1]}, "rope_layout"),
        ("smallthinker", {"moe_enable_early_router": False}, "before attention"),
        ("smallthinker-window", {"sliding_window_layout": [0, 1, 0, 1, 0]}, "window_layout"),
        ("smallthinker-window", {"rope_layout": None}, "rope_layout"),
        ("smallthinker-window", {"sliding_window_size": 1024}, "only a window of 4096"),
    ],
)
def test_a_mixture_that_cannot_be_honoured_is_refused(refusal, copy_of, family, changes, words):
    model = copy_of(family)
    model.edit("config.json", **changes)
    assert words in refusal(model.folder)


def test_a_missing_or_damaged_expert_is_refused_by_name(refusal, copy_of):
    model, name = copy_of("mixtral"), "model.layers.1.block_sparse_moe.experts.7.w3.weight"
    tensors = model.read_weights()
    tensors[name][-1, -1] = np.nan
    model.write_weights(tensors)
    assert f"{name} holds NaN" in refusal(model.folder)
    del tensors[name]
    model.write_weights(tensors)
    assert f"no tensor {name}" in refusal(model.folder)
