"""Files to examples. The entry points are the modules `ner`, `text` and `tabular`."""
