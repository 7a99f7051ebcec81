// What tokens hide of a unit: its capitals, and being part of an @mention or #tag.
// Follows trainers/tasks/featurizers/unit_tokenizer.py.

const [PLAIN, CAPITALISED, UPPER, MIXED, HANDLE] = [0, 1, 2, 3, 4];
const HANDLES = /[@#][\p{L}\p{N}_]+/gu;
const ATTACHED_STOPS = /(?<=[\p{L}\p{N}])\./gu;
const [CAPITAL, SMALL] = [/[\p{Lu}\p{Lt}]/u, /\p{Ll}/u];

/** Return a number for each unit. `index` is where a unit starts, in JavaScript's own counting. */
export function spellings(text, units, marksStops) {
  const inHandle = new Uint8Array(text.length);
  for (const match of text.matchAll(HANDLES)) inHandle.fill(1, match.index, match.index + match[0].length);
  const stops = new Set(marksStops ? Array.from(text.matchAll(ATTACHED_STOPS), ({ index }) => index) : []);
  return units.map((unit) => (inHandle[unit.index] ? HANDLE : stops.has(unit.index) ? MIXED : caseOf(unit.text)));
}

function caseOf(unit) {
  const [first, ...others] = unit;
  if (CAPITAL.test(others.join(""))) return SMALL.test(unit) ? MIXED : UPPER;
  return CAPITAL.test(first) ? CAPITALISED : PLAIN;
}
