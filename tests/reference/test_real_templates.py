"""llama.cpp's collection of real chat templates, rendered by rung and by transformers' Jinja2."""

import functools

import pytest
from conftest import CACHE
from templates import CONVERSATIONS, FAILS, render_both

pytestmark = pytest.mark.slow

FOLDER = CACHE / "peer" / "llama.cpp" / "models" / "templates"
TEMPLATES = sorted(FOLDER.glob("*.jinja"))
# These speech templates want lyrics, or names that only llama.cpp has: only errors are compared.
NEVER_RENDER = {
    "MiniMaxAI-MiniMax-Music3-tts",
    "Zyphra-ZONOS3-Mini-tts",
    "hexgrad-Kokoro-82M-tts",
    "n4ze3m-tiny-voca-tts",
}


@functools.cache
def compile_template(source):
    from transformers.utils.chat_template_utils import _compile_jinja_template

    return _compile_jinja_template(source)


def test_the_collection_is_there():
    assert len(TEMPLATES) >= 80


@pytest.mark.parametrize("path", TEMPLATES, ids=lambda path: path.stem)
def test_a_real_template_renders_as_in_transformers(path):
    source = path.read_text(encoding="utf-8")
    requests = [(source, variables) for variables in CONVERSATIONS.values()]
    ours, theirs = render_both(requests, compile_template)
    for name, our_text, their_text in zip(CONVERSATIONS, ours, theirs, strict=True):
        assert our_text == their_text, name
    renders = any(text not in FAILS.values() for text in theirs)
    assert renders != (path.stem in NEVER_RENDER)
