// Declining the answers that are too unsure. Follows trainers/tasks/abstention.py.

export function abstaining(answer, { threshold, min_familiarity: leastFamiliarity }) {
  const keeps = (confidence) => threshold !== null && confidence >= threshold;
  if (answer.entities) return { ...answer, entities: answer.entities.filter(({ score }) => keeps(score)) };
  return { ...answer, abstain: !keeps(confidenceOf(answer)) || answer.familiarity < leastFamiliarity };
}

function confidenceOf({ score, labels, scores }) {
  if (!labels) return score;
  return Object.entries(scores).reduce((all, [label, each]) => all * (labels.includes(label) ? each : 1 - each), 1);
}
