"""A finished study in a project of its own, and a headless Chromium that reaches only loopback."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

from tests.helpers import KEDRO, ROOT, Study

LAPTOP = {"width": 1440, "height": 900}


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.environment = os.environ | {
            "MLFLOW_TRACKING_URI": f"sqlite:///{folder}/mlflow.db",
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            "KEDRO_DISABLE_TELEMETRY": "true",
            "https_proxy": "http://",  # no host, so Kedro-Viz cannot look for a newer version
        }

    @contextmanager
    def serving(self, command, *arguments):
        """Start a viewer on a free port; yield its address."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        program = Path(sys.executable).with_name(command)
        with (self.folder / f"{command}.log").open("w") as log:
            server = subprocess.Popen(
                [program, *arguments, "--host", "127.0.0.1", "--port", str(port)],
                cwd=self.folder,
                env=self.environment | {"PYTHONUNBUFFERED": "1"},
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            _wait_for(port, server)
            yield f"http://127.0.0.1:{port}"
        finally:
            os.killpg(server.pid, signal.SIGKILL)
            server.wait()


def _wait_for(port, server):
    for _ in range(600):
        assert server.poll() is None, "The viewer stopped."
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.3)
    raise TimeoutError("The viewer never listened.")


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"))
    shutil.copytree(ROOT / "conf", project.folder / "conf")
    shutil.copy(ROOT / "pyproject.toml", project.folder)
    (project.folder / "src").mkdir()
    study = Study(
        project.folder / "data",
        simulation__subjects=48,
        simulation__sites=2,
        models="[cross_attention,linear_structural,linear_functional,covariates]",
        tracking__enabled=True,
    )
    project.output = subprocess.run(
        [KEDRO, "run", *study.arguments(None)],
        cwd=project.folder,
        env=project.environment,
        check=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ).stdout
    project.study = study
    return project


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        assert not os.environ.get("CI"), "CI must install Chromium."
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    """Its ``refused`` lists what it asked of any other machine."""

    def only_local(route):
        if urlsplit(route.request.url).hostname in (None, "127.0.0.1"):
            route.continue_()
        else:
            page.refused.append(route.request.url)
            route.abort()

    page = browser.new_page(viewport=LAPTOP)
    page.set_default_timeout(90_000)
    page.refused = []
    page.route("**/*", only_local)
    yield page
    page.close()
