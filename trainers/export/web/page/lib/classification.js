// The answer of a task with one label an input. Follows trainers/tasks/classification.py.

export function classHead(labels) {
  return { condense: (_, outputs) => outputs.probabilities, answer: (_, rows) => classify(labels, rows) };
}

function classify(labels, rows) {
  const mean = (index) => rows.reduce((sum, probabilities) => sum + probabilities[index], 0) / rows.length;
  const scores = labels.map((label, index) => [label, mean(index)]);
  if (scores.some(([, score]) => Number.isNaN(score))) {
    throw new Error("The model's outputs are not finite. Check the scale of the input.");
  }
  const [label, score] = scores.reduce((best, each) => (each[1] > best[1] ? each : best));
  return { label, score, scores: Object.fromEntries(scores) };
}
