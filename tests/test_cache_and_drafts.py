"""The prefix cache across real restarts, and speculation on a real model."""

import json
import random

import pytest
from conftest import ROOT
from serving import Server, wait_until

FAMILIES = ROOT / "tests" / "fixtures" / "families"
TINY = FAMILIES / "llama" / "model.gguf"
COPY = "Repeat this list exactly: red fox, blue whale, green frog, grey wolf, white owl, black cat."


def long_prompt(length, seed=1):
    generator = random.Random(seed)
    return [generator.randrange(10, 300) for _ in range(length)]


def complete(server, prompt):
    """The choice, with its logprobs, and how many tokens came from the cache."""
    body = {"model": "auto", "prompt": prompt, "max_tokens": 4, "seed": 1, "logprobs": 1}
    response, answer = server.request("POST", "/v1/completions", body)
    assert response.status == 200, answer
    return answer["choices"][0], answer["rung"]["cached_tokens"]


def page_files(rung):
    names = (rung.home / "prefix_cache").glob("*/" + 64 * "?")
    return [file for file in names if file.stat().st_size > 1000]


def test_a_killed_server_has_saved_its_prefix_for_any_threads_budget_or_drafter(
    fresh_rung, tmp_path
):
    prompt = long_prompt(620)
    with Server(fresh_rung, tmp_path, "-m", TINY, "--threads", 1) as server:
        expected, cached = complete(server, prompt)
        assert cached == 0
        wait_until(lambda: len(page_files(fresh_rung)) == 10)
    others = ["--threads", 2, "--memory", "200MiB", "--drafter", TINY, "--ctx", 1000]
    with Server(fresh_rung, tmp_path, "-m", TINY, *others) as server:
        assert complete(server, prompt) == (expected, 619)
    for flags in (["--kv", "q8"], ["--prefix-cache", "memory"]):
        with Server(fresh_rung, tmp_path, "-m", TINY, *flags) as server:
            assert complete(server, prompt)[1] == 0
    with Server(fresh_rung, tmp_path, "-m", FAMILIES / "llama3" / "model.gguf") as server:
        assert complete(server, prompt)[1] == 0


def test_a_kill_while_pages_are_written_loses_only_cache(fresh_rung, tmp_path):
    for seed in range(3):
        prompt = long_prompt(3000, seed)
        with Server(fresh_rung, tmp_path, "-m", TINY, "--prefix-cache", "off") as server:
            expected, _ = complete(server, prompt)
        with Server(fresh_rung, tmp_path, "-m", TINY) as server:
            complete(server, prompt)
        with Server(fresh_rung, tmp_path, "-m", TINY) as server:
            assert complete(server, prompt)[0] == expected
            assert "damaged" not in server.log()


@pytest.mark.parametrize(("store", "cached"), [("memory", 399), ("off", 0)])
def test_the_switch_keeps_prompts_off_the_disk(fresh_rung, tmp_path, store, cached):
    with Server(fresh_rung, tmp_path, "-m", TINY, config=f"prefix_cache: {store}") as server:
        complete(server, long_prompt(400))
        assert complete(server, long_prompt(400))[1] == cached
        server.process.terminate()
        server.process.wait()
    assert not (fresh_rung.home / "prefix_cache").exists()


def test_ask_saves_within_the_size_limit_before_it_exits(fresh_rung):
    def cached_tokens():
        flags = ["-m", TINY, "--max-tokens", 1, "--json", "--prefix-cache-size", "400KiB"]
        answer = fresh_rung.run("ask", *flags, " ".join(map(str, long_prompt(500))))
        return json.loads(answer.stdout)["rung"]["cached_tokens"]

    assert cached_tokens() == 0
    assert cached_tokens() >= 256
    assert sum(file.stat().st_size for file in page_files(fresh_rung)) <= 400 * 1024


def test_drafts_are_on_by_default_and_change_no_seeded_answer(rung, small_model):
    def ask(*flags):
        sampling = ["--temperature", 0.5, "--seed", 3, "--max-tokens", 24]
        answer = json.loads(rung.run("ask", "-m", small_model, "--json", *sampling, *flags).stdout)
        return answer["choices"][0]["message"], answer["rung"]

    expected, plain = ask("--drafter", "off", COPY)
    assert (plain["drafted_tokens"], plain["accepted_tokens"]) == (0, 0)
    for flags in ([], ["--drafter", small_model]):
        message, receipt = ask(*flags, COPY)
        assert message == expected
        assert receipt["drafted_tokens"] >= receipt["accepted_tokens"] > 0


def test_a_drafter_in_the_config_drafts_with_no_second_switch(fresh_rung, tmp_path):
    config = f"backends:\n  large: {{model: {TINY}, drafter: small}}\n  small: {{model: {TINY}}}"
    # The penalty keeps tokens from repeating, which leaves nothing to look up.
    body = {"prompt": [10], "max_tokens": 8, "temperature": 0, "frequency_penalty": 2}
    body["logit_bias"] = {str(token): -100 for token in range(11)}
    with Server(fresh_rung, tmp_path, config=config) as server:
        accepted = {
            name: server.request("POST", "/v1/completions", body | {"model": name})[1]["rung"][
                "accepted_tokens"
            ]
            for name in ("large", "small")
        }
    assert accepted["large"] > accepted["small"]


def test_a_drafter_with_another_tokenizer_is_refused_at_load(rung, small_model):
    result = rung.run("ask", "-m", small_model, "--drafter", TINY, "Hello", check=False)
    assert result.returncode == 1
    assert "their tokenizers differ: token " in result.stderr
    assert not result.stdout
