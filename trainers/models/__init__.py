"""Models without a framework: what they consist of, their weights, and how their scores are decoded."""
