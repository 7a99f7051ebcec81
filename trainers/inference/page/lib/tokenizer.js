// Text to token ids, as the tokenizers library gives them. trainers/export/web/tokenizer.py says which kinds.
// @huggingface/tokenizers 0.2.0 gives other ids for a final sigma, rare Chinese characters and XLM-R's normalizer.

import { normalizer } from "./normalizers.js";
import { escaped, SPACE } from "./patterns.js";
import { preTokenizer } from "./pre-tokenizers.js";
import { subwordModel } from "./subwords.js";

const ONE_SPACE = new RegExp(SPACE, "u");

export function createTokenizer(saved) {
  const normalizers = saved.normalizers.map((step) => normalizer(step, saved.characters));
  const preTokenizers = saved.pre_tokenizers.map((step) => preTokenizer(step, saved.characters));
  const model = subwordModel(saved.model);

  const normalize = (text) => normalizers.reduce((each, step) => step(each), text);
  const words = (text) => preTokenizers.reduce((each, step) => each.flatMap(step).filter(Boolean), [text]);
  const added = (normalized) => saved.added_tokens.filter((token) => token.normalized === normalized);

  const encodeNormal = aroundAdded(
    added(true).map((token) => ({ ...token, content: normalize(token.content) })),
    (text) => words(text).flatMap(model.encode),
  );
  const encodeRaw = aroundAdded(added(false), (text) => encodeNormal(normalize(text)));
  // A lone surrogate, as a cut emoji leaves, is no character.
  return { encode: (text) => encodeRaw(text.replace(/\p{Cs}/gu, "\ufffd")), idOf: model.idOf };
}

/** Give added tokens their own ids, and the text between them to `encode`. A special token is read as text. */
function aroundAdded(tokens, encode) {
  const byContent = new Map(tokens.filter((token) => token.content).map((token) => [token.content, token]));
  const longestFirst = [...byContent.keys()].sort((a, b) => b.length - a.length);
  const pattern = new RegExp(longestFirst.map(escaped).join("|") || "(?!)", "gu");
  const isSpace = (character = "") => ONE_SPACE.test(character);

  return (text) => {
    const ids = [];
    let done = 0;
    for (const match of text.matchAll(pattern)) {
      const token = byContent.get(match[0]);
      if (token.special) continue;
      let [start, stop] = [match.index, match.index + match[0].length];
      while (token.lstrip && isSpace(text[start - 1])) start--;
      while (token.rstrip && isSpace(text[stop])) stop++;
      if (done < start) ids.push(encode(text.slice(done, start)));
      ids.push(token.id);
      done = stop;
    }
    if (done < text.length) ids.push(encode(text.slice(done)));
    return ids.flat();
  };
}
