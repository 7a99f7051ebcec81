"""What the server counts, for Prometheus."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("recipes_requests", "Requests to /predict, by status", ["status"], registry=registry)
        self.seconds = Histogram("recipes_request_seconds", "Time of the answered requests", registry=registry)
        self.inputs = Counter("recipes_inputs", "Inputs that were answered", registry=registry)
        self.queue = Gauge("recipes_queued_requests", "Requests that wait for their answers", registry=registry)
        self.batch_size = Histogram(
            "recipes_batch_size", "Rows in a call of the model", buckets=[2**n for n in range(9)], registry=registry
        )
