// Text to entities, whatever the head. Follows trainers/tasks/entities.py.

import { createFrame } from "./frame.js";
import { spanHead } from "./spans.js";
import { spellings } from "./spelling.js";
import { tagHead } from "./tags.js";
import { cutUnits } from "./units.js";
import { isRecord, shown, valueOf } from "./values.js";
import { cutWindows } from "./windows.js";

const BARE_SPACES = ["\u2581", "\u0120"]; // as SentencePiece and byte-level vocabularies spell it

export function entityTask({ labels, frame: parts, preprocessing }, tokenizer) {
  const head = preprocessing.head === "span" ? spanHead(labels.length) : tagHead(preprocessing);
  const frame = createFrame(parts);
  const room = preprocessing.max_length - frame.specialTokens;
  const bareSpaces = BARE_SPACES.map(tokenizer.idOf);

  /** A unit is tokenized alone and after a space. */
  function piecesOf(unit) {
    const ids = tokenizer.encode(` ${unit}`);
    return ids.slice(bareSpaces.includes(ids[0]) ? 1 : 0).slice(0, Math.max(1, Math.floor(room / 3)));
  }

  /** The model's inputs, and the `places` of the units' first tokens. A graph takes those that it has a name for. */
  function rowOf(units, spelt) {
    const row = frame.around(units.flatMap((unit) => unit.pieces));
    const [mask, spelling, places] = [row.input_ids.map(() => 0), row.input_ids.map(() => 0), []];
    let place = frame.textStart;
    units.forEach(({ pieces }, at) => {
      places.push(place);
      mask[place] = 1;
      spelling.fill(spelt[at], place, place + pieces.length);
      place += pieces.length;
    });
    return { ...row, unit_mask: mask, spelling, places };
  }

  function encode(input) {
    const text = isRecord(input) ? valueOf(input, "text") : input;
    if (typeof text !== "string") {
      throw new Error(`An input must be a string or an object with "text", not ${shown(input)}.`);
    }
    const units = cutUnits(text, preprocessing.units)
      .map((unit) => ({ ...unit, pieces: piecesOf(unit.text) }))
      .filter((unit) => unit.pieces.length);
    const spelt = spellings(text, units);
    const windows = cutWindows(units.map((unit) => unit.pieces.length), room);
    const rows = windows.map(({ start, stop }) => rowOf(units.slice(start, stop), spelt.slice(start, stop)));
    return { rows, text, units, windows };
  }

  function answer({ text, units, windows }, outputs) {
    const characters = [...text];
    const entities = (windows.length ? head.mentions(windows, outputs) : []).map(({ first, stop, kind, score }) => {
      const [start, end] = [units[first].start, units[stop - 1].end];
      return { start, end, label: labels[kind], text: characters.slice(start, end).join(""), score };
    });
    return { text, entities };
  }

  return { fields: [{ name: "text" }], encode, condense: head.condense, answer };
}
