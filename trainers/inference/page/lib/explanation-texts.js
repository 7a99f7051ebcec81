// The weights of a text's pieces, by occlusion. Follows trainers/inference/explanation/texts.py.
// Offsets count UTF-16 units here, and code points in the result.

import { textsOf } from "./text.js";

const BUDGET = 100; // windows that are read with a piece deleted
const PARTS = 4; // of a piece that has too many words for the budget
const LONGEST_KNOWN = 8; // characters of a word that is looked up in the vocabulary
const FIELDS = ["text", "pair"];

// Scripts that put no space between words. There a run of characters stands for a word, until it is split.
const SCRIPTS = ["Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar"];
const UNSPACED = `\u30fc${SCRIPTS.map((script) => String.raw`\p{Script=${script}}`).join("")}`;
const CHARACTER = new RegExp(String.raw`[${UNSPACED}]\p{M}*`, "gu");
const RUN = new RegExp(`(?:${CHARACTER.source}){1,24}`, "gu");
const LETTER = String.raw`(?![${UNSPACED}])[\p{L}\p{N}]\p{M}*`;
const SIGN = String.raw`[^\p{White_Space}\p{L}\p{N}${UNSPACED}]`;
const WORD = new RegExp(`${RUN.source}|${LETTER}(?:['’]?${LETTER}|(?<=[0-9])[.,][0-9]){0,63}|${SIGN}{1,64}`, "gu");

const spansOf = (text, pattern) => Array.from(text.matchAll(pattern), (match) => [match.index, match.index + match[0].length]);
const isOne = (text, pattern) => text.match(pattern)?.[0] === text;
const textOf = ({ passage, start, end }) => passage.text.slice(start, end);
const pairwise = (items) => items.slice(1).map((second, at) => [items[at], second]);
const sum = (vectors) => vectors.reduce((total, each) => total.map((value, at) => value + each[at]));
const scaled = (vector, factor) => vector.map((value) => value * factor);

export async function explainText({ preprocessing }, featurizer, input, logOdds, tokenizer) {
  const texts = textsOf(input, preprocessing.columns);
  const windows = windowsOf(texts, featurizer.encode(input).rows.length);
  const weigh = await occlusion(windows, featurizer, logOdds);
  const pieces = await piecesOf([...new Set(windows.flat())], weigh, logOdds.rounded, tokenizer);

  function described(piece) {
    const { side, offset, text } = piece.passage;
    const start = offset + [...text.slice(0, piece.start)].length;
    const place = { text: textOf(piece), start, end: start + [...textOf(piece)].length };
    return texts.length === 1 ? place : { ...place, field: FIELDS[side] };
  }

  pieces.sort((a, b) => a.passage.side - b.passage.side || a.passage.offset - b.passage.offset || a.start - b.start);
  return logOdds.explanation(pieces.map((piece) => [described(piece), piece.weights]));
}

/** Cut the longer text into about `count` passages, and pair them with like passages of the other text. */
function windowsOf(texts, count) {
  const words = texts.map((text) => spansOf(text, WORD));
  const size = Math.max(1, Math.ceil(Math.max(...words.map((own) => own.length)) / count));
  const sides = texts.map((whole, side) => {
    const cuts = words[side].filter((_, at) => at && at % size === 0).map(([start]) => start);
    let offset = 0;
    return pairwise([0, ...cuts, whole.length]).map(([start, end]) => {
      const passage = { side, offset, text: whole.slice(start, end), windows: [] };
      offset += [...passage.text].length;
      return passage;
    });
  });
  const length = Math.max(...sides.map((side) => side.length));
  const windows = Array.from({ length }, (_, at) => sides.map((side) => side[Math.floor((at * side.length) / length)]));
  windows.forEach((window, at) => window.forEach((passage) => passage.windows.push(at)));
  return windows;
}

/** Return a function that gives pieces their `weights`. */
async function occlusion(windows, featurizer, logOdds) {
  /** Return each window's logits. One that is a little too long gets the mean of its rows. */
  async function read(all) {
    const encoded = all.map((texts) => featurizer.encode(texts.length === 1 ? texts[0] : texts));
    const logits = await logOdds.logits(encoded.flatMap(({ rows }) => rows));
    return encoded.map(({ rows }) => scaled(sum(logits.splice(0, rows.length)), 1 / rows.length));
  }

  /** Return the windows that have the piece, with it deleted. An emptied one is dropped, unless all would be. */
  function alteredWindows(piece) {
    const [{ passage }, rest] = [piece, without(piece)];
    if (!spansOf(rest, WORD).length && passage.windows.length < windows.length) return [];
    return passage.windows.map((at) => windows[at].map((each) => (each === passage ? rest : each.text)));
  }

  const logits = await read(windows.map((window) => window.map(({ text }) => text)));
  const total = sum(logits);
  const whole = logOdds.of(scaled(total, 1 / windows.length));

  return async (pieces) => {
    const altered = pieces.map(alteredWindows);
    const found = await read(altered.flat());
    pieces.forEach((piece, at) => {
      const [removed, added] = [piece.passage.windows.map((each) => logits[each]), found.splice(0, altered[at].length)];
      const mean = scaled(sum([total, scaled(sum(removed), -1), ...added]), 1 / (windows.length - removed.length + added.length));
      piece.weights = logOdds.of(mean).map((rest, label) => whole[label] - rest);
    });
    return pieces;
  };
}

/** Split the heaviest piece, again and again, and return those that are left. */
async function piecesOf(passages, weigh, rounded, tokenizer) {
  const size = ({ weights }) => rounded(Math.max(...weights.map(Math.abs)));
  let budget = BUDGET;
  const roomFor = ({ passage }) => Math.floor(budget / passage.windows.length);

  async function partsOf({ passage, start: offset }, spans, known = []) {
    const parts = spans
      .map(([start, end]) => ({ passage, start: offset + start, end: offset + end }))
      .map((part) => known.find(({ start, end }) => start === part.start && end === part.end) ?? part);
    budget -= (await weigh(parts.filter(({ weights }) => !weights))).length * passage.windows.length;
    return parts;
  }

  /** Return the piece's words, or groups of them. There are none if it is one word, or if the budget is used. */
  function split(piece) {
    const [room, text] = [roomFor(piece), textOf(piece)];
    const words = isOne(text, RUN) ? cutAround(text, knownWords(text, tokenizer)) : spansOf(text, WORD);
    if (room < 2 || words.length < 2) return [];
    const each = words.length <= room ? 1 : Math.ceil(words.length / Math.min(room, PARTS));
    const groups = words.flatMap((_, at) => (at % each ? [] : [words.slice(at, at + each)]));
    return partsOf(piece, groups.map((group) => [group[0][0], group.at(-1)[1]]));
  }

  /** Cut Chinese that the vocabulary lacks into pieces of two to four characters. Any other piece stays whole. */
  async function splitRun(run) {
    const characters = spansOf(textOf(run), CHARACTER);
    const isTooLong = Math.floor((characters.length * 4) / 3) + 2 > roomFor(run);
    if (characters.length < 4 || isTooLong || knownWords(textOf(run), tokenizer).length) return [run];
    const pairs = pairwise(characters).map(([first, second]) => [first[0], second[1]]);
    const weighed = await partsOf(run, [characters[0], ...pairs, characters.at(-1)]);
    const sizes = weighed.map(size);
    const [scores, taken] = [pairs.map((_, at) => sizes[at + 1] + (sizes[at] + sizes[at + 2]) / 2), []];
    for (const at of [...scores.keys()].sort((a, b) => scores[b] - scores[a])) {
      if (!taken.includes(at - 1) && !taken.includes(at + 1)) taken.push(at);
    }
    const cuts = pairwise(taken.sort((a, b) => a - b)).map(([left, right]) => (scores[left] <= scores[right] ? right : left + 2));
    return partsOf(run, pairwise([0, ...cuts.map((at) => characters[at][0]), run.end - run.start]), weighed);
  }

  const whole = (passage, words) => (words.length ? [{ passage, start: words[0][0], end: words.at(-1)[1] }] : []);
  const waiting = await weigh(passages.flatMap((passage) => whole(passage, spansOf(passage.text, WORD))));
  const done = [];
  while (waiting.length) {
    const heaviest = waiting.reduce((best, each, at) => (size(each) > size(waiting[best]) ? at : best), 0);
    const [piece] = waiting.splice(heaviest, 1);
    const parts = await split(piece);
    if (parts.length) waiting.push(...parts);
    else done.push(...(await splitRun(piece)));
  }
  return done;
}

/** Return the longest words of two characters or more that the vocabulary has, in code points, from left to right. */
function knownWords(text, tokenizer) {
  const [run, words] = [[...text], []];
  const isKnown = (start, end) => tokenizer.idOf(run.slice(start, end).join("")) !== undefined;
  for (let start = 0, end; start < run.length; start = end) {
    end = Math.min(start + LONGEST_KNOWN, run.length);
    while (end > start + 1 && !isKnown(start, end)) end--;
    if (end > start + 1) words.push([start, end]);
  }
  return words;
}

/** Cut a run of Chinese into these words and what lies between them. A lone character joins its neighbour. */
function cutAround(text, words) {
  const run = [...text];
  const edges = [run.length];
  for (const cut of words.flat().reverse()) {
    if (cut > 1 && edges[0] - cut > 1 && isOne(run[cut], CHARACTER)) edges.unshift(cut);
  }
  return pairwise([0, ...edges].map((edge) => run.slice(0, edge).join("").length));
}

/** Return the passage without the piece. A word's copies go too, or each would seem not to matter. */
function without(piece) {
  const [{ text }, deleted] = [piece.passage, textOf(piece)];
  if (isOne(deleted, RUN)) return text.replaceAll(deleted, "");
  const isCopy = (span) => text.slice(...span).toLowerCase() === deleted.toLowerCase();
  const spans = isOne(deleted, WORD) ? spansOf(text, WORD).filter(isCopy) : [[piece.start, piece.end]];
  const kept = pairwise([0, ...spans.flat(), text.length]).filter((_, at) => at % 2 === 0);
  return kept.map((span) => text.slice(...span).replace(/^ +|(?<! ) +$/g, "")).filter(Boolean).join(" ");
}
