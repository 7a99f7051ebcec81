// What tokens hide of a unit: its capitals, and being part of an @mention or #tag.
// Follows trainers/tasks/featurizers/unit_tokenizer.py.

const [PLAIN, CAPITALISED, UPPER, MIXED, HANDLE] = [0, 1, 2, 3, 4];
const HANDLES = /[@#][\p{L}\p{N}_]+/gu;
const [CAPITAL, SMALL] = [/[\p{Lu}\p{Lt}]/u, /\p{Ll}/u];

/** Return a number for each unit. `index` is where a unit starts, in JavaScript's own counting. */
export function spellings(text, units) {
  const inHandle = new Uint8Array(text.length);
  for (const match of text.matchAll(HANDLES)) inHandle.fill(1, match.index, match.index + match[0].length);
  return units.map((unit) => (inHandle[unit.index] ? HANDLE : caseOf(unit.text)));
}

function caseOf(unit) {
  const [first, ...others] = unit;
  if (CAPITAL.test(others.join(""))) return SMALL.test(unit) ? MIXED : UPPER;
  return CAPITAL.test(first) ? CAPITALISED : PLAIN;
}
