"""Pulling over a bad network, with a token, and beside other jobs."""

import fcntl
import os
import pty
import random
import re
import select
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest

from harness import command, run
from local_hub import Hub, checksum, files_in, pull, refuse_pull, self_signed

NAME = "model.safetensors"
WEIGHTS = random.Random(0).randbytes(1_500_000)
MODEL = {"config.json": b"{}", NAME: WEIGHTS}
BLOB = checksum(NAME, WEIGHTS)


def start(hub):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command("pull", hub.name), env=hub.environment(), text=True, **pipes)


def fail_pull(hub, words, retries=0, **variables):
    done = run("pull", hub.name, "--retries", retries, env=hub.environment(**variables))
    assert (done.returncode, done.stdout) == (1, "")
    assert words in done.stderr.splitlines()[-1]
    assert not (hub.cache / "blobs" / BLOB).exists()
    assert not (hub.cache / "refs/main").exists()


def leave_partial(hub, data):
    (hub.cache / "blobs").mkdir(parents=True)
    (hub.cache / f"blobs/{BLOB}.incomplete").write_bytes(data)


def ranges(hub):
    return [request.range for request in hub.downloads()]


def status(code, **headers):
    return lambda request: request.reply(code, b"Sorry", headers)


def break_after(sent):
    return lambda request: request.send_file(WEIGHTS, sent)


def test_a_broken_download_goes_on_for_as_long_as_it_gains(hub):
    snapshot = hub.publish(MODEL)
    hub.fail("store", NAME, break_after(1000), break_after(500))
    done = run("pull", hub.name, "--retries", 1, env=hub.environment())
    assert done.stderr.count("trying again in") == 2
    assert ranges(hub) == [None, "bytes=1000-", "bytes=1500-"]
    assert files_in(snapshot) == MODEL


def test_a_run_that_a_signal_stopped_is_resumed(hub):
    snapshot = hub.publish(MODEL)
    ended = threading.Event()
    hub.fail("store", NAME, lambda request: (request.send_file(WEIGHTS, 1000), ended.wait(60)))
    job = start(hub)
    partial = hub.cache / f"blobs/{BLOB}.incomplete"
    while job.poll() is None and not (partial.exists() and partial.stat().st_size == 1000):
        time.sleep(0.01)
    job.send_signal(signal.SIGINT)
    assert job.wait(5) == -signal.SIGINT
    ended.set()
    assert "resuming model.safetensors (2 MB)" in pull(hub).stderr
    assert ranges(hub) == [None, "bytes=1000-"]
    assert files_in(snapshot) == MODEL
    assert not partial.exists()


def test_a_terminal_shows_progress_and_then_the_path_on_a_clean_line(hub):
    snapshot = hub.publish(MODEL)

    def slowly(request):
        request.send_file(WEIGHTS, 1000)
        time.sleep(0.4)
        request.wfile.write(WEIGHTS[1000:])

    hub.fail("store", NAME, slowly)
    screen, terminal = pty.openpty()
    run("pull", hub.name, env=hub.environment(), stdout=terminal, stderr=terminal)
    shown = b""
    while snapshot.name.encode() not in shown and select.select([screen], [], [], 5)[0]:
        shown += os.read(screen, 65536)
    os.close(terminal)
    os.close(screen)
    assert re.search(rb"rt: \d of 2 MB, [\d.]+ a second", shown)
    assert f"\r\033[K{snapshot}".encode() in shown


def test_a_server_that_ignores_the_range_is_read_from_the_start(hub):
    snapshot = hub.publish(MODEL)
    leave_partial(hub, WEIGHTS[:1000])
    hub.fail("store", NAME, lambda request: request.reply(200, WEIGHTS))
    pull(hub)
    assert ranges(hub) == ["bytes=1000-"]
    assert files_in(snapshot) == MODEL


@pytest.mark.parametrize(
    ("partial", "expected"),
    [(bytes(9), ["bytes=9-", None]), (WEIGHTS + b"x", [None]), (WEIGHTS, [])],
    ids=["wrong", "long", "whole"],
)
def test_what_an_earlier_run_left_is_checked_too(hub, partial, expected):
    snapshot = hub.publish(MODEL)
    leave_partial(hub, partial)
    pull(hub)
    assert ranges(hub) == expected
    assert files_in(snapshot) == MODEL


@pytest.mark.parametrize(("role", "name"), [("hub", "config.json"), ("store", NAME)])
def test_a_file_that_fails_its_checksum_is_not_kept(hub, role, name):
    snapshot = hub.publish(MODEL)
    hub.fail(role, name, *[lambda request: request.send_file(MODEL[name][:-1] + b"?")] * 2)
    fail_pull(hub, f"{name}: twice what came did not match its checksum")
    assert name not in files_in(snapshot)
    assert list(hub.cache.glob("blobs/*.incomplete")) == []


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda request: request.reply(200, WEIGHTS + b"x"), "more than its 1500000 bytes"),
        (lambda request: request.reply(200, WEIGHTS[:9]), "stopped after 9 of 1500000 bytes"),
        (status(302, Location="file:///nonexistent"), "a URL that is not https"),
        (status(302, Location=NAME), "redirects over 10 times"),
        (status(302), "HTTP status 302"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_server_that_goes_wrong_is_named(hub, fault, words):
    hub.publish(MODEL)
    hub.fail("store", NAME, *[fault] * 20)
    fail_pull(hub, words)


def test_a_silent_server_is_given_up_on(hub):
    hub.publish(MODEL)
    hub.fail("hub", "/main", lambda request: request.rfile.read(1))
    refuse_pull(hub, 1, "the Hub cannot be reached: Operation too slow", HF_HUB_ETAG_TIMEOUT=1)


def test_a_login_page_is_not_taken_for_the_hub(hub):
    hub.fail("hub", "/main", lambda request: request.reply(200, b"<html>Log in</html>"))
    refuse_pull(hub, 1, "the server's answer is not the Hub's")


def test_passing_failures_are_retried_ever_later_and_others_not(hub):
    hub.publish(MODEL)
    times = []
    hub.fail("store", NAME, *[lambda request: (times.append(time.time()), request.reply(503))] * 9)
    fail_pull(hub, "HTTP status 503", retries=2)
    assert len(times) == 3
    assert times[1] - times[0] > 0.25
    assert times[2] - times[1] > 0.5
    hub.fail("store", NAME, status(404))
    fail_pull(hub, "HTTP status 404", retries=2)
    hub.fail("hub", "/main", status(429, **{"Retry-After": 1}))
    assert "status 429; trying again in 1.0 s" in pull(hub).stderr


@pytest.mark.parametrize(
    ("ending", "header", "wait"),
    [
        ("/main", '"api";r=0;t=280', "281.0"),
        (NAME, '"pages";r=7;t=290, "resolvers"; r=0; t=55', "56.0"),
    ],
)
def test_the_wait_that_a_rate_limit_asks_for_is_announced_and_can_be_cut_short(
    hub, ending, header, wait
):
    hub.publish(MODEL)
    hub.fail("hub", ending, status(429, RateLimit=header))
    job = start(hub)
    line = next(line for line in job.stderr if "429" in line)
    job.send_signal(signal.SIGINT)
    assert job.wait(5) == -signal.SIGINT
    assert f"trying again in {wait} s" in line


def test_a_stale_token_does_not_hide_a_public_model(hub):
    snapshot = hub.publish(MODEL)
    assert pull(hub, HF_TOKEN="hf_stale").stderr.count("the Hub refuses the token") == 1
    assert files_in(snapshot) == MODEL
    assert [request.token for request in hub.requests if request.token] == ["Bearer hf_stale"]
    refuse_pull(hub, 2, "the Hub refuses the token", "lab/private", HF_TOKEN="hf_stale")


def test_the_older_variable_gives_the_token_too(hub):
    hub.publish(MODEL)
    hub.token = "hf_old"
    refuse_pull(hub, 2, "refuses the token", HF_TOKEN="hf_new", HUGGING_FACE_HUB_TOKEN="hf_old")
    pull(hub, HUGGING_FACE_HUB_TOKEN="hf_old")


def test_the_token_goes_to_the_hub_and_never_past_it(hub):
    hub.publish(MODEL)
    hub.token = "hf_secret"
    refuse_pull(hub, 2, "check that the token gives access", HF_TOKEN="hf_wrong")
    hub.requests.clear()
    assert "hf_secret" not in pull(hub, "old/name", HF_TOKEN="hf_secret").stderr
    seen = {(request.server, request.token) for request in hub.requests}
    assert seen == {("hub", "Bearer hf_secret"), ("store", None)}


def test_the_saved_token_is_used_unless_another_is_given(hub):
    hub.publish(MODEL)
    hub.token = "hf_saved"
    (hub.home / "token").write_text("hf_saved\r\n")
    refuse_pull(hub, 2, "check that the token", HF_TOKEN="hf_other")
    refuse_pull(hub, 2, "set HF_TOKEN", HF_HUB_DISABLE_IMPLICIT_TOKEN=1)
    refuse_pull(hub, 2, "set HF_TOKEN", HF_TOKEN_PATH="gone")
    pull(hub)


def test_a_gated_model_says_what_to_do(hub):
    hub.publish(MODEL)
    hub.fail("hub", "config.json", status(403))
    refuse_pull(hub, 2, "config.json: access is refused (HTTP 403); if the model is gated, accept")


def test_https_is_verified_and_never_left_for_http():
    secure = Hub(self_signed())
    snapshot = secure.publish(MODEL)
    fail_pull(secure, "certificate")
    assert secure.requests == []
    fail_pull(secure, "a URL that is not https", SSL_CERT_FILE=Path("certificate.pem").resolve())
    assert list(files_in(snapshot)) == ["config.json"]
    assert secure.downloads() == []
    secure.close()


def test_many_jobs_download_each_file_once(hub):
    snapshot = hub.publish(MODEL)
    hub.fail("store", NAME, lambda request: (time.sleep(0.5), request.send_file(WEIGHTS)))
    jobs = [start(hub) for _ in range(6)]
    assert {job.communicate(timeout=60)[0] for job in jobs} == {f"{snapshot}\n"}
    assert len(hub.downloads()) == 1
    assert files_in(snapshot) == MODEL


def test_a_job_waits_for_whoever_holds_huggingface_hub_s_lock(hub):
    snapshot = hub.publish(MODEL)
    locks = hub.home / "hub/.locks/models--lab--model"
    locks.mkdir(parents=True)
    with open(locks / f"{BLOB}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        job = start(hub)
        assert "waiting for another process" in job.stderr.readline()
        (hub.cache / "other").write_bytes(WEIGHTS)
        (hub.cache / "other").rename(hub.cache / "blobs" / BLOB)
    assert job.communicate(timeout=60)[0] == f"{snapshot}\n"
    assert hub.downloads() == []
    assert files_in(snapshot) == MODEL
