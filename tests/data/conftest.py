import json

import pytest


@pytest.fixture
def write(tmp_path):
    """Writes text, bytes, or a list of records as JSON Lines. The name has no ending, so only content can tell."""

    def write(content, name="data", encoding="utf-8"):
        if isinstance(content, list):
            content = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in content)
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write
