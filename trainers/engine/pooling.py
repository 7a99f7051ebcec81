"""How a text classifier makes one vector of its tokens' states."""

from typing import cast, get_args

from trainers.engine.starting import Start
from trainers.models.heads.pooled import Modules, Pooling, PoolingOrModules
from trainers.models.pretrained.loading import Pretrained
from trainers.utils.errors import InputError


def choose_pooling(
    asked: PoolingOrModules | None, pretrained: Pretrained, start: Start
) -> tuple[PoolingOrModules, Modules | None]:
    """The value of `--pool`, and for `modules` what they are."""
    pool, modules = asked, None
    if asked in (None, "modules"):
        modules = start.learnt_with().get("modules") or pretrained.modules()
    if asked is None:
        pool = _name_of(modules) if modules else _default(pretrained)
    if pool == "modules" and modules is None:
        raise InputError(
            "--pool modules needs a --model whose modules.json has a pooling, with all its layers. Give another --pool."
        )
    poolings = set(modules["poolings"] if modules else [pool])
    if pretrained.encoder.is_static and poolings <= {"cls", "pooler", "last"}:
        raise InputError(f"--pool {pool} reads one token, which without layers sees no text. Give mean or max.")
    if poolings <= {"cls", "pooler"} and not start.resumes and pretrained.is_causal():
        raise InputError(
            f"--pool {pool} reads the first token, which in a causal model such as this {pretrained.encoder.name} "
            "sees nothing after it. Give --pool last or mean."
        )
    return cast(PoolingOrModules, pool), modules if pool == "modules" else None


def _name_of(modules: Modules) -> PoolingOrModules:
    first, *others = modules["poolings"]
    return "modules" if others or modules["layers"] or first not in get_args(Pooling) else cast(Pooling, first)


def _default(pretrained: Pretrained) -> Pooling:
    if pretrained.encoder.is_static:
        return "max"
    return "last" if pretrained.is_causal() else "mean"
