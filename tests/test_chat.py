"""`rung chat`, on a pseudo-terminal and from a pipe."""

import json
import re
import stat
import time
from contextlib import contextmanager
from pathlib import Path

import pexpect
from conftest import ROOT

TURNS = json.loads((ROOT / "tests/fixtures/answers/greedy.json").read_text("utf-8"))[0]["turns"]
TINY_MODEL = ROOT / "tests/fixtures/families/llama/model.gguf"
# rung asks the terminal to mark pastes just before each prompt.
PROMPT = "\x1b[?2004h> "
UP, LEFT, BACKSPACE = "\x1b[A", "\x1b[D", "\x7f"


def token_counts(log):
    """(prompt, cached, generated) for each turn, from the debug log."""
    found = re.findall(r"(\d+) prompt tokens, (\d+) of them cached, and (\d+) generated", log)
    return [tuple(map(int, counts)) for counts in found]


@contextmanager
def terminal(rung, *flags, model=TINY_MODEL):
    """Leaves with Ctrl-D, which must succeed. The locale is plain C, as in most containers."""
    child = pexpect.spawn(
        str(rung.binary),
        ["chat", "-m", str(model), "--temperature", "0", *map(str, flags)],
        env=rung.environment(TERM="xterm", LC_ALL="C", RUNG_LOG="debug", EDITRC="/dev/null"),
        encoding="utf-8",
        timeout=120,
    )
    with child:
        child.expect_exact(PROMPT)
        yield child
        child.sendeof()
        child.expect(pexpect.EOF)
    assert child.exitstatus == 0


def send(child, keys):
    child.send(keys + "\r")
    child.expect_exact(PROMPT)
    return child.before


def wait_until_asleep(child):
    """No typist reaches Ctrl-C between a key's echo and the next read, but a test can."""
    while Path(f"/proc/{child.pid}/stat").read_text().split()[2] == "R":
        time.sleep(0.01)


def tokens_of_question(rung, question):
    result = rung.run("ask", "-m", TINY_MODEL, "--max-tokens", 1, "--json", question)
    return json.loads(result.stdout)["usage"]["prompt_tokens"]


def test_from_a_pipe_it_answers_as_transformers_does_and_reuses_the_last_turn(rung, small_model):
    first, second = TURNS
    result = rung.run(
        *["chat", "-m", small_model, "--temperature", 0],
        *["--max-tokens", first["completion_tokens"]],
        stdin=f"\ufeff{first['question']}\r\n\n{second['question']}\n/Clear\n{first['question']}",
        env={"RUNG_LOG": "debug"},
    )
    assert result.stdout.splitlines() == [first["answer"], second["answer"], first["answer"]]
    counts = token_counts(result.stderr)
    assert [prompt for prompt, _, _ in counts] == [
        turn["prompt_tokens"] for turn in (first, second, first)
    ]
    assert counts[1][1] == first["prompt_tokens"] + first["completion_tokens"] - 1


def test_from_a_pipe_a_full_window_is_a_failure_and_no_history_is_kept(fresh_rung):
    flags = ["-m", TINY_MODEL, "--ctx", 64, "--max-tokens", 2]
    result = fresh_rung.run("chat", *flags, stdin="hi\n" * 10, check=False)
    assert result.returncode == 1
    assert "maximum context length is 64 tokens" in result.stderr
    assert not (fresh_rung.home / "chat_history.json").exists()


def test_ctrl_c_stops_the_answer_and_the_chat_goes_on(rung, small_model):
    with terminal(rung, "--max-tokens", 150, model=small_model) as child:
        child.send("Count from 1 to 1000, separated by commas.\r")
        child.expect_exact("1, 2, 3")
        child.sendintr()
        child.expect_exact(PROMPT)
        assert not token_counts(child.before)
        assert "error" not in child.before

        prompt_tokens, cached_tokens, _ = token_counts(send(child, "Stop. Say hello."))[0]
        assert cached_tokens > prompt_tokens / 2


def test_ctrl_c_at_the_prompt_drops_the_line(fresh_rung):
    with terminal(fresh_rung, "--max-tokens", 1) as child:
        child.send("never mind")
        child.expect_exact("never mind")
        wait_until_asleep(child)
        child.sendintr()
        child.expect_exact(PROMPT)
        assert token_counts(send(child, "hi"))[0][0] == tokens_of_question(fresh_rung, "hi")


def test_editing_goes_by_characters_and_history_outlasts_the_process(fresh_rung):
    expected = tokens_of_question(fresh_rung, "é 日😀本")
    with terminal(fresh_rung, "--max-tokens", 1) as child:
        shown = send(child, f"é 日本語{BACKSPACE}{LEFT}😀")
        assert token_counts(shown)[0][0] == expected
    assert stat.S_IMODE((fresh_rung.home / "chat_history.json").stat().st_mode) == 0o600

    with terminal(fresh_rung, "--max-tokens", 1) as child:
        shown = send(child, UP)
        assert "é 日😀本" in shown
        assert token_counts(shown)[0][0] == expected


def test_two_chats_at_once_keep_each_others_history(fresh_rung):
    with terminal(fresh_rung, "--max-tokens", 1) as one, terminal(fresh_rung) as other:
        send(one, "first")
        send(other, "/help")
    history = json.loads((fresh_rung.home / "chat_history.json").read_text())
    assert history == {"version": 1, "lines": ["first", "/help"]}


def test_a_history_file_of_another_format_is_left_alone(fresh_rung):
    newer = json.dumps({"version": 2, "lines": []})
    fresh_rung.home.mkdir()
    (fresh_rung.home / "chat_history.json").write_text(newer)
    with terminal(fresh_rung, "--max-tokens", 1) as child:
        assert "will not be kept" in child.before
        assert token_counts(send(child, "hi"))
    assert (fresh_rung.home / "chat_history.json").read_text() == newer


def test_a_paste_of_several_lines_is_one_message(fresh_rung):
    text = "def f():\n\treturn 1\n\n" * 100 + "/clear"
    with terminal(fresh_rung, "--max-tokens", 1) as child:
        shown = send(child, "\x1b[200~" + text.replace("\n", "\r") + "\x1b[201~")
        assert token_counts(shown) == [(tokens_of_question(fresh_rung, text), 0, 1)]


def test_commands_are_never_sent_to_the_model_but_a_path_is(fresh_rung):
    with terminal(fresh_rung, "--max-tokens", 1) as child:
        assert "/clear" in send(child, "/help")
        assert "/hlep is not a command" in send(child, "/hlep")
        shown = send(child, "/etc/hosts")
        assert token_counts(shown)[0][0] == tokens_of_question(fresh_rung, "/etc/hosts")


def test_a_message_that_does_not_fit_is_refused_and_the_conversation_is_kept(fresh_rung):
    with terminal(fresh_rung, "--ctx", 100, "--max-tokens", 1) as child:
        first_prompt = token_counts(send(child, "hi"))[0][0]
        refusal = send(child, "#" * 100)
        assert "maximum context length is 100 tokens" in refusal
        assert "/clear" in refusal
        assert first_prompt < token_counts(send(child, "hi"))[0][0] < 100
        send(child, "/clear")
        assert token_counts(send(child, "hi"))[0][0] == first_prompt
