// The answer of a task with one label an input. Follows trainers/tasks/classification.py.

export function classify(labels, outputs) {
  const mean = (index) => outputs.reduce((sum, output) => sum + output.probabilities[index], 0) / outputs.length;
  const scores = labels.map((label, index) => [label, mean(index)]);
  if (scores.some(([, score]) => Number.isNaN(score))) {
    throw new Error("The model's outputs are not finite. Check the scale of the input.");
  }
  const [label, score] = scores.reduce((best, each) => (each[1] > best[1] ? each : best));
  return { label, score, scores: Object.fromEntries(scores) };
}
