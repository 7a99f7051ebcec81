// Tells of the cells that a table's model cannot use, in the words of trainers/tasks/featurizers/table_notices.py.

const LONGEST = 60;
const ESCAPES = { "\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r", " ": " " };

export function infiniteNumber(column, number) {
  return `The column ${quoted(column)} has '${number < 0 ? "-" : ""}inf', which is read as missing.`;
}

export function belowOnePercent(column, number) {
  return `The column ${quoted(column)} has '${number}', which is read as less than 1%.`;
}

export function unknownCategory(column, category) {
  if (category === null) return `The column ${quoted(column)} has no value, and in training it always had one.`;
  return `The column ${quoted(column)} has ${quoted(category)}, a category that the model lacks.`;
}

/** Quote the start of a value as Python's `repr` does, which shows the invisible characters. */
function quoted(value) {
  const characters = [...value];
  const text = characters.slice(0, LONGEST).join("").replace(/[\\\p{C}\p{Z}]/gu, escaped);
  const whole = text.includes("'") && !text.includes('"') ? `"${text}"` : `'${text.replaceAll("'", "\\'")}'`;
  return characters.length > LONGEST ? `${whole}...` : whole;
}

function escaped(character) {
  const code = character.codePointAt(0);
  const [letter, digits] = code < 0x100 ? ["x", 2] : code < 0x10000 ? ["u", 4] : ["U", 8];
  return ESCAPES[character] ?? `\\${letter}${code.toString(16).padStart(digits, "0")}`;
}
