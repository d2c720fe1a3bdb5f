"""`rung tokenize`, against ids that transformers gave (see fixtures/tokenizers)."""

import hashlib
import json

import gguf
import pytest
from conftest import ROOT

FIXTURES = ROOT / "tests" / "fixtures" / "tokenizers"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())


def tokenize(rung, model, path):
    return json.loads(rung.run("tokenize", "-m", model, "-f", path).stdout)


def write_vocabulary_only_gguf(path, pre_tokenizer):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list(["a", "b", "ab", "č", "Ċ", "ÿ", "<s>"])  # 3 to 5 are CR, LF and 0xFF
    writer.add_token_merges(["a b"])
    writer.add_bos_token_id(6)
    writer.add_add_bos_token(True)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


@pytest.mark.parametrize("name", ["udhr.txt", "wikitext2.txt"])
def test_real_text_gets_transformers_ids(rung, small_model, shared_data, name):
    ids = tokenize(rung, small_model, shared_data / name)
    digest = hashlib.sha256(json.dumps(ids).encode()).hexdigest()
    assert {"count": len(ids), "sha256": digest} == EXPECTED["smollm2"]["files"][name]


def test_tricky_text_gets_the_real_tokenizers_ids(rung, small_model, tmp_path):
    for text, ids in zip(EXPECTED["texts"], EXPECTED["smollm2"]["ids"], strict=True):
        (tmp_path / "text").write_bytes(text.encode())
        assert tokenize(rung, small_model, tmp_path / "text") == ids, ascii(text)


def test_a_folder_needs_no_weights_and_the_text_may_be_piped(fresh_rung):
    flags = ["--threads", 1, "--ctx", 8, "--memory", "1GiB", "--json"]
    result = fresh_rung.run("tokenize", "-m", FIXTURES / "llama3", *flags, stdin="Hello world")
    index = EXPECTED["texts"].index("Hello world")
    assert json.loads(result.stdout) == EXPECTED["ids"]["llama3"][index]
    assert result.stderr == ""


@pytest.mark.parametrize(("text", "ids"), [(b"ab\r\n\xffba", [2, 3, 4, 5, 1, 0]), (b"", [])])
def test_bytes_are_taken_as_they_are_and_nothing_is_added(fresh_rung, tmp_path, text, ids):
    model = write_vocabulary_only_gguf(tmp_path / "vocabulary.gguf", "gpt-2")
    (tmp_path / "text").write_bytes(text)
    assert tokenize(fresh_rung, model, tmp_path / "text") == ids


def test_a_byte_without_a_token_is_reported_once(fresh_rung, tmp_path):
    model = write_vocabulary_only_gguf(tmp_path / "vocabulary.gguf", "gpt-2")
    result = fresh_rung.run("tokenize", "-m", model, stdin="a!b!")
    assert json.loads(result.stdout) == [0, 1]
    assert result.stderr.count("no token for the byte 0x21") == 1


def test_an_unknown_pre_tokenizer_is_named(fresh_rung, tmp_path):
    model = write_vocabulary_only_gguf(tmp_path / "vocabulary.gguf", "next-years")
    result = fresh_rung.run("tokenize", "-m", model, stdin="ab", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert '"next-years"' in result.stderr


def test_a_missing_text_is_named(fresh_rung, tmp_path):
    absent = tmp_path / "absent.txt"
    result = fresh_rung.run("tokenize", "-m", FIXTURES / "qwen2", "-f", absent, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert str(absent) in result.stderr
