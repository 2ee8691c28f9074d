"""Who may reach the dashboard, and what it does with bad input."""

import shutil
import signal
from urllib.parse import urlsplit

import httpx
import pytest

from tests.support import cli
from tests.telemetry.dashboard.acts import PATIENCE, eventually
from tests.telemetry.dashboard.conftest import AGENTS

DECISION = {"run": "none", "request": "none", "action": "approve", "text": ""}


def approval(desk):
    [request] = eventually(lambda: desk.http.get("/api/inbox").json().get("requests"))
    return DECISION | {"run": request["run"], "request": request["id"]}


def test_the_printed_address_works_as_it_is_under_a_strict_policy(shared_desk):
    assert shared_desk.address.startswith("http://127.0.0.1:")
    page = httpx.get(shared_desk.address, trust_env=False, timeout=PATIENCE)
    assert page.status_code == 200
    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    assert httpx.get(shared_desk.origin, trust_env=False, timeout=PATIENCE).status_code == 401


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Authorization": ""}, 401),
        ({"Authorization": "Bearer wrong"}, 401),
        ({"Authorization": "Bearer é".encode()}, 401),
        ({"Host": "elsewhere.test"}, 403),
        ({"Host": "127.0.0.1.elsewhere.test"}, 403),
        ({"Origin": "http://elsewhere.test"}, 403),
        ({"Origin": "http://127.0.0.1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_nothing_is_read_or_decided_without_the_token_host_and_origin(shared_desk, headers, status):
    assert shared_desk.http.get("/api/runs", headers=headers).status_code == status
    assert (
        shared_desk.http.post("/api/decide", json=DECISION, headers=headers).status_code == status
    )


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/api/runs?status=odd", 400),
        ("/api/runs?offset=-1", 400),
        ("/api/runs?offset=x", 400),
        ("/api/runs?age=old", 400),
        ("/api/runs?age=nan", 400),
        ("/api/run?run=none", 404),
        ("/api/other", 404),
        ("/static/other.js", 404),
    ],
)
def test_a_bad_question_gets_a_message(shared_desk, path, status):
    reply = shared_desk.http.get(path)
    assert reply.status_code == status and reply.json()["error"].endswith(".")


@pytest.mark.parametrize("body", [[], {}, DECISION | {"text": 1}, DECISION | {"action": "pay"}])
def test_a_malformed_decision_is_refused(shared_desk, body):
    assert shared_desk.http.post("/api/decide", json=body).status_code == 400


def test_a_port_in_use_is_named_with_the_remedy(shared_desk):
    done = shared_desk.cli("dashboard", "--port", shared_desk.origin.rpartition(":")[2])
    assert done.returncode == 2 and "--port 0" in done.stderr


def test_a_decision_stands_once_and_its_run_outlives_the_dashboard(desk):
    desk.refund()
    decision = approval(desk)
    assert desk.http.post("/api/decide", json=decision).status_code == 200
    again = desk.http.post("/api/decide", json=decision)
    assert again.status_code == 400 and "already decided" in again.json()["error"]
    desk.server.send_signal(signal.SIGINT)
    assert desk.server.wait() == 130
    assert eventually(desk.refunds) == [89]


def test_a_store_that_is_deleted_and_made_again_is_followed(desk):
    def listed():
        return [run["id"] for run in desk.http.get("/api/runs").json().get("runs", ())]

    desk.run("failing")
    eventually(lambda: listed() == ["failing"])
    shutil.rmtree(desk.store.parent)
    desk.run("marked")
    eventually(lambda: listed() == ["marked"])


def test_a_store_that_cannot_be_opened_is_reported_and_tried_again(desk):
    desk.store.parent.mkdir()
    (junk := desk.store.with_name("junk")).write_text("Not a database. " * 100)
    junk.rename(desk.store)
    eventually(lambda: "damaged" in desk.http.get("/api/runs").text)
    desk.store.unlink()
    desk.run("failing")
    eventually(lambda: desk.http.get("/api/runs").json().get("runs"))


@pytest.mark.parametrize(
    "form", ["{user}:{password}@{place}", "{user}@{place}?password={password}"]
)
def test_a_suggested_command_names_the_database_and_not_its_password(database, tmp_path, form):
    url = urlsplit(database)
    place = f"{url.hostname}:{url.port}{url.path}"
    store = "postgresql://" + form.format(user=url.username, password=url.password, place=place)
    said = cli("run", f"{AGENTS}:paying", "Go.", "--store", store, cwd=tmp_path)
    assert f"--store postgresql://{url.username}@{place}\n" in said.stdout
    assert url.password not in said.stdout + said.stderr
