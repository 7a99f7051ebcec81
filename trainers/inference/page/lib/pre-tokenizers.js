// The steps that cut a text into words.

import { escaped, SPACE } from "./patterns.js";

const BYTE_LEVEL_WORD = [
  "'(?:[stmd]|re|ve|ll)",
  String.raw` ?(?:\p{L}+|\p{N}+|[^${SPACE}\p{L}\p{N}]+)`,
  `${SPACE}+(?![^${SPACE}])`,
  `${SPACE}+`,
].join("|");

const PRE_TOKENIZERS = {
  BertPreTokenizer: (_, { punctuation }) => matching(`[${escaped(punctuation)}]|[^${SPACE}${escaped(punctuation)}]+`),
  WhitespaceSplit: () => matching(`[^${SPACE}]+`),
  ByteLevel: byteLevel,
  Metaspace: metaspace,
};

export function preTokenizer(step, characters) {
  return PRE_TOKENIZERS[step.type](step, characters);
}

function matching(pattern) {
  const compiled = new RegExp(pattern, "gu");
  return (text) => text.match(compiled) ?? [];
}

function byteLevel(options) {
  // A visible Latin-1 character stands for its own byte, and the other bytes take the characters from U+0100 on.
  const isVisible = (byte) => (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte !== 0xad);
  let spare = 0x100;
  const letters = Array.from({ length: 256 }, (_, byte) => String.fromCharCode(isVisible(byte) ? byte : spare++));
  const encoder = new TextEncoder();
  const cut = options.use_regex ? matching(BYTE_LEVEL_WORD) : (text) => [text];
  return (text) =>
    cut(options.add_prefix_space && !text.startsWith(" ") ? ` ${text}` : text).map((word) =>
      Array.from(encoder.encode(word), (byte) => letters[byte]).join(""),
    );
}

function metaspace({ replacement, prepend_scheme: prepend, split }) {
  const beforeEach = new RegExp(`(?=${escaped(replacement)})`, "u");
  return (text) => {
    text = text.split(" ").join(replacement);
    if (prepend === "always" && !text.startsWith(replacement)) text = replacement + text;
    return split ? text.split(beforeEach) : [text];
  };
}
