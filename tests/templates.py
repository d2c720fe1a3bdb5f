"""Renders chat templates with rung and with Python's Jinja2, and holds conversations to try."""

import copy
import functools
import json
import subprocess
from datetime import datetime

import jinja2
import jinja2.ext
from conftest import Rung
from jinja2.sandbox import ImmutableSandboxedEnvironment

# What transformers always passes, with the tokens that the driver uses.
DEFAULTS = {
    "bos_token": "<s>",
    "eos_token": "</s>",
    "tools": None,
    "documents": None,
    "add_generation_prompt": False,
}
FAILS = {"parse": "<does not parse>", "render": "<fails to render>"}


def drive(requests):
    """rung's reply to each (template, variables): see src/text/jinja/driver/main.cpp."""
    driver = Rung(None).binary.with_name("template_driver")
    lines = [
        json.dumps({"template": source, "variables": variables}) + "\n"
        for source, variables in requests
    ]
    result = subprocess.run(
        [driver], input="".join(lines).encode(), capture_output=True, timeout=600, check=False
    )
    assert result.returncode == 0, result.stderr.decode(errors="replace")
    return [json.loads(line) for line in result.stdout.splitlines()]


class GenerationTag(jinja2.ext.Extension):
    tags = {"generation"}

    def parse(self, parser):
        next(parser.stream)
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return jinja2.nodes.CallBlock(self.call_method("run_body"), [], [], body)

    def run_body(self, caller):
        return caller()


def make_environment():
    """Jinja2 with transformers' settings. The reference tests use transformers itself."""

    def to_json(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
        style = {"indent": indent, "separators": separators, "sort_keys": sort_keys}
        return json.dumps(value, ensure_ascii=ensure_ascii, **style)

    def refuse(message):
        raise jinja2.TemplateError(message)

    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[GenerationTag, "jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = to_json
    environment.globals["raise_exception"] = refuse
    environment.globals["strftime_now"] = lambda pattern: datetime.now().strftime(pattern)
    return environment


compile_in_jinja2 = functools.cache(make_environment().from_string)


def render_in_python(source, variables, compile_template):
    try:
        template = compile_template(source)
    except (jinja2.TemplateSyntaxError, SyntaxError):
        return FAILS["parse"]
    try:
        # A copy, because `indent` extends a list in place before it fails on it.
        return template.render({**DEFAULTS, **copy.deepcopy(variables)})
    except Exception:  # a template can raise any of Python's errors
        return FAILS["render"]


def render_both(requests, compile_template=compile_in_jinja2):
    """What rung and Jinja2 make of each request: the text, or one of FAILS."""
    while True:
        day = datetime.now().date()
        ours = [FAILS.get(reply.get("stage")) or reply["text"] for reply in drive(requests)]
        theirs = [render_in_python(*request, compile_template) for request in requests]
        if datetime.now().date() == day:  # some templates print the date
            return ours, theirs


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def call(number, name, arguments):
    function = {"name": name, "arguments": arguments}
    return {"id": f"call0000{number}", "type": "function", "function": function}


def result(number, name, content):
    return say("tool", content, tool_call_id=f"call0000{number}", name=name)


def tool(name, description, properties, required):
    parameters = {"type": "object", "properties": properties, "required": required}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def text_parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


WEATHER = tool(
    "get_weather",
    "Gives a city's weather, in °C & <more>.",
    {
        "city": {"type": "string", "description": 'A name, such as "Zürich".'},
        "unit": {"type": "string", "description": "The scale.", "enum": ["c", "f"], "default": "c"},
        "days": {"type": "integer", "description": "How far ahead.", "minimum": 0},
    },
    ["city"],
)
SEARCH = tool(
    "search",
    "Searches notes.\nSlow.",
    {
        "terms": {"type": "array", "description": "Words.", "items": {"type": "string"}},
        "filter": {
            "type": "object",
            "description": "Narrows the search.",
            "properties": {"score": {"type": "number", "maximum": 1e-5, "description": "At most."}},
            "required": ["score"],
        },
        "exact": {"type": "boolean", "description": "Whole words.", "nullable": True},
    },
    [],
)
NULLABLE = tool(
    "note",
    "Saves a note.",
    {
        "text": {"type": ["string", "null"], "description": "The note."},
        "tag": {"anyOf": [{"type": "string"}, {"type": "integer"}], "default": None},
        "size": {"oneOf": [{"const": 1}, {"const": 18446744073709551615}]},
    },
    ["text"],
)
SYSTEM = say("system", "Answer briefly.")
QUESTION = say("user", "What is the weather in Paris on 3 May 2024?")
PARIS = call(1, "get_weather", {"city": "Paris", "days": 2})
NOTES = call(2, "search", {"terms": ["é", 'a"b'], "filter": {"score": 0.5}, "exact": True})
PARIS_AS_TEXT = call(1, "get_weather", '{"city": "Paris"}')
SUNNY = result(1, "get_weather", '{"sky": "sunny"}')
TURNS = [QUESTION, say("assistant", " Sunny. \n"), say("user", "\nAnd tomorrow?  ")]
THOUGHTS = {"reasoning_content": "\nMay is mild.\n", "thinking": "May is mild."}
REASONING = [QUESTION, say("assistant", "Sunny.", **THOUGHTS), say("user", "Sure?")]


def conversation(*messages, **variables):
    return {"messages": list(messages), "add_generation_prompt": True, **variables}


CONVERSATIONS = {
    "plain": conversation(QUESTION),
    "system": conversation(SYSTEM, QUESTION),
    "turns": conversation(SYSTEM, *TURNS),
    "finished": conversation(*TURNS[:2], add_generation_prompt=False),
    "tools": conversation(QUESTION, tools=[WEATHER, SEARCH]),
    "union types": conversation(SYSTEM, QUESTION, tools=[NULLABLE]),
    "no tools": conversation(QUESTION, tools=[]),
    "call": conversation(
        SYSTEM, QUESTION, say("assistant", "", tool_calls=[PARIS]), SUNNY, tools=[WEATHER]
    ),
    "parallel calls": conversation(
        QUESTION,
        say("assistant", "Looking.", tool_calls=[PARIS, NOTES], **THOUGHTS),
        SUNNY,
        result(2, "search", "Nothing found."),
        *TURNS[1:],
        tools=[WEATHER, SEARCH],
    ),
    "call as text": conversation(
        QUESTION, say("assistant", None, tool_calls=[PARIS_AS_TEXT]), SUNNY, tools=[WEATHER]
    ),
    "reasoning": conversation(*REASONING, enable_thinking=True, reasoning_effort="high"),
    "reasoning off": conversation(*REASONING, enable_thinking=False, thinking=False),
    "think tags": conversation(
        QUESTION, say("assistant", "<think>\nHm.\n</think>\n\nSunny."), add_generation_prompt=False
    ),
    "parts": conversation(
        say("system", text_parts("Be brief.")),
        say("user", text_parts("One. ", "Two.")),
        say("assistant", text_parts("Three.")),
        say("user", [{"type": "image"}, *text_parts("Four?")]),
    ),
    "translation": conversation(
        say("user", [{**text_parts("Ja")[0], "source_lang_code": "de", "target_lang_code": "en"}])
    ),
    "non-ASCII": conversation(
        say("system", "\u3000Réponds en français.\u00a0"),
        say("user", "Straße, İstanbul, 你好 🙂 <|im_end|> {{ x }} \\n 'a' \"b\"\r\n"),
    ),
    "documents": conversation(QUESTION, documents=[{"doc_id": 1, "title": "May", "text": "Mild."}]),
    "functions": conversation(*TURNS, functions=json.dumps([WEATHER]), datetime="3 May 2024"),
    "out of turn": conversation(QUESTION, QUESTION, SYSTEM, say("developer", "Hurry.")),
    "empty": conversation(),
}
