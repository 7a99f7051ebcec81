"""Asking again, for requests that may safely be made twice."""

from collections.abc import Callable
from typing import TypeVar

import tenacity

from trainers.utils.errors import RunError

T = TypeVar("T")
# Up to 1, 2, 4, 8 and 16 seconds. Half is random, so that a job's workers do not all come back at once.
_WAIT = tenacity.wait_exponential(0.5) + tenacity.wait_random_exponential(0.5)


class ServiceError(RunError):
    """A request that failed. `status` is None where no usable answer came."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_retryable(self) -> bool:
        return self.status is None or self.status in (408, 429) or self.status >= 500


def retried(request: Callable[[], T], worth_it: Callable[[ServiceError], bool] = lambda error: error.is_retryable) -> T:
    retry = tenacity.retry_if_exception(lambda error: isinstance(error, ServiceError) and worth_it(error))
    return tenacity.Retrying(retry=retry, wait=_WAIT, stop=tenacity.stop_after_attempt(6), reraise=True)(request)
