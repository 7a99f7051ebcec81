"""A recipe's settings as an estimator's keyword arguments, in the signature where scikit-learn looks for them."""

import inspect
from collections.abc import Callable, Collection
from typing import Any, TypeVar

from trainers.config.settings import Settings

E = TypeVar("E")
_BEYOND_RESULT = (
    *("model", "init_from", "drop_labels", "teacher", "backend", "device", "gpu_ids", "gradient_checkpointing"),
    *("date_order", "decimal", "cost"),
    *(f"{kind}_columns" for kind in ("drop", "categorical", "numeric", "date", "text")),
)


def taking_settings(
    config: type[Settings], without: Collection[str] = (), unset: Collection[str] = ()
) -> Callable[[type[E]], type[E]]:
    """The `unset` keywords default to None, since it matters whether they are given."""
    names = [name for name in config.names() if config.rule(name).alters_result or name in _BEYOND_RESULT]
    # The first bounds a whole command, with its export. For the second, `fit` takes `sample_weight`.
    without = {*without, "time_limit", "weight_column"}
    defaults = {name: getattr(config, name) for name in names if config.rule(name).has_flag and name not in without}
    defaults |= dict.fromkeys(unset)
    keywords = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=each) for name, each in defaults.items()
    ]
    signature = inspect.Signature([inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD), *keywords])

    def decorate(estimator: type[E]) -> type[E]:
        def __init__(self: E, **settings: Any) -> None:
            signature.bind(self, **settings)
            for name, value in (defaults | settings).items():
                setattr(self, name, value)

        __init__.__signature__ = signature  # type: ignore[attr-defined]
        estimator.__init__ = __init__  # type: ignore[method-assign,assignment]
        return estimator

    return decorate
