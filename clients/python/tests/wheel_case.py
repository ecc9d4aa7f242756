"""`check` names this file once it has installed the wheel in ACKLINE_INSTALLED."""

import os
import subprocess
from importlib.metadata import PathDistribution
from pathlib import Path

from conftest import ROOT, running

TASKS = """
import ackline

app = ackline.App.from_env(queue="wheel")

@app.task
def add(a: int, b: int) -> int:
    return a + b

if __name__ == "__main__":
    print(app.client.enqueue_and_wait(add.prepare(1, 2), timeout=30).output)
"""

WORKFLOW = """
import ackline.testing

app = ackline.App()
flow = app.task(type="flow")(lambda: ackline.current_job().workflow.step("only", lambda: "stored"))

with ackline.testing.capture(app) as jobs:
    print(jobs.run(flow.prepare()).output)
"""


def test_the_wheel_alone_runs_a_job(port, tmp_path):
    (tmp_path / "tasks.py").write_text(TASKS)
    env = {"PATH": f"{os.environ['ACKLINE_INSTALLED']}/bin", "ACKLINE_REDIS": f"redis://127.0.0.1:{port}"}
    command = ["ackline", "worker", "--queue=wheel", "--concurrency=1", "--pool", "--"]
    with running([*command, "python", "-m", "ackline", "tasks"], tmp_path / "log", env=env, cwd=tmp_path):
        assert subprocess.check_output(["python", "tasks.py"], env=env, cwd=tmp_path, timeout=60) == b"3\n"


def test_the_kit_finds_the_binary_of_its_wheel(tmp_path):
    (tmp_path / "check.py").write_text(WORKFLOW)
    python = f"{os.environ['ACKLINE_INSTALLED']}/bin/python"
    assert subprocess.check_output([python, "check.py"], env={"PATH": ""}, cwd=tmp_path, timeout=60) == b"stored\n"


def test_the_wheel_has_its_licences_and_its_readme():
    [folder] = Path(os.environ["ACKLINE_INSTALLED"]).glob("lib/*/site-packages/ackline-*.dist-info")
    metadata = PathDistribution(folder).metadata
    assert sorted(metadata.get_all("License-File")) == ["LICENSE-APACHE", "LICENSE-MIT"]
    for name in metadata.get_all("License-File"):
        assert (folder / "licenses" / name).read_text() == (ROOT / name).read_text()
    assert metadata["Description-Content-Type"].startswith("text/markdown")
    assert metadata["Description"].startswith("# Ackline for Python")
