// The answer of a task that labels a whole input. Follows trainers/tasks/classification.py.

import { chooseLabels } from "./multi-label.js";

const LEAST = 1e-30;

export function classHead(labels, { head, thresholds }) {
  function answer({ notices = [] }, outputs) {
    const rows = outputs.map((each) => each.probabilities);
    if (rows.some((row) => row.some(Number.isNaN))) {
      throw new Error("The model's outputs are not finite. Check the scale of the input.");
    }
    const chosen = head === "sigmoid" ? chooseLabels(labels, thresholds, rows) : classify(labels, rows);
    if (outputs[0].familiarity) {
      chosen.familiarity = outputs.reduce((sum, each) => sum + each.familiarity[0], 0) / outputs.length;
    }
    return notices.length ? { ...chosen, notices } : chosen;
  }

  return { condense: (_, outputs) => outputs, answer };
}

function classify(labels, rows) {
  const probabilities = rows.length === 1 ? rows[0] : ofMeanLogits(labels, rows);
  const scores = labels.map((label, index) => [label, probabilities[index]]);
  const [label, score] = scores.reduce((best, each) => (each[1] > best[1] ? each : best));
  return { label, score, scores: Object.fromEntries(scores) };
}

function ofMeanLogits(labels, rows) {
  const logSum = (index) => rows.reduce((sum, row) => sum + Math.log(Math.max(row[index], LEAST)), 0);
  const means = labels.map((_, index) => Math.exp(logSum(index) / rows.length));
  const total = means.reduce((sum, each) => sum + each);
  return means.map((each) => each / total);
}
