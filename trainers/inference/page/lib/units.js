// The units that get a tag. Follows trainers/tasks/units.py.

// Scripts that put no space between words.
const UNSPACED = ["Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar"];
const SPACED = `(?![${UNSPACED.map((script) => String.raw`\p{Script=${script}}`).join("")}])`;
const CHARACTER = String.raw`[^\p{White_Space}\p{Cc}\p{Cf}\p{Cs}]\p{M}*`;
const LETTERS = String.raw`${SPACED}[\p{L}\p{N}](?:${SPACED}[\p{L}\p{N}\p{M}])*`;
// A soft hyphen or a joiner inside a word does not end it.
const WORD = String.raw`${LETTERS}(?:[\xad\u200c\u200d]+${LETTERS})*`;
const PATTERNS = { words: new RegExp(`${WORD}|${CHARACTER}`, "gu"), characters: new RegExp(CHARACTER, "gu") };

/** Each unit's text and place. `start` and `end` count code points, and `index` UTF-16 units as JavaScript does. */
export function cutUnits(text, rule) {
  let [index, end] = [0, 0];
  return Array.from(text.matchAll(PATTERNS[rule]), (match) => {
    const start = end + [...text.slice(index, match.index)].length;
    [index, end] = [match.index + match[0].length, start + [...match[0]].length];
    return { text: match[0], index: match.index, start, end };
  });
}
