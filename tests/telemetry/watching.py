"""A small team, and the real SDK with exporters that keep everything in memory."""

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from subagents import ReWOO, ToolError, tool
from subagents.models import Reply
from supervisor import Supervisor, open_runtime
from supervisor.testing import ScriptedModel
from tests.support import plan, play, step

SECRET = "hunter2"  # in the task, and in every argument, result, reply and error
TASK = f"Settle {SECRET}."


@tool
def archive(number: str) -> str:
    """Look in the archive."""
    raise ToolError(f"No order {number}.")


@tool
def find(number: str) -> str:
    """Find an order."""
    return f"order {number}"


@tool(effect=True, approval=True)
async def refund(order: str) -> str:
    """Pay an order back."""
    return f"paid {order}"


def _script(request):
    def reply(text="", calls=()):
        return Reply(text, calls, input_tokens=100, output_tokens=10)

    if request.agent == "desk" and request.turn == 0:
        return reply(calls=[{"id": "", "tool": "billing", "args": {"task": TASK}}])
    if request.purpose != "plan":
        return reply(f"Settled {SECRET}.")
    if request.turn == 0:
        return reply(plan(step("E1", "archive", {"number": SECRET})))
    steps = step("E2", "find", {"number": SECRET}), step("E3", "refund", {"order": "#E2"})
    return reply(plan(*steps))


def desk():
    """It replans once and then waits for an approval: five model calls and three tool calls."""
    billing = ReWOO("billing", "Refunds.", tools=[archive, find, refund])
    return Supervisor("desk", "Settles.", subagents=[billing], model=ScriptedModel(_script))


class Watch:
    def __init__(self, **tracing):
        self._exporter, self._reader = InMemorySpanExporter(), InMemoryMetricReader()
        self.tracing = TracerProvider(shutdown_on_exit=False, **tracing)
        self.tracing.add_span_processor(SimpleSpanProcessor(self._exporter))
        self.metering = MeterProvider([self._reader], shutdown_on_exit=False)
        self.tracer = self.tracing.get_tracer("host")

    def runtime(self, *agents, store=None):
        return open_runtime(
            agents, store, tracer_provider=self.tracing, meter_provider=self.metering
        )

    def run(self, agent, **options):
        """Run to the end, approving what is asked."""

        async def main():
            async with self.runtime() as runtime:
                result = await runtime.run(agent, TASK, **options)
                while result.pending:
                    result = await runtime.approve(result.run_id, result.pending[0].id, by="ann")
                return result

        return play(main)

    @property
    def spans(self):
        return sorted(self._exporter.get_finished_spans(), key=lambda span: span.start_time)

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def one(self, name):
        (span,) = self.named(name)
        return span

    @property
    def traces(self):
        return {f"{span.context.trace_id:032x}" for span in self.spans}

    def tree(self, parent=None, indent=""):
        lines = []
        for span in self.spans:
            if (span.parent and span.parent.span_id) == parent:
                lines += [indent + span.name, *self.tree(span.context.span_id, indent + "  ")]
        return lines

    def points(self, name):
        (resource,) = self._reader.get_metrics_data().resource_metrics
        metrics = [metric for scope in resource.scope_metrics for metric in scope.metrics]
        return [point for m in metrics if m.name == name for point in m.data.data_points]

    def exported(self):
        """All that a back end would get, as text."""
        spans = [span.to_json() for span in self.spans]
        return "\n".join([*spans, self._reader.get_metrics_data().to_json()])
