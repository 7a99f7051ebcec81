// Text to entities, whatever the head. Follows trainers/tasks/entity_encoding.py and entities.py.

import { createFrame } from "./frame.js";
import { BLANK_LINE, cuts, LINE_BREAKS } from "./segmentation.js";
import { spanHead } from "./spans.js";
import { spellings } from "./spelling.js";
import { tagHead } from "./tags.js";
import { cutUnits } from "./units.js";
import { isRecord, shown, valueOf } from "./values.js";
import { cutWindows } from "./windows.js";

const BARE_SPACES = ["\u2581", "\u0120"]; // as SentencePiece and byte-level vocabularies spell it

export function entityTask({ labels, frame: parts, preprocessing }, tokenizer) {
  const head = preprocessing.head === "span" ? spanHead(labels.length, preprocessing) : tagHead(preprocessing);
  const frame = createFrame(parts);
  const room = preprocessing.max_length - frame.specialTokens;
  const { longest_sentence: longest = null, line_break: lineBreak = null, context = 0 } = preprocessing;
  const bareSpaces = BARE_SPACES.map(tokenizer.idOf);

  /** A unit is tokenized alone and after a space. */
  function piecesOf(unit) {
    const ids = tokenizer.encode(` ${unit}`);
    return ids.slice(bareSpaces.includes(ids[0]) ? 1 : 0).slice(0, Math.max(1, Math.floor(room / 3)));
  }

  /** The model's inputs, and the `places` of the units' first tokens. A graph takes those that it has a name for. */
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

  /** The runs of units that are tagged apart. */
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
    const text = isRecord(input) ? valueOf(input, "text") : input;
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
    const spelt = spellings(text, units);
    const windows = sentencesOf(text, units).flatMap((run) => windowsOf(units, run));
    const rows = windows.map((window) => rowOf(units, spelt, window));
    return { rows, text, units, windows };
  }

  function answer({ text, units, windows }, outputs) {
    const characters = [...text];
    const found = windows.length ? head.mentions(windows, outputs) : [];
    const mentions = preprocessing.crosses_blank_lines ? found : withinParagraphs(text, units, found);
    const entities = mentions.map(({ first, stop, kind, score }) => {
      const [start, end] = [units[first].start, units[stop - 1].end];
      return { start, end, label: labels[kind], text: characters.slice(start, end).join(""), score };
    });
    return { text, entities };
  }

  return { fields: [{ name: "text" }], read: (inputs) => inputs, encode, condense: head.condense, answer };
}

const gapBefore = (text, units, at) => text.slice(units[at - 1].index + units[at - 1].text.length, units[at].index);

/** An entity that crosses a blank line becomes one on each side. */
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
