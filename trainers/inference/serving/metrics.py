"""The server's counts and times, for Prometheus."""

from collections.abc import Iterable, Sequence
from functools import cache, partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from trainers.models.familiarity import UNFAMILIAR
from trainers.tasks.targets.target import Answer
from trainers.tasks.task import Task

MOST_SERIES = 200  # of a metric, with one more for all the others
_OTHERS = "(others)"
_TENTHS = [at / 10 for at in range(1, 10)]


class Metrics:
    def __init__(self, task: Task) -> None:
        self._task = task
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        counter, histogram = partial(Counter, registry=registry), partial(Histogram, registry=registry)

        self._requests = cache(counter("recipes_requests", "POST requests, by status", ["status"]).labels)
        self.seconds = histogram("recipes_request_seconds", "Time of the answered requests")
        self.queue = Gauge("recipes_queued_requests", "Requests that wait for their answers", registry=registry)
        self.batch_size = histogram(
            "recipes_batch_size", "Rows in a call of the model", buckets=[2**n for n in range(9)]
        )

        self._inputs = counter("recipes_inputs", "Inputs that were answered")
        self._abstentions = counter("recipes_abstentions", "Answers that were declined")
        self._labels = _BoundedCounter(
            counter("recipes_answers", "Labels and entities in the answers that were not declined", ["label"]),
            task.all_labels,
        )
        self._notices = _BoundedCounter(
            counter("recipes_notices", "Notices in the answers", ["column"]),
            task.featurizer.input_names if task.featurizer.has_notices else [],
        )
        self._confidence = histogram(
            "recipes_confidence", "Confidence of each answer, or of each entity", buckets=[*_TENTHS, 0.95, 0.99]
        )
        self._familiarity = histogram(
            "recipes_familiarity", "Familiarity of each input", buckets=[0.01, UNFAMILIAR, *_TENTHS]
        )

    def count_request(self, status: int) -> None:
        self._requests(status).inc()

    def count_answer(self, answer: Answer, columns_with_notices: Iterable[str]) -> None:
        found, confidence = self._task.found(answer), self._task.confidence(answer)
        self._inputs.inc()
        self._notices.count(columns_with_notices)
        if answer.get("abstain"):
            self._abstentions.inc()
        else:
            self._labels.count(item[-1] for item in found)
        for each in found.values() if confidence is None else [confidence]:
            self._confidence.observe(each)
        if "familiarity" in answer:
            self._familiarity.observe(answer["familiarity"])


class _BoundedCounter:
    """Has a series for each of the model's names. If those are too many, the first that occur get one."""

    def __init__(self, counter: Counter, names: Sequence[str]) -> None:
        self._counter = counter
        self._series: dict[str, Counter] = {}
        for name in names if len(names) <= MOST_SERIES else ():
            self._series_of(name)  # Prometheus misses the first increase of a series that does not start at 0

    def count(self, names: Iterable[str]) -> None:
        for name in names:
            self._series_of(name).inc()

    def _series_of(self, name: str) -> Counter:
        if name not in self._series and len(self._series) < MOST_SERIES:
            self._series[name] = self._counter.labels(name.encode(errors="backslashreplace").decode())
        return self._series.get(name) or self._counter.labels(_OTHERS)
