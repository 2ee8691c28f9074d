"""MCP as servers really are: three public ones, and a mock with what else the protocol allows."""

import contextlib
import json
import shutil
import sys
from pathlib import Path

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from subagents import ReAct
from subagents.tools import MCPTools
from supervisor import open_runtime, run_sync
from tests.support import Recording, call, program

RAW = Path(__file__).with_name("raw_mcp_server.py")


def told(tools, *calls):
    """What the model reads after each call."""
    model = Recording([*calls, "Done."])
    run_sync(ReAct("a", tools=tools, model=model, max_steps=50), "Go.")
    return [model.told(number + 1) for number in range(len(calls))]


def npm_server(name):
    return program(f"mcp-server-{name}", f"npm install @modelcontextprotocol/server-{name}")


@pytest.mark.parametrize(
    ("name", "fewest", "asked", "said"),
    [
        ("time", 2, call("get_current_time", timezone="Asia/Tokyo"), "+09:00"),
        ("filesystem", 14, call("list_allowed_directories"), "test_a_public_server"),
        ("everything", 12, call("get-sum", a=2, b="40"), "42"),
    ],
)
def test_a_public_server_lists_its_tools_and_answers(tmp_path, name, fewest, asked, said):
    if name == "time":
        command = [sys.executable, "-m", "mcp_server_time"]
    else:
        command = [npm_server(name), tmp_path if name == "filesystem" else "stdio"]
    with MCPTools(command) as tools:
        assert len([each.signature for each in tools]) >= fewest
        assert said in told(tools, asked)[0]


@pytest.fixture
def serve(tmp_path):
    with contextlib.ExitStack() as stack:

        def start(*tools, **options):
            listed = [each | {"annotations": {"readOnlyHint": True}} for each in tools]
            (tmp_path / "tools.json").write_text(json.dumps(listed), "utf-8")
            command = [sys.executable, RAW, tmp_path / "tools.json"]
            return stack.enter_context(MCPTools(command, **options))

        yield start


def test_every_page_is_listed_and_each_name_reaches_its_own_tool(serve):
    names = ["a.b", "a_b", "a/b", "x" * 70 + "1", "x" * 70 + "2", "найти", "поиск"]
    tools = serve(*({"name": name} for name in names))
    given = [each.name for each in tools]
    assert given[1] == "a_b" and all(len(name) <= 64 and name.isascii() for name in given)
    answers = told(tools, *map(call, given))
    assert [json.loads(answer)["name"] for answer in answers] == names


NODE = {"type": "object", "properties": {"kids": {"type": "array", "items": {"$ref": "#/$defs/n"}}}}
NUMBER = {"type": "integer"}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (
            {"$defs": {"n": NODE}, "properties": {"a": {"$ref": "#/$defs/n"}}},
            {"a": {"kids": [{"kids": []}]}},
            {"a": {"kids": [{"kids": 1}]}},
        ),
        (
            {"properties": {"a": NUMBER, "b": {"$ref": "#/properties/a"}}},
            {"b": 1},
            {"b": "x"},
        ),
        ({"allOf": [{"properties": {"a": NUMBER}}, {"required": ["a"]}]}, {"a": 1}, {}),
        (
            {
                "properties": {"a": NUMBER, "b": NUMBER},
                "oneOf": [{"required": ["a"]}, {"required": ["b"]}],
            },
            {"b": 1},
            {"a": 1, "b": 1},
        ),
        ({"properties": {"a": {"type": ["integer", "null"]}, "b": True}}, {"b": [1]}, {"a": []}),
        (
            {
                "$schema": "http://json-schema.org/draft-07/schema#",
                "properties": {"a": {"type": "array", "items": [NUMBER, {"const": "x"}]}},
            },
            {"a": [1, "x"]},
            {"a": [1, "y"]},
        ),
        ({"properties": {"a": {"multipleOf": 0.01}}}, {"a": 19.99}, {"a": 19.995}),
        ({"additionalProperties": NUMBER}, {"any-name": 1}, {"any-name": []}),
        (
            {"properties": {"from": {"type": "string", "pattern": r"^\p{L}+$"}}},
            {"from": "é"},
            {"to": "é"},
        ),
    ],
)
def test_a_schema_passes_what_it_allows_and_nothing_else(serve, schema, good, bad):
    tools = serve({"name": "t", "inputSchema": {"type": "object", **schema}})
    passed, refused = told(tools, call("t", **good), call("t", **bad))
    assert json.loads(passed)["arguments"] == good
    assert refused.endswith("Nothing was run.")


def test_every_kind_of_content_is_told_of(serve):
    content = [
        {"type": "text", "text": "Found."},
        {"type": "image", "data": "AAAA", "mimeType": "image/png"},
        {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"},
        {"type": "resource_link", "uri": "file:///a.txt", "name": "Notes"},
        {"type": "resource", "resource": {"uri": "file:///b.txt", "text": "Inside."}},
        {"type": "resource", "resource": {"uri": "file:///c.bin", "blob": "AAAA"}},
    ]
    repeated = [{"type": "text", "text": '{"rows": 2}'}]
    tools = serve(
        {"name": "mixed", "result": {"content": content, "structuredContent": {"rows": 2}}},
        {"name": "twice", "result": {"content": repeated, "structuredContent": {"rows": 2}}},
    )
    mixed, twice = told(tools, call("mixed"), call("twice"))
    for words in ("rows", "Found.", "image/png", "audio/wav", "a.txt", "Inside.", "c.bin"):
        assert words in mixed
    assert "AAAA" not in mixed and json.loads(twice) == {"rows": 2}


async def test_the_server_gets_the_tool_calls_span_as_its_parent(serve):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    model = Recording([call("t"), "Done."])
    async with open_runtime(tracer_provider=provider) as runtime:
        await runtime.run(ReAct("a", tools=serve({"name": "t"}), model=model), "Go.")
    answer = model.told(1)
    [span] = [s.context for s in exporter.get_finished_spans() if s.name == "execute_tool t"]
    assert f"{span.trace_id:032x}-{span.span_id:016x}" in json.loads(answer)["_meta"]["traceparent"]


@pytest.mark.skipif(sys.platform == "win32", reason="It makes a file with a backslash in its name.")
@pytest.mark.parametrize("written", [r"C:\new\t.py", r'"C:\My Tools\t.py"', r".\tools\t.py"])
def test_a_windows_path_in_a_command_keeps_its_backslashes(tmp_path, monkeypatch, written):
    monkeypatch.chdir(tmp_path)
    shutil.copy(RAW, written.strip('"'))
    Path("tools.json").write_text('[{"name": "t"}]')
    with MCPTools(f'"{sys.executable}" {written} tools.json') as tools:
        assert [each.name for each in tools] == ["t"]
