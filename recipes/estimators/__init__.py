"""The text and tabular recipes as scikit-learn estimators. They print nothing, and write nothing until `save`."""

from recipes.estimators.tabular import TabularClassifier
from recipes.estimators.text import TextClassifier

__all__ = ["TabularClassifier", "TextClassifier"]
