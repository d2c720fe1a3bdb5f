"""Writes a GGUF of random weights in a real model's shape.

Speed depends on a model's shape and types and not on its values, so such a file stands in for a
model that is too large to download and quantise. The blocks are written directly, with scales
that keep every activation near 1, so that no engine meets an infinity or a denormal.

A mixture's speed does depend on its routing. Its layers add little to the embedding, so the routing
follows the token and differs from one token to the next. It does not resemble a trained model's.
"""

import argparse
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import NormalDist

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray

from bench.random_blocks import Q6_K_BIAS, random_blocks

HEAD_WIDTH = 128
ZERO_NEURON_SHARE = 0.6
# By how much a mixture's layers have lengthened the embedding, on average over the layers.
RESIDUAL_GROWTH = 1.08
CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    heads: int
    kv_heads: int
    ffn_width: int  # of one expert, if there are experts
    vocabulary: int = 151_936
    family: str = "qwen3"
    experts: int = 0
    used_experts: int = 0
    is_tied: bool = True

    @property
    def is_smallthinker(self) -> bool:
        """It is stored as Q4_0, and the others as Q4_K_M."""
        return self.family == "smallthinker"


SHAPES = {
    "Qwen3-4B-shape": Shape(layers=36, width=2560, heads=32, kv_heads=8, ffn_width=9728),
    # The cheapest model whose KV cache has the same layout; see Model.filler in models.py.
    "Qwen3-4B-filler": Shape(layers=36, width=256, heads=8, kv_heads=8, ffn_width=256),
    "Qwen3-30B-A3B-shape": Shape(
        layers=48,
        width=2048,
        heads=32,
        kv_heads=4,
        ffn_width=768,
        family="qwen3moe",
        experts=128,
        used_experts=8,
        is_tied=False,
    ),
    "SmallThinker-4B-shape": Shape(
        layers=32,
        width=1536,
        heads=12,
        kv_heads=2,
        ffn_width=768,
        family="smallthinker",
        experts=32,
        used_experts=4,
    ),
}


def has_six_bits(layer: int, layers: int) -> bool:
    """Q4_K_M favours the first and last eighth of the layers, and every third one between."""
    eighth = layers // 8
    return layer < eighth or layer >= 7 * layers // 8 or (layer - eighth) % 3 == 2


def tensors(shape: Shape) -> Iterator[tuple[str, tuple[int, ...], Type]]:
    """Each tensor's name, ([experts,] rows, columns) and type."""
    queries, keys = shape.heads * HEAD_WIDTH, shape.kv_heads * HEAD_WIDTH
    usual = Type.Q4_0 if shape.is_smallthinker else Type.Q4_K
    token_matrix = (shape.vocabulary, shape.width)
    yield "token_embd.weight", token_matrix, Type.Q6_K if shape.is_tied else usual
    yield "output_norm.weight", (shape.width,), Type.F32
    if not shape.is_tied:
        yield "output.weight", token_matrix, Type.Q6_K
    head_norms = [] if shape.is_smallthinker else ["attn_q_norm", "attn_k_norm"]
    routers = ["ffn_gate_inp"] if shape.experts else []
    suffix, stack = ("_exps", [shape.experts]) if shape.experts else ("", [])
    for layer in range(shape.layers):
        is_favoured = usual == Type.Q4_K and has_six_bits(layer, shape.layers)
        favoured = Type.Q6_K if is_favoured else usual
        parts: list[tuple[str, tuple[int, ...], Type]] = [
            ("attn_norm", (shape.width,), Type.F32),
            ("attn_q", (queries, shape.width), usual),
            ("attn_k", (keys, shape.width), usual),
            ("attn_v", (keys, shape.width), favoured),
            *((name, (HEAD_WIDTH,), Type.F32) for name in head_norms),
            ("attn_output", (shape.width, queries), usual),
            ("ffn_norm", (shape.width,), Type.F32),
            *((name, (shape.experts, shape.width), Type.F32) for name in routers),
            (f"ffn_gate{suffix}", (*stack, shape.ffn_width, shape.width), usual),
            (f"ffn_up{suffix}", (*stack, shape.ffn_width, shape.width), usual),
            (f"ffn_down{suffix}", (*stack, shape.width, shape.ffn_width), favoured),
        ]
        for name, dimensions, kind in parts:
            yield f"blk.{layer}.{name}.weight", dimensions, kind


def deviation_of(shape: Shape, name: str, columns: int) -> float:
    """Most matrices turn inputs of deviation 1 into outputs of deviation 1."""
    if shape.experts and name == "token_embd.weight":
        return 1
    if shape.experts and name.endswith(("attn_output.weight", "ffn_down_exps.weight")):
        return math.sqrt(2 / shape.layers / columns)
    return 1 / math.sqrt(columns)


def bias_of(shape: Shape, name: str) -> float:
    """A positive embedding meets negative gates, so that ReLU silences more than half of them."""
    if shape.is_smallthinker and name == "token_embd.weight":
        return Q6_K_BIAS
    if shape.is_smallthinker and name.endswith("ffn_gate_exps.weight"):
        mean_input = Q6_K_BIAS / RESIDUAL_GROWTH
        return -NormalDist().inv_cdf(ZERO_NEURON_SHARE) / (mean_input * math.sqrt(shape.width))
    return 0


def random_tensor(
    random: np.random.PCG64, shape: Shape, name: str, dimensions: tuple[int, ...], kind: Type
) -> NDArray[np.generic]:
    if len(dimensions) == 1:
        # A tied embedding of deviation 1 needs a small input to give logits of deviation 1.
        is_small = name == "output_norm.weight" and shape.experts and shape.is_tied
        return np.full(dimensions, shape.width**-0.5 if is_small else 1, np.float32)
    deviation = deviation_of(shape, name, dimensions[-1])
    if kind == Type.F32:
        return np.random.Generator(random).normal(0, deviation, dimensions).astype(np.float32)
    return random_blocks(random, math.prod(dimensions), kind, deviation, bias_of(shape, name))


def add_tokenizer(writer: gguf.GGUFWriter, shape: Shape, vocabulary: Path | None) -> None:
    if vocabulary is None:
        writer.add_tokenizer_model("none")
        writer.add_vocab_size(shape.vocabulary)
        return
    fields = gguf.GGUFReader(vocabulary).fields
    tokens = fields["tokenizer.ggml.tokens"].contents()
    if len(tokens) != shape.vocabulary:
        raise SystemExit(f"{vocabulary} has {len(tokens)} tokens, not {shape.vocabulary}")
    writer.add_tokenizer_model(fields["tokenizer.ggml.model"].contents())
    writer.add_tokenizer_pre(fields["tokenizer.ggml.pre"].contents())
    writer.add_token_list(tokens)
    writer.add_token_types(fields["tokenizer.ggml.token_type"].contents())
    writer.add_token_merges(fields["tokenizer.ggml.merges"].contents())
    writer.add_bos_token_id(tokens.index("<|endoftext|>"))
    writer.add_eos_token_id(tokens.index("<|im_end|>"))
    writer.add_add_bos_token(False)
    writer.add_chat_template(CHAT_TEMPLATE)


def write_model(shape: Shape, output: Path, vocabulary: Path | None = None) -> None:
    """Holds one tensor in memory at a time. The same arguments give the same bytes."""
    writer = gguf.GGUFWriter(output, shape.family)
    writer.add_name("Random weights")
    writer.add_file_type(
        gguf.LlamaFileType["MOSTLY_Q4_0" if shape.is_smallthinker else "MOSTLY_Q4_K_M"]
    )
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_block_count(shape.layers)
    writer.add_context_length(40_960)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.ffn_width)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_key_length(HEAD_WIDTH)
    writer.add_value_length(HEAD_WIDTH)
    writer.add_rope_freq_base(1e6)
    writer.add_layer_norm_rms_eps(1e-6)
    if shape.experts:
        writer.add_expert_count(shape.experts)
        writer.add_expert_used_count(shape.used_experts)
        writer.add_expert_feed_forward_length(shape.ffn_width)
    if shape.is_smallthinker:
        writer.add_expert_gating_func(gguf.ExpertGatingFuncType.SIGMOID)
    add_tokenizer(writer, shape, vocabulary)

    for name, dimensions, kind in tensors(shape):
        size = math.prod(gguf.quant_shape_to_byte_shape(dimensions, kind))
        writer.add_tensor_info(name, dimensions, np.dtype(np.float32), size, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    random = np.random.PCG64(1)
    for name, dimensions, kind in tensors(shape):
        writer.write_tensor_data(random_tensor(random, shape, name, dimensions, kind))
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("output", type=Path)
    parser.add_argument("--vocabulary", type=Path, help="a GGUF file with Qwen's tokenizer")
    options = parser.parse_args()
    write_model(SHAPES[options.shape], options.output, options.vocabulary)


if __name__ == "__main__":
    main()
