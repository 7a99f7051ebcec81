"""The demo page, which the web bundle and the server share, and the module that answers in a browser."""

from pathlib import Path


def page_files(folder: Path = Path(__file__).parent) -> dict[str, Path]:
    """Return the page's files by their path within `folder`."""
    found = (file for file in sorted(folder.rglob("*")) if file.suffix in (".html", ".css", ".js"))
    return {file.relative_to(folder).as_posix(): file for file in found}
