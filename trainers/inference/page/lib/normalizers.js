// The steps that rewrite a text before it is cut into words.

import { charactersMap } from "./characters-map.js";
import { escaped, SPACE } from "./patterns.js";

// What BERT sets apart as Chinese, with its gap after U+2B81F.
const CHINESE_BASIC = String.raw`\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff`;
const CHINESE_RARE = String.raw`\u{20000}-\u{2a6df}\u{2a700}-\u{2b81f}\u{2b920}-\u{2ceaf}\u{2f800}-\u{2fa1f}`;
const CHINESE = new RegExp(`[${CHINESE_BASIC}${CHINESE_RARE}]`, "gu");

const replacing = (pattern, content) => {
  const compiled = new RegExp(pattern, "gu");
  return (text) => text.replace(compiled, () => content);
};
const unicodeForm = ({ type }) => (text) => text.normalize(type);
// Each character is lowered alone, so a word's last sigma does not take the final form.
const lowercase = (text) => text.replaceAll("Σ", "σ").toLowerCase();

const NORMALIZERS = {
  BertNormalizer: bert,
  Precompiled: (step) => charactersMap(step.precompiled_charsmap),
  Lowercase: () => lowercase,
  StripAccents: (_, characters) => replacing(`[${escaped(characters.mark)}]`, ""),
  Strip: strip,
  Replace: replace,
  NFC: unicodeForm,
  NFD: unicodeForm,
  NFKC: unicodeForm,
  NFKD: unicodeForm,
};

export function normalizer(step, characters) {
  return NORMALIZERS[step.type](step, characters);
}

function bert(options, characters) {
  const dropControls = replacing(String.raw`[\p{Co}${escaped(characters.control)}]`, "");
  const dropAccents = replacing(`[${escaped(characters.accent)}]`, "");
  const plainSpaces = replacing(SPACE, " ");
  return (text) => {
    if (options.clean_text) text = plainSpaces(dropControls(text));
    if (options.handle_chinese_chars) text = text.replace(CHINESE, " $& ");
    if (options.strip_accents ?? options.lowercase) text = dropAccents(text.normalize("NFD"));
    return options.lowercase ? lowercase(text) : text;
  };
}

function strip(options) {
  const ends = [options.strip_left && `^${SPACE}+`, options.strip_right && `${SPACE}+$`];
  return replacing(ends.filter(Boolean).join("|"), "");
}

function replace({ pattern, content }) {
  return replacing(pattern.Regex?.replaceAll("\\s", SPACE) ?? escaped(pattern.String), content);
}
