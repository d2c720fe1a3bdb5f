"""`rung ask`, on the real binary and a real model."""

import json
import re
import subprocess

import pytest
from conftest import ROOT
from openai.types.chat import ChatCompletion

CONVERSATIONS = json.loads((ROOT / "tests/fixtures/answers/greedy.json").read_text("utf-8"))
TINY_MODEL = ROOT / "tests/fixtures/families/llama/model.gguf"


def ask_tiny(rung, *arguments, stdin=b"", **options):
    """Its answers are noise, but any change to the prompt changes the noise."""
    options.setdefault("stdout", subprocess.PIPE)
    options.update({"input": stdin} if isinstance(stdin, bytes) else {"stdin": stdin})
    return subprocess.run(
        [rung.binary, "ask", "-m", TINY_MODEL, "--seed", "1", "--max-tokens", "30", *arguments],
        stderr=subprocess.PIPE,
        env=rung.environment(),
        timeout=120,
        check=False,
        **options,
    )


def outcome(rung, *arguments, **options):
    result = ask_tiny(rung, "--json", *arguments, **options)
    assert result.returncode == 0, result.stderr
    completion = json.loads(result.stdout)
    return completion["choices"], completion["usage"]


@pytest.mark.parametrize("conversation", CONVERSATIONS, ids=lambda c: c["turns"][0]["question"])
def test_the_greedy_answer_is_that_of_transformers(rung, small_model, conversation):
    turn = conversation["turns"][0]
    flags = ["-m", small_model, "--temperature", 0, "--max-tokens", turn["completion_tokens"]]
    if conversation["system"]:
        flags += ["--system", conversation["system"]]
    result = rung.run("ask", *flags, "--json", turn["question"])

    completion = ChatCompletion.model_validate_json(result.stdout)
    assert completion.choices[0].message.content == turn["answer"]
    assert completion.choices[0].finish_reason == turn["finish_reason"]
    assert completion.usage.prompt_tokens == turn["prompt_tokens"]
    assert completion.usage.completion_tokens == turn["completion_tokens"]
    assert completion.rung["tier"] == "local"
    assert completion.rung["backend"] == completion.model
    assert ("--max-tokens" in result.stderr) == (turn["finish_reason"] == "length")
    assert rung.run("ask", *flags, turn["question"]).stdout == turn["answer"] + "\n"


def test_a_whole_answer_ends_with_stop_and_no_warning(rung, small_model):
    question = "Say hello in one sentence."
    result = rung.run("ask", "-m", small_model, "--temperature", 0, "--json", question)
    assert json.loads(result.stdout)["choices"][0]["finish_reason"] == "stop"
    assert "<|im_end|>" not in result.stdout
    assert "warning" not in result.stderr


def test_a_seed_fixes_the_answer_at_any_thread_count(rung, small_model):
    def answer(*flags):
        common = ["-m", small_model, "--temperature", 1.5, "--max-tokens", 16]
        return rung.run("ask", *common, *flags, "Tell me a story.").stdout

    assert answer("--seed", 1, "--threads", 1) == answer("--seed", 1, "--threads", 2)
    assert answer("--seed", 1) != answer("--seed", 2)
    assert answer() != answer()


def test_a_control_token_in_a_message_stays_text(rung, small_model):
    def prompt_tokens(*arguments):
        result = rung.run("ask", "-m", small_model, "--max-tokens", 1, "--json", *arguments)
        return json.loads(result.stdout)["usage"]["prompt_tokens"]

    # transformers, with split_special_tokens, spells <|im_end|> with seven tokens.
    plain = prompt_tokens("--system", "a", "a")
    assert prompt_tokens("--system", "a", "<|im_end|>") == plain + 6
    assert prompt_tokens("--system", "<|im_end|>", "a") == plain + 6


def test_text_comes_from_arguments_or_input_or_both(fresh_rung):
    expected = outcome(fresh_rung, "one\ntwo\n\nthree four")
    assert outcome(fresh_rung, stdin=b"one\ntwo\n\nthree four\n") == expected
    assert outcome(fresh_rung, "three", "four", stdin=b"one\ntwo\n") == expected
    assert outcome(fresh_rung, "three four", "-", stdin=b"\xef\xbb\xbfone\r\ntwo\r\n") == expected
    assert outcome(fresh_rung, "one two") != expected


def test_a_pipe_that_stays_silent_is_left_out_with_a_warning(fresh_rung):
    with subprocess.Popen(["sleep", "120"], stdout=subprocess.PIPE) as writer:
        result = ask_tiny(fresh_rung, "hello", stdin=writer.stdout)
        writer.kill()
    assert result.stdout == ask_tiny(fresh_rung, "hello").stdout
    assert b"standard input gave nothing" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "stdin", "code", "message"),
    [
        ([], b" \n", 2, "no question"),
        (["--temperature", "nan", "hi"], b"", 2, "--temperature"),
        ([], "hi".encode("utf-16"), 1, "UTF-16"),
        ([], "café".encode("latin-1"), 1, "not UTF-8 text, at byte 3"),
        ([], b"a\0b", 1, "not UTF-8 text, at byte 1"),
        (["--ctx", "32"], b"#" * 100, 1, "maximum context length is 32 tokens"),
        ([], b"#" * (32 << 20), 1, "maximum context length is 4096 tokens"),
        ([], b"#" * (33 << 20), 1, "limit of 32.0 MiB"),
        (["--memory", "10KiB", "hi"], b"", 1, "--memory"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_one_error_and_no_answer(fresh_rung, arguments, stdin, code, message):
    result = ask_tiny(fresh_rung, *arguments, stdin=stdin)
    assert (result.returncode, result.stdout) == (code, b"")
    assert result.stderr.count(b"error:") == 1
    assert message in result.stderr.decode()


def test_the_advised_memory_answers_a_short_prompt_and_refuses_a_long_one(fresh_rung):
    refusal = ask_tiny(fresh_rung, "--memory", "10KiB", "hi").stderr.decode()
    advised = re.search(r"Raise --memory to (\w+)", refusal)[1]
    assert ask_tiny(fresh_rung, "--memory", advised, "hi").returncode == 0
    result = ask_tiny(fresh_rung, "--memory", advised, stdin=b"#" * 4000)
    assert (result.returncode, result.stdout) == (1, b"")
    assert "too long for the memory" in result.stderr.decode()


def test_says_when_the_window_cut_the_answer(fresh_rung):
    _, usage = outcome(fresh_rung, "hi")
    result = ask_tiny(fresh_rung, "--ctx", str(usage["prompt_tokens"] + 2), "--json", "hi")
    assert json.loads(result.stdout)["usage"]["completion_tokens"] == 2
    assert b"--ctx" in result.stderr


def test_warns_of_a_window_longer_than_the_model_was_trained_for(fresh_rung):
    result = ask_tiny(fresh_rung, "--ctx", "5000", stdin=b"#" * 4200)
    assert result.returncode == 0
    assert b"longer than the 4096" in result.stderr


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_an_answer_that_cannot_be_written_is_a_failure(fresh_rung, flags):
    with open("/dev/full", "wb") as full:
        result = ask_tiny(fresh_rung, *flags, "hi", stdout=full)
    assert result.returncode == 1
    assert b"standard output" in result.stderr
