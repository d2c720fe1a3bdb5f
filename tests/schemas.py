"""Tries JSON Schemas on rung's grammars, and judges what they allow with Python's jsonschema."""

import json
import subprocess

import jsonschema
import referencing
from conftest import Rung


def read_rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def drive(model, cases):
    """rung's reply to each case: see src/local/driver/main.cpp."""
    driver = Rung(None).binary.with_name("grammar_driver")
    lines = "".join(json.dumps(case) + "\n" for case in cases)
    result = subprocess.run(
        [driver, model], input=lines.encode(), capture_output=True, timeout=3600, check=True
    )
    replies = [json.loads(line) for line in result.stdout.splitlines()]
    assert len(replies) == len(cases)
    faults = [(case, reply) for case, reply in zip(cases, replies, strict=True) if "fault" in reply]
    assert faults == []
    return replies


def is_strict(reply):
    """Whether a request with `strict: true` would be accepted."""
    return "error" not in reply and not reply["unenforced"]


def broken_keywords(schema, text):
    """The keywords that `text` breaks. With an empty registry, nothing is ever fetched."""
    kind = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    validator = kind(schema, registry=referencing.Registry(), format_checker=kind.FORMAT_CHECKER)
    return {error.validator for error in validator.iter_errors(json.loads(text))}


def invalid_samples(schema, reply):
    """The finished samples of a strict schema that are not valid."""
    samples = [text for text in reply["samples"] if text is not None]
    return [(text, broken) for text in samples if (broken := broken_keywords(schema, text))]


def judge_real_schemas(model, rows, samples):
    """Returns the replies for the schemas accepted as strict, and the invalid samples by row."""
    replies = drive(model, [{"schema": row["schema"], "samples": samples} for row in rows])
    strict = [(row, reply) for row, reply in zip(rows, replies, strict=True) if is_strict(reply)]
    invalid = {row["id"]: invalid_samples(row["schema"], reply) for row, reply in strict}
    return [reply for _, reply in strict], {name: bad for name, bad in invalid.items() if bad}


def judge_suite(model, rows):
    """Returns, for the schemas accepted as strict, each (row, instance, whether it passed)."""
    cases = [
        {
            "schema": row["schema"],
            "texts": [json.dumps(test["data"], ensure_ascii=False) for test in row["tests"]],
        }
        for row in rows
    ]
    return [
        (row["id"], test, has_passed)
        for row, reply in zip(rows, drive(model, cases), strict=True)
        if is_strict(reply)
        for test, has_passed in zip(row["tests"], reply["accepted"], strict=True)
    ]
