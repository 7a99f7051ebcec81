// Texts as units that can be tagged, cut into sentences and windows.
// Follows trainers/tasks/featurizers/units.py and unit_tokenizer.py.

import { createFrame } from "./frame.js";
import { cuts, LINE_BREAKS } from "./segmentation.js";
import { spellings } from "./spelling.js";
import { isRecord, shown, valueOf } from "./values.js";
import { cutWindows } from "./windows.js";

// Scripts that put no space between words.
const UNSPACED = ["Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar"];
export const SPACED = `(?![${UNSPACED.map((script) => String.raw`\p{Script=${script}}`).join("")}])`;
const CHARACTER = String.raw`[^\p{White_Space}\p{Cc}\p{Cf}\p{Cs}]\p{M}*`;
const LETTERS = String.raw`${SPACED}[\p{L}\p{N}](?:${SPACED}[\p{L}\p{N}\p{M}])*`;
// A soft hyphen or a joiner inside a word does not end it.
const WORD = String.raw`${LETTERS}(?:[\xad\u200c\u200d]+${LETTERS})*`;
const PATTERNS = { words: new RegExp(`${WORD}|${CHARACTER}`, "gu"), characters: new RegExp(CHARACTER, "gu") };
const BARE_SPACES = ["\u2581", "\u0120"]; // as SentencePiece and byte-level vocabularies spell it

export function unitFeaturizer({ frame: parts, preprocessing }, tokenizer) {
  const frame = createFrame(parts);
  const room = preprocessing.max_length - frame.specialTokens;
  const { longest_sentence: longest, line_break: lineBreak, context, reads_empty_text: readsEmptyText } = preprocessing;
  const bareSpaces = BARE_SPACES.map(tokenizer.idOf);

  /** A unit is tokenized alone and after a space. */
  function piecesOf(unit) {
    const ids = tokenizer.encode(` ${unit}`);
    return ids.slice(bareSpaces.includes(ids[0]) ? 1 : 0).slice(0, Math.max(1, Math.floor(room / 3)));
  }

  /** Return the model's inputs, and the `places` of the units' first tokens. A graph takes those that it has a name for. */
  function rowOf(units, spelt, window) {
    const read = withContext(units, window);
    const row = frame.around(units.slice(read.start, read.stop).flatMap((unit) => unit.pieces));
    const [mask, spelling, places] = [row.input_ids.map(() => 0), row.input_ids.map(() => 0), []];
    for (let at = read.start, place = frame.textStart; at < read.stop; place += units[at++].pieces.length) {
      spelling.fill(spelt[at], place, place + units[at].pieces.length);
      if (at < window.start || at >= window.stop) continue;
      places.push(place);
      mask[place] = 1;
    }
    return { ...row, unit_mask: mask, spelling, places };
  }

  function withContext(units, { start, stop }) {
    const own = units.slice(start, stop).reduce((sum, unit) => sum + unit.pieces.length, 0);
    const extra = Math.min(context, Math.floor((room - own) / 2));
    for (let left = extra; start > 0 && (left -= units[start - 1].pieces.length) >= 0; ) start--;
    for (let left = extra; stop < units.length && (left -= units[stop].pieces.length) >= 0; ) stop++;
    return { start, stop };
  }

  /** Return the runs of units that are tagged apart. */
  function sentencesOf(text, units) {
    const runs = [];
    let stop = 0;
    for (const cut of longest === null ? [text.length] : cuts(text, longest)) {
      const start = stop;
      while (stop < units.length && units[stop].index < cut) stop++;
      if (start < stop) runs.push({ start, stop });
    }
    return runs;
  }

  function windowsOf(units, run) {
    const sizes = units.slice(run.start, run.stop).map((unit) => unit.pieces.length);
    return cutWindows(sizes, room).map(({ start, stop }) => ({ start: run.start + start, stop: run.start + stop }));
  }

  function encode(input) {
    const text = isRecord(input) ? valueOf(input, preprocessing.columns.text, "text") : input;
    if (typeof text !== "string") {
      throw new Error(`An input must be a string or an object with "text", not ${shown(input)}.`);
    }
    const units = cutUnits(text, preprocessing.units)
      .map((unit) => ({ ...unit, pieces: piecesOf(unit.text) }))
      .filter((unit) => unit.pieces.length);
    for (let at = 1; lineBreak !== null && at < units.length; at++) {
      const breaks = gapBefore(text, units, at).match(LINE_BREAKS) ?? [];
      units[at - 1].pieces.push(...breaks.slice(0, 2).map(() => lineBreak));
    }
    const spelt = spellings(text, units, preprocessing.marks_stops);
    const windows = sentencesOf(text, units).flatMap((run) => windowsOf(units, run));
    if (readsEmptyText && !units.length) windows.push({ start: 0, stop: 0 }); // a target for the whole text needs a row
    const rows = windows.map((window) => rowOf(units, spelt, window));
    return { rows, text, units, windows };
  }

  return { fields: [{ name: "text" }], read: (inputs) => inputs, encode, echo: ({ text }) => ({ text }) };
}

/** Return the text between a unit and the one before it. */
export function gapBefore(text, units, at) {
  return text.slice(units[at - 1].index + units[at - 1].text.length, units[at].index);
}

/** Return each unit's text and place. `start` and `end` count code points, and `index` UTF-16 units as JavaScript does. */
function cutUnits(text, rule) {
  let [index, end] = [0, 0];
  return Array.from(text.matchAll(PATTERNS[rule]), (match) => {
    const start = end + [...text.slice(index, match.index)].length;
    [index, end] = [match.index + match[0].length, start + [...match[0]].length];
    return { text: match[0], index: match.index, start, end };
  });
}
