// The targets that label a whole input: with one class, or with any number of labels.
// Follows trainers/tasks/targets/classes.py.

const LEAST = 1e-30; // runtimes differ in the probability that they round to 0
const EPSILON = 1e-7; // keeps the logit of a saturated probability finite

export function classesTarget({ labels, costs = {} }) {
  const weighed = ([label, score]) => score * (Object.hasOwn(costs, label) ? costs[label] : 1);

  function answer(_, windows) {
    const probabilities = windows.length === 1 ? windows[0] : softmaxOfMeanLogits(labels, windows);
    const scores = labels.map((label, index) => [label, probabilities[index]]);
    const [label, score] = scores.reduce((best, each) => (weighed(each) > weighed(best) ? each : best));
    return { label, score, scores: Object.fromEntries(scores) };
  }

  return { reduceOutputs, answer, confidence: ({ score }) => score, scoresOf: ({ score }) => [score] };
}

export function multiLabelTarget({ labels, thresholds }) {
  function answer(_, windows) {
    const probabilities = windows.length === 1 ? windows[0] : sigmoidOfMeanLogits(labels, windows);
    const scores = labels.map((label, index) => [label, probabilities[index]]);
    // The sort is stable, so ties stay in the model's order.
    const chosen = scores.filter(([label, score]) => score >= thresholds[label]).sort((a, b) => b[1] - a[1]);
    return { labels: chosen.map(([label]) => label), scores: Object.fromEntries(scores) };
  }

  function confidence({ labels: chosen, scores }) {
    return labels.reduce((product, label) => product * (chosen.includes(label) ? scores[label] : 1 - scores[label]), 1);
  }

  return { reduceOutputs, answer, confidence, scoresOf: (found) => found.labels.map((label) => found.scores[label]) };
}

function reduceOutputs(_, { probabilities }) {
  if (probabilities.some(Number.isNaN)) throw new Error("The model's outputs are not finite. Check the scale of the input.");
  return probabilities;
}

function softmaxOfMeanLogits(labels, rows) {
  const logSum = (index) => rows.reduce((sum, row) => sum + log(row[index]), 0);
  const means = labels.map((_, index) => Math.exp(logSum(index) / rows.length));
  const total = means.reduce((sum, each) => sum + each);
  return means.map((each) => each / total);
}

function sigmoidOfMeanLogits(labels, rows) {
  const meanLogit = (index) => rows.reduce((sum, row) => sum + logit(row[index]), 0) / rows.length;
  return labels.map((_, index) => 1 / (1 + Math.exp(-meanLogit(index))));
}

export const log = (probability) => Math.log(Math.max(probability, LEAST));

export function logit(probability) {
  const clipped = Math.min(Math.max(probability, EPSILON), 1 - EPSILON);
  return Math.log(clipped / (1 - clipped));
}
