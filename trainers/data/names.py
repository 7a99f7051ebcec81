"""What people call their columns. All are folded (see `cells.fold_name`), and the likeliest comes first."""

import re

# A column with one of these names is the label, whatever it holds.
LABEL = ("label", "labels", "goldlabel", "target", "class", "classlabel", "标签")
# These also name features, so the column must look like a label too.
LIKELY_LABEL = (
    *("category", "sentiment", "intent", "species", "variety", "outcome", "diagnosis", "survived", "churn"),
    *("polarity", "emotion", "topic", "isduplicate", "y", "类别", "分类", "类目", "情感", "意图", "品种"),
)
# Columns of several labels. Without --multi-label, these count only where they hold lists.
LABEL_LIST = (
    *("tags", "intents", "categories", "classes", "targets", "topics", "emotions", "genres", "labellist", "labelnames"),
    *("tag", "intent", "category", "topic", "emotion", "genre", "类别", "分类", "意图"),
)
# Such as airline_sentiment, ticketClass or label_name. Unlike the others, it is matched against the name as written.
COMPOUND_LABEL = re.compile(
    r"(?i:[\W_](label|class|target|sentiment|polarity|emotion|intent)|^(label|class)[\W_]?(name|text|id))$"
    r"|[a-z](Label|Class|Target|Sentiment|Polarity|Emotion|Intent)$|标签$"
)
# Those that no feature of a table has.
OUTCOME = ("species", "variety", "outcome", "survived", "churn", "isduplicate", "y", "品种")
# A model's answers, which are no labels.
PREDICTION = re.compile(
    r"(^|[\W_]|(?<=[a-z])(?=[A-Z]))(?i:preds?|predict(ed|ions?)?|suggest(ed|ions?)|y_?hat|y_?pred|pseudo)([\W_A-Z]|$)"
    r"|^(?i:(model|machine|auto|llm|ai|weak|gpt[\w.]*)[\W_]?(label|class|output|answer|sentiment|intent|category))|预测"
)
TEXT = (
    *("text", "sentence", "content", "review", "comment", "tweet", "message", "utterance", "document", "body"),
    *("question", "query", "文本", "内容", "句子", "评论", "正文", "问题"),
)
PAIRS = (
    *((f"{stem}1", f"{stem}2") for stem in ("sentence", "text", "question", "query", "sent", "s", "q", "句子", "文本")),
    *((f"{stem}a", f"{stem}b") for stem in ("sentence", "text", "句子", "文本")),
    *(("text", "pair"), ("text", "textpair"), ("premise", "hypothesis"), ("question", "sentence"), ("问题1", "问题2")),
    *(("#1string", "#2string"), ("前提", "假设")),
)
KNOWN = frozenset({*LABEL, *LIKELY_LABEL, *TEXT, *(name for pair in PAIRS for name in pair), "id"} - {"y"})

ID = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|idx|index|no\.?|rowid|row ?names?|unnamed: 0))$|[a-z](Id|ID)$|编号|序号")
# Digits in such a column may be a date, or a Unix time.
DATE = re.compile(
    r"(^|[\W_]|(?<=[a-z])(?=[A-Z]))(?i:date|datetime|time|timestamp|day|dt|ts|dob|at)([\W_A-Z]|$)|日期|时间"
)
# Leading zeros in such a column are padding. It is matched against the name's last word.
QUANTITY = re.compile(
    r"(^|[\W_]|(?<=[a-z])(?=[A-Z]))"
    r"(?i:age|amount|amt|balance|cents|cost|count|days|distance|duration|height|hours|income|length|minutes|price|qty"
    r"|quantity|salary|score|seconds|total|weight|width)$|(金额|数量|价格|年龄|重量)$"
)
TOTAL = ("total", "totals", "grandtotal", "sum", "合计", "总计")


def by_position(index: int) -> str:
    """Return the name of a column that the file does not name."""
    return f"column {index + 1}"
