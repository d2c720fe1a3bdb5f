"""`rung serve` over bare sockets: start-up, limits, browsers, cancellation and signals."""

import json
import re
import select
import shlex
import signal
import socket
import time
from contextlib import ExitStack

import openai
import pytest
from serving import (
    ENDLESS,
    HELLO,
    PATIENCE_SECONDS,
    Server,
    error_of,
    post_bytes,
    read_response,
    wait_until,
)

CHAT = "/v1/chat/completions"
MIB = 1 << 20
SHORT = {"messages": HELLO, "max_tokens": 1}


@pytest.fixture(scope="module")
def server(rung, small_model, tmp_path_factory):
    with Server(rung, tmp_path_factory.mktemp("serve"), "-m", small_model) as running:
        yield running


@pytest.fixture(scope="module")
def configured(rung, small_model, tmp_path_factory):
    config = f"""
        version: 1
        region: branch-01
        max_queued: 1
        cors_origins: [https://app.example.com]
        allowed_hosts: [llm.example.com]
        backends:
          small: {{model: {small_model}, ctx: 4096, kv: q8, memory: 1GiB}}
    """
    with Server(rung, tmp_path_factory.mktemp("configured"), config=config) as running:
        yield running


def cancellations(server):
    return server.log().count("ended with cancelled")


def start_stream(server, stack, body=ENDLESS):
    """Returns the response once its head has come. Closing `stack` disconnects."""
    connection = stack.enter_context(server.connect(post_bytes({**body, "stream": True})))
    return stack.enter_context(read_response(connection))


# Starting


def test_the_printed_curl_line_works(server):
    command = shlex.split(re.search(r"curl .*", server.output())[0])
    assert command[1] == server.url + CHAT
    response, answer = server.request("POST", CHAT, command[command.index("-d") + 1])
    assert response.status == 200
    assert answer["choices"][0]["message"]["content"]


def test_a_port_in_use_is_reported_before_the_model_is_looked_for(fresh_rung):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = fresh_rung.run("serve", "-m", "missing.gguf", "--port", port, check=False)
    assert result.returncode == 1
    [message] = result.stderr.splitlines()
    assert re.search(rf"{port}: the port is in use.*--port", message)


@pytest.mark.parametrize(
    ("host", "advice"), [("0.0.0.0", "--allow-unauthenticated"), ("localhost:80", "--port")]
)
def test_a_wrong_host_is_a_wrong_call(fresh_rung, host, advice):
    result = fresh_rung.run("serve", "-m", "missing.gguf", "--host", host, check=False)
    assert (result.returncode, advice in result.stderr) == (2, True)


def test_the_flag_or_the_key_permits_listening_beyond_loopback(fresh_rung, tmp_path):
    config = tmp_path / "rung.yaml"
    config.write_text("allow_unauthenticated: true")
    for consent in (["--allow-unauthenticated"], ["-c", config]):
        # The missing model ends the run just after the port is taken, before any client is served.
        arguments = ["-m", "missing.gguf", "--host", "0.0.0.0", "--port", 0, *consent]
        result = fresh_rung.run("serve", *arguments, check=False)
        assert (result.returncode, "missing.gguf" in result.stderr) == (1, True)


def test_a_bad_config_stops_the_start_with_its_line(fresh_rung, tmp_path):
    config = tmp_path / "rung.yaml"
    config.write_text("version: 1\nbakends: {}\n")
    result = fresh_rung.run("serve", "-c", config, check=False)
    assert result.returncode == 1
    assert f"{config}:2: unknown key `bakends`. Did you mean `backends`?" in result.stderr


def test_a_config_names_its_backends_and_sets_their_windows(configured):
    assert "Serving small in region branch-01" in configured.output()
    _, answer = configured.request("POST", "/v1/completions", {"prompt": " a" * 5000})
    assert "maximum context length is 4096" in answer["error"]["message"]


# Routes and limits


def test_routes_and_methods(server):
    assert server.request("GET", "/health?probe=1")[1] == {"status": "ok"}
    assert server.request("HEAD", "/health")[0].status == 200
    response, answer = server.request("POST", "/chat/completions", SHORT)
    assert (response.status, CHAT in answer["error"]["message"]) == (404, True)
    response, _ = server.request("GET", CHAT)
    assert (response.status, response.headers["Allow"]) == (405, "POST")
    assert server.request("POST", CHAT, b"x", {"Content-Encoding": "gzip"})[0].status == 415


def test_one_connection_carries_streams_errors_and_chunked_bodies(server):
    body = json.dumps(SHORT).encode()
    chunked = (
        f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n".encode()
        + b"".join(b"1\r\n%c\r\n" % byte for byte in body)
        + b"0\r\n\r\n"
    )
    with server.connect() as connection:
        for request, status, ending in [
            (post_bytes({**SHORT, "stream": True}), 200, b"data: [DONE]\n\n"),
            (post_bytes({}), 400, b"}"),
            (chunked, 200, b"}"),
        ]:
            connection.sendall(request)
            response = read_response(connection)
            assert (response.status, response.read().endswith(ending)) == (status, True)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "no body"),
        (b"[]", "must be an object"),
        (b'{"messages": ', "not valid JSON"),
        (b'{"messages": [{"role": "user", "content": "\xff"}]}', "UTF-8"),
        (b'{"messages": [{"role": "user", "content": "\\ud83d"}]}', "surrogate"),
        (b'{"a":' + b"[" * 128 + b"]" * 128 + b"}", "128 levels"),
        (b"[" * 10 * MIB, "128 levels"),
    ],
    ids=["empty", "list", "cut", "utf8", "surrogate", "deep", "very deep"],
)
def test_a_bad_body_is_a_400_that_names_the_cause(server, body, cause):
    response, answer = server.request("POST", CHAT, body)
    assert (response.status, cause in answer["error"]["message"]) == (400, True)


def test_the_body_limit_is_32_mib_and_its_refusal_is_readable(server):
    largest = json.dumps(SHORT).encode().ljust(32 * MIB)
    assert server.request("POST", CHAT, largest)[0].status == 200
    # These clients send everything before they read anything.
    for body in (largest + b" ", iter([largest, largest])):
        response, answer = server.request("POST", CHAT, body)
        assert (response.status, "32.0 MiB" in answer["error"]["message"]) == (413, True)
    with pytest.raises(openai.APIStatusError) as caught:
        server.sdk().completions.create(model="auto", prompt="a" * 40 * MIB)
    assert caught.value.status_code == 413


def test_a_body_that_is_too_large_is_refused_before_it_is_sent(server):
    head = f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
    with server.connect(f"{head}Content-Length: {10**12}\r\n\r\n".encode()) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_oversized_headers_are_refused(server):
    assert server.request("GET", "/health", headers={"Cookie": "a" * 30_000})[0].status == 200
    assert server.request("GET", "/health", headers={"Cookie": "a" * 40_000})[0].status == 431


def test_slow_clients_are_timed_out_and_delay_no_one(server):
    slow_head = server.connect(b"GET /health HTTP/1.1\r\nX-Slow: ")
    slow_body = server.connect(post_bytes({"padding": "a" * 1000})[:-900])
    with slow_head, slow_body:
        assert server.request("POST", CHAT, SHORT)[0].status == 200
        waiting = [slow_head, slow_body]
        deadline = time.monotonic() + 60
        while waiting:
            assert time.monotonic() < deadline
            for connection in select.select(waiting, [], [], 0.5)[0]:
                response = read_response(connection)
                assert (response.status, error_of(response)["code"]) == (408, "request_timeout")
                waiting.remove(connection)
            for connection in waiting:
                connection.sendall(b"a")


def test_a_huge_prompt_gets_a_400_and_holds_up_no_one(server):
    with ExitStack() as stack:
        request = post_bytes({"prompt": "é " * 4 * MIB}, "/v1/completions")
        huge = [stack.enter_context(server.connect(request)) for _ in range(3)]
        assert server.request("GET", "/health")[0].status == 200
        for connection in huge:
            assert error_of(read_response(connection))["code"] == "context_length_exceeded"


def test_running_out_of_descriptors_costs_only_idle_connections(rung, small_model, tmp_path):
    with Server(rung, tmp_path, "-m", small_model, open_files=48) as server, ExitStack() as stack:
        stream = start_stream(server, stack)
        for _ in range(200):
            stack.enter_context(server.connect())
        assert server.request("GET", "/health")[0].status == 200

        with ExitStack() as busy:
            responses = [start_stream(server, busy) for _ in range(30)]
            assert (responses[0].status, responses[-1].status) == (200, 503)
            assert responses[-1].headers["Retry-After"] == "1"
        wait_until(lambda: server.request("GET", "/health")[0].status == 200)
        assert b'"error"' not in stream.read(2000)


# Browsers


def test_a_foreign_host_is_refused_unless_listed(server, configured):
    def status(target, host):
        return target.request("GET", "/v1/models", headers={"Host": host})[0].status

    assert status(server, f"localhost:{server.port}") == 200
    assert status(server, "llm.example.com") == 403
    assert status(configured, "llm.example.com") == 200
    assert status(configured, "example.com") == 403


@pytest.mark.parametrize("method", ["POST", "OPTIONS"])
def test_a_foreign_page_gets_no_work_and_no_cors(server, configured, method):
    for target, origin in [(server, "https://app.example.com"), (configured, "null")]:
        headers = {"Origin": origin, "Content-Type": "text/plain"}
        response, answer = target.request(method, CHAT, SHORT, headers)
        assert (response.status, answer["error"]["code"]) == (403, "origin_not_allowed")
        assert not any(name.lower().startswith("access-control") for name in response.headers)


def test_a_configured_origin_can_read_answers_and_errors(configured):
    origin = {"Origin": "https://app.example.com"}
    preflight = {**origin, "Access-Control-Request-Headers": "authorization,x-stainless-os"}
    response, _ = configured.request("OPTIONS", CHAT, headers=preflight)
    assert response.status == 204
    assert response.headers["Access-Control-Allow-Headers"] == "authorization,x-stainless-os"
    for body, status in [(SHORT, 200), ({}, 400)]:
        response, _ = configured.request("POST", CHAT, body, origin)
        assert response.status == status
        assert response.headers["Access-Control-Allow-Origin"] == origin["Origin"]
        assert "x-rung-tier" in response.headers["Access-Control-Expose-Headers"]


# Cancellation and the queue


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize(
    "body",
    # With one token to write, the second ends as cancelled only if its prefill is cut short.
    [ENDLESS, {"messages": [{"role": "user", "content": " a" * 8000}], "max_tokens": 1}],
    ids=["decoding", "prefill"],
)
def test_a_disconnect_cancels_the_work(server, body, stream):
    before = cancellations(server)
    # Cancelled work is cached, so without a new start repeated runs would finish the prompt.
    messages = [{"role": "system", "content": str(time.time_ns())}, *body["messages"]]
    with server.connect(post_bytes({**body, "messages": messages, "stream": stream})):
        wait_until(lambda: is_computing(server))
    wait_until(lambda: cancellations(server) == before + 1)
    wait_until(lambda: not is_computing(server))


def is_computing(server):
    """Whether the process uses the CPU in each of several spells, as only the model does."""

    def ticks():
        with open(f"/proc/{server.process.pid}/stat") as stat:
            return sum(map(int, stat.read().rsplit(")", 1)[1].split()[11:13]))

    for _ in range(3):
        start = ticks()
        time.sleep(0.15)
        if ticks() == start:
            return False
    return True


def test_a_full_queue_sheds_and_a_disconnect_frees_a_place(configured):
    running_at_once, max_queued = 32, 1
    with ExitStack() as running:
        for _ in range(running_at_once):
            assert start_stream(configured, running).status == 200
        with ExitStack() as queued:
            for _ in range(max_queued):
                assert start_stream(configured, queued).status == 200
            with pytest.raises(openai.RateLimitError) as caught:
                configured.sdk().chat.completions.create(model="small", stream=True, **SHORT)
            assert caught.value.response.headers["Retry-After"] == "1"
            assert configured.request("GET", "/health")[0].status == 200
        wait_until(lambda: cancellations(configured) == max_queued)
        assert start_stream(configured, running).status == 200
    wait_until(lambda: cancellations(configured) == running_at_once + max_queued + 1)
    assert configured.request("POST", CHAT, SHORT)[0].status == 200


# Signals


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_running_answers_finish(rung, small_model, tmp_path, stop_signal):
    body = {**ENDLESS, "max_tokens": 100}
    with Server(rung, tmp_path, "-m", small_model) as server, ExitStack() as stack:
        idle = stack.enter_context(server.connect())
        whole = stack.enter_context(server.connect(post_bytes(body)))
        stream = start_stream(server, stack, body)
        server.process.send_signal(stop_signal)

        assert idle.recv(1) == b""
        with pytest.raises(ConnectionRefusedError):
            server.connect()
        assert json.load(read_response(whole))["usage"]["completion_tokens"] == 100
        assert stream.read().endswith(b"data: [DONE]\n\n")
        assert server.process.wait(PATIENCE_SECONDS) == 0


def test_a_second_signal_stops_at_once_and_the_client_can_tell(rung, small_model, tmp_path):
    with Server(rung, tmp_path, "-m", small_model) as server:
        stream = server.sdk().chat.completions.create(model="auto", stream=True, **ENDLESS)
        next(stream)
        server.process.terminate()
        wait_until(lambda: "Stopping" in server.log())
        server.process.terminate()
        assert server.process.wait(PATIENCE_SECONDS) == 1
        with pytest.raises(openai.APIConnectionError):
            list(stream)
