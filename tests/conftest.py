import pytest

from tests.postgres import Postgres


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def database(postgres):
    """The URL of an empty PostgreSQL database."""
    return postgres.new_database()
