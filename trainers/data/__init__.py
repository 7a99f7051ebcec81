"""Files to examples. The entry points are `text`, `tabular`, `ner`, `intents` and `relations`."""
