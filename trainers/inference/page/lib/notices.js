// Tells of the cells that a table's model cannot use, in the words of trainers/tasks/featurizers/table_notices.py.

const LONGEST = 60;
const ESCAPES = { "\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r", " ": " " };

/** Return what is wrong with a number, or null. `range` is the column's in training, if the model has it. */
export function unusableNumber(column, number, range, inPercent) {
  const [has, size] = [`The column ${quoted(column)} has`, Math.abs(number)];
  if (size === Infinity) return `${has} '${number < 0 ? "-" : ""}inf', which is read as missing.`;
  if (inPercent && size >= 1e-6 && size < 1) return `${has} ${quoted(digits(number))}, which is read as less than 1%.`;
  if (!range || !isFar(number, ...range)) return null;
  return `${has} ${quoted(digits(number))}, far outside its range in training, ${range.map(digits).join(" to ")}.`;
}

export function unknownCategory(column, category) {
  if (category === null) return `The column ${quoted(column)} has no value, and in training it always had one.`;
  return `The column ${quoted(column)} has ${quoted(category)}, a category that the model lacks.`;
}

function isFar(number, low, high) {
  const margin = (high - low) / 4;
  return number < low - margin || number > high + margin || (number > 0 && number < low / 10);
}

function digits(number) {
  return (number + 0).toLocaleString("en", { maximumSignificantDigits: 21, useGrouping: false });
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
