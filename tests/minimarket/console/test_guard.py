import json
import os
import signal
from pathlib import Path

import pytest

import minimarket
from tests.minimarket.console.helpers import PATIENCE, console_command

JSON = {"content_type": "application/json"}
SCAN = json.dumps({"text": "5410126116953"})


def test_only_the_consoles_own_page_is_obeyed(serve):
    client = serve()
    port = client.console.port
    for headers in (
        JSON | {"origin": "http://shop.example"},
        JSON | {"origin": f"http://127.0.0.1:{port + 1}"},
        JSON | {"origin": "null"},
        JSON | {"sec_fetch_site": "same-site"},
        {"content_type": "text/plain"},
        {"content_type": "application/zip"},
        {},
    ):
        assert client.send("POST", "/api/capture/scan", SCAN, **headers).status in (403, 415), headers
    assert client.send("POST", "/api/exchange/upload?name=a.zip", "PK", content_type="text/plain").status == 415
    assert client.waiting() is None

    own = {"host": f"localhost:{port}", "origin": f"http://localhost:{port}", "sec_fetch_site": "same-origin"}
    assert client.send("POST", "/api/capture/scan", SCAN, **JSON, **own).status == 200
    linked = client.send("GET", "/", sec_fetch_site="cross-site")
    assert linked.status == 200 and "frame-ancestors 'none'" in linked.getheader("content-security-policy")


def test_another_user_of_this_computer_lacks_the_token_and_can_do_nothing(serve):
    client = serve()
    assert client.console.url == f"http://127.0.0.1:{client.console.port}/?token={client.token}"
    for path in ("/", "/api/state", "/static/main.js", "/?token=", f"/?token={client.token[:-1]}", "/?token=%C3%A9"):
        assert client.send("GET", path, cookie="").status == 401, path
    assert client.send("POST", "/api/capture/scan", SCAN, cookie="", **JSON).status == 401
    assert client.waiting() is None

    welcome = client.send("GET", f"/?token={client.token}", cookie="")
    assert welcome.status == 200 and "HttpOnly" in welcome.getheader("set-cookie")
    cookie = welcome.getheader("set-cookie").partition(";")[0]
    assert client.send("POST", "/api/capture/scan", SCAN, cookie=cookie, **JSON).status == 200


def test_the_token_lasts_over_a_restart_unless_others_could_have_read_it(serve):
    first, file = serve(), Path(os.environ["XDG_STATE_HOME"], "minimarket", "console-token")
    assert len(first.token) >= 20 and file.read_text().strip() == first.token and not file.stat().st_mode & 0o077
    assert serve.restart(first).token == first.token
    file.chmod(0o644)
    assert serve.restart(first).token != first.token and not file.stat().st_mode & 0o077


def test_the_command_serves_until_it_is_killed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with console_command("--rig", "sim") as (process, client):
        assert len(client.get("state")["cameras"]) == 8
        process.send_signal(signal.SIGTERM)
        assert process.communicate(timeout=PATIENCE)[1] == "" and process.returncode == 128 + signal.SIGTERM
    assert not list(tmp_path.iterdir())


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
        ({"recipe": "none.yaml"}, "--recipe"),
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
