"""Formats, tools and reasoning through the real OpenAI SDK and binary, streamed and not.

SmolLM2-135M is too small to choose a tool well: tests/reference/test_tool_choice.py has that.
"""

import enum
import json
import re
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import openai
import pydantic
import pytest
from checkpoints import GgufCopy, read_keys
from conftest import ROOT
from serving import Server
from tool_calls import TOOLS, both_ways, complete, named, tool

TINY = ROOT / "tests" / "fixtures" / "families" / "llama" / "model.gguf"
TAGS = {"type": "array", "items": {"enum": ["a", "b"]}, "maxItems": 3, "uniqueItems": True}
PICK = tool("pick", "Pick a colour", colour={"enum": ["red", "blue"]})


@pytest.fixture(scope="module")
def thinker(tmp_path_factory):
    """A tiny random model, whose template opens its reasoning as DeepSeek R1's does."""
    path = tmp_path_factory.mktemp("thinker") / "model.gguf"
    copy = GgufCopy(TINY)
    template = read_keys(TINY)["tokenizer.chat_template"].value
    copy.set_key("tokenizer.chat_template", template + "<think>\n")
    copy.write(path)
    return path


@pytest.fixture(scope="module")
def client(rung, small_model, thinker, tmp_path_factory):
    config = f"backends: {{thinker: {{model: {thinker}}}}}"
    with Server(
        rung, tmp_path_factory.mktemp("formats"), "-m", small_model, config=config
    ) as server:
        yield server.sdk()


def schema_format(schema, **options):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema, **options}}


def text_of(completion):
    assert completion.choices[0].finish_reason == "stop"
    return completion.choices[0].message.content


def test_the_sdk_parses_an_answer_into_a_pydantic_model(client):
    class Continent(enum.Enum):
        EUROPE = "Europe"
        ASIA = "Asia"

    class City(pydantic.BaseModel):
        name: str = pydantic.Field(max_length=20)
        continent: Continent
        millions: int | None = pydantic.Field(ge=1, le=40)

    answer = client.chat.completions.parse(
        model="auto",
        messages=[{"role": "user", "content": "Describe Paris in JSON."}],
        response_format=City,
        temperature=0,
        max_tokens=80,
    )
    assert answer.choices[0].message.parsed.name == "Paris"
    assert list(json.loads(text_of(answer))) == ["name", "continent", "millions"]
    assert answer.rung["ignored"] == []


@both_ways
def test_json_object_gives_an_object(client, stream):
    question = 'Write {"ok": true} and nothing else.'
    answer = complete(
        client, question, stream, response_format={"type": "json_object"}, max_tokens=60
    )
    assert isinstance(json.loads(text_of(answer)), dict)


@both_ways
@pytest.mark.parametrize(
    "options",
    [
        {"regex": r"(yes|no) \d{2}é"},
        {"grammar": 'root ::= word " " [0-9]{2} "é"\nword ::= "yes" | "no"'},
        {"structured_outputs": {"choice": ["yes 10é", "no 20é"]}},
    ],
    ids=["regex", "grammar", "choice"],
)
def test_a_pattern_binds_every_choice(client, options, stream):
    answer = complete(client, "Hi", stream, n=2, temperature=1, seed=1, extra_body=options)
    assert len(answer.choices) == 2
    for choice in answer.choices:
        assert re.fullmatch(r"(yes|no) \d{2}é", choice.message.content)


def test_a_text_completion_takes_a_pattern_too(client):
    answer = client.completions.create(model="auto", prompt="Hi", extra_body={"regex": r" \d{3}"})
    assert re.fullmatch(r" \d{3}", answer.choices[0].text)


@both_ways
def test_a_keyword_that_cannot_be_enforced_is_refused_or_listed(client, stream):
    with pytest.raises(openai.BadRequestError, match="`uniqueItems` at #") as caught:
        complete(client, "Hi", stream, response_format=schema_format(TAGS, strict=True))
    assert caught.value.param == "response_format"

    answer = complete(client, "Hi", stream, response_format=schema_format(TAGS), stop="]")
    assert answer.rung["ignored"] == ["uniqueItems", "stop"]
    jsonschema.validate(json.loads(text_of(answer)), TAGS | {"uniqueItems": False})


def test_an_answer_that_is_cut_short_says_so(client):
    answer = complete(client, "Hi", False, max_tokens=2, extra_body={"regex": r"\d{30}"})
    assert answer.choices[0].finish_reason == "length"


@pytest.mark.parametrize(
    ("options", "parameter", "cause"),
    [
        ({"response_format": schema_format({"type": "text"})}, "response_format", "`#/type`"),
        ({"response_format": schema_format({"enum": ["a" * 2**21]})}, "response_format", "large"),
        ({"regex": "(a"}, "regex", "is missing"),
        ({"regex": "[ab]*a[ab]{30}"}, "regex", "states"),
        ({"grammar": "root ::= gone"}, "grammar", "`gone` is not defined, in line 1"),
        ({"grammar": 'root ::= "a"', "regex": "a"}, "regex", "both set the format"),
        ({"tools": [PICK, PICK]}, "tools", "two tools"),
        ({"tools": [PICK], "tool_choice": named("other")}, "tool_choice", "`other`"),
        ({"tools": [tool("f", "", a={"type": "str"})]}, "tools", "tool `f`.*properties/a/type"),
    ],
)
def test_a_bad_format_or_tool_is_a_400_that_says_why(client, options, parameter, cause):
    with pytest.raises(openai.BadRequestError, match=cause) as caught:
        complete(client, "Hi", True, extra_body=options)
    assert caught.value.param == parameter


def test_a_slow_grammar_is_refused_while_others_are_answered(rung, small_model, tmp_path):
    """It has a server of its own, which takes the abandoned compile with it."""
    ambiguous = {"grammar": "root ::= " + ".? " * 2000}
    with Server(rung, tmp_path, "-m", small_model) as server, ThreadPoolExecutor() as pool:
        client = server.sdk()
        slow = [pool.submit(complete, client, "Hi", False, extra_body=ambiguous) for _ in range(2)]
        assert text_of(complete(client, "Hi", False, extra_body={"regex": "a"})) == "a"
        for each in slow:
            with pytest.raises(openai.BadRequestError, match="seconds to compile"):
                each.result()

        # This one shows it only after its first token. A retry is refused before any work.
        late = {"grammar": 'root ::= "a" rest\nrest ::= "b" ' + ".? " * 2000}
        for cause in ("is too slow to follow", "has proved too slow"):
            with pytest.raises(openai.BadRequestError, match=cause):
                complete(client, "Hi", False, extra_body=late)
        assert text_of(complete(client, "Hi", False, extra_body={"regex": "b"})) == "b"


@both_ways
def test_a_named_tool_is_called_once_and_its_result_is_taken(client, stream):
    messages = [{"role": "user", "content": "Say hello."}]
    tools = [TOOLS[0], PICK]
    answer = complete(client, messages, stream, tools=tools, tool_choice=named("pick"))
    [choice] = answer.choices
    [call] = choice.message.tool_calls
    assert (choice.finish_reason, call.function.name) == ("tool_calls", "pick")
    assert not choice.message.content
    assert re.fullmatch(r"call_\w{24}", call.id)
    assert json.loads(call.function.arguments)["colour"] in ("red", "blue")

    messages += [choice.message, {"role": "tool", "tool_call_id": call.id, "content": "Done."}]
    after = complete(client, messages, stream, tools=tools, tool_choice="none", max_tokens=2)
    assert after.choices[0].message.tool_calls is None
    assert after.rung["ignored"] == []


def test_parallel_calls_stream_with_their_own_index_and_equal_the_unstreamed_ones(client):
    # Token 63 is `]`. Without it, the list of calls never closes.
    options = {"model": "thinker", "tools": [tool("f", "")], "tool_choice": "required"}
    options |= {"reasoning_effort": "none", "max_tokens": 190, "logit_bias": {"63": -100}}
    whole, streamed = (complete(client, "Hi", stream, **options) for stream in (False, True))
    calls = [answer.choices[0].message.tool_calls for answer in (whole, streamed)]
    assert len(calls[0]) > 1
    assert [c.function.arguments for c in calls[0]] == [c.function.arguments for c in calls[1]]
    assert [call.index for call in calls[1]] == list(range(len(calls[1])))
    assert len({call.id for call in calls[1]}) == len(calls[1])


@both_ways
def test_reasoning_keeps_its_budget_and_a_schema_binds_the_answer(client, stream):
    options = {"model": "thinker", "response_format": schema_format({"enum": [1, 2]})}
    answer = complete(client, "Hi", stream, **options, extra_body={"reasoning_budget": 12})
    assert text_of(answer) in ("1", "2")
    assert answer.choices[0].message.reasoning_content
    assert 12 <= answer.usage.completion_tokens_details.reasoning_tokens <= 12 + len("</think>")

    off = {"chat_template_kwargs": {"enable_thinking": False}}
    answer = complete(client, "Hi", stream, **options, extra_body=off)
    assert text_of(answer) in ("1", "2")
    assert not hasattr(answer.choices[0].message, "reasoning_content")


def test_reasoning_asked_of_a_model_without_any_is_listed(client):
    answer = complete(client, "Hi", False, reasoning_effort="high", max_tokens=1)
    assert answer.rung["ignored"] == ["reasoning_effort"]


def test_ask_keeps_reasoning_out_of_standard_output(rung, thinker):
    ask = ["ask", "-m", thinker, "--temperature", 0, "--max-tokens", 30, "--reasoning-budget", 8]
    message = json.loads(rung.run(*ask, "--json", "Hi").stdout)["choices"][0]["message"]
    shown = rung.run(*ask, "Hi")
    assert shown.stdout.split() == message["content"].split()
    assert message["reasoning_content"].split()[0] in shown.stderr
