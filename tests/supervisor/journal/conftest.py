import contextlib

import pytest

from supervisor._stores import open_journal


@pytest.fixture(params=["memory", "sqlite", "postgresql"])
def address(request, tmp_path):
    """An empty store of each kind."""
    if request.param == "postgresql":
        return request.getfixturevalue("database")
    return {"memory": None, "sqlite": tmp_path / "runs.db"}[request.param]


@pytest.fixture
async def journal(address):
    async with contextlib.aclosing(await open_journal(address)) as opened:
        yield opened
