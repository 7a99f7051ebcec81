// Rows of a table to their labels. Follows trainers/data/tabular.py and trainers/tasks/tabular.py.

import { bare, decimalMark, matchCategory, readCategory, readNumber, readText } from "./cells.js";
import { classHead } from "./classification.js";
import { DATE_PARTS, readDate } from "./dates.js";
import { hashedFeatures, termFeatures } from "./table-features.js";
import { isRecord, keyOf, shown, strip } from "./values.js";

const CSV_CELL = /, *(?:"((?:[^"]|"")*)"?)?([^,]*)/g; // with the comma before it
const UNSEEN = "A category that the model lacks was read as none of its own.";

export function tabularTask({ labels, preprocessing }) {
  const { columns, medians, categories, terms } = preprocessing;
  const units = new Map(Object.entries(columns.units));
  const readers = new Map([
    ...columns.numeric.map((name) => [name, readNumber]),
    ...Object.entries(columns.dates).map(([name, form]) => [name, (value) => readDate(value, form)]),
    ...columns.categorical.map((name) => [name, readCategory]),
    ...columns.texts.map((name) => [name, readText]),
  ]);
  const names = columns.names.length ? columns.names.filter((name) => readers.has(name)) : [...readers.keys()];

  function medianOf(name) {
    if (Object.hasOwn(medians, name)) return medians[name];
    throw new Error(`${name} is missing, and a converted model has no value to fill in. Give one.`);
  }

  /** A function that reads one of the input's cells, by its column's kind. A missing one is null. */
  function cellReader(input, decimal) {
    const values = byName(typeof input === "string" ? parse(input) : input, names);
    const written = columns.numeric.map((name) => bare(values.get(name), units.get(name)));
    const mark = decimal === "auto" ? decimalMark(written) : decimal;

    return (name) => {
      try {
        return readers.get(name)(values.get(name), mark, units.get(name), columns.decimal_commas);
      } catch (error) {
        throw new Error(`${shown(values.get(name))} in the column ${shown(name)} ${error.message}.`);
      }
    };
  }

  /** Each field's value as it is read, or why it cannot be. */
  function inspect(input) {
    const cell = cellReader(input, "auto");
    return names.map((name) => {
      try {
        return { name, value: cell(name) };
      } catch (error) {
        return { name, error: error.message };
      }
    });
  }

  function encode(input, { decimal = "auto" }) {
    if (!["auto", "point", "comma"].includes(decimal)) {
      throw new Error(`decimal must be "auto", "point" or "comma", not ${shown(decimal)}.`);
    }
    const cell = cellReader(input, decimal);
    const numbers = columns.numeric.map((name) => cell(name) ?? medianOf(name));
    const dates = Object.keys(columns.dates).flatMap(
      (name) => cell(name) ?? DATE_PARTS.map((part) => medianOf(`${name}: ${part}`)),
    );
    let note = null;
    const flags = columns.categorical.flatMap((name) => {
      const read = cell(name);
      if (!Object.hasOwn(categories, name)) return hashedFeatures(read);
      const found = columns.legacy_reading ? read : matchCategory(read, categories[name]);
      if (!categories[name].includes(found)) note = UNSEEN;
      return categories[name].map((category) => Number(category === found));
    });
    const weights = columns.texts.flatMap((name) => termFeatures(cell(name), terms[name]));
    return { rows: [{ features: Float32Array.from(numbers.concat(dates, flags, weights)) }], note };
  }

  return {
    fields: names.map((name) => (Object.hasOwn(categories, name) ? { name, categories: categories[name] } : { name })),
    inspect,
    encode,
    ...classHead(labels, preprocessing),
  };
}

function parse(text) {
  if (!/^[[{]/.test(strip(text))) {
    const cells = `,${text.replace(/^[ \r\n]+|[ \r\n]+$/g, "")}`.matchAll(CSV_CELL);
    return Array.from(cells, ([, quoted = "", rest]) => quoted.replaceAll('""', '"') + rest);
  }
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`${shown(text)} is neither a JSON object nor comma-separated values (${error.message}).`);
  }
}

function byName(row, names) {
  const listed = (some) => some.map(shown).join(", ");
  if (Array.isArray(row) && row.length === names.length) return new Map(names.map((name, at) => [name, row[at]]));
  if (!isRecord(row)) {
    throw new Error(`${shown(row)} is not the ${names.length} values of ${listed(names)}, in order or by name.`);
  }
  const keys = names.map((name) => keyOf(row, name));
  // One key that loosely matches two columns stands only for the one that it spells.
  const missing = names.filter(
    (name, at) => keys[at] === undefined || (keys[at] !== name && keys.indexOf(keys[at]) !== keys.lastIndexOf(keys[at])),
  );
  if (missing.length) {
    throw new Error(`The input lacks the column(s) ${listed(missing)}. Give each, with null for a missing value.`);
  }
  return new Map(names.map((name, at) => [name, row[keys[at]]]));
}
