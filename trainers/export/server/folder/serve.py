"""Serve the model in this folder: `pip install -r requirements.txt && python serve.py`."""

import argparse
import json
import sys
from pathlib import Path

from trainers.config.settings import flag
from trainers.inference.exported import ExportedModel
from trainers.inference.serving.options import ServerOptions
from trainers.inference.serving.server import serve
from trainers.utils.errors import InputError

FOLDER = Path(__file__).parent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    for name in ServerOptions.names():
        spellings = dict.fromkeys([flag(name), f"--{name}"])
        parser.add_argument(*spellings, default=getattr(ServerOptions, name), help=ServerOptions.rule(name).help)
    try:
        options = ServerOptions.of(parser.parse_args())
        samples = json.loads((FOLDER / "samples.json").read_bytes())
        serve(ExportedModel.open(FOLDER / "model", options.variant), options, samples)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
