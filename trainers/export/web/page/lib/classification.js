// The answer of a task with one label an input. Follows trainers/tasks/classification.py.

const LEAST = 1e-30;

export function classHead(labels) {
  return { condense: (_, outputs) => outputs.probabilities, answer: (_, rows) => classify(labels, rows) };
}

function classify(labels, rows) {
  const probabilities = rows.length === 1 ? rows[0] : ofMeanLogits(labels, rows);
  const scores = labels.map((label, index) => [label, probabilities[index]]);
  if (scores.some(([, score]) => Number.isNaN(score))) {
    throw new Error("The model's outputs are not finite. Check the scale of the input.");
  }
  const [label, score] = scores.reduce((best, each) => (each[1] > best[1] ? each : best));
  return { label, score, scores: Object.fromEntries(scores) };
}

function ofMeanLogits(labels, rows) {
  const logSum = (index) => rows.reduce((sum, row) => sum + Math.log(Math.max(row[index], LEAST)), 0);
  const means = labels.map((_, index) => Math.exp(logSum(index) / rows.length));
  const total = means.reduce((sum, each) => sum + each);
  return means.map((each) => each / total);
}
