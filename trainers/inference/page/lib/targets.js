// A model's targets, and the rule by which it declines their answers.
// Follows trainers/tasks/task.py, registry.py and abstention.py.
//
// A target has `reduceOutputs(row, outputs, earlier)` and `answer(encoded, reduced, earlier)`, where `earlier` is what the
// targets before it have given. For abstaining it has `scoresOf(answer)`, and either `confidence(answer)` or
// `withoutUnsureItems(answer, keeps)`.

import { classesTarget, multiLabelTarget } from "./classes.js";
import { relationsTarget } from "./relations.js";
import { spansTarget } from "./spans.js";
import { tagsTarget } from "./tags.js";

const TARGETS = {
  classes: classesTarget,
  "multi-label": multiLabelTarget,
  relations: relationsTarget,
  spans: spansTarget,
  tags: tagsTarget,
};

export function createTargets(preprocessing) {
  return preprocessing.targets.map((each) => lookUp(TARGETS, each.kind)({ ...preprocessing, ...each }));
}

export function lookUp(kinds, kind) {
  if (!Object.hasOwn(kinds, kind)) throw new Error(`The web bundle has no part of the kind ${JSON.stringify(kind)}.`);
  return kinds[kind];
}

/** Return the probability that the whole answer is right. */
export function confidenceOf(answer, [first, ...others]) {
  const otherScores = others.flatMap((target) => target.scoresOf(answer));
  return first.confidence(answer) * otherScores.reduce((product, score) => product * score, 1);
}

/** Mark an answer that is too unsure. If its items stand for themselves, leave out the unsure ones instead. */
export function abstaining(answer, targets, { threshold, min_familiarity: leastFamiliarity }) {
  const keeps = (confidence) => threshold !== null && confidence >= threshold;
  if (!targets[0].confidence) return targets.reduceRight((kept, target) => target.withoutUnsureItems(kept, keeps), answer);
  return { ...answer, abstain: !keeps(confidenceOf(answer, targets)) || answer.familiarity < leastFamiliarity };
}
