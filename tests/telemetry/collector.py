"""An OTLP/HTTP receiver on loopback, which decodes the protobuf that it is sent."""

import contextlib
import http.server
import threading

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsServiceRequest,
)
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def attributes(holder):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in holder.attributes}


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.posts.append((self.path, self.headers, body))
        self.send_response(self.server.status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


class Collector(http.server.ThreadingHTTPServer):
    def __init__(self, status):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.status, self.posts = status, []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def _decoded(self, path, message):
        return [message.FromString(body) for to, _, body in self.posts if to == path]

    @property
    def traced(self):
        requests = self._decoded("/v1/traces", ExportTraceServiceRequest)
        return [resource for request in requests for resource in request.resource_spans]

    @property
    def spans(self):
        return [span for each in self.traced for scope in each.scope_spans for span in scope.spans]

    @property
    def metrics(self):
        requests = self._decoded("/v1/metrics", ExportMetricsServiceRequest)
        resources = [resource for request in requests for resource in request.resource_metrics]
        return [m for each in resources for scope in each.scope_metrics for m in scope.metrics]


@contextlib.contextmanager
def collecting(status=200):
    with Collector(status) as collector:
        threading.Thread(target=collector.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield collector
        finally:
            collector.shutdown()
