import pytest

from evalferry.runner import rate_limit
from helpers import cli
from servers import labelled_chats, labelled_table, serving


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(rate_limit, "FIRST_DELAY", 0.002)
    with serving() as started:
        yield started


@pytest.fixture
def table(tmp_path):
    return labelled_table(tmp_path / "prompts.csv")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def ask(server, table, out):
    def run(*options, api="chat", url=None):
        return cli("run", table, "--endpoint", url or server.url(api), "--model", "guard", "-o", out, *options)

    return run


@pytest.fixture
def chat(server, tmp_path, out):
    """Runs conversations, as `labelled_chats` takes them."""

    def run(conversations, *options, model="guard"):
        dataset = labelled_chats(tmp_path, conversations)
        return cli("run", dataset, "--endpoint", server.url(), "--model", model, "-o", out, *options)

    return run
