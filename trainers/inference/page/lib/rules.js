// Names and patterns that are always entities. Follows trainers/tasks/rules/. All offsets count code points.

import { SPACE } from "./patterns.js";
import { BLANK_LINE } from "./segmentation.js";
import { SPACED } from "./units.js";

const LONGEST_MATCH = 1000;
const LETTER = String.raw`(?:${SPACED}[\p{L}\p{N}])`;
const JOINER = String.raw`[\xad\u200c\u200d]?`;
const INSIDE_WORD = new RegExp(String.raw`(?<=${LETTER}\p{M}{0,8}${JOINER})${JOINER}${LETTER}`, "uy");
const ALL_SPACED = new RegExp(`^(?:${SPACED}[^])*$`, "u");
const MARK = /\p{M}/u;
const SPACES_OR_CHARACTER = new RegExp(`(${SPACE}+)|[^]`, "gu");

export async function createRules({ labels, names, patterns }) {
  const { RE2JS } = patterns.length ? await import("../vendor/re2.js") : {};
  const compiled = patterns.map(([source, kind]) => ({ pattern: RE2JS.compile(source), kind }));
  names.sort(([a], [b]) => (a < b ? -1 : 1)); // Python's order differs beyond U+FFFF

  /** Return the matches as entities, in order with those of a model's `entities` that overlap none. */
  function applied(given, entities) {
    const text = indexed(given.replace(/\p{Cs}/gu, "\ufffd"));
    const ofPatterns = compiled.flatMap(({ pattern, kind }) => Array.from(findPattern(pattern, text), (span) => ({ ...span, kind })));
    const matches = [...findNames(names, text), ...ofPatterns];
    matches.sort((a, b) => b.end - b.start - (a.end - a.start) || a.start - b.start);
    const taken = new Uint8Array(text.length);
    const isFree = ({ start, end }) => !taken.subarray(start, end).includes(1);
    const found = [];
    for (const { start, end, kind } of matches) {
      if (!isFree({ start, end })) continue;
      taken.fill(1, start, end);
      found.push({ start, end, label: labels[kind], text: given.slice(text.indices[start], text.indices[end]), score: 1 });
    }
    return [...found, ...entities.filter(isFree)].sort((a, b) => a.start - b.start);
  }

  return { applied };
}

/** Return the string with the UTF-16 index of each code point, and the code point at each index. */
function indexed(string) {
  const [indices, offsets] = [[0], new Int32Array(string.length + 1)];
  for (const character of string) {
    const index = indices.at(-1) + character.length;
    offsets[index] = indices.push(index) - 1;
  }
  return { string, indices, offsets, length: indices.length - 1 };
}

/** The sorted `names` serve as a trie. A library's automaton of 100,000 takes seconds to build, and 400 MB. */
function* findNames(names, { string, offsets }) {
  const pieces = Array.from(string.matchAll(SPACES_OR_CHARACTER), (match) => ({
    plain: match[1] ? " " : match[0].replace("’", "'"),
    index: match.index,
    stop: match.index + match[0].length,
  }));
  for (const [first, { index }] of pieces.entries()) {
    for (let last = first, prefix = ""; last < pieces.length; last++) {
      prefix += pieces[last].plain;
      const [name, kind] = firstFrom(names, prefix) ?? [];
      if (!name?.startsWith(prefix)) break;
      const { stop } = pieces[last];
      if (name === prefix && standsAlone(string, index, stop)) yield { start: offsets[index], end: offsets[stop], kind };
    }
  }
}

function firstFrom(names, prefix) {
  let [low, high] = [0, names.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (names[middle][0] < prefix) low = middle + 1;
    else high = middle;
  }
  return names[low];
}

/** Return whether a match cuts no word. A name in a script without spaces may stand anywhere. */
function standsAlone(string, index, stop) {
  const isInsideWord = (at) => Object.assign(INSIDE_WORD, { lastIndex: at }).test(string);
  const [name, [next = ""]] = [string.slice(index, stop), string.slice(stop, stop + 2)];
  if ((isInsideWord(index) || isInsideWord(stop)) && ALL_SPACED.test(name)) return false;
  return !MARK.test(next) && !BLANK_LINE.test(name);
}

function* findPattern(pattern, { string, indices, offsets, length }) {
  for (let at = 0; at < length; ) {
    const [first, last] = [indices[Math.max(at - 1, 0)], Math.min(at + 2 * LONGEST_MATCH, length)];
    const matcher = pattern.matcher(string.slice(first, indices[last]));
    const start = matcher.find(indices[at] - first) ? offsets[first + matcher.start()] : null;
    if (start !== null && (last === length || start < at + LONGEST_MATCH)) {
      at = offsets[first + matcher.end()];
      yield { start, end: at };
    } else {
      at = last === length ? length : at + LONGEST_MATCH;
    }
  }
}
