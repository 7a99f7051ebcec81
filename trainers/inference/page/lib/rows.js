// A table's row to its cells. Follows trainers/data/tabular.py.

import { bare, decimalMark, readCategory, readNumber, readText } from "./cells.js";
import { readDate } from "./dates.js";
import { isRecord, keyOf, shown, strip } from "./values.js";

const CSV_CELL = /, *(?:"((?:[^"]|"")*)"?)?([^,]*)/g; // with the comma before it

export function rowReader({ columns, categories, category_hashes }) {
  const units = new Map(Object.entries(columns.units));
  const readers = new Map([
    ...columns.numeric.map((name) => [name, readNumber]),
    ...Object.entries(columns.dates).map(([name, form]) => [name, (value) => readDate(value, form)]),
    ...columns.categorical.map((name) => [name, readCategory]),
    ...columns.texts.map((name) => [name, readText]),
  ]);
  const names = columns.names.length ? columns.names.filter((name) => readers.has(name)) : [...readers.keys()];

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

  /** With its `categories` if all can be read, and otherwise with `suggestions`, those that can. */
  function field(name) {
    if (!Object.hasOwn(categories, name)) return { name };
    const areAll = categories[name].length === category_hashes[name].length;
    return { name, [areAll ? "categories" : "suggestions"]: categories[name] };
  }

  return { fields: names.map(field), cellReader, inspect };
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
