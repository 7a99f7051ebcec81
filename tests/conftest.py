import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("RECIPES_DATA"):
        pytest.skip("missing data: RECIPES_DATA is not set")
    return Path(os.environ["RECIPES_DATA"])
