import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest
from hypothesis import HealthCheck, settings

from helpers import ROOT, SHARED, allowing

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def base_folder(tmp_path_factory, monkeypatch):
    """No test reads or writes the real GuardBench cache."""
    folder = tmp_path_factory.mktemp("base")
    monkeypatch.setenv("GUARDBENCH_DEV_PATH", str(folder))
    monkeypatch.setenv("GUARDBENCH_BASE_PATH", str(folder / "git"))
    return folder


@pytest.fixture(autouse=True)
def only_expected_warnings(request):
    with allowing(*(code for mark in request.node.iter_markers("allows") for code in mark.args)):
        yield


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the reference data in ../shared is absent")
    return SHARED


@pytest.fixture(scope="session")
def exported(shared, tmp_path_factory):
    import evalferry

    out = tmp_path_factory.mktemp("exported")
    with allowing("JUDGE_FAILURES"):
        evalferry.export([shared / "guardbench", shared / "agentlens/runs"], out)
    return out


@pytest.fixture
def codex(shared, tmp_path):
    """A copy of the run tests-codex that a test may change."""
    copy = shutil.copytree(
        shared / "agentlens/runs/tests-codex", tmp_path / "tests-codex", copy_function=shutil.copyfile
    )
    for path in [copy, *copy.rglob("*")]:
        path.chmod(0o755 if path.is_dir() else 0o644)
    return copy


@pytest.fixture(scope="session")
def logs(tmp_path_factory):
    """Logs that the real Inspect wrote."""
    if find_spec("inspect_ai") is None:
        pytest.skip("inspect-ai is not installed")
    folder = tmp_path_factory.mktemp("logs")
    subprocess.run([sys.executable, ROOT / "tests/support/inspect_logs.py", folder], check=True, timeout=600)
    return folder
