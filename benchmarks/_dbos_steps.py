"""DBOS's side of `benchmarks.workflows`. It runs in DBOS's own environment, with its defaults.

For each number that it reads, it runs a sync and an async workflow of so many steps, and prints the
seconds of the faster.
"""

import asyncio
import sys
import time

import sqlalchemy
from dbos import DBOS

url = f"sqlite:///{sys.argv[1]}"
dbos = DBOS(config={"name": "steps", "system_database_url": url, "log_level": "ERROR"})


@DBOS.step()
def step(number):
    return number


@DBOS.workflow()
def flow(steps):
    return sum(step(number) for number in range(steps))


@DBOS.step()
async def async_step(number):
    return number


@DBOS.workflow()
async def async_flow(steps):
    return sum([await async_step(number) for number in range(steps)])


def seconds(work, steps):
    began = time.perf_counter()
    assert work(steps) == sum(range(steps))
    return time.perf_counter() - began


DBOS.launch()
with dbos._sys_db.engine.connect() as connection:
    names = ("journal_mode", "synchronous")
    print(*(connection.scalar(sqlalchemy.text(f"PRAGMA {name}")) for name in names), flush=True)
loop = asyncio.new_event_loop()
for line in sys.stdin:
    works = flow, lambda steps: loop.run_until_complete(async_flow(steps))
    print(min(seconds(work, int(line)) for work in works), flush=True)
DBOS.destroy()
