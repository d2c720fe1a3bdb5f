"""The template language, construct by construct, beside Python's Jinja2."""

import random
import struct
import unicodedata

import pytest
from conftest import ROOT
from templates import CONVERSATIONS, FAILS, drive, render_both

FIXTURES = ROOT / "tests" / "fixtures" / "templates"
ASSISTANT = (FIXTURES / "assistant.jinja").read_text(encoding="utf-8")
VARIABLES = {
    "word": "Héllo ß🙂",
    "numbers": [3, 1, 2, 1],
    "big": 2**64 - 1,
    "user": {"name": "Zoë", "age": 30.0, "admin": None},
    "schema": {"type": "array", "items": {"enum": [1, "a"]}, "pop": 1},
    "people": [
        {"name": "Cy", "age": 30, "pet": {"kind": "cat"}},
        {"name": "bo", "age": 30},
        {"name": "Al", "age": 25, "pet": {"kind": "Cat"}},
    ],
}


def read_snippets(name):
    lines = (FIXTURES / name).read_text(encoding="utf-8").split("\n")
    return [line.replace("⏎", "\n") for line in lines if line and not line.startswith("#")]


def compare(requests):
    """Checks that rung and Jinja2 agree, and gives Jinja2's results."""
    ours, theirs = render_both(requests)
    differences = [
        f"{request!r:.300}\n  rung:   {our_text!r}\n  Jinja2: {their_text!r}"
        for request, our_text, their_text in zip(requests, ours, theirs, strict=True)
        if our_text != their_text
    ]
    assert not differences, "\n".join(differences[:20])
    return theirs


def count_failures(results):
    return sum(result in FAILS.values() for result in results)


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
def test_every_construct_renders_as_in_jinja2():
    sources = read_snippets("snippets.txt")
    results = compare([(source, VARIABLES) for source in sources])
    assert [s for s, text in zip(sources, results, strict=True) if text in FAILS.values()] == []


def test_what_jinja2_refuses_is_refused_at_the_same_stage():
    sources = read_snippets("errors.txt")
    results = compare([(source, VARIABLES) for source in sources])
    assert [s for s, text in zip(sources, results, strict=True) if text not in FAILS.values()] == []


def test_a_whole_template_renders_each_conversation():
    results = compare([(ASSISTANT, variables) for variables in CONVERSATIONS.values()])
    assert count_failures(results) == 1  # the empty conversation


@pytest.mark.parametrize(
    "saved", ["\ufeff" + ASSISTANT, ASSISTANT.replace("\n", "\r\n")], ids=["BOM", "CRLF"]
)
def test_the_way_a_template_was_saved_changes_nothing(saved):
    clean, other = drive([(source, CONVERSATIONS["call"]) for source in (ASSISTANT, saved)])
    assert "text" in clean
    assert other == clean


def test_white_space_around_random_tags():
    generator = random.Random(1)

    def tag():
        left, right = generator.choices(["", "", "-", "+"], k=2)
        return generator.choice(
            [
                f"{{%{left} set x = 1 {right}%}}",
                f"{{#{left} note {right}#}}",
                f"{{{{{left} 1 {right.strip('+')}}}}}",
                f"{{% raw {right.strip('+')}%}}{gap()}{{%{left} endraw {right}%}}",
            ]
        )

    def gap():
        pieces = [" ", "\t", "\n", "\n", "\r\n", "\r", "a", "\u00a0"]
        return "".join(generator.choices(pieces, k=generator.randrange(4)))

    sources = [gap() + tag() + gap() + tag() + gap() for _ in range(1000)]
    assert count_failures(compare([(source, {}) for source in sources])) == 0


@pytest.mark.parametrize(
    "expression",
    [
        "[a[i:j], a[i:j:k], (a|list)[i:j:k][::-1][i:], (a * 30)[i:j], (a * 30)[k * 9]]",
        "[a.find(b, i, j), a.rfind(b, i, j), a.count(b, i, j), a.startswith(b, i, j)]",
        "[a.split(b or none, k), a.rsplit(b or none, k), a.splitlines(), a.replace(b, '-', k)]",
        "[a.strip(b), a.rstrip(), a.center(k + 5), a|indent(first=k > 0), a|title, a.title()]",
    ],
)
def test_string_operations_on_random_text(expression):
    generator = random.Random(2)

    def case():
        return {
            "a": "".join(generator.choices("aab é🙂\n\r", k=generator.randrange(9))),
            "b": "".join(generator.choices("aé ", k=generator.randrange(3))),
            "i": generator.choice([None, *range(-9, 10)]),
            "j": generator.choice([None, *range(-9, 10)]),
            "k": generator.choice([-3, -2, -1, 1, 2, 3]),
        }

    source = "{% for a, b, i, j, k in cases %}{{ " + expression + " }}\n{% endfor %}"
    requests = [(source, {"cases": [list(case().values()) for _ in range(50)]}) for _ in range(20)]
    assert count_failures(compare(requests)) == 0


def test_random_floats_print_and_round_as_in_python():
    generator = random.Random(3)
    patterns = [struct.unpack("d", generator.randbytes(8))[0] for _ in range(500)]
    numbers = [number for number in patterns if abs(number) < float("inf")]
    numbers += [round(generator.uniform(-9, 9), 3) * 10.0**power for power in range(-20, 20)]
    source = "{{ x }} {{ x|tojson }} {{ x|round(2) }} {{ '%.3e %g' % (x, x) }} {{ x % 0.7 }}"
    assert count_failures(compare([(source, {"x": number}) for number in numbers])) == 0


def test_case_and_class_of_every_character():
    """Characters come from Unicode 3.2, on whose properties every library's tables agree."""
    old = unicodedata.ucd_3_2_0
    characters = [chr(code) for code in range(0x3400) if old.category(chr(code)) != "Cn"]
    characters += "ﬀﬁﬃﬆﬓ𐐀𐐨"
    source = (
        "{% for c in text %}{{ [c, c.upper(), c.lower(), c.capitalize(), c.isspace(), c.isalpha(),"
        " c.isalnum(), c.isdecimal()] }}{% endfor %}"
    )
    chunks = ["".join(characters[start : start + 20]) for start in range(0, len(characters), 20)]
    assert count_failures(compare([(source, {"text": chunk}) for chunk in chunks])) == 0


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\n\n{{ 1|urlize }}", "line 3: there is no filter named `urlize`"),
        ("\n{{ word.swapcase() }}", "line 2: the method `swapcase` is not supported"),
        ("{{ word.shout() }}", "type str has no method `shout`"),
        ("{{ numbers.append(1) }}", "`append` would change a list"),
        ("\n{{ user.pet.kind }}", "line 2: `pet` is undefined"),
        ("{% if true %}\n{% endfor %}", "line 2: the tag `endfor` is unknown or out of place"),
        ("{% include 'other' %}", "the tag `include`"),
        ("{{ 2 ** 200 }}", "a number is too large"),
        ("{{ namespace(_a=1) }}", "starts with an underscore"),
        ("{{ raise_exception('No ' ~ word) }}", "refuses this conversation: No Héllo"),
    ],
)
def test_an_error_names_its_cause(source, message):
    assert message in drive([(source, VARIABLES)])[0]["error"]
