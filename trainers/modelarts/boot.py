"""The script that ModelArts starts. It installs the requirements, unpacks the code and starts the recipe.

On Ascend it is started once for each NPU. It uses only the standard library and no new syntax, so that even an old
Python can run it and report that it is too old.
"""

import fcntl
import json
import os
import re
import subprocess
import sys
import zipfile
from importlib.util import find_spec
from pathlib import Path

HERE = Path(__file__).resolve().parent
WORK = HERE / "work"
# Built for the image's devices and drivers. No other build may take their place.
PREINSTALLED = ("torch", "torch-npu", "torchvision", "torchaudio", "mindspore", "mindspore-ascend", "mindspore-gpu")


def main() -> None:
    job = json.loads((HERE / "job.json").read_text(encoding="utf-8"))
    if sys.version_info < tuple(map(int, job["python"].split("."))):
        sys.exit(f"error: This image has Python {sys.version.split()[0]}, and the job needs {job['python']} or newer.")
    WORK.mkdir(exist_ok=True)
    with (WORK / "boot.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # one of a node's processes prepares, and the others wait
        if not (WORK / "ready").exists():
            install(job["framework"])
            with zipfile.ZipFile(HERE / "code.zip") as archive:
                archive.extractall(WORK / "packages")
            (WORK / "ready").touch()
    os.chdir(WORK)
    put_first("PYTHONPATH", WORK / "packages")
    put_first("PATH", Path(sys.executable).parent)  # msrun starts its workers as plain `python`
    os.environ["PYTHONUNBUFFERED"] = "1"  # so that the log is live
    os.environ.setdefault("TORCH_DEVICE_BACKEND_AUTOLOAD", "0")  # torch_npu fails `import torch` where there is no NPU
    # A new process sees what pip installed, and gets the platform's signals directly.
    command = [sys.executable, "-m", "recipes.commands.modelarts.inside", str(HERE / "job.json"), *sys.argv[1:]]
    os.execv(sys.executable, command)


def put_first(variable: str, folder: Path) -> None:
    os.environ[variable] = os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))


def install(framework: str) -> None:
    from importlib import metadata

    present = {re.sub(r"[-_.]+", "-", each.metadata["Name"] or "").lower() for each in metadata.distributions()}
    name = re.split(r"[<>=!~]", framework)[0]
    if name not in present:
        sys.exit(f"error: This image has no {name}. Choose one that has {framework}, or another --backend.")
    pins = [f"{each}=={metadata.version(each)}" for each in PREINSTALLED if each in present]
    (WORK / "pins.txt").write_text("\n".join(pins))
    # The framework is asked for too, so that pip also respects what it needs of NumPy and the rest.
    wanted = ["--requirement", str(HERE / "packages.txt"), "--constraint", str(WORK / "pins.txt"), framework]
    if not find_spec("moxing") or "moxing" in present:  # a distribution of that name is unrelated to Huawei's
        wanted += moxing_wheel()
    if subprocess.call([sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *wanted]):
        sys.exit(
            f"error: pip could not install the job's packages and keep the image's {', '.join(pins)}. The job needs "
            f"{framework}, and a package index or an image that has those in packages.txt."
        )


def moxing_wheel() -> "list[str]":
    """Return the platform's wheel of moxing in a list, which is empty if the job can do without it.

    Only moxing can use a job's rights to OBS, and a custom image must install it from the platform's mount.
    """
    folder = Path(os.environ.get("MA_MOUNT_PATH", "/home/ma-user/modelarts"), "package")
    wheels = sorted(map(str, folder.glob("moxing_framework-*.whl")))
    if not wheels and not os.environ.get("HUAWEICLOUD_SDK_AK"):  # with keys of its own, an image can use the OBS SDK
        sys.exit(
            f"error: This image has no moxing, and {folder} has no wheel of it, so the job cannot reach OBS. "
            "Choose a preset engine, or build the image on one of ModelArts' own."
        )
    return wheels[-1:]


if __name__ == "__main__":
    main()
