"""Finds a pretrained model's files, in a folder or on the Hugging Face hub at one commit."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from safetensors.numpy import load_file

from trainers.utils.arrays import Arrays
from trainers.utils.errors import InputError

_HUB_NAME = re.compile(r"(\w[\w.-]*(?:/\w[\w.-]*)?)(?:@(\w[\w./-]*))?")


@dataclass(frozen=True)
class Source:
    name: str
    commit: str | None = None  # None for a folder

    @classmethod
    def of(cls, model: str) -> "Source":
        """Return the source for a folder, NAME or NAME@REVISION. A revision is a branch, a tag or a commit."""
        if Path(model).is_dir():
            return cls(model)
        if not (match := _HUB_NAME.fullmatch(model)):
            raise InputError(f"--model {model} is neither a folder nor a name on the Hugging Face hub.")
        from huggingface_hub import hf_hub_download

        with loading(model):  # the cache has a folder for each commit
            return cls(match[1], Path(hf_hub_download(match[1], "config.json", revision=match[2])).parent.name)

    @property
    def pinned(self) -> str | None:
        """Return NAME@COMMIT, the `--model` that always gives these files, or None for a folder."""
        return self.commit and f"{self.name}@{self.commit}"

    def find(self, file: str) -> Path | None:
        """Return the file's local path, or None if the model has no such file. It raises if the hub does not answer."""
        if self.commit is None:
            return path if (path := Path(self.name, file)).is_file() else None
        from huggingface_hub import constants, errors, hf_hub_download, try_to_load_from_cache

        if cached := try_to_load_from_cache(self.name, file, revision=self.commit):
            return Path(cached) if isinstance(cached, str) else None  # the cache also knows what is absent
        if constants.HF_HUB_OFFLINE:
            return None
        try:
            return Path(hf_hub_download(self.name, file, revision=self.commit))
        except errors.EntryNotFoundError as error:
            if _status(error) != 404:
                raise
            return None

    def may_hide(self, file: str) -> bool:
        """Return whether the file may exist though `find` returns None, because the offline cache does not know."""
        if self.commit is None:
            return False
        from huggingface_hub import constants, try_to_load_from_cache

        return constants.HF_HUB_OFFLINE and try_to_load_from_cache(self.name, file, revision=self.commit) is None

    def read_weights(self, folder: str = "") -> Arrays:
        """Return all weights under the names that they have in the files. `folder` must end in a slash."""
        import ml_dtypes  # noqa: F401  (it lets NumPy read bfloat16 weights, and is slow to import)

        with loading(self.name):
            for file, read in (("model.safetensors", load_file), ("pytorch_model.bin", _read_pickle)):
                if whole := self.find(folder + file):
                    return read(whole)
                if index := self.find(f"{folder}{file}.index.json"):
                    shards = dict.fromkeys(json.loads(index.read_bytes())["weight_map"].values())
                    return {key: value for each in shards for key, value in read(self.get(folder + each)).items()}
            raise ValueError(f"it has neither {folder}model.safetensors nor {folder}pytorch_model.bin")

    def get(self, file: str) -> Path:
        if path := self.find(file):
            return path
        raise ValueError(f"it has no {file}")


def _read_pickle(file: Path) -> Arrays:
    from trainers.models.pretrained.state_dicts import read_arrays

    return read_arrays(file)


def _status(error: BaseException | None) -> int | None:
    """Return the HTTP status behind an error. The hub's client reports a mirror's 404 as a failed connection."""
    from huggingface_hub.errors import HfHubHTTPError

    if isinstance(error, HfHubHTTPError):
        return error.response.status_code
    return _status(error.__cause__) if error else None


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Turn any failure to load the model within the block into an InputError with one message."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # transformers, the hub's client and their parsers raise all kinds
        from huggingface_hub.errors import LocalEntryNotFoundError

        is_not_cached = any(isinstance(each, LocalEntryNotFoundError) for each in (error, error.__cause__))
        if is_not_cached and (status := _status(error)) != 404:
            fault = f"answered with the status {status}" if status else "cannot be reached"
            raise InputError(
                f"--model {name} needs a file that is not in the cache, and the Hugging Face hub {fault}. "
                "Set HF_ENDPOINT to the address of a mirror, or give a folder that holds the model. "
                "With HF_HUB_OFFLINE=1, only the cache is used."
            ) from error
        lines = ["the hub answered 404, not found."] if is_not_cached else str(error).strip().splitlines()
        reason = (lines or [type(error).__name__])[0]
        raise InputError(
            f"--model {name} could not be loaded. Check the name, or give a folder with config.json, the tokenizer "
            f"and the weights. The cause: {reason}"
        ) from error
