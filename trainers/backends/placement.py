"""Which framework and device the settings ask for, and whether the machine has them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec

from trainers.backends.custom import CustomBackend, CustomModel
from trainers.backends.protocol import Backend, InferenceBackend
from trainers.backends.trees import TreesBackend
from trainers.config.run import parse_gpu_ids
from trainers.config.training import ComputeOptions, DeviceSettings
from trainers.models.architecture import Architecture
from trainers.models.encoders.encoder import TableEncoder
from trainers.utils.errors import InputError
from trainers.utils.libraries import missing_extra_message
from trainers.utils.machine import devices_present, is_trial_run, launcher, workers_started


@dataclass(frozen=True)
class Placement:
    backend: str
    device: str  # may still be auto
    gpu_ids: tuple[int, ...] = ()


def place(wanted: DeviceSettings, architecture: Architecture) -> Placement:
    encoder = architecture.encoder
    # On a CPU, torch trains all but the smallest models several times as fast.
    has_npu = wanted.device == "auto" and bool(devices_present("ascend"))
    prefer_mindspore = encoder.is_small or (isinstance(encoder, TableEncoder) and (has_npu or not _installed("torch")))
    needs_torch = dict.fromkeys([*architecture.torch_only, *wanted.torch_only], True)
    return _place(wanted, needs_torch, {}, prefer_mindspore)


def place_custom(wanted: DeviceSettings, precision: str, model: CustomModel) -> Placement:
    on_torch = model.framework == "torch"
    needs_torch = {"a torch.nn.Module": on_torch, f"--precision {precision}": precision in ("bf16", "fp16")}
    return _place(wanted, needs_torch, {"a Cell": not on_torch}, prefer_mindspore=False)


def _place(
    wanted: DeviceSettings, needs_torch: Mapping[str, bool], needs_mindspore: Mapping[str, bool], prefer_mindspore: bool
) -> Placement:
    device, gpu_ids = _device_and_gpu_ids(wanted)
    torch_reasons = {
        "--backend torch": wanted.backend == "torch",
        f"--device {wanted.device}": wanted.device in ("cuda", "mps"),
        f"--gpu-ids {wanted.gpu_ids}": bool(gpu_ids),
        "torchrun": launcher() == "torchrun",
        **needs_torch,
    }
    mindspore_reasons = {
        "--backend mindspore": wanted.backend == "mindspore",
        "--device ascend": wanted.device == "ascend",
        "msrun": launcher() == "msrun",
        **needs_mindspore,
    }
    for_torch = next((reason for reason, holds in torch_reasons.items() if holds), None)
    for_mindspore = next((reason for reason, holds in mindspore_reasons.items() if holds), None)
    if for_torch and for_mindspore:
        raise InputError(f"{for_mindspore} means MindSpore, but {for_torch} needs torch. Leave out one of them.")
    if for_mindspore and not _installed("mindspore"):
        raise InputError(missing_extra_message(for_mindspore, "mindspore"))
    if launcher() == "torchrun" and gpu_ids:
        raise InputError("Under torchrun each worker takes its own GPU. Leave out --gpu-ids.")
    by_default = prefer_mindspore and not for_torch and wanted.gpu_ids is None
    if for_mindspore or (by_default and _installed("mindspore")):
        return Placement("mindspore", device)
    if not _installed("torch"):
        way_out = "Install it." if for_torch else "Install it, or give --backend mindspore."
        raise InputError(f"{for_torch or '--backend auto'} needs torch here, which is not installed. {way_out}")
    return Placement("torch", device, gpu_ids)


def has_accelerator(wanted: DeviceSettings) -> bool:
    """Return whether an encoder would train on a GPU or an NPU. torch is asked only where the driver shows a GPU."""
    device, _ = _device_and_gpu_ids(wanted)
    if device != "auto" or is_trial_run():  # a job is paid for to get one
        return device != "cpu"
    if wanted.backend == "mindspore" or launcher() == "msrun":
        return bool(devices_present("ascend"))
    if devices_present("cuda") == 0 or not _installed("torch"):
        return False
    from trainers.backends.torch.devices import has_usable_gpu

    return has_usable_gpu()


def reference_framework(architecture: Architecture, preferred: str = "torch") -> str:
    """Return the framework that checks or times an export: the preferred one if it can, and otherwise the other."""
    able = ["torch"] if architecture.torch_only else ["torch", "mindspore"]
    if not (present := [name for name in able if _installed(name)]):
        raise InputError(f"The export is compared with the model on {' or '.join(able)}. Install it first.")
    return preferred if preferred in present else present[0]


def open_backend(placement: Placement, architecture: Architecture, options: ComputeOptions | None = None) -> Backend:
    """Build the model on its device. Its weights are still to be loaded."""
    options = options or ComputeOptions()
    if placement.backend == "mindspore":
        from trainers.backends.mindspore.backend import MindSporeBackend

        return MindSporeBackend(architecture, placement.device, options)
    from trainers.backends.torch.backend import TorchBackend

    return TorchBackend(architecture, placement.device, placement.gpu_ids, options)


def open_for_inference(placement: Placement, architecture: Architecture) -> InferenceBackend:
    """Build any model, trees too, only to answer. Its weights are still to be loaded."""
    if architecture.encoder.is_network:
        return open_backend(placement, architecture)
    return TreesBackend(architecture, partial(open_backend, Placement(placement.backend, "cpu")))


def open_custom(placement: Placement, model: CustomModel, options: ComputeOptions) -> CustomBackend:
    if placement.backend == "mindspore":
        from trainers.backends.mindspore.custom import CustomMindSporeBackend

        return CustomMindSporeBackend(model, placement.device, options)
    from trainers.backends.torch.custom import CustomTorchBackend

    return CustomTorchBackend(model, placement.device, placement.gpu_ids, options)


def _installed(framework: str) -> bool:
    return is_trial_run() or find_spec(framework) is not None  # a job's image has its own


def _device_and_gpu_ids(wanted: DeviceSettings) -> tuple[str, tuple[int, ...]]:
    if wanted.gpu_ids is None:
        return wanted.device, ()
    gpu_ids = parse_gpu_ids(wanted.gpu_ids)
    device = "cuda" if gpu_ids else "cpu"
    if wanted.device not in ("auto", device):
        raise InputError(f"--gpu-ids {wanted.gpu_ids} means --device {device}, not {wanted.device}. Give one of them.")
    return device, gpu_ids


def check_devices(wanted: DeviceSettings) -> None:
    """Refuse a GPU or an NPU that the driver does not show, without the wait for a framework."""
    device, gpu_ids = _device_and_gpu_ids(wanted)
    if device not in ("cuda", "ascend") or is_trial_run():
        return
    index, present = max(gpu_ids, default=0), devices_present(device)
    if present is not None and index >= present:
        kind = "GPU" if device == "cuda" else "Ascend NPU"
        raise InputError(
            f"{kind} {index} was asked for, but this machine shows {present or 'none'}. "
            "To train on the CPU, give --device cpu and no --gpu-ids."
        )


def check_joined(backend: InferenceBackend) -> None:
    """Refuse a job whose copies did not join each other. Each would train alone, and all would write to one run."""
    if backend.workers.count < (started := workers_started()):
        raise InputError(
            f"The platform started {started} copies of this command, but {backend.name} on {backend.device} joins "
            f"{backend.workers.count}. On Ascend NPUs give --backend mindspore --device ascend, or else ask for one "
            "node and device."
        )
