// Entities that may nest and overlap, by a score for every run of units. Follows trainers/tasks/targets/spans.py.

import { entitiesTarget } from "./entities.js";

const SUREST = 1 - 1e-3;

export function spansTarget(saved) {
  const { labels, threshold, overlaps } = saved;
  const types = labels.length;

  function reduceOutputs({ places }, { spans }) {
    const length = Math.sqrt(spans.length / types);
    const found = [];
    for (let kind = 0; kind < types; kind++) {
      for (let first = 0; first < places.length; first++) {
        for (let last = first; last < places.length; last++) {
          const score = spans[(kind * length + places[first]) * length + places[last]];
          if (score > threshold) found.push({ first, stop: last + 1, kind, score });
        }
      }
    }
    return { mentions: found };
  }

  return entitiesTarget(saved, reduceOutputs, overlaps ? mentions : (...both) => withoutOverlaps(mentions(...both)), SUREST);
}

/** Keep the likelier of any mentions that overlap, and return those that are left by their start. */
function withoutOverlaps(found) {
  const [taken, kept] = [new Set(), []];
  for (const mention of found.sort((a, b) => b.score - a.score)) {
    const units = Array.from({ length: mention.stop - mention.first }, (_, at) => mention.first + at);
    if (units.some((unit) => taken.has(unit))) continue;
    units.forEach((unit) => taken.add(unit));
    kept.push(mention);
  }
  return kept.sort((a, b) => a.first - b.first);
}

/** Return the mentions of all windows by their start, the longer first. */
function mentions(windows, outputs) {
  const decidedBy = (window, at) =>
    outputs[at].mentions
      .map((each) => ({ ...each, first: window.start + each.first, stop: window.start + each.stop }))
      .filter((mention) => bestWindow(windows, at, mention) === window);
  return windows.flatMap(decidedBy).sort((a, b) => a.first - b.first || b.stop - a.stop || a.kind - b.kind);
}

/** Return the window in which a mention lies furthest from a cut. It alone decides, so a cut entity is not found twice. */
function bestWindow(windows, at, { first, stop }) {
  const end = windows.at(-1).stop;
  const margin = (window) =>
    Math.min(window.start > 0 ? first - window.start : Infinity, window.stop < end ? window.stop - stop : Infinity);
  let [from, to] = [at, at + 1]; // those that hold it lie around the one that found it
  while (from > 0 && stop <= windows[from - 1].stop) from--;
  while (to < windows.length && windows[to].start <= first) to++;
  const holding = windows.slice(from, to);
  return holding.reduce((best, window) => (margin(window) > margin(best) ? window : best));
}
