"""Whether real models pick the right tool, obey a forced choice and use a result.

Granite's template has tools but drops earlier calls, and SmolLM2's has none. Run it with -s for the
counts.
"""

import json

import jsonschema
import pytest
from conftest import CACHE
from serving import Server
from tool_calls import TOOLS, both_ways, complete, named

pytestmark = pytest.mark.slow

MODELS = {
    "granite": "ibm-granite/granite-3.1-1b-a400m-instruct",
    "smollm2": CACHE / "models" / "SmolLM2-1.7B-Q4_K_M.gguf",
}
SCHEMAS = {tool["function"]["name"]: tool["function"]["parameters"] for tool in TOOLS}

# The question, the right tool, what its arguments must hold, its result, and what of that the
# answer must hold.
CASES = [
    ("What is the weather in Paris?", "get_weather", "Paris", '{"celsius": 17}', "17"),
    ("What is the stock price of AAPL?", "get_stock_price", "AAPL", '{"price": 231.5}', "231.5"),
    ("Set a timer for 12 minutes.", "set_timer", "12", None, None),
    ("Is it raining in Tokyo right now?", "get_weather", "Tokyo", None, None),
    ("How much is one MSFT share worth?", "get_stock_price", "MSFT", None, None),
]


@pytest.fixture(scope="module", params=MODELS)
def client(request, rung, tmp_path_factory):
    model = MODELS[request.param]
    if isinstance(model, str):
        rung.run("pull", model, timeout=3600)
    with Server(rung, tmp_path_factory.mktemp("tools"), "-m", model, "--ctx", 2048) as server:
        yield server.sdk()


def ask(client, messages, stream, **options):
    [choice] = complete(client, messages, stream, tools=TOOLS, max_tokens=80, **options).choices
    return choice


def functions_of(choice):
    """The finished calls, which are all valid."""
    if choice.finish_reason != "tool_calls":
        return []
    functions = [call.function for call in choice.message.tool_calls]
    for function in functions:
        jsonschema.validate(json.loads(function.arguments), SCHEMAS[function.name])
    return functions


@both_ways
@pytest.mark.parametrize("system", [None, "You are a helpful assistant."], ids=["bare", "system"])
def test_it_picks_the_right_tool(client, system, stream):
    wrong = []
    for question, name, argument, *_ in CASES:
        messages = [{"role": "system", "content": system}] if system else []
        choice = ask(client, [*messages, {"role": "user", "content": question}], stream)
        if [(f.name, argument in f.arguments) for f in functions_of(choice)] != [(name, True)]:
            wrong.append((question, choice.message))
    print(f"\n{len(CASES) - len(wrong)} of {len(CASES)} right")
    assert len(wrong) <= 1, wrong


@both_ways
def test_it_obeys_a_forced_choice(client, stream):
    question = "What is the weather in Paris?"
    for name in SCHEMAS:
        choice = ask(client, question, stream, tool_choice=named(name))
        assert [function.name for function in functions_of(choice)] == [name]
    assert functions_of(ask(client, "Hello!", stream, tool_choice="required"))
    assert not ask(client, question, stream, tool_choice="none", stop=".").message.tool_calls


@both_ways
def test_it_uses_the_result(client, stream):
    for question, name, _, result, fact in CASES[:2]:
        messages = [{"role": "user", "content": question}]
        message = ask(client, messages, stream, tool_choice=named(name)).message
        call_id = message.tool_calls[0].id
        messages += [message, {"role": "tool", "tool_call_id": call_id, "content": result}]
        choice = ask(client, messages, stream)
        assert not choice.message.tool_calls
        assert fact in choice.message.content
