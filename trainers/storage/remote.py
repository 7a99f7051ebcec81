"""Object storage (OBS), through Huawei's SDK or through moxing, and safe downloads from it."""

import os
import ssl
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path, PureWindowsPath
from typing import Any, Protocol, TypeVar
from urllib.parse import SplitResult, unquote

from trainers.storage import access
from trainers.storage.access import ServiceError, retried
from trainers.storage.files import replacing_file
from trainers.utils.addresses import Address
from trainers.utils.errors import InputError, RunError

_PART_BYTES = 256 << 20  # a larger file goes in parts, as one of over 5 GB must
_HOSTNAME_MISMATCH = 62  # OpenSSL's code
_HINTS = {
    401: " Check HUAWEICLOUD_SDK_AK and HUAWEICLOUD_SDK_SK.",
    403: " Check the keys, and their rights to this bucket.",
    404: " Check the address and the region.",
}
T = TypeVar("T")


class Store(Protocol):
    """Object storage, in which an object appears whole or not at all.

    Every method retries, and then raises a RunError.
    """

    def names(self, folder: Address) -> list[str]:
        """Return the names of all objects below the folder, relative to it."""

    def get(self, source: Address, target: Path) -> None: ...

    def put(self, source: Path, target: Address) -> None: ...

    def remove(self, target: Address) -> None: ...


_chosen: ContextVar[Store | None] = ContextVar("store", default=None)


def open_store() -> Store:
    """Return the store that `using_store` has set, or else moxing if it is installed, or else the OBS SDK."""
    if chosen := _chosen.get():
        return chosen
    # An unrelated package on PyPI has the same name, but no `file`.
    if find_spec("moxing") and (file := getattr(import_module("moxing"), "file", None)):
        return MoxingStore(file)
    if not os.environ.get("S3_ENDPOINT"):
        raise InputError(
            "There is no moxing here, so an obs:// address needs S3_ENDPOINT in the environment, "
            "such as obs.cn-north-4.myhuaweicloud.com."
        )
    return ObsStore(access.endpoint_url(os.environ["S3_ENDPOINT"], "S3_ENDPOINT"))


@contextmanager
def using_store(store: Store | None) -> Iterator[None]:
    """Make `open_store` return this store within the block."""
    token = _chosen.set(store)
    try:
        yield
    finally:
        _chosen.reset(token)


@contextmanager
def fetched(address: str) -> Iterator[str]:
    """Download an object or a folder of objects, and yield the path of the copy, which is removed afterwards."""
    store, source = open_store(), Address.parse(address)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "data")
        try:
            store.get(source, copy)
        except ServiceError as error:
            if error.status != 404:
                raise
            if not (names := store.names(source)):
                raise InputError(str(error)) from None
            copy = Path(folder, "folder")
            for name in names:
                download(store, source / name, copy, name)
        yield str(copy)


def download(store: Store, source: Address, folder: Path, name: str) -> Path:
    """Download an object as `name` below `folder`, whole or not at all.

    A name that leads outside the folder is refused.
    """
    target = folder / name
    # Windows' rules find more steps than POSIX's: a backslash divides them too.
    steps = PureWindowsPath(name)
    if steps.anchor or ".." in steps.parts or folder.resolve() not in target.resolve().parents:
        raise RunError(f"{source} would be written outside {folder}. Remove that object.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing_file(target) as partial:
        store.get(source, partial)
    return target


class ObsStore:
    """Reaches OBS through Huawei's SDK."""

    def __init__(self, endpoint: str) -> None:
        access.need_sdk("obs")
        self._keys = keys = access.Keys.from_environment()
        proxy = access.proxy_for(endpoint)
        self._route = f" through the proxy {proxy.hostname}" if proxy else ""
        from obs import ObsClient

        self._client = ObsClient(
            access_key_id=keys.access,
            secret_access_key=keys.secret,
            security_token=keys.token,
            server=endpoint,
            ssl_verify=access.authorities(),  # True would load no authority
            max_retry_count=0,  # its own retries leave out 429
            timeout=access.TIMEOUT_SECONDS,
            **(_proxy_options(proxy) if proxy else {}),
        )
        if self._client.context:  # the SDK turns this off, and then any trusted certificate would do for any host
            self._client.context.check_hostname = True

    def names(self, folder: Address) -> list[str]:
        keys: list[str] = []
        while True:
            marker = keys[-1] if keys else None
            request = partial(self._client.listObjects, folder.bucket, folder.prefix, marker)
            page = self._send("list", folder, request, needs_body=True)
            keys += (entry.key for entry in page.contents)
            if not page.is_truncated:
                return [key.removeprefix(folder.prefix) for key in keys if not key.endswith("/")]

    def get(self, source: Address, target: Path) -> None:
        target.touch()  # the SDK would make it for the owner alone
        self._send("read", source, partial(self._client.getObject, source.bucket, source.key, str(target.absolute())))

    def put(self, source: Path, target: Address) -> None:
        whole = source.stat().st_size <= _PART_BYTES
        upload = self._client.putFile if whole else partial(self._client.uploadFile, partSize=_PART_BYTES, taskNum=4)
        self._send("write", target, partial(upload, target.bucket, target.key, str(source)))

    def copy(self, source: Address, target: Address) -> None:
        """Copy an object within OBS, without downloading it."""
        request = partial(self._client.copyObject, source.bucket, source.key, target.bucket, target.key)
        self._send("write", target, request)

    def make_folder(self, folder: Address) -> None:
        """Create the empty object that stands for a folder, which ModelArts needs to exist."""
        self._send("write", folder, partial(self._client.putContent, folder.bucket, folder.prefix, ""))

    def remove(self, target: Address) -> None:
        self._send("remove", target, partial(self._client.deleteObject, target.bucket, target.key))

    def _send(self, verb: str, address: Address, request: Callable[[], Any], needs_body: bool = False) -> Any:
        action = f"{verb} {address}{self._route}"

        def attempt() -> Any:
            try:
                reply = request()
            except ssl.SSLCertVerificationError as error:
                # The bucket is part of the host's name, and a certificate's wildcard stands for one label alone.
                if error.verify_code == _HOSTNAME_MISMATCH and "." in address.bucket:
                    raise InputError(
                        f"The bucket {address.bucket} has a dot in its name, so OBS's certificate does not cover its "
                        "host. Use a bucket without a dot."
                    ) from None
                raise RunError(f"Could not {action}: the server's certificate is not trusted ({error}).") from None
            except Exception as error:  # the SDK raises bare Exception too
                raise ServiceError(self._keys.hidden_in(f"Could not {action}: {error}.")) from None
            if reply.status >= 300:  # returned, not raised
                reason = f"{reply.status} {reply.errorCode or reply.reason}"
                message = f"Could not {action}: OBS answered {reason}.{_HINTS.get(reply.status, '')}"
                raise ServiceError(self._keys.hidden_in(message), reply.status)
            if needs_body and not (reply.body and reply.body.name):
                raise ServiceError(f"Could not {action}: the reply is not from OBS. Check the endpoint.")
            return reply.body

        return retried(attempt)


def _proxy_options(proxy: SplitResult) -> dict[str, Any]:
    options = {"proxy_host": proxy.hostname, "proxy_port": proxy.port or 80}
    if proxy.username:
        options |= {"proxy_username": unquote(proxy.username), "proxy_password": unquote(proxy.password or "")}
    return options


class MoxingStore:
    """Reaches OBS through moxing, which exists only on ModelArts and has the job's rights without any key."""

    def __init__(self, file: Any) -> None:
        self._file = file  # moxing.file

    def names(self, folder: Address) -> list[str]:
        def walk() -> list[str]:
            if not self._file.exists(str(folder)):
                return []
            entries = self._file.list_directory(str(folder), recursive=True)
            return [name for name in entries if not self._file.is_directory(str(folder / name))]

        return _through_moxing(f"list {folder}", walk)

    def get(self, source: Address, target: Path) -> None:
        def is_object() -> bool:
            return bool(self._file.exists(str(source)) and not self._file.is_directory(str(source)))

        if not _through_moxing(f"read {source}", is_object):
            raise ServiceError(f"Could not read {source}: there is no such object. Check the address.", 404)
        _through_moxing(f"read {source}", lambda: self._file.copy(str(source), str(target)))

    def put(self, source: Path, target: Address) -> None:
        _through_moxing(f"write {target}", lambda: self._file.copy(str(source), str(target)))

    def remove(self, target: Address) -> None:
        _through_moxing(f"remove {target}", lambda: self._file.remove(str(target), recursive=False))


def _through_moxing(action: str, request: Callable[[], T]) -> T:
    def attempt() -> T:
        try:
            return request()
        except Exception as error:  # moxing documents no classes of error, so none can be told to be final
            raise ServiceError(f"Could not {action} through moxing: {error}.") from error

    return retried(attempt)
