import json

import pytest

import minimarket

JSON = {"content_type": "application/json"}
SCAN = json.dumps({"text": "5410126116953"})


def test_only_the_consoles_own_page_is_obeyed(serve):
    client = serve()
    port = client.console.port
    assert client.console.url == f"http://127.0.0.1:{port}/"
    rebound = {"host": f"shop.example:{port}", "origin": f"http://shop.example:{port}", "sec_fetch_site": "same-origin"}
    for headers in (
        JSON | rebound,
        JSON | {"host": f"127.0.0.1.shop.example:{port}"},
        JSON | {"origin": "http://shop.example"},
        JSON | {"origin": f"http://127.0.0.1:{port + 1}"},
        JSON | {"origin": "null"},
        JSON | {"sec_fetch_site": "same-site"},
        {"content_type": "text/plain"},
        {},
    ):
        assert client.send("POST", "/api/capture/scan", SCAN, **headers).status in (403, 415), headers
    assert client.send("GET", "/", **rebound).status == client.send("GET", "/api/state", **rebound).status == 403
    assert client.get("state")["waiting"] is None

    own = {"host": f"localhost:{port}", "origin": f"http://localhost:{port}", "sec_fetch_site": "same-origin"}
    assert client.send("POST", "/api/capture/scan", SCAN, **JSON, **own).status == 200
    linked = client.send("GET", "/", sec_fetch_site="cross-site")
    assert linked.status == 200 and "frame-ancestors 'none'" in linked.getheader("content-security-policy")


def test_beyond_loopback_everything_needs_the_token(serve):
    client = serve(host="0.0.0.0")
    token = client.console.url.partition("?token=")[2]
    assert len(token) >= 20
    for path in ("/", "/api/state", "/static/main.js", "/?token=", f"/?token={token[:-1]}", "/?token=%C3%A9"):
        assert client.send("GET", path).status == 401, path
    assert client.send("POST", "/api/capture/scan", SCAN, **JSON).status == 401

    welcome = client.send("GET", f"/?token={token}")
    cookie = welcome.getheader("set-cookie").partition(";")[0]
    assert welcome.getheader("location") == "/" and "HttpOnly" in welcome.getheader("set-cookie")
    assert client.send("POST", "/api/capture/scan", SCAN, cookie=cookie, **JSON).status == 200
    assert client.send("POST", "/api/rig/look", "{}", cookie=cookie, origin="http://shop.example", **JSON).status == 403


def test_files_outside_the_lists_stay_closed(serve, tmp_path):
    (tmp_path / "items").mkdir()
    client = serve()
    for folder in ("..", ".", "", str(tmp_path), "../items"):
        assert "not in the dataset" in client.post("dataset/remove", folder=folder, refused=True)
        assert client.send("GET", f"/api/dataset/item?folder={folder}").status == 400
    assert "not in the list" in client.post("try/open", run="", scene="rig.yaml", refused=True)
    assert client.send("GET", "/static/../app.py").status == 404
    assert client.send("POST", "/api/capture/scan", content_length="1000000", **JSON).status == 413


def test_bad_options_are_named(serve):
    taken = serve().console.port
    for options, words in (
        ({"port": taken}, "another --port"),
        ({"token": "short"}, "--token"),
        ({"runs": ["nowhere"]}, "--runs"),
        ({"shopping_list": "none.csv"}, "none.csv"),
        ({"scanner": "no-port"}, "no-port"),
        ({"rig": "none.yaml"}, "none.yaml"),
        ({"dataset": "rig.yaml"}, "is a file"),
    ):
        with (
            pytest.raises(minimarket.MinimarketError, match=words),
            minimarket.open_console(**{"dataset": "items", "port": 0} | options),
        ):
            pass
