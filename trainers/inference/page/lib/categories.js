// When two spellings are one value. Follows trainers/data/values.py.

import { INVISIBLE, isMissing, isMissingNumber, isNoNumber, isNoValue } from "./placeholders.js";
import { singleSpaced } from "./values.js";

// False and true.
const BOOLEANS = "false/true no/yes n/y 0/1 否/是 假/真 off/on f/t falsch/wahr nein/ja faux/vrai non/oui falso/verdadero"
  .split(" ")
  .map((pair) => pair.split("/"));
const LETTER = String.raw`[\p{L}\p{Nl}\p{No}]`;
const ONE_LETTER = new RegExp(`^${LETTER}$`, "u");
const BETWEEN_WORDS = new RegExp(`(?<=${LETTER})[_-](?=${LETTER}|\\p{Nd})`, "gu");
const WHOLE_NUMBER = /^(?:\+(?!-))?(-?[0-9]+)(?:\.(?:00?|0{4,})(?:e\+00)?)?$/; // 1.000 could be a thousand
const MOST_ZEROS = 32;

/** Return a key that spellings share if they differ in case, width, spacing or a last full stop, or as 1.0 and 1 do. */
export function normalise(value) {
  const visible = value.normalize("NFKC").replace(INVISIBLE, "");
  const plain = singleSpaced(visible.replace(/[‐‒–—−]/g, "-").replace(/[‘’]/g, "'").replace(/[“”]/g, '"').replaceAll("。", "."))
    .replaceAll(" - ", "-");
  const whole = WHOLE_NUMBER.exec(plain);
  if (whole) return whole[1];
  const text = (/[^.]/.test(plain) ? plain.replace(/\.$/, "") : plain).replace(BETWEEN_WORDS, " ");
  return caseMatters(text) ? text : text.toLowerCase().toUpperCase().toLowerCase().replaceAll("i\u0307", "i");
}

/** Return 0 for a word for false, 1 for one for true, and otherwise null. */
export function truth(value) {
  const word = normalise(value).toLowerCase();
  return BOOLEANS.find((pair) => pair.includes(word))?.indexOf(word) ?? null;
}

/** Return whether one of the reading rules applies to a model. */
export function follows(columns, rule) {
  return !columns.skipped_rules.includes(rule);
}

/** Return how a model tells values apart, and which it reads as no value. */
export function spellingOf(columns) {
  if (follows(columns, "normalised values")) return { key: normalise, standIns, isNoValue, isNoNumber };
  const alike = follows(columns, "feature kinds") ? withLeadingZeros : () => [];
  return { key: (value) => value, standIns: alike, isNoValue: isMissing, isNoNumber: isMissingNumber };
}

/** Return the known key that a value stands for, if there is just one. */
export function match(spelling, value, isKnown) {
  const key = spelling.key(value);
  if (isKnown(key)) return key;
  const found = new Set([...spelling.standIns(key, isKnown)].filter(isKnown));
  return found.size === 1 ? [...found][0] : null;
}

/** Return whether letter case may tell this value from another, as in A and a, AA and Aa, or mW and MW. */
function caseMatters(text) {
  const [first = "", ...others] = text;
  const small = (letter) => letter.toLowerCase().codePointAt(0);
  const isOneLetter = ONE_LETTER.test(first) && others.every((letter) => small(letter) === small(first));
  return isOneLetter || /^[a-z][A-Z]$/.test(text);
}

/** Yield the spellings that are different values within one file, but which programs turn into each other. */
function* standIns(key, isKnown) {
  yield* withLeadingZeros(key);
  const [, whole, fraction] = /^(-?[0-9]+)[.,]([0-9]?[1-9])0?$/.exec(key) ?? [];
  if (fraction) yield* [".", ","].flatMap((mark) => [whole + mark + fraction, `${whole}${mark}${fraction}0`]);
  const side = truth(key);
  if (side !== null && !isKnown("2")) {
    yield* [...BOOLEANS, ["N", "Y"], ["F", "T"]].filter((pair) => pair.every(isKnown)).map((pair) => pair[side]);
  }
  const [first = "", ...others] = key;
  const hasBothCases = (letter) => isKnown(letter) && isKnown(letter.toUpperCase());
  if (others.length < 3 && ![..."abcdefghijklmnopqrstuvwxyz"].some(hasBothCases)) {
    yield* [key.toLowerCase(), key.toUpperCase(), first.toUpperCase() + others.join("").toLowerCase()];
  }
}

function withLeadingZeros(key) {
  const digits = /^0*([1-9][0-9]*|0)$/.exec(key)?.[1];
  return digits ? Array.from({ length: MOST_ZEROS + 1 }, (_, zeros) => "0".repeat(zeros) + digits) : [];
}
