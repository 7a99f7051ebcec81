// The answer of a task with any number of labels an input. Follows trainers/tasks/multi_label.py.

const EPSILON = 1e-7; // keeps the logit of a saturated probability finite

export function chooseLabels(labels, thresholds, rows) {
  const probabilities = rows.length === 1 ? rows[0] : ofMeanLogits(labels, rows);
  const scores = labels.map((label, index) => [label, probabilities[index]]);
  // The sort is stable, so ties stay in the model's order.
  const chosen = scores.filter(([label, score]) => score >= thresholds[label]).sort((a, b) => b[1] - a[1]);
  return { labels: chosen.map(([label]) => label), scores: Object.fromEntries(scores) };
}

function ofMeanLogits(labels, rows) {
  const meanLogit = (index) => rows.reduce((sum, row) => sum + logit(row[index]), 0) / rows.length;
  return labels.map((_, index) => 1 / (1 + Math.exp(-meanLogit(index))));
}

function logit(probability) {
  const clipped = Math.min(Math.max(probability, EPSILON), 1 - EPSILON);
  return Math.log(clipped / (1 - clipped));
}
