// A text, or a pair of texts, as tokens. Follows trainers/data/text.py and trainers/tasks/featurizers/text.py.

import { createFrame } from "./frame.js";
import { isRecord, shown, valueOf } from "./values.js";
import { cutWindows } from "./windows.js";

export function textFeaturizer({ frame: parts, preprocessing }, tokenizer) {
  const { columns, max_length: maxLength, long_text: longText } = preprocessing;
  const frame = createFrame(parts);
  const room = maxLength - frame.specialTokens;

  function encode(input) {
    const texts = textsOf(input, columns).map(tokenizer.encode);
    if (texts.flat().length <= room) return { rows: [frame.around(...texts)] };
    let rooms = [room];
    if (texts.length === 2) {
      // Half each, and what one does not need goes to the other.
      const first = Math.min(texts[0].length, Math.max(Math.floor(room / 2), room - texts[1].length));
      rooms = [first, room - first];
    }
    const cuts = texts.map((ids, side) => cut(ids, rooms[side]));
    const count = longText === "windows" ? Math.max(...cuts.map((each) => each.length)) : 1;
    const row = (_, index) => frame.around(...cuts.map((each) => each[Math.floor((index * each.length) / count)]));
    const note = longText === "truncate" ? `A text of over ${maxLength} tokens was truncated.` : null;
    return { rows: Array.from({ length: count }, row), note };
  }

  return {
    fields: [{ name: columns.text ?? "text" }, ...(columns.pair === null ? [] : [{ name: columns.pair }])],
    read: (inputs) => inputs,
    encode,
  };
}

function cut(ids, room) {
  const windows = cutWindows(Array(ids.length).fill(1), room);
  return windows.length ? windows.map(({ start, stop }) => ids.slice(start, stop)) : [ids];
}

export function textsOf(input, columns) {
  const [text, pair = null, ...more] = isRecord(input)
    ? [valueOf(input, columns.text, "text"), valueOf(input, columns.pair, "pair")]
    : [input].flat();
  if (typeof text !== "string" || (pair !== null && typeof pair !== "string") || more.length) {
    throw new Error(`An input must be a string, a pair of them or an object with "text", not ${shown(input)}.`);
  }
  if (columns.pair !== null && pair === null) {
    throw new Error(`The model was trained on pairs, but ${shown(text)} has no second text. Give both texts.`);
  }
  if (columns.pair === null && pair !== null) {
    throw new Error(`The model was trained on single texts, but ${shown(input)} is a pair. Give one text.`);
  }
  return pair === null ? [text] : [text, pair];
}
