"""The code interpreter in a template that installs its kernel."""

import os

from e2b import Template
from e2b_code_interpreter import Sandbox

import support  # noqa: F401 - it checks that the SDK points at loopback


def test_code_runs_as_the_user_of_commands() -> None:
    sources = (
        "rm -f /etc/apt/sources.list.d/*; "
        f"echo 'deb [trusted=yes] http://{os.environ['APT_ADDRESS']}/ ./' > /etc/apt/sources.list"
    )
    # The repository is on the server's loopback, to which only the proxy leads.
    template = (
        Template()
        .from_image("debian")
        .set_envs({"no_proxy": ""})
        .run_cmd(sources, user="root")
        .apt_install("python3-ipykernel", no_install_recommends=True)
    )
    Template.build(template, "notebook")
    # The image's own user is root, as in most images that were not built here.
    Template.build(
        Template()
        .from_template("notebook")
        .set_user("root")
        .set_envs({"E2B_DEFAULT_USER": "user"}),
        "of-root",
    )
    for name in ("notebook", "of-root"):
        with Sandbox.create(name) as box:
            assert (
                box.run_code(
                    "import os, pwd; f'{pwd.getpwuid(os.getuid()).pw_name} {os.getcwd()}'"
                ).text
                == "user /home/user"
            )
            assert box.run_code("id -un", language="bash").logs.stdout == ["user\n"]
