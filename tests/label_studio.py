"""Labelling configurations and requests, for the tests of the Label Studio backend."""

BODY = '<Text name="shown" value="$body"/>'


def control(tag, name, *values, to="shown", more=""):
    """A control with an option for each value. A value that is XML stands as it is."""
    option = "Label" if tag == "Labels" else "Choice"
    options = "".join(value if value.startswith("<") else f'<{option} value="{value}"/>' for value in values)
    return f'<{tag} name="{name}" toName="{to}" {more}>{options}</{tag}>'


def config_for(task, inputs=BODY):
    """A configuration with all of a model's labels, under names that the model has never seen."""
    controls = ""
    for target in task.targets:
        if target.kind in ("tags", "spans"):
            controls += control("Labels", "names", *target.labels)
        else:
            more = 'choice="multiple"' if target.kind == "multi-label" else ""
            controls += control("Choices", "topic", *target.labels, more=more)
    return f"<View>{inputs}{controls}</View>"


def items_of_answer(answer):
    if answer.get("abstain"):
        return []
    labels = [answer["label"]] if "label" in answer else answer.get("labels", [])
    entities = [(each["start"], each["end"], each["text"], each["label"]) for each in answer.get("entities", ())]
    return sorted([("topic", label) for label in labels] + [("names", *each) for each in entities])


def items_of_result(result):
    """The labels and the entities of a prediction or an annotation, in the form of `items_of_answer`."""
    items = []
    for each in result:
        value, span = each["value"], [each["value"][key] for key in ("start", "end", "text") if key in each["value"]]
        items += [(each["from_name"], *span, label) for label in value[each["type"]]]
        assert each["to_name"] == "shown"
    return sorted(items)


def setup_body(config):
    """The body that Label Studio 1.23.2 sends to /setup."""
    studio = {"hostname": "http://localhost:8080", "access_token": "0123456789" * 4, "extra_params": ""}
    return {"project": "2.1798760674", "schema": config, **studio}


def predict_body(config, data):
    """The body that it sends to /predict. The tasks' ids count from 1."""
    times = {"created_at": "2026-12-31T23:44:34.266173Z", "updated_at": "2026-12-31T23:44:34.266180Z"}
    rest = {"meta": {}, **times, "is_labeled": False, "overlap": 1, "project": 2, "file_upload": 2}
    rest |= dict.fromkeys(("total_annotations", "cancelled_annotations", "total_predictions"), 0)
    rest |= dict.fromkeys(("comment_count", "unresolved_comment_count"), 0)
    rest |= {"last_comment_updated_at": None, "updated_by": None}
    rest |= {"comment_authors": [], "annotations": [], "predictions": []}
    tasks = [{"id": at, "inner_id": at, "data": each, **rest} for at, each in enumerate(data, 1)]
    params = {"login": None, "password": None, "context": None}
    return {"tasks": tasks, "project": "2.1798760674", "label_config": config, "params": params}
