// What the targets that find entities share, whatever their head. Follows trainers/tasks/targets/entities.py.

import { BLANK_LINE } from "./segmentation.js";
import { gapBefore } from "./units.js";

const SUREST = 1 - 1e-12;

/**
 * `reduceOutputs` gives a row's own `mentions`, and `mentions(windows, reduced)` those of the whole text.
 * Each has its `first` unit, the unit that it `stop`s at, its `kind` and its `score`.
 */
export function entitiesTarget(saved, reduceOutputs, mentions, surest = SUREST) {
  const { labels, crosses_blank_lines: crossesBlankLines, calibration, min_score: minScore, rules } = saved;
  const scaled = (score) => (calibration ? calibrated(Math.min(score, surest), calibration) : score);

  function answer({ text, units, windows }, reduced) {
    const characters = [...text];
    const found = windows.length ? mentions(windows, reduced) : [];
    const entities = (crossesBlankLines ? found : withinParagraphs(text, units, found)).map(({ first, stop, kind, score }) => {
      const [start, end] = [units[first].start, units[stop - 1].end];
      return { start, end, label: labels[kind], text: characters.slice(start, end).join(""), score: scaled(score) };
    });
    const kept = entities.filter(({ score }) => score >= minScore);
    return { entities: rules ? rules.applied(text, kept) : kept };
  }

  return {
    reduceOutputs,
    answer,
    scoresOf: ({ entities }) => entities.map(({ score }) => score),
    withoutUnsureItems: (found, keeps) => ({ ...found, entities: found.entities.filter(({ score }) => keeps(score)) }),
  };
}

/** Platt scaling. Follows trainers/tasks/platt.py. */
export function calibrated(score, [slope, intercept]) {
  const clipped = Math.min(Math.max(score, 1 - SUREST), SUREST);
  return 1 / (1 + Math.exp(-slope * Math.log(clipped / (1 - clipped)) - intercept));
}

/** Cut each entity that crosses a blank line into one on each side. */
function withinParagraphs(text, units, mentions) {
  const parts = new Map();
  for (let { first, stop, kind, score } of mentions) {
    for (let end = first + 1; end <= stop; end++) {
      if (end < stop && !BLANK_LINE.test(gapBefore(text, units, end))) continue;
      const key = `${first} ${end} ${kind}`;
      parts.set(key, { first, stop: end, kind, score: Math.max(score, parts.get(key)?.score ?? 0) });
      first = end;
    }
  }
  return [...parts.values()].sort((a, b) => a.first - b.first || b.stop - a.stop || a.kind - b.kind);
}
