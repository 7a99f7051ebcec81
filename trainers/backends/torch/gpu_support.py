"""Why the installed torch cannot use a machine's NVIDIA GPU, and which one can."""

import torch

from trainers.utils.launch import nvidia_driver

_OLDEST_IN_CUDA_13, _FIRST_BEYOND_CUDA_12_6 = (7, 5), (10, 0)  # compute capabilities


def why_unusable(gpu: int) -> str | None:
    """None where torch can use it, or where the driver does not show it either."""
    driver = nvidia_driver()
    if driver is None or gpu >= len(driver.capabilities):
        return None
    capability, built_for = driver.capabilities[gpu], torch.version.cuda
    if built_for is None:
        cause = "is built without CUDA"
    elif int(built_for.partition(".")[0]) > driver.cuda[0]:
        cause = f"is built for CUDA {built_for}, and the driver goes up to {_dotted(driver.cuda)}"
    elif not torch.cuda.is_available():
        return f"torch {torch.__version__} cannot start CUDA. `torch.cuda.init()` in Python says why."
    elif not any(_runs_on(code, capability) for code in torch.cuda.get_arch_list()):
        cause = f"has no kernels for its compute capability, {_dotted(capability)}"
    else:
        return None
    return f"torch {torch.__version__} {cause}. Install {_suitable_build(driver.cuda, capability)}."


def _runs_on(code: str, capability: tuple[int, int]) -> bool:
    """Machine code such as sm_80 serves one major version. The driver compiles compute_80 for all later ones too."""
    kind, _, number = code.partition("_")
    compiled = divmod(int(number.rstrip("af")), 10)
    return compiled <= capability and (kind == "compute" or compiled[0] == capability[0])


def _suitable_build(driver: tuple[int, int], capability: tuple[int, int]) -> str:
    if capability < (5, 0):
        return "a newer GPU, since no torch from 2.7 has kernels for this one"
    if driver[0] >= 13 and capability >= _OLDEST_IN_CUDA_13:
        return "a torch that is built for CUDA 13.0 (+cu130)"
    if capability >= _FIRST_BEYOND_CUDA_12_6:
        return "a torch that is built for CUDA 12.8 (+cu128) or 12.9 (+cu129)"
    newer_driver = "a driver for CUDA 12, and " if driver[0] < 12 else ""
    return f"{newer_driver}a torch that is built for CUDA 12.6 (+cu126)"


def _dotted(version: tuple[int, int]) -> str:
    return f"{version[0]}.{version[1]}"


def has_flash_attention(device: torch.device) -> bool:
    """By torch's own test, which knows the build and the GPU."""
    sample = torch.empty(1, 1, 8, 64, dtype=torch.float16, device=device, requires_grad=True)
    asked = torch.backends.cuda.SDPAParams(sample, sample, sample, None, 0.1, False, False)
    return torch.backends.cuda.can_use_flash_attention(asked)
