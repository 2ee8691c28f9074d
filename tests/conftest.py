import pytest

from tests.postgres import Postgres

# `make quick` runs every test that is not marked slow. The mark is added here to property tests,
# to tests that use one of these fixtures, and to tests whose id starts with one of these prefixes.
# A test may also carry `@pytest.mark.slow` itself.
SLOW_FIXTURES = {"postgres", "server"}
SLOW_PREFIXES = (
    # These need a server, a browser, a model or another program.
    "examples/test_contract_review.py",
    "examples/test_fastapi_service.py",
    "examples/test_mcp_agent.py",
    "tests/subagents/models/test_http.py",
    "tests/subagents/models/test_llama_server.py",
    "tests/subagents/models/test_local.py",
    "tests/subagents/models/test_sdks.py",
    "tests/subagents/test_window.py::test_200_steps_",
    "tests/subagents/tools/test_mcp.py",
    "tests/subagents/tools/test_mcp_servers.py",
    "tests/supervisor/workers/",
    "tests/telemetry/dashboard/",
    "tests/telemetry/test_export.py",
    "tests/test_typing.py",
    # These start many processes or repeat a run many times.
    "examples/test_refund_desk.py::test_it_never_pays_twice",
    "examples/test_refund_desk.py::test_no_model_",
    "examples/test_refund_desk.py::test_a_slip_",
    "examples/test_support_desk.py::test_no_model_",
    "examples/test_trip_booking.py::test_it_leaves_",
    "tests/subagents/test_recovery_benchmark.py",
    "tests/subagents/test_retail_benchmark.py",
    "tests/supervisor/batch/test_advise.py",
    "tests/supervisor/batch/test_batch.py",
    "tests/supervisor/batch/test_learn.py",
    "tests/supervisor/cli/",
    "tests/supervisor/test_budget.py::test_each_flag_",
    "tests/supervisor/test_kill.py",
    "tests/supervisor/test_streaming.py::test_chat_",
    "tests/supervisor/test_views_agree.py",
    "tests/supervisor/testing/",
    "tests/supervisor/workflows/test_commands.py",
    "tests/supervisor/workflows/test_kill.py",
    "tests/release/",
    "tests/test_docs.py::test_a_pages_code_",
    "tests/test_docs.py::test_the_readmes_code_",
)


def is_slow(item):
    # Some fixtures ask for `postgres` only when they run, so their parameter is the only sign.
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return (
        item.nodeid.startswith(SLOW_PREFIXES)
        or not SLOW_FIXTURES.isdisjoint(item.fixturenames)
        or any(isinstance(value, str) and value == "postgresql" for value in parameters)
        or hasattr(item.obj, "hypothesis")
    )


def is_quick_run(config):
    return config.getoption("markexpr") == "not slow"


def pytest_configure(config):
    """Stop `make quick` if a slow test was moved or renamed, as it would no longer be left out."""
    if not is_quick_run(config):
        return
    for prefix in SLOW_PREFIXES:
        name, _, test = prefix.partition("::")
        path = config.rootpath / name
        if not path.exists() or (test and f"def {test}" not in path.read_text("utf-8")):
            raise pytest.UsageError(
                f"No test matches {prefix}. Update SLOW_PREFIXES in tests/conftest.py."
            )


def pytest_ignore_collect(collection_path, config):
    """A quick run does not even import slow files, as some import large libraries."""
    if is_quick_run(config) and any(collection_path == config.rootpath / p for p in SLOW_PREFIXES):
        return True
    return None  # False would override pytest's own reasons to ignore a path.


@pytest.hookimpl(tryfirst=True)  # The marks must be there before `-m` selects by them.
def pytest_collection_modifyitems(items):
    for item in filter(is_slow, items):
        item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def database(postgres):
    """The URL of an empty PostgreSQL database."""
    return postgres.new_database()
