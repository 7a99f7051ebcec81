"""What a run starts from: a pretrained encoder, the model of `--init-from`, both or neither."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast, get_args

from tokenizers import Tokenizer

from optim.groups import count_layers, up_to_layer
from trainers.backends.placement import has_accelerator
from trainers.config.data import DataConfig, EncoderConfig
from trainers.data.examples import Columns, Dataset
from trainers.data.report import listed
from trainers.data.tools.label_studio_project import inherited
from trainers.engine import log
from trainers.engine.held_out import ModelSpec
from trainers.engine.initializers import EarlierRun, Initializer, KeptHead, PretrainedWeights
from trainers.engine.learner import check_layers
from trainers.models.encoders.encoder import Transformer
from trainers.models.encoders.hugging_face import HuggingFaceEncoder
from trainers.models.heads.pooled import Modules, Pooling, PoolingOrModules
from trainers.models.pretrained.loader import Pretrained, load_pretrained
from trainers.runs.folder import RunFolder, best_of
from trainers.runs.manifest import holds_manifest
from trainers.runs.saved_model import SavedModel
from trainers.tasks.featurizers.tokens import TokenFeaturizer, plain, tokenize
from trainers.tasks.featurizers.unit_tokenizer import without_units
from trainers.tasks.targets.entities import Entities
from trainers.tasks.task import Task
from trainers.utils.addresses import absolute
from trainers.utils.errors import InputError
from trainers.utils.sequences import evenly
from trainers.workflows.encoders import OWN_ENCODER, EncoderOption, Job, choose_encoder, with_fewer_layers
from trainers.workflows.settings import run_folder, saved_settings

C = TypeVar("C", bound=EncoderConfig)

_SAMPLE_MODEL = "google/bert_uncased_L-2_H-128_A-2"
_DEFAULT_LENGTH = 256
_INHERITED = ("max_length", "pool", "long_text", "head", "units", "spelling")
_MOST_NAMED = 10
_MOST_TEXTS, _MOST_UNKNOWN = 500, 0.2


@dataclass(frozen=True)
class StartingPoint:
    pretrained: Pretrained | None = None
    earlier: SavedModel | None = None
    kept_layers: float = 1.0  # the fraction that --layers leaves
    is_resumed: bool = False  # a resumed run goes on with its model, whatever a new run would say against it
    encoders: Sequence[EncoderOption] = (OWN_ENCODER,)  # for a time limit to choose from, the costliest first

    def initializers(self, from_data: Sequence[Initializer] = ()) -> list[Initializer]:
        """Return all of a run's initializers. An earlier run's weights win over those from the data."""
        if self.earlier:
            return [*from_data, EarlierRun(self.earlier, self.pretrained)]
        return [*from_data, PretrainedWeights(self.pretrained)] if self.pretrained else list(from_data)

    def with_project(self, columns: Columns) -> Columns:
        """Keep the earlier run's Label Studio project, so that pre-annotations go on fitting it."""
        return inherited(columns, self.earlier.task.columns) if self.earlier else columns

    def previous_settings(self) -> dict[str, Any]:
        """Return the settings under which the earlier run's weights mean what they did."""
        if self.earlier is None:
            return {}
        settings = self.earlier.task.featurizer.to_json()
        for head in self.earlier.architecture.heads:
            settings |= head.settings()
        return settings

    def kept_heads(self, spec: ModelSpec) -> list[KeptHead]:
        return list(EarlierRun(self.earlier).kept_heads(*spec)) if self.earlier else []

    def say_what_changes(self, spec: ModelSpec) -> None:
        kept = self.kept_heads(spec)
        if self.earlier and not kept:
            log.info("The head starts anew, since that of --init-from is of another kind, or has none of these labels.")
        elif new := sorted(label for each in kept for label in {*each.target.labels} - {*each.earlier_target.labels}):
            log.info(
                f"The head keeps its weights for the labels of --init-from that stay. New: {listed(new, _MOST_NAMED)}."
            )

    def with_earlier_calibration(self, spec: ModelSpec) -> ModelSpec:
        """For a run that holds nothing out: a first head that goes on keeps its temperature and its thresholds."""
        task, architecture = spec
        for kept in self.kept_heads(spec):
            if kept.head == architecture.head:
                task = task.with_targets([kept.target.tuned_like(kept.earlier_target), *task.targets[1:]])
                architecture = architecture.with_head(replace(kept.head, **kept.earlier_head.calibration()))
        return ModelSpec(task, architecture)

    def check_labels_stay(self, task: Task) -> None:
        """A classifier that shares no class with the earlier one is for another job, and takes only its encoder."""
        if self.earlier is None or self.earlier.task.name != task.name:
            return
        lost, finds_entities = self.earlier.task.labels_lacking_in(task), isinstance(task.targets[0], Entities)
        if lost and (finds_entities or len(lost) < len(self.earlier.task.all_labels)):
            keep = "Give --partial" if task.name == "ner" else "Add examples of them to --train"
            raise InputError(
                f"Train lacks labels of --init-from, so the model would lose them: {listed(lost, _MOST_NAMED)}. "
                f"{keep} to keep them, or give --drop-labels."
            )


def load_earlier_model(config: DataConfig) -> SavedModel | None:
    if config.init_from is None:
        return None
    best = best_of(config.init_from)
    if not holds_manifest(best):
        raise InputError(f"--init-from {config.init_from} is not a run with weights: it has no best/manifest.json.")
    if config.init_from == config.output_dir:
        raise InputError("--init-from starts a new run, so it needs another --output-dir. To continue, give --resume.")
    if warning := RunFolder(best.parent).unfinished_warning():
        log.warning(warning)
    return SavedModel.load(best)


def load_encoder(config: C, train: Dataset[Any], job: Job = "texts") -> tuple[C, Pretrained, StartingPoint]:
    """Find the encoder, and return the settings with the defaults that depend on it."""
    start = StartingPoint(earlier=load_earlier_model(config), is_resumed=bool(saved_settings(config)))
    previous = start.previous_settings()
    config = config.with_defaults(**{name: previous[name] for name in previous.keys() & _INHERITED & {*config.names()}})
    is_tuned = config.layers is not None or config.lr is not None  # for one encoder, so a time limit takes no other
    larger: list[EncoderOption] = []
    if start.earlier and config.model is None:
        pretrained = _encoder_of(start.earlier, config)
    else:
        if not config.model:
            config, larger = _with_default_model(config, train, job, start.is_resumed)
        assert config.model is not None
        name = absolute(config.model) if Path(config.model).expanduser().is_dir() else config.model
        config, pretrained = replace(config, model=name), _load(name, start, config.use_transformers)
    _warn_of_unknown_tokens(pretrained.tokenizer, train)

    kept_layers, earlier = 0.0 if pretrained.encoder.is_static else 1.0, start.earlier
    if config.layers is not None:
        kept_layers = config.layers / max(1, count_layers(pretrained.encoder.pretrained_shapes()))
        pretrained = pretrained.with_layers(config.layers)
        earlier = earlier and replace(earlier, weights=up_to_layer(earlier.weights, config.layers))
    length = min(_DEFAULT_LENGTH, pretrained.window(config.max_length))
    config = config.with_defaults(max_length=length, layer_decay=1, fgm=0.0)
    if (config.freeze_layers or config.decays_by_layer) and (shapes := pretrained.encoder.pretrained_shapes()):
        check_layers(config.training_settings(), count_layers(shapes))
    if config.teacher and config.augment != 0:  # on so many texts, a student underfits
        config = config.with_defaults(dropout=0.0)
    if config.dropout is not None:
        pretrained = replace(pretrained, encoder=pretrained.encoder.with_dropout(config.dropout))
    if pretrained.encoder.needs_fp32:
        if config.precision not in ("auto", "fp32"):
            raise InputError(f"A {pretrained.encoder.name} overflows in --precision {config.precision}. Give fp32.")
        config = replace(config, precision="fp32")
    smaller = with_fewer_layers(count_layers(pretrained.encoder.pretrained_shapes()), job)
    encoders = [OWN_ENCODER] if is_tuned or earlier else [*larger, OWN_ENCODER, *smaller]
    return config, pretrained, StartingPoint(pretrained, earlier, kept_layers, start.is_resumed, encoders)


def _with_default_model(config: C, train: Dataset[Any], job: Job, is_resumed: bool) -> tuple[C, list[EncoderOption]]:
    """Return the settings with a model, and the larger ones that a time limit may take in its place."""
    if is_resumed and (model := run_folder(config).saved_config().get("model")):
        return replace(config, model=model), []
    if config.lacks_data:
        return replace(config, model=_SAMPLE_MODEL), []
    least_layers = max(config.layers or 0, config.freeze_layers + 1)
    choice = choose_encoder(train, job, has_accelerator(config.device_settings()), least_layers)
    chosen: dict[str, Any] = choice.chosen.settings if config.layers is None else {"model": choice.chosen.model}
    # The rates were measured together, and for a plain run.
    is_plain = config.optimizer == "adamw" and not config.freeze_layers and not config.teacher
    if is_plain and all(getattr(config, name) is None for name in ("layers", *choice.chosen.rates)):
        chosen |= choice.chosen.rates
    log.info(choice.describe(chosen))
    return replace(config, **chosen), choice.options()


def _warn_of_unknown_tokens(tokenizer: Tokenizer, train: Dataset[Any]) -> None:
    unknown = tokenizer.token_to_id(getattr(tokenizer.model, "unk_token", None) or "<unk>")
    texts = [str(example) for example in evenly(train.examples, _MOST_TEXTS)]
    tokens = [token for ids in tokenize(plain(tokenizer), texts) for token in ids]
    if (share := sum(token == unknown for token in tokens) / max(1, len(tokens))) > _MOST_UNKNOWN:
        log.warning(f"The model's vocabulary lacks {share:.0%} of train's tokens. Give a --model for this language.")


def _encoder_of(earlier: SavedModel, config: EncoderConfig) -> Pretrained:
    featurizer, encoder = earlier.task.featurizer, earlier.architecture.encoder
    if not isinstance(featurizer, TokenFeaturizer) or not isinstance(encoder, Transformer):
        raise InputError(f"--init-from {config.init_from} is a run on a table, and has no encoder.")
    # The recipe decides whether the new model reads the spelling.
    return Pretrained(replace(encoder, spelling=False), featurizer.tokenizer, partial(dict, earlier.weights))


def _load(name: str, start: StartingPoint, use_transformers: bool) -> Pretrained:
    earlier = start.earlier
    if earlier and isinstance(earlier.architecture.encoder, HuggingFaceEncoder):
        use_transformers = True  # so that its weights fit
    pretrained = load_pretrained(name, use_transformers, allow_unused=start.is_resumed or earlier is not None)
    if earlier and earlier.task.featurizer.vocabulary() == pretrained.tokenizer.get_vocab():
        # A converted run may treat capitals in another way.
        return replace(pretrained, tokenizer=cast(TokenFeaturizer, earlier.task.featurizer).tokenizer)
    return replace(pretrained, tokenizer=without_units(pretrained.tokenizer))


def choose_pooling(
    asked: PoolingOrModules | None, pretrained: Pretrained, start: StartingPoint
) -> tuple[PoolingOrModules, Modules | None]:
    """Return the value of `--pool`, and if that is `modules`, what they are."""
    pool, modules = asked, None
    if asked in (None, "modules"):
        modules = start.previous_settings().get("modules") or pretrained.modules()
    if asked is None:
        pool = _name_of(modules) if modules else _default_pooling(pretrained)
    if pool == "modules" and modules is None:
        raise InputError(
            "--pool modules needs a --model whose modules.json has a pooling, with all its layers. Give another --pool."
        )
    poolings = set(modules["poolings"] if modules else [pool])
    if pretrained.encoder.is_static and poolings <= {"cls", "pooler", "last"}:
        raise InputError(f"--pool {pool} reads one token, which without layers sees no text. Give mean or max.")
    if poolings <= {"cls", "pooler"} and not start.is_resumed and pretrained.is_causal():
        raise InputError(
            f"--pool {pool} reads the first token, which in a causal model such as this {pretrained.encoder.name} "
            "sees nothing after it. Give --pool last or mean."
        )
    return cast(PoolingOrModules, pool), modules if pool == "modules" else None


def _name_of(modules: Modules) -> PoolingOrModules:
    first, *others = modules["poolings"]
    return "modules" if others or modules["layers"] or first not in get_args(Pooling) else cast(Pooling, first)


def _default_pooling(pretrained: Pretrained) -> Pooling:
    if pretrained.encoder.is_static:
        return "max"
    return "last" if pretrained.is_causal() else "mean"
