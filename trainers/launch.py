"""Whether a launcher started this process. It is known from the environment, before any framework is imported."""

import os
from typing import Literal


def launcher() -> Literal["torchrun", "msrun"] | None:
    if "MS_ROLE" in os.environ:
        return "msrun"
    return "torchrun" if {"RANK", "LOCAL_RANK", "WORLD_SIZE"} <= os.environ.keys() else None


def is_follower() -> bool:
    """True in every launched process but the worker of rank 0."""
    if launcher() == "msrun":
        return os.environ["MS_ROLE"] != "MS_WORKER" or os.environ.get("RANK_ID", "0") != "0"
    return launcher() == "torchrun" and os.environ["RANK"] != "0"
