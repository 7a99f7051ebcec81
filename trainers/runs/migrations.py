"""Brings what earlier releases saved to today's format. Files are migrated as they are read, and none is rewritten.

Each version has one step, which has a function for each kind of file that the next version changed.
"""

from typing import Any

from trainers.tasks.featurizers.table_privacy import category_hashes

Content = dict[str, Any]

FORMAT_VERSION = 3
_DATA_RECIPES = ("text", "tabular", "ner")  # also the names of their tasks
_RULES_SINCE_VERSION_2 = [
    *("fasttext labels", "annotation exports", "entity conventions", "checked columns", "cleaned labels"),
    "feature kinds",
]
_RULES_SINCE_VERSION_3 = [
    *("certain encoding", "shown cells", "escaped formulas", "normalised values", "joined labels"),
    *("certain label column", "tool layouts", "agreed annotations", "unannotated records"),
]
_UNITS_OF_VERSION_1 = {
    "spelling": False,
    "longest_sentence": None,
    "line_break": None,
    "crosses_blank_lines": False,
    "context": 0,
    "reads_empty_text": False,
}


def migrate(content: Content) -> Content:
    """Return the content of a run.json, an examples.json, a review.json or a manifest in today's format."""
    for step in (_from_version_1, _from_version_2)[content["format_version"] - 1 :]:
        content = step(content)
    return {**content, "format_version": FORMAT_VERSION}


def needs_migration(content: Content) -> bool:
    return bool(content["format_version"] < FORMAT_VERSION)


def must_have_checksum(manifest: Content) -> bool:
    """Return whether a manifest, as it is stored, was written with a checksum of its own."""
    return bool(manifest["format_version"] > 1)


def migrate_config(settings: Content) -> Content:
    """Return the settings of a run's config.json in today's format. That file has no version, so its keys tell."""
    if not {"adam_epsilon", "keep_checkpoints", "warmup_proportion"} <= settings.keys():  # a person wrote it
        return dict(settings)
    settings = dict(settings)
    if "folds" not in settings and settings.get("head") == "span":  # version 1
        settings["head"] = "global-pointer"
    if settings.pop("legacy_reading", False):
        settings["skipped_rules"] = [*_RULES_SINCE_VERSION_3, *_RULES_SINCE_VERSION_2]
    if settings.pop("legacy_encoder", False):
        settings["use_transformers"] = True
    return settings


def _review_with(review: Content, **defaults: Any) -> Content:
    """Return a review.json in which each split has these keys."""
    return {**review, "splits": {name: defaults | split for name, split in review["splits"].items()}}


# From version 1 to 2


def _from_version_1(content: Content) -> Content:
    if "recipe" in content:
        return _run_from_1(content)
    if "examples" in content:
        return {"references": [], "out_of_fold": None, **content}
    if "splits" in content:
        return _review_with(content, by_confusion=[], coverage=[])
    if content.get("task") in _DATA_RECIPES:
        return _manifest_from_1(content)
    return content


def _run_from_1(run: Content) -> Content:
    recipe, settings = run["recipe"], dict(run["settings"])
    if recipe in _DATA_RECIPES:
        # Version 1 knew no units, codes or placeholders, and fewer formats. Its runs go on reading files that way.
        settings |= {"legacy_reading": True, "folds": None, "group_column": None}
    if recipe in ("text", "ner"):
        settings |= {"layers": None, "legacy_encoder": True}
    if recipe == "text":
        settings["few_shot"] = "no"
    if recipe == "ner":
        settings |= {"segmentation": "none", "context": 0, "partial": False}
        if settings["head"] == "span":
            settings["head"] = "global-pointer"
    absent = dict.fromkeys(("dev data", "test data", "unlabelled data", "teacher"))  # version 2 records these too
    return {**run, "settings": settings, "fingerprints": absent | run["fingerprints"]}


def _manifest_from_1(manifest: Content) -> Content:
    manifest, fitted = dict(manifest), manifest["preprocessing"]
    if "architecture" in manifest:  # of best/
        manifest["architecture"] = _encoder_and_head(**manifest["architecture"])
    if manifest["task"] != "ner":
        manifest["preprocessing"] = {**fitted, "columns": {**fitted["columns"], "legacy_reading": True}}
    return manifest


def _encoder_and_head(kind: str, **fields: Any) -> Content:
    """Split a model into its encoder and its head. Version 1 had a kind of model for each pair."""
    if kind == "dense":
        head = {"kind": "softmax", "classes": fields.pop("classes"), "temperature": fields.pop("temperature")}
        return {"encoder": {"kind": "mlp", **fields}, "head": head}
    encoder = {**fields.pop("encoder"), "spelling": fields.pop("spelling", False)}
    if encoder["kind"] == "foreign":
        encoder["positions"] = encoder.pop("max_length")
    heads = {"text_classifier": "softmax", "tagger": "tagging", "span_tagger": "global_pointer"}
    return {"encoder": encoder, "head": {"kind": heads[kind], **fields}}


# From version 2 to 3


def _from_version_2(content: Content) -> Content:
    if "recipe" in content:
        return _run_from_2(content)
    if "examples" in content:
        return {**content, "model_labelled": False}
    if "splits" in content:
        return _review_from_2(content)
    if content.get("task") in _DATA_RECIPES:
        return _manifest_from_2(content)
    return content


def _review_from_2(review: Content) -> Content:
    splits = {
        name: {**split, "mistakes": [_with_centre(each) for each in split["mistakes"]]}
        for name, split in review["splits"].items()
    }
    return _review_with({**review, "splits": splits}, other_targets=[])


def _with_centre(mistake: Content) -> Content:
    """Version 2 kept the whole text of a mistake about entities, and did not say which part to show."""
    found, gold = mistake["found"], mistake["gold"]
    *offsets, _ = next(item for item in found + gold if (item in found) != (item in gold))
    return {**mistake, "centre": offsets} if offsets else mistake


def _run_from_2(run: Content) -> Content:
    recipe, settings = run["recipe"], dict(run["settings"])
    if recipe == "iris":
        settings["split_by_row"] = True
    if recipe != "own" and "dev_fraction" in settings:  # a user's own recipe too
        settings |= {
            "split_by_row": True,
            "holds_out_dev": run["fingerprints"].get("dev data") is not None,
            "group_column": settings.get("group_column") or "none",  # no id or document made a group unasked
            "exact_bin_edges": True,  # and medians
            "allow_no_abstention": True,
            "hf_may_lack_head": True,
        }
    if recipe in _DATA_RECIPES:
        settings = _with_skipped_rules(settings)
    if "hidden_sizes" in settings:  # a run on a table
        settings["learner"] = "network"
    if recipe == "ner":
        settings |= {"decoding": "viterbi", "few_shot": "no", "swaps_words": True}
    if recipe == "text":
        settings["always_self_trains"] = True
    if "legacy_encoder" in settings:
        settings["use_transformers"] = settings["legacy_encoder"]
    return {**run, "settings": settings}


def _manifest_from_2(manifest: Content) -> Content:
    manifest, task, fitted = dict(manifest), manifest["task"], manifest["preprocessing"]
    fitted = {**fitted, "columns": _with_skipped_rules(fitted["columns"])}
    fitted = _with_featurizer_and_target(task, manifest["labels"], fitted)
    manifest["preprocessing"] = _with_hashed_values(fitted) if task == "tabular" else fitted
    if "architecture" in manifest:  # of best/
        manifest["architecture"] = _with_list_of_heads(**manifest["architecture"])
    if "variants" in manifest:  # of export/
        manifest = _with_flaws_marked(manifest)
    return manifest


def _with_skipped_rules(reading: Content) -> Content:
    """Return settings or columns with the rules that they lacked. `legacy_reading` meant version 1's rules."""
    reading = dict(reading)
    older = _RULES_SINCE_VERSION_2 if reading.pop("legacy_reading", False) else []
    return {**reading, "skipped_rules": [*_RULES_SINCE_VERSION_3, *older]}


def _with_featurizer_and_target(task: str, labels: list[str], fitted: Content) -> Content:
    """Name the featurizer and the target. Version 2 had a kind of task for each pair, told by its name and `head`."""
    fitted = dict(fitted)
    head = fitted.pop("head", None)
    if task != "ner":
        featurizer, target = "table" if task == "tabular" else "text", "multi-label" if head else "classes"
    elif head is None:
        featurizer, target = "units", "tags"
        fitted = {**_UNITS_OF_VERSION_1, "converted_tags": fitted["tags"] if "as_bio" in fitted else None, **fitted}
    else:
        featurizer, target = "units", "spans"
        fitted = {**_UNITS_OF_VERSION_1, "width": None, "threshold": 0.5, "overlaps": True, **fitted}
    if task == "ner":
        fitted |= {"marks_stops": False, "calibration": None, "min_score": 0.0, "metric_prefix": ""}
    return {**fitted, "featurizer": featurizer, "targets": [{"kind": target, "labels": labels}]}


def _with_hashed_values(fitted: Content) -> Content:
    """Hash a table's categories and terms. Version 2 listed all, and kept no counts that would show the common ones."""
    fitted = dict(fitted)
    categories, terms = fitted["categories"], fitted.pop("terms", {})
    return fitted | {
        "categories": {},
        "category_hashes": {name: category_hashes(name, each) for name, each in categories.items()},
        "term_hashes": {name: category_hashes(name, each) for name, each in terms.items()},
        "ranges": {},  # they left out the ends, so values from training would be called far outside
    }


def _with_list_of_heads(encoder: Content, head: Content) -> Content:
    if head["kind"] == "cosine":
        head = {**head, "kind": "softmax", "cosine": True}
    return {"encoder": encoder, "heads": [head]}


def _with_flaws_marked(manifest: Content) -> Content:
    """Mark the parts of an export that the next `export` should write again."""
    variants = dict(manifest["variants"])
    marked = {**manifest, "variants": variants}
    if manifest["task"] != "tabular":
        if "int8" in variants:  # it took the scales of its activations from each batch
            variants["int8"] = {**variants["int8"], "depends_on_batch": True}
        return marked
    if "abstention" in manifest:  # `familiarity` had a vector for each training row, whatever that showed
        variants["fp32"] = {**variants["fp32"], "references_are_rows": True}
    if bundles := manifest.get("bundles"):
        marked["bundles"] = {name: {**entry, "lists_values": True} for name, entry in bundles.items()}
    return marked
