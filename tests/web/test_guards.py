"""Who can reach the server, and what a request may ask of it."""

import json
import re

import pytest
from fastapi.testclient import TestClient

from raterseg import RatersegError
from raterseg.web.guard import LARGEST_BODY, guarded_app
from raterseg.web.secret import server_secret
from tests.helpers import contents
from tests.web.reviewing import SECRET, client_of

STROKE = {"source": "output-0", "structure": 0, "shape": "brush", "adds": True, "points": [[9, 9]], "radius": 3}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("review")


@pytest.fixture(scope="module")
def client(trained, synthetic, folder):
    with client_of(synthetic, folder, trained("prism")[1]) as client:
        before = contents(folder)
        yield client
        assert contents(folder) == before


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "elsewhere.invalid:8765"},
        {"Host": "127.0.0.1.elsewhere.invalid"},
        {"Origin": "http://elsewhere.invalid"},
        {"Origin": "http://127.0.0.1:9000"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Mode": "navigate"},
    ],
    ids=str,
)
def test_every_route_refuses_other_origins_and_host_names(client, headers):
    routes = [(*route.methods, re.sub(r"\{\w+\}", "0", route.path)) for route in client.app.routes if route.path != "/"]
    assert ("POST", "/api/images/0/strokes") in routes
    for method, path in routes:
        assert client.request(method, path, json={"status": "flagged"}, headers=headers).status_code == 403, path


def test_only_the_page_and_the_images_are_served(client):
    assert "default-src 'self'" in client.get("/").headers["content-security-policy"]
    for path in (
        "/session.py",
        "/..%2fsession.py",
        "/docs",
        "/api/images/40/details",
        "/api/images/-1/details",
        "/api/images/0/outlines?source=output-9",
        "/api/images/0/picture?slice=-1",
        "/api/images/0/picture?plane=1",
        "/api/images/0/outlines?source=../review.json",
        "/api/images/0/outlines?source=rater--1",
        "/api/images/0/outlines?source=draft",
    ):
        assert client.get(path).status_code == 404, path
    assert client.post("/api/style/delete", json={"name": ".."}).status_code == 400


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"points": [[float("nan"), 1]]}, 422),
        ({"points": [[1e12, 1]]}, 422),
        ({"points": [[1, 1]] * 10_001}, 422),
        ({"points": []}, 422),
        ({"radius": 1e9}, 422),
        ({"structure": -1}, 404),
        ({"slice": 1}, 404),
        ({"source": "output-9"}, 404),
        ({"pixels": "of another image"}, 409),
        ({"padding": "x" * LARGEST_BODY}, 413),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_stroke_out_of_bounds_is_refused(client, change, status):
    body = json.dumps(STROKE | {"pixels": client.details(0)["pixels"]} | change).encode()
    for content in (body, iter([body])):  # with and without a declared length
        sent = client.post("/api/images/0/strokes", content=content, headers={"Content-Type": "application/json"})
        assert sent.status_code == status


def test_no_route_answers_without_the_secret(client):
    stranger = TestClient(client.app, client.base_url)
    for route in client.app.routes:
        method, path = *route.methods, re.sub(r"\{\w+\}", "0", route.path)
        for wrong in ({}, {"params": {"token": "é"}}, {"headers": {"Authorization": f"Bearer {SECRET[:-1]}"}}):
            assert stranger.request(method, path, json={"status": "flagged"}, **wrong).status_code == 401, path
    assert stranger.get("/", params={"token": SECRET}).status_code == 200
    assert stranger.get("/api/page").status_code == 200  # by the cookie


def test_the_secret_is_random_unless_the_environment_gives_it(monkeypatch):
    monkeypatch.setenv("RATERSEG_TOKEN", "")
    assert len({server_secret(), server_secret(), ""}) == 3
    monkeypatch.setenv("RATERSEG_TOKEN", secret := 'a&b;c"#%+,\\')
    browser = TestClient(guarded_app(server_secret()), "http://localhost")
    assert [browser.get("/", params=asked).status_code for asked in ({}, {"token": secret}, {})] == [401, 404, 404]
    monkeypatch.setenv("RATERSEG_TOKEN", "two words")
    with pytest.raises(RatersegError, match="RATERSEG_TOKEN holds a space"):
        server_secret()
