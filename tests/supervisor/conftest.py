import pytest


@pytest.fixture
def store(tmp_path):
    return tmp_path / "runs.db"


@pytest.fixture
def paid():
    return []


@pytest.fixture(params=["memory", "sqlite", "postgresql"])
def address(request, tmp_path):
    """An empty store of each kind."""
    if request.param == "postgresql":
        return request.getfixturevalue("database")
    return {"memory": None, "sqlite": tmp_path / "runs.db"}[request.param]
