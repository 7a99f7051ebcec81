// What people and programs write where there is no value. Follows trainers/data/values.py.

import { strip } from "./values.js";

export const INVISIBLE = /[\xad\u200b\u200e\u200f\u2060\ufeff]/g;

// Every model's files have these.
const MISSING = new Set(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"]);
const SPREADSHEET_ERRORS = ["#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"];
const MISSING_NUMBER = new Set([
  ...MISSING,
  ...SPREADSHEET_ERRORS,
  ...["none", "nil", "missing", "n.a.", "-", "--", "–", "—", ".", "\\n", "-nan", "缺失"],
]);

// The rule "normalised values" adds these.
const NO_VALUE = new Set([
  ...MISSING,
  ...SPREADSHEET_ERRORS,
  ...["??", "???", "n.a.", "n.a", "#n/a n/a", "#spill!", "#calc!", "#na", "-nan", "\\n", "<null>", "(null)", "[null]", "<none>"],
  ...["(blank)", "(empty)", "(空白)", "1.#ind", "-1.#ind", "1.#qnan", "-1.#qnan"],
]);
const NO_NUMBER = new Set([
  ...NO_VALUE,
  ...MISSING_NUMBER,
  ...["nat", "unknown", "undefined", "not available", "not applicable", "no data", "n/d"],
  ...["tbd", "blank", "---", "..", "...", "/", "*", "未知", "无", "暂无", "空"],
]);

const word = (text) => strip(text.normalize("NFKC").replace(INVISIBLE, "")).toLowerCase();

export const isMissing = (text) => MISSING.has(strip(text).toLowerCase());
export const isMissingNumber = (text) => MISSING_NUMBER.has(strip(text).toLowerCase());
export const isNoValue = (text) => NO_VALUE.has(word(text));
export const isNoNumber = (text) => NO_NUMBER.has(word(text));
