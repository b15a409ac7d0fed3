"""Template.build, over the images "debian" and "imported"."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import e2b
import pytest
from e2b import Template

from support import OLD, Sandbox, choose, eventually

Templates = choose(e2b.Template, e2b.AsyncTemplate)
VARIANT = os.environ["VARIANT"]


def test_every_step(create: Callable[..., Any], tmp_path: Path) -> None:
    (tmp_path / "src/deep").mkdir(parents=True)
    for name in ("src/a.txt", "src/deep/b.txt", "src/c.bin", 'odd "$name".sh'):
        (tmp_path / name).write_text(name)
    template = (
        Template(file_context_path=tmp_path)
        .from_image("debian")
        .run_cmd("[[ $(id -un):$PWD == user:/home/user ]]")
        .run_cmd("echo built-by-$(id -un)\nid -un > /by", user="root")
        .set_envs({"ODD": 'a "b"\n\\c', "PATH": "/opt/bin:$PATH"})
        .set_workdir("/app")
        .copy("src/*.txt", "texts/")
        .copy("src", "all")
        .copy('odd "$name".sh', "/opt/bin/odd", user="root", mode=0o750)
        .make_symlink("all", "link")
        .set_start_cmd("sleep 0.5; id -un >> /tmp/up; sleep 900", e2b.wait_for_file("/tmp/up"))
    )
    name, logs = f"steps-{VARIANT}", []
    assert not Templates.exists(name)
    Templates.build(
        template, name, cpu_count=1, memory_mb=768, skip_cache=True, on_build_logs=logs.append
    )
    assert Templates.exists(name)
    assert "built-by-root" in [entry.message for entry in logs]

    sandbox = create(name)
    assert sandbox.files.read("/tmp/up") == "user\n"
    assert sandbox.get_info().memory_mb == 768
    script = (
        'pwd; cat /by; echo "$ODD"; echo "${PATH%%:*}"; ls texts link/deep; '
        'stat -c "%U %a" /opt/bin/odd; stat -c %U . all/a.txt; sudo -n id -un'
    )
    want = (
        '/app\nroot\na "b"\n\\c\n/opt/bin\n'
        "link/deep:\nb.txt\n\ntexts:\na.txt\nroot 750\nuser\nuser\nroot\n"
    )
    assert sandbox.commands.run(script).stdout == want

    Templates.build(
        Template().from_template(name).set_user("root").run_cmd("cp all/a.txt /copy"),
        name + "-child",
    )
    assert (
        create(name + "-child").commands.run("id -un; cat /copy /tmp/up").stdout
        == "root\nsrc/a.txtroot\n"
    )


def test_dockerfile_in_background_with_tags(create: Callable[..., Any]) -> None:
    name = f"tags-{VARIANT}"
    template = Template().from_dockerfile(
        "ARG BASE=debian\nFROM ${BASE}\nARG WORD=hello\nRUN echo $WORD > /word\n"
    )
    build = Templates.build_in_background(template, name + ":v1", tags=["stable"])
    eventually(lambda: Templates.get_build_status(build).status.value != "building")
    assert Templates.get_build_status(build).status.value == "ready"
    assert (
        create(f"{name}:{build.build_id}").commands.run("cat /word; id -un; pwd").stdout
        == "hello\nuser\n/home/user\n"
    )
    assert Templates.assign_tags(name + ":v1", "default").build_id == build.build_id
    Templates.remove_tags(name, "v1")
    assert sorted(tag.tag for tag in Templates.get_tags(name)) == ["default", "stable"]
    with pytest.raises(e2b.TemplateException):
        Templates.remove_tags(name, "v1")
    if OLD:
        return
    assert Templates.get_info(name).names == [name]
    assert [name] in [item.names for item in Templates.list().next_items()]
    assert [sorted(item.tags) for item in Templates.list_builds(name).next_items()] == [
        ["default", "stable"]
    ]
    assert Templates.delete(name)
    assert not Templates.exists(name)
    assert not Templates.delete(name)
    assert not Templates.delete("debian")


def test_skip_cache_from_a_step_on() -> None:
    def run_steps() -> list[str]:
        logs: list[Any] = []
        template = (
            Template()
            .from_image("debian")
            .run_cmd(f"echo kept-{VARIANT}")
            .skip_cache()
            .run_cmd(f"echo fresh-{VARIANT}")
        )
        Templates.build(template, f"cache-{VARIANT}", on_build_logs=logs.append)
        return [entry.message for entry in logs if entry.message.startswith(("kept", "fresh"))]

    assert run_steps() == [f"kept-{VARIANT}", f"fresh-{VARIANT}"]
    assert run_steps() == [f"fresh-{VARIANT}"]


@pytest.mark.parametrize(
    ("template", "step", "words"),
    [
        (Template().from_template("absent"), "base", "not found"),
        (Template().from_image("debian", username="a", password="b"), "base", "credentials"),
        (
            Template()
            .from_image("debian")
            .set_workdir("/w")
            .run_cmd("echo last words; exit 3")
            .run_cmd("true"),
            "2",
            "last words",
        ),
        (Template().from_image("debian").set_user("a b"), "1", "no name for a user"),
        (
            Template().from_image("debian").set_start_cmd("exit 4", "false"),
            "finalize",
            "exit status 4",
        ),
    ],
)
def test_failures(template: Any, step: str, words: str) -> None:
    build = Templates.build_in_background(template, f"fails-{VARIANT}")
    reason = eventually(lambda: Templates.get_build_status(build).reason)
    assert reason.step == step, reason
    assert words in reason.message, reason
    assert not Templates.exists(f"fails-{VARIANT}")


def test_bad_names() -> None:
    for name in ("a b", "default", "a:b c", "debian", "docker.io/library/debian:latest"):
        with pytest.raises(e2b.BuildException):
            Templates.build(Template().from_image("debian"), name)


def test_wildcards_follow_docker(create: Callable[..., Any], tmp_path: Path) -> None:
    for name in (
        "requirements-dev.txt",
        "src/a/conf.json",
        "pkg1/x",
        "pkg1/y",
        "{{name}}",
        "lib/deep/z.py",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    template = (
        Template(file_context_path=tmp_path)
        .from_image("debian")
        .copy("requirements*.txt", "/out/req.txt")
        .copy("src/*/conf.json", "/out/")
        .copy("pkg*", "/out/")
        .copy("pkg1/[!a]", "/out/many/")
        .copy("{{name}}", "/out/braces")
        .copy("src/*", "/out/whole")
        .copy("lib/**/*.py", "/out/lib")
    )
    Templates.build(template, f"wild-{VARIANT}")
    found = create(f"wild-{VARIANT}").commands.run("find /out -type f -printf '%P '").stdout
    assert sorted(found.split()) == [
        "braces",
        "conf.json",
        "lib/deep/z.py",
        "many/x",
        "many/y",
        "req.txt",
        "whole/a/conf.json",
        "x",
        "y",
    ]


def test_a_name_has_one_meaning(create: Callable[..., Any]) -> None:
    built, saved, template = f"built-{VARIANT}", f"saved-{VARIANT}", Template().from_image("debian")
    Templates.build(template, built + ":v1")
    sandbox = create()
    for taken in (built, built.upper() + ":v2", "debian", "default"):
        with pytest.raises(e2b.SandboxException, match="would hide this snapshot"):
            sandbox.create_snapshot(name=taken)
    sandbox.create_snapshot(name=saved)
    with pytest.raises(e2b.BuildException, match="is a snapshot"):
        Templates.build(template, saved + ":v1")
    assert Sandbox.delete_snapshot(saved)
    assert not Sandbox.delete_snapshot(saved)

    Templates.build(template, f"imported:{VARIANT}")
    with pytest.raises(e2b.TemplateException, match="image of the server's"):
        Templates.assign_tags(f"imported:{VARIANT}", "default")


def test_deleting_cancels_a_running_build() -> None:
    name = f"endless-{VARIANT}"
    build = Templates.build_in_background(
        Template().from_image("debian").run_cmd("echo begun; sleep 900"), name
    )
    eventually(lambda: "begun" in Templates.get_build_status(build).logs)
    delete = Sandbox.delete_snapshot if OLD else Templates.delete  # the same request
    assert delete(name)
    assert not delete(name)
    assert "cancelled" in Templates.get_build_status(build).reason.message
    assert not Templates.exists(name)
