"""What earlier releases saved, in today's form. Files are migrated as they are read, and reading rewrites none."""

from typing import Any

from trainers.tasks.featurizers.table_privacy import category_hashes, rounded_range

Content = dict[str, Any]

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
    for upgrade in _UPGRADES[content["format_version"] - 1 :]:
        content = upgrade(content)
    return {**content, "format_version": FORMAT_VERSION}


def _from_version_1(content: Content) -> Content:
    content = dict(content)
    if "architecture" in content:
        content["architecture"] = _encoder_and_head(**content["architecture"])
    if "splits" in content:  # a review
        splits = {name: {"by_confusion": [], "coverage": [], **each} for name, each in content["splits"].items()}
        content["splits"] = splits
    if "fingerprints" in content:  # a split that the run lacks is now on record too
        absent = dict.fromkeys(("dev data", "test data", "unlabelled data", "teacher"))
        content["fingerprints"] = absent | content["fingerprints"]
    # Version 1 knew no units, codes or placeholders, and fewer formats. Its runs go on reading their files that way.
    if content.get("recipe") in ("text", "tabular", "ner") and "settings" in content:
        content["settings"] = {**content["settings"], "legacy_reading": True, "folds": None, "group_column": None}
    if content.get("recipe") in ("text", "ner") and "settings" in content:
        content["settings"] |= {"layers": None, "legacy_encoder": True}
    if content.get("recipe") == "ner" and "settings" in content:
        content["settings"] |= {"segmentation": "none", "context": 0, "partial": False}
        if content["settings"]["head"] == "span":
            content["settings"]["head"] = "global-pointer"
    if content.get("recipe") == "text" and "settings" in content:
        content["settings"]["few_shot"] = "no"
    if content.get("task") in ("text", "tabular"):
        fitted = content["preprocessing"]
        content["preprocessing"] = {**fitted, "columns": {**fitted["columns"], "legacy_reading": True}}
    return content


def _encoder_and_head(kind: str, **fields: Any) -> Content:
    """Version 1 had a kind of model for each pair of them."""
    if kind == "dense":
        head = {"kind": "softmax", "classes": fields.pop("classes"), "temperature": fields.pop("temperature")}
        return {"encoder": {"kind": "mlp", **fields}, "head": head}
    encoder = {**fields.pop("encoder"), "spelling": fields.pop("spelling", False)}
    if encoder["kind"] == "foreign":
        encoder["positions"] = encoder.pop("max_length")
    heads = {"text_classifier": "softmax", "tagger": "tagging", "span_tagger": "global_pointer"}
    return {"encoder": encoder, "head": {"kind": heads[kind], **fields}}


def _from_version_2(content: Content) -> Content:
    content = dict(content)
    settings = content.get("settings", {})
    if "splits" in content:  # a review
        content["splits"] = {name: {**each, "other_targets": []} for name, each in content["splits"].items()}
    if content.get("recipe") == "iris" and settings:
        content["settings"] = {**settings, "split_by_row": True}
    if "dev_fraction" in settings and content.get("recipe") != "own":  # no id or document made a group unasked
        content["settings"] = settings | {
            "split_by_row": True,
            "holds_out_dev": content["fingerprints"].get("dev data") is not None,
            "group_column": settings.get("group_column") or "none",
            "exact_bin_edges": True,  # and medians
            "allow_no_abstention": True,
            "hf_may_lack_head": True,
        }
    if content.get("recipe") in ("text", "tabular", "ner") and settings:
        content["settings"] = _with_skipped_rules(content["settings"])
    if content.get("task") in ("text", "tabular", "ner"):
        fitted = content["preprocessing"]
        content["preprocessing"] = {**fitted, "columns": _with_skipped_rules(fitted["columns"])}
    if content.get("recipe") == "ner" and settings:
        content["settings"] = {**content["settings"], "decoding": "viterbi"}
    if "legacy_encoder" in settings:
        content["settings"] = {**content["settings"], "use_transformers": settings["legacy_encoder"]}
    if "architecture" in content:
        content["architecture"] = _with_list_of_heads(**content["architecture"])
    if content.get("task") in ("text", "tabular", "ner"):
        content["preprocessing"] = _with_featurizer_and_target(
            content["task"], content["labels"], content["preprocessing"]
        )
    if content.get("task") == "tabular":
        content = _with_hashed_values(content)
        if "abstention" in content:  # `familiarity` had a vector for each training row, whatever that showed
            content = _with_mark(content, "fp32", "references_are_rows")
    if content.get("task") in ("text", "ner") and "int8" in content.get("variants", ()):
        content = _with_mark(content, "int8", "depends_on_batch")
    return content


def _with_list_of_heads(encoder: Content, head: Content) -> Content:
    if head["kind"] == "cosine":
        head = {**head, "kind": "softmax", "cosine": True}
    return {"encoder": encoder, "heads": [head]}


def _with_featurizer_and_target(task: str, labels: list[str], fitted: Content) -> Content:
    """Version 2 had a kind of task for each pair of them, which its name and `head` told apart."""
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
    return {**fitted, "featurizer": featurizer, "targets": [{"kind": target, "labels": labels}]}


def migrate_config(settings: Content) -> Content:
    """Return the settings of a run's config.json in today's form. That file has no version, so its keys tell."""
    settings = dict(settings)
    is_whole = {"adam_epsilon", "keep_checkpoints", "warmup_proportion"} <= settings.keys()  # or a person wrote it
    if is_whole and "folds" not in settings and settings.get("head") == "span":  # version 1
        settings["head"] = "global-pointer"
    if is_whole and settings.pop("legacy_reading", False):
        settings["skipped_rules"] = [*_RULES_SINCE_VERSION_3, *_RULES_SINCE_VERSION_2]
    if is_whole and settings.pop("legacy_encoder", False):
        settings["use_transformers"] = True
    return settings


def _with_skipped_rules(reading: Content) -> Content:
    """Return settings or columns with the rules that they lacked. `legacy_reading` meant version 1's rules."""
    reading = dict(reading)
    older = _RULES_SINCE_VERSION_2 if reading.pop("legacy_reading", False) else []
    return {**reading, "skipped_rules": [*_RULES_SINCE_VERSION_3, *older]}


def _with_mark(manifest: Content, variant: str, mark: str) -> Content:
    variants = manifest["variants"]
    return {**manifest, "variants": {**variants, variant: {**variants[variant], mark: True}}}


def _with_hashed_values(manifest: Content) -> Content:
    """Version 2 listed all of a table's categories and terms. It kept no counts, so none is known to be common."""
    fitted = dict(manifest["preprocessing"])
    categories, terms = fitted["categories"], fitted.pop("terms", {})
    fitted |= {
        "categories": {},
        "category_hashes": {name: category_hashes(name, each) for name, each in categories.items()},
        "term_hashes": {name: category_hashes(name, each) for name, each in terms.items()},
        "ranges": {name: rounded_range(*each) for name, each in fitted.get("ranges", {}).items()},
    }
    bundles = {name: {**entry, "lists_values": True} for name, entry in manifest.get("bundles", {}).items()}
    return {**manifest, "preprocessing": fitted, **({"bundles": bundles} if bundles else {})}


_UPGRADES = [_from_version_1, _from_version_2]
FORMAT_VERSION = len(_UPGRADES) + 1
