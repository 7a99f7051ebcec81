"""Whether a launcher started this process. It is known from the environment, before any framework is imported."""

import os
from typing import Literal


def launcher() -> Literal["torchrun", "msrun"] | None:
    if "MS_ROLE" in os.environ:
        return "msrun"
    return "torchrun" if {"RANK", "LOCAL_RANK", "WORLD_SIZE"} <= os.environ.keys() else None


def started_per_card() -> bool:
    """Whether ModelArts' Ascend engine started this process, as one for each of the job's cards."""
    return launcher() is None and {"RANK_ID", "RANK_SIZE"} <= os.environ.keys()


def workers_started() -> int:
    """How many copies of this command the platform is known to have started."""
    count = os.environ.get("RANK_SIZE" if started_per_card() else "MA_NUM_HOSTS", "")
    return int(count) if count.isdecimal() else 1


def is_follower() -> bool:
    """True in every launched process but the worker of rank 0."""
    if started_per_card():
        return os.environ["RANK_ID"] != "0"
    if launcher() == "msrun":
        return os.environ["MS_ROLE"] != "MS_WORKER" or os.environ.get("RANK_ID", "0") != "0"
    return launcher() == "torchrun" and os.environ["RANK"] != "0"
