// What callers give: names matched loosely, and white space as Python sees it. Follows trainers/data/cells.py.

const SPACE = String.raw`\p{White_Space}\x1c-\x1f`;
const CONTENT = new RegExp(`[^${SPACE}](?:.*[^${SPACE}])?`, "su");
const SPACES = new RegExp(`[${SPACE}]+`, "gu");
const SEPARATORS = new RegExp(String.raw`[${SPACE}_\-\ufeff]`, "gu");

export function strip(text) {
  return text.match(CONTENT)?.[0] ?? "";
}

export function singleSpaced(text) {
  return strip(text).replace(SPACES, " ");
}

export function isRecord(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Return a name without its letter case, spaces, hyphens and underscores. */
export function fold(name) {
  return name.normalize("NFKC").replace(SEPARATORS, "").toLowerCase().toUpperCase();
}

/** Return the record's key for a name, spelt exactly or else loosely. */
export function keyOf(record, name) {
  return Object.hasOwn(record, name) ? name : Object.keys(record).find((key) => fold(key) === fold(name));
}

/** Return the value under the first of `names` that the record has. */
export function valueOf(record, ...names) {
  const key = names.map((name) => (name === null ? undefined : keyOf(record, name))).find((key) => key !== undefined);
  return key === undefined ? undefined : record[key];
}

/** Return a value as a message quotes it: on one line, and short. */
export function shown(value) {
  const text = typeof value === "bigint" ? String(value) : String(JSON.stringify(value));
  return text.length > 60 ? `${text.slice(0, 60)}...` : text;
}
