"""Every operation of /v1/browser, on one Chromium and the pages of test/browser's site.cjs."""

import json
import shutil
import struct

import pytest
from agent_sandbox import Resolution, RestartRequest, RouteResponseModel
from agent_sandbox.browser.types import action as actions

from support import ROOT, eventually, refused

pytestmark = pytest.mark.parametrize("flavour", ["sync"])

origins = []


@pytest.fixture
def site(client, server):
    """Two origins in the sandbox. The active tab is at the first one's form."""
    if not origins:
        shutil.copy(ROOT / "test/browser/testdata/site.cjs", server.workspace)
        client.bash.exec(command="node site.cjs site.ports", async_mode=True)
        ports = eventually(lambda: server.workspace / "site.ports", lambda file: file.exists())
        origins.extend(f"http://127.0.0.1:{port}" for port in ports.read_text().split())
    assert client.browser_page.navigate(url=origins[0]).data["title"] == "A form"
    return origins


def value(client, expression):
    return client.browser_page.evaluate(expression=expression).data


def headers_at(client, url):
    client.browser_page.navigate(url=url)
    return json.loads(client.browser_page.get_text().data)


def png_size(image):
    assert image.startswith(b"\x89PNG")
    return struct.unpack(">II", image[16:24])


def test_size_and_pictures(client, site):
    info = client.browser.get_info().data
    assert "Chrome/" in info.user_agent
    assert info.cdp_url.startswith("ws://")
    assert png_size(client.browser.screenshot()) == (info.viewport.width, info.viewport.height)
    client.browser.set_config(resolution=Resolution(width=800, height=600))
    assert value(client, "[innerWidth, innerHeight]") == [800, 600]
    assert png_size(client.browser_page.screenshot()) == (800, 600)
    assert png_size(client.browser_page.screenshot(full_page=True))[1] > 3000
    assert png_size(client.browser.screenshot()) == (800, 600)
    with refused(422, "1280x720"):
        client.browser.set_config(resolution=Resolution(width=5, height=5))
    client.browser.get_proxy_pac()


def test_history_and_tabs(client, site):
    page, tabs = client.browser_page, client.browser_tabs
    assert page.navigate(url=f"{site[0]}/second").data["status"] == 200
    assert page.back().data["title"] == "A form"
    assert page.forward().data["title"] == "Second"
    value(client, "document.title = 'changed'")
    assert page.reload().data["title"] == "Second"

    assert tabs.create(url=site[0]).data["index"] == 1
    page.click(selector="#popup")
    listed = eventually(lambda: tabs.list().data, lambda listed: len(listed) == 3)
    assert [tab["is_active"] for tab in listed] == [False, False, True]
    tabs.activate(1)
    assert value(client, "document.title") == "A form"
    tabs.close(2)
    tabs.close(0)
    assert [tab["title"] for tab in tabs.list().data] == ["A form"]
    for _ in range(5):
        tabs.create()
        assert value(client, "location.href") == "about:blank"
        tabs.close(1)
    with refused(404, "no tab 7"):
        tabs.activate(7)


def test_forms(client, site, folder):
    page = client.browser_page
    page.fill(selector="#name", text="Zoë")
    page.type_text(text=" Ng")
    page.press_key(key="Backspace")
    assert value(client, "document.querySelector('#name').value") == "Zoë N"
    page.hot_key(keys=["ctrl", "a"])
    page.press_key(key="é")
    assert value(client, "() => document.querySelector('#name').value") == "é"

    page.check(selector="#agree")
    assert value(client, "agree.checked") is True
    page.uncheck(selector="#agree")
    assert value(client, "agree.checked") is False
    for choice, chosen in [({"value": "m"}, "m"), ({"label": "Large"}, "l"), ({"index": 0}, "s")]:
        assert page.select_option(selector="#size", **choice).data["selected"] == [chosen]
    fields = {"#name": "Ada", "#agree": True, "#size": "Medium"}
    page.fill_form(items=[{"selector": s, "value": v} for s, v in fields.items()])
    assert value(client, "[document.querySelector('#name').value, agree.checked, size.value]") == [
        "Ada",
        True,
        "m",
    ]

    (folder / "notes.txt").write_text("uploaded")
    folder.chmod(0o755)
    page.upload_file(selector="#file", files=[f"{folder.name}/notes.txt"])
    assert value(client, "file.files[0].text()") == "uploaded"
    with refused(404, "does not exist"):
        page.upload_file(selector="#file", files=["missing.txt"])

    page.hover(selector="#go")
    assert value(client, "go.matches(':hover')") is True
    assert "Who are you?" in page.click(selector="#ask").hint


def test_reading(client, site, folder):
    page = client.browser_page
    assert page.get_html(outer=True).data.startswith("<!DOCTYPE html>")
    assert page.get_html().data.startswith("<head>")
    assert "Sign up here" in page.get_text().data
    markdown = page.get_markdown().data["markdown"]
    for part in ["# Sign **up** here", f"[Report]({site[0]}/report)", "| Pear | 3 |"]:
        assert part in markdown
    assert [match["tag"] for match in page.find_text(keyword="sign UP").data] == ["h1"]

    elements = page.get_elements().data
    index = {element["text"]: element["index"] for element in elements}
    assert "Unseen" not in index
    assert "hunter2" not in str(elements)
    value(client, "document.body.prepend(document.createElement('button'))")
    for text, title in [("Go", "clicked"), ("In a frame", "framed")]:
        page.click(index=index[text])
        assert value(client, "document.title") == title

    assert page.scroll(direction="down", amount=250).data["y"] == 250
    assert page.scroll_to(y=40).data["y"] == 40
    page.scroll_to_element(selector="#end")
    assert value(client, "scrollY") > 2000

    with refused(422, "nope is not defined"):
        page.evaluate(expression="nope")
    assert "form is ready" in [entry["text"] for entry in page.get_console().data]
    page.export_console(save_path=str(folder / "console.json"), clear=True)
    assert "form is ready" in (folder / "console.json").read_text()
    assert page.get_console().data == []


def test_actions(client, site):
    def do(*requests):
        for request in requests:
            assert (
                client.browser.execute_action(request=request).action_performed
                == request.action_type
            )
        return value(client, "events.splice(0)")

    moves = actions.Action_MoveTo(x=410, y=10), actions.Action_MoveRel(x_offset=5, y_offset=5)
    assert do(*moves, actions.Action_Click()) == ["mousedown 415 15", "mouseup 415 15"]
    assert do(actions.Action_MouseDown(), actions.Action_MouseUp()) == [
        "mousedown 415 15",
        "mouseup 415 15",
    ]
    assert do(actions.Action_DragTo(x=500, y=100)) == ["mousedown 415 15", "mouseup 500 100"]
    assert do(actions.Action_DragRel(x_offset=10, y_offset=0)) == [
        "mousedown 500 100",
        "mouseup 510 100",
    ]
    assert "dblclick 450 50" in do(actions.Action_DoubleClick(x=450, y=50))
    assert "contextmenu 460 60" in do(actions.Action_RightClick(x=460, y=60))

    client.browser_page.click(selector="#name")
    do(
        actions.Action_Typing(text="old"),
        actions.Action_Hotkey(keys=["ctrl", "a"]),
        actions.Action_Typing(text="新"),
    )
    do(
        actions.Action_KeyDown(key="shift"),
        actions.Action_Press(key="KeyB"),
        actions.Action_KeyUp(key="shift"),
    )
    assert value(client, "document.querySelector('#name').value") == "新B"
    do(actions.Action_Scroll(dy=-3), actions.Action_Wait(duration=0.01))
    client.browser_page.wait(type="function", expression="scrollY === 300")

    address = (
        actions.Action_Hotkey(keys=["ctrl", "l"]),
        actions.Action_Typing(text=f"{site[0]}/second"),
    )
    for request in (*address, actions.Action_Press(key="enter")):
        client.browser.execute_action(request=request)
    client.browser_page.wait(type="url", url="**/second")


def test_waits_and_downloads(client, site, server, folder):
    page = client.browser_page
    for kind in ["load", "network_idle"]:
        page.wait(type=kind)
    page.wait(type="timeout", timeout=0.01)
    value(
        client, "void setTimeout(() => fetch('/headers?late').then(() => end.id = 'fetched'), 50)"
    )
    page.wait(type="selector", selector="#fetched")
    assert page.wait(type="request", url_pattern="late").data["method"] == "GET"
    assert page.wait(type="response", url_pattern="**/headers*").data["status"] == 200
    with refused(504, "#never"):
        page.wait(type="selector", selector="#never", timeout=0.1)

    page.click(selector="#report")
    assert page.wait(type="download").data["path"].endswith("/Downloads/report.csv")
    page.navigate(url=f"{site[0]}/report")
    page.wait(type="download", save_path=str(folder / "copy.csv"))
    for file in [folder / "copy.csv", server.workspace / "Downloads/report (1).csv"]:
        assert file.read_text() == "a,b\n1,2\n"


def test_cookies_and_state(client, site, folder):
    cookies, file = client.browser_cookies, folder / "state.json"
    cookies.set_cookies(
        cookies=[
            {"name": "a", "value": "1", "url": site[0]},
            {"name": "b", "value": "2", "domain": "b.test"},
        ]
    )
    assert [cookie["name"] for cookie in cookies.get_cookies(urls=site[0]).data] == ["a"]
    value(client, "localStorage.kept = 'yes'")
    client.browser_state.save(path=str(file))
    cookies.clear_cookies()
    value(client, "localStorage.clear()")
    assert cookies.get_cookies().data == []

    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    client.browser_state.load(path=str(file))
    client.browser_page.reload()
    assert value(client, "[document.cookie, localStorage.kept]") == ["a=1", "yes"]
    assert len(client.browser_tabs.list().data) == 1
    file.write_text('{"cookies": [{"name": "broken"}]}')
    with refused(422):
        client.browser_state.load(path=str(file))
    assert len(cookies.get_cookies().data) == 2


def test_network(client, site, folder):
    network = client.browser_network
    network.set_headers(headers={"X-Everywhere": "1"})
    network.set_scoped_headers(origin=site[0], headers={"X-Secret": "2"})
    assert {"x-everywhere": "1", "x-secret": "2"}.items() <= headers_at(
        client, f"{site[0]}/headers"
    ).items()
    elsewhere = headers_at(client, f"{site[0]}/redirect?to={site[1]}/headers")
    assert "x-everywhere" in elsewhere
    assert "x-secret" not in elsewhere

    network.add_route(url_pattern="**/headers", response=RouteResponseModel(body='{"mock": 1}'))
    assert headers_at(client, f"{site[0]}/headers") == {"mock": 1}
    network.add_route(url_pattern="**/headers", abort=True)
    with refused(502, "ERR_FAILED"):
        client.browser_page.navigate(url=f"{site[0]}/headers")
    network.remove_route(url_pattern="**/headers")
    assert "x-secret" in headers_at(client, f"{site[0]}/headers")

    assert [
        request["status"] for request in network.get_requests(filter="/headers", limit=2).data
    ] == [None, 200]
    network.export_har(save_path=str(folder / "log.har"))
    entries = json.loads((folder / "log.har").read_text())["log"]["entries"]
    assert f"{site[1]}/headers" in [entry["request"]["url"] for entry in entries]


def test_recording(client, site, folder):
    record = client.browser_page.record
    assert record(save_path=str(folder / "once.mp4"), duration=0.5).data["status"] == "stopped"
    assert (folder / "once.mp4").read_bytes()[4:8] == b"ftyp"
    record(action="start", save_path=str(folder / "long.webm"))
    with refused(409, "under way"):
        record(action="start")
    assert record(action="pause").data["status"] == "paused"
    record(action="resume")
    eventually(lambda: record(action="status").data, lambda status: status["frames"] > 5)
    path = record(action="stop").data["save_path"]
    client.browser_page.navigate(url=f"file://{path}")
    client.browser_page.wait(
        type="function", expression="document.querySelector('video').videoWidth === innerWidth"
    )


def test_captcha_is_refused(client):
    for call in [client.browser_captcha.detect, client.browser_captcha.wait]:
        with refused(501, "vnc_url"):
            call()


def test_restart(client, site):
    client.browser_network.set_headers(headers={"X-Kept": "1"})
    value(client, "window.kept = true")
    client.browser.restart(request=RestartRequest(mode="soft"))
    assert value(client, "kept") is True
    assert "x-kept" in headers_at(client, f"{site[0]}/headers")

    with refused(422, "a b"):
        client.browser.restart(request=RestartRequest(url_blocklist=["a b"]))
    client.browser.restart(
        request=RestartRequest(locale="de-DE", url_blocklist=["*"], url_allowlist=[site[0]])
    )
    assert headers_at(client, f"{site[0]}/headers")["accept-language"].startswith("de-DE")
    for blocked in [site[1], f"{site[0]}/redirect?to={site[1]}"]:
        with refused(403):
            client.browser_page.navigate(url=blocked)
    client.browser.restart(request=RestartRequest(url_blocklist=[], url_allowlist=[]))
    assert client.browser_page.navigate(url=site[1]).data["status"] == 200
