// Text to entities. Follows trainers/tasks/ner.py.

import { createFrame } from "./frame.js";
import { findTagged } from "./tags.js";
import { cutUnits } from "./units.js";
import { isRecord, shown, strip, valueOf } from "./values.js";
import { cutWindows } from "./windows.js";

const BARE_SPACES = ["\u2581", "\u0120"]; // as SentencePiece and byte-level vocabularies spell it

export function nerTask({ labels, frame: parts, preprocessing }, tokenizer) {
  const frame = createFrame(parts);
  const room = preprocessing.max_length - frame.specialTokens;
  const bareSpaces = BARE_SPACES.map(tokenizer.idOf);

  /** A unit is tokenized alone and after a space. */
  function piecesOf(unit) {
    const ids = tokenizer.encode(` ${unit}`);
    return ids.slice(bareSpaces.includes(ids[0]) ? 1 : 0).slice(0, Math.max(1, Math.floor(room / 3)));
  }

  function rowOf(units) {
    const row = frame.around(units.flatMap((unit) => unit.pieces));
    row.unit_mask = row.input_ids.map(() => 0);
    let place = frame.textStart;
    for (const unit of units) {
      row.unit_mask[place] = 1;
      place += unit.pieces.length;
    }
    return row;
  }

  function encode(input) {
    const text = isRecord(input) ? valueOf(input, "text") : input;
    if (typeof text !== "string") {
      throw new Error(`An input must be a string or an object with "text", not ${shown(input)}.`);
    }
    const characters = [...text];
    const units = cutUnits(text, preprocessing.units).flatMap(({ start, end }) => {
      const pieces = piecesOf(characters.slice(start, end).join(""));
      // Tokens show no spaces, so a sign that is joined to what follows is read twice.
      const joinedSign = "@#".includes(characters[start]) && strip(characters[end] ?? "") !== "";
      return pieces.length ? [{ start, end, pieces: joinedSign ? pieces.concat(pieces) : pieces }] : [];
    });
    const windows = cutWindows(units.map((unit) => unit.pieces.length), room);
    return { rows: windows.map(({ start, stop }) => rowOf(units.slice(start, stop))), text, units, windows };
  }

  function answer({ rows, text, units, windows }, outputs) {
    const places = rows.map((row) => row.unit_mask.flatMap((marked, place) => (marked ? [place] : [])));
    const characters = [...text];
    const found = rows.length ? findTagged(windows, places, outputs) : [];
    const entities = found.map(({ first, stop, kind, score }) => {
      const [start, end] = [units[first].start, units[stop - 1].end];
      return { start, end, label: labels[kind], text: characters.slice(start, end).join(""), score };
    });
    return { text, entities };
  }

  return { fields: [{ name: "text" }], encode, answer };
}
