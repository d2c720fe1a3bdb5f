"""Writes a Q4_K_M GGUF of random weights in a real model's shape.

Speed depends on a model's shape and types and not on its values, so such a file stands in for a
model that is too large to download and quantise. The blocks are written directly, with scales
that keep every activation near 1, so that no engine meets an infinity or a denormal.
"""

import argparse
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

HEAD_WIDTH = 128
CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@dataclass(frozen=True)
class Shape:
    """A member of the qwen3 family, with a tied head."""

    layers: int
    width: int
    heads: int
    kv_heads: int
    ffn_width: int
    vocabulary: int = 151_936


SHAPES = {
    "Qwen3-4B-shape": Shape(layers=36, width=2560, heads=32, kv_heads=8, ffn_width=9728),
    # The cheapest model whose KV cache has the same layout; see Model.filler in models.py.
    "Qwen3-4B-filler": Shape(layers=36, width=256, heads=8, kv_heads=8, ffn_width=256),
}


def has_six_bits(layer: int, layers: int) -> bool:
    """Q4_K_M favours the first and last eighth of the layers, and every third one between."""
    eighth = layers // 8
    return layer < eighth or layer >= 7 * layers // 8 or (layer - eighth) % 3 == 2


def tensors(shape: Shape) -> Iterator[tuple[str, tuple[int, ...], Type]]:
    """Each tensor's name, (rows, columns) and type."""
    queries, keys = shape.heads * HEAD_WIDTH, shape.kv_heads * HEAD_WIDTH
    yield "token_embd.weight", (shape.vocabulary, shape.width), Type.Q6_K
    yield "output_norm.weight", (shape.width,), Type.F32
    for layer in range(shape.layers):
        favoured = Type.Q6_K if has_six_bits(layer, shape.layers) else Type.Q4_K
        for name, dimensions, kind in [
            ("attn_norm", (shape.width,), Type.F32),
            ("attn_q", (queries, shape.width), Type.Q4_K),
            ("attn_k", (keys, shape.width), Type.Q4_K),
            ("attn_v", (keys, shape.width), favoured),
            ("attn_q_norm", (HEAD_WIDTH,), Type.F32),
            ("attn_k_norm", (HEAD_WIDTH,), Type.F32),
            ("attn_output", (shape.width, queries), Type.Q4_K),
            ("ffn_norm", (shape.width,), Type.F32),
            ("ffn_gate", (shape.ffn_width, shape.width), Type.Q4_K),
            ("ffn_up", (shape.ffn_width, shape.width), Type.Q4_K),
            ("ffn_down", (shape.width, shape.ffn_width), favoured),
        ]:
            yield f"blk.{layer}.{name}.weight", dimensions, kind


def halves(*values: float) -> Bytes:
    return np.array(values, dtype="<f2").view(np.uint8)


def uniform_deviation(count: int) -> float:
    """The standard deviation of an integer drawn evenly from `count` neighbours."""
    return math.sqrt((count**2 - 1) / 12)


def scale_q4_k(blocks: Bytes, deviation: float) -> None:
    """A block is d, dmin, 12 bytes of 6-bit scales and minimums, then the 4-bit values q.

    A weight is d * scale * q - dmin * minimum. With each minimum equal to its scale and
    dmin = 7.5 d, that is d * scale * (q - 7.5), which has no bias.
    """
    blocks[:, 4:8] |= 0b1010_0000  # puts all eight scales in 32..63
    blocks[:, 8:12] = blocks[:, 4:8]
    blocks[:, 12:16] = (blocks[:, 12:16] & 0x0F) * 0x11
    d = deviation / (math.hypot(47.5, uniform_deviation(32)) * uniform_deviation(16))
    blocks[:, 0:4] = halves(d, 7.5 * d)


def scale_q6_k(blocks: Bytes, deviation: float) -> None:
    """A block is the 6-bit values q, 16 signed scales, then d. A weight is d * scale * (q - 32)."""
    blocks[:, 208:210] = halves(deviation / (uniform_deviation(256) * uniform_deviation(64)))


def random_matrix(random: np.random.PCG64, rows: int, columns: int, kind: Type) -> Bytes:
    """A matrix that turns inputs of deviation 1 into outputs of deviation 1."""
    block_weights, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    size = rows * columns // block_weights * block_bytes
    blocks = random.random_raw(math.ceil(size / 8)).view(np.uint8)[:size].reshape(-1, block_bytes)
    scale = scale_q4_k if kind == Type.Q4_K else scale_q6_k
    scale(blocks, 1 / math.sqrt(columns))
    return blocks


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
    writer = gguf.GGUFWriter(output, "qwen3")
    writer.add_name("Random weights")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_K_M)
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
    add_tokenizer(writer, shape, vocabulary)

    for name, dimensions, kind in tensors(shape):
        size = math.prod(gguf.quant_shape_to_byte_shape(dimensions, kind))
        writer.add_tensor_info(name, dimensions, np.dtype(np.float32), size, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    random = np.random.PCG64(1)
    for _, dimensions, kind in tensors(shape):
        if kind == Type.F32:
            writer.write_tensor_data(np.ones(dimensions, dtype=np.float32))
        else:
            writer.write_tensor_data(random_matrix(random, dimensions[0], dimensions[1], kind))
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
