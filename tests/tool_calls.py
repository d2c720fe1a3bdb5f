"""Three tools, and one way to ask through the OpenAI SDK, streamed or not."""

import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def tool(name, description, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


TOOLS = [
    tool("get_weather", "Get the current weather in a city", city={"type": "string"}),
    tool("get_stock_price", "Get the latest price of a stock", ticker={"type": "string"}),
    tool("set_timer", "Start a countdown timer", minutes={"type": "integer", "minimum": 1}),
]


def named(name):
    return {"type": "function", "function": {"name": name}}


def complete(client, messages, stream, **options):
    """The completion. A streamed one is joined by the SDK's own code."""
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    request = {"model": "auto", "messages": messages, "temperature": 0, **options}
    if not stream:
        return client.chat.completions.create(**request)

    state = ChatCompletionStreamState()
    chunks = client.chat.completions.create(
        **request, stream=True, stream_options={"include_usage": True}
    )
    for chunk in chunks:
        state.handle_chunk(chunk)
    completion = state.current_completion_snapshot
    completion.rung = chunk.rung
    return completion
