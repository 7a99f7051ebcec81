// Text as part of a regular expression with the u flag.

export function escaped(text) {
  return Array.from(text, (character) => `\\u{${character.codePointAt(0).toString(16)}}`).join("");
}

/** JavaScript's own \s takes U+FEFF and leaves out U+0085. */
export const SPACE = String.raw`\p{White_Space}`;
