"""Skills, the conversion to Markdown, and the operations that answer 501."""

import io
import zipfile
from pathlib import Path
from types import SimpleNamespace

from support import refused

SKILL = "---\nname: reports\ndescription: Writes reports.\n---\n# Reports\n"


def test_skills(client: SimpleNamespace, folder: Path) -> None:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr("reports/SKILL.md", SKILL)
    skills = client.skills
    made = skills.register_skills(file=("reports.zip", archive.getvalue()), path=str(folder)).data
    assert (made.count, made.registered[0].path) == (1, str(folder / "reports"))
    for name, no_file in {"second": None, "third": b""}.items():
        again = skills.register_skills(file=no_file, path=str(folder / "reports"), name=name)
        assert again.data.registered[0].name == name

    (listed,) = skills.list_metadata(names="reports").data.skills
    assert listed.metadata["description"] == "Writes reports."
    assert skills.get_content("reports").data.content == "# Reports\n"
    assert skills.delete_skill("reports").data.name == "reports"
    with refused(404, "reports"):
        skills.get_content("reports")
    assert skills.clear_skills().data == {"count": 2}


def test_convert_to_markdown(client: SimpleNamespace, folder: Path) -> None:
    (folder / "a page.html").write_text("<h1>Title</h1><p>Some <b>text</b>.")
    uri = (folder / "a page.html").as_uri()
    assert client.util.convert_to_markdown(uri=uri).data == "# Title\n\nSome **text**."


def test_what_is_missing_says_what_to_use(client: SimpleNamespace) -> None:
    with refused(501, "/v1/browser/page/record"):
        client.display.record(action="start")
    for method, arguments in {
        "list_mappings": {},
        "add_mapping": {"source": "a.test", "target": ":3000"},
        "remove_mapping": {"source": "a.test"},
        "list_excludes": {},
        "add_exclude": {"pattern": "a.test"},
        "remove_exclude": {"pattern": "a.test"},
        "diagnose": {"url": "http://a.test"},
        "get_upstream": {},
        "set_upstream": {"server": "a.test:3128"},
        "remove_upstream": {},
    }.items():
        with refused(501, "HTTPS_PROXY"):
            getattr(client.proxy, method)(**arguments)

    # The SDK has no methods for these, so they go through the HTTP client that it is given.
    assert "HTTPS_PROXY" in client.request("GET", "v1/proxy/health").text
    for verb, paths in {
        "GET": ["status", "live", "reports", "reports/1"],
        "POST": ["start", "stop", "export"],
        "DELETE": ["reports/1"],
    }.items():
        for path in paths:
            reply = client.request(verb, "v1/sandbox/observe/" + path)
            assert (reply.status_code, "/metrics" in reply.text) == (501, True)
