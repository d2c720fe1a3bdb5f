"""What every command shares: help, and the exit code of a wrong call."""

import re

import pytest
from conftest import ROOT


def listed_commands(rung):
    return re.findall(r"^  (\w+) ", rung.run("--help").stdout, re.MULTILINE)


@pytest.mark.parametrize("arguments", [["sevre"], ["run", "llama3"], ["help"]])
def test_an_unknown_command_is_a_wrong_call_that_lists_the_others(fresh_rung, arguments):
    result = fresh_rung.run(*arguments, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert f'there is no command "{arguments[0]}"' in result.stderr
    assert ", ".join(listed_commands(fresh_rung)) in result.stderr


def test_each_command_has_help_and_docs_and_refuses_an_unknown_flag(fresh_rung):
    manual = (ROOT / "docs" / "commands.md").read_text(encoding="utf-8")
    commands = listed_commands(fresh_rung)
    assert "serve" in commands
    for command in commands:
        assert f"rung {command}" in fresh_rung.run(command, "--help").stdout
        assert f"`rung {command}" in manual
        assert fresh_rung.run(command, "--no-such-flag", check=False).returncode == 2
