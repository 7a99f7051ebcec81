// Where a document is cut. Follows trainers/tasks/featurizers/segmentation.py.

import { SPACE } from "./patterns.js";

const BREAKS = String.raw`\n\r\x0b\x0c\x85\u2028\u2029`;
const ONE_BREAK = String.raw`\r\n|(?!\r\n)[${BREAKS}]`;
export const LINE_BREAKS = new RegExp(ONE_BREAK, "gu");
export const BLANK_LINE = new RegExp(String.raw`\u2029|(?:${ONE_BREAK})${SPACE}*?[${BREAKS}]`, "u");

const scripts = (...names) => names.map((name) => String.raw`\p{Script=${name}}`).join("");
const ITEM = new RegExp(String.raw`^${SPACE}*(?:[\-*•·–—▪◦●]${SPACE}|[0-9]{1,3}(?:[.\)]${SPACE}|、)|[a-z]\)${SPACE})`, "u");
const WIDE = new RegExp(String.raw`[${scripts("Han", "Hiragana", "Katakana", "Hangul")}\u3000-\u303f\uff01-\uff60]`, "gu");
const FIRST_WORD = new RegExp(`^${SPACE}*([!-~${scripts("Latin", "Cyrillic", "Greek")}]*)`, "u");
const UP_TO_LAST_VISIBLE = /^.*[^\p{White_Space}\x1c-\x1f]/su;
const [NARROWEST, WIDEST, NEARLY_FULL] = [20, 132, 0.85];

const TITLES = "Mr|Mrs|Ms|Dr|Prof|Rev|Fr|Sr|Jr|St|Mt|Ft|Gen|Col|Capt|Lt|Sgt|Sen|Rep|Gov|Pres|Hon|Mme|Mlle|Hr|Sra";
const ABBREVIATIONS = "Inc|Ltd|Co|Corp|Bros|Dept|Univ|Ave|Rd|Blvd|No|vs|etc|approx|Jan|Feb|Aug|Sept|Oct|Nov|Dec";
const NOT_AN_END = String.raw`(?<!(?<![\p{L}\p{N}'’])(?:\p{L}|${TITLES}|${ABBREVIATIONS}) ?)`;
const CLOSING = String.raw`["'”’\)\]」』）》]*`;
const SENTENCE_END = new RegExp(
  String.raw`[。！？]+${CLOSING}|(?:${NOT_AN_END}\.|[!?…।؟])${CLOSING}(?=${SPACE}+[^${SPACE}.!?…])`,
  "gu",
);

const length = (text) => [...text].length;
const endsOf = (text, pattern) => Array.from(text.matchAll(pattern), (match) => match.index + match[0].length);

/** Return where to cut a text, as JavaScript indexes it. `longest` counts code points. */
export function cuts(text, longest) {
  const ends = [...blockEnds(text), text.length];
  return ends.flatMap((end, at) => {
    const start = ends[at - 1] ?? 0;
    const block = text.slice(start, end);
    return [...(length(block) > longest ? endsOf(block, SENTENCE_END).map((cut) => start + cut) : []), end];
  });
}

function* blockEnds(text) {
  const ends = endsOf(text, LINE_BREAKS);
  const lines = [0, ...ends].map((start, at) => UP_TO_LAST_VISIBLE.exec(text.slice(start, ends[at]))?.[0] ?? "");
  for (let first = 0, last = 0; last < lines.length; last++) {
    if (lines[last] && last < ends.length && text[ends[last] - 1] !== "\u2029") continue;
    const goesOn = wrapped(lines.slice(first, last + 1));
    yield* ends.slice(first, last + 1).filter((_, at) => !goesOn[at]);
    first = last + 1;
  }
}

/** Return for each of a paragraph's lines but the last whether it ends only because the next word did not fit. */
function wrapped(lines) {
  const widths = lines.map((line) => length(line) + (line.match(WIDE)?.length ?? 0));
  const widest = widths.reduce((most, width, at) => (lines[at].includes("://") ? most : Math.max(most, width)), 0);
  const hasTwoFull = widths.filter((width) => width >= NEARLY_FULL * widest).length > 1;
  return lines.slice(1).map((following, at) => {
    const word = FIRST_WORD.exec(following)[1];
    const isFull = widths[at] + 1 + length(word) >= NEARLY_FULL * widest;
    const doubt = /^\p{Ll}/u.test(word) ? 1 : /^\p{Lu}/u.test(word) && !hasTwoFull ? 3 : 2;
    const isItem = !following || /[:：]$/.test(lines[at]) || ITEM.test(following);
    return isFull && !isItem && doubt * NARROWEST <= widest && widest <= WIDEST;
  });
}
