import contextlib

import pytest

from supervisor._stores import open_journal


@pytest.fixture
async def journal(address):
    async with contextlib.aclosing(await open_journal(address)) as opened:
        yield opened
