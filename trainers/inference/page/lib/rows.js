// A table's rows to their cells. Follows trainers/data/tabular.py and trainers/data/tables/feature_cells.py.

import { follows, spellingOf } from "./categories.js";
import { bare, bareSizes, decimalMark, readCategory, readNumber, readText, readTruth, single } from "./cells.js";
import { dateForm, readDate } from "./dates.js";
import { isRecord, keyOf, shown, strip } from "./values.js";

const SAMPLE_ROWS = 1000;
const CSV_CELL = /, *(?:"((?:[^"]|"")*)"?)?([^,]*)/g; // with the comma before it

export function rowReader({ columns, categories, category_hashes }) {
  const units = new Map(Object.entries(columns.units));
  const [spelling, isNormalised] = [spellingOf(columns), follows(columns, "normalised values")];
  const features = [...columns.numeric, ...Object.keys(columns.dates), ...columns.categorical, ...columns.texts];
  const names = columns.names.length ? columns.names.filter((name) => features.includes(name)) : features;

  /** Return for each input a function that reads one of its cells. A missing one is null. */
  function cellReaders(inputs, decimal) {
    const rows = inputs.map((input) => byName(typeof input === "string" ? parse(input) : input, names));
    const shared = isNormalised ? columnReaders(rows, decimal) : null;
    return rows.map((row) => {
      const readers = shared ?? columnReaders([row], decimal);
      return (name) => {
        try {
          return readers.get(name)(row.get(name));
        } catch (error) {
          throw new Error(`${shown(row.get(name))} in the column ${shown(name)} ${error.message}.`);
        }
      };
    });
  }

  /** All the rows together settle the decimal mark and the order of dates. */
  function columnReaders(rows, decimal) {
    const column = (name) => rows.map((row) => row.get(name));
    const written = columns.numeric.flatMap((name) => column(name).map((value) => bare(value, units.get(name))));
    const mark = decimal === "auto" ? decimalMark(written) : decimal;
    for (const name of columns.percentages ?? []) checkPercent(name, column(name));

    const number = (name) => (value) =>
      (columns.booleans.includes(name) ? readTruth(value) : null) ??
      readNumber(value, mark, units.get(name), columns.decimal_commas);
    const date = (name, trained) => {
      const form = isNormalised ? dateForm(column(name), trained) : trained;
      return (value) => readDate(value, form, { withZone: isNormalised });
    };
    return new Map([
      ...columns.numeric.map((name) => [name, unless(spelling.isNoNumber, number(name))]),
      ...Object.entries(columns.dates).map(([name, trained]) => [name, unless(spelling.isNoNumber, date(name, trained))]),
      ...columns.categorical.map((name) => [name, unless(spelling.isNoValue, readCategory)]),
      ...columns.texts.map((name) => [name, unless(spelling.isNoValue, readText)]),
    ]);
  }

  /** Return each field's value as it is read, or why it cannot be. */
  function inspect(input) {
    const [cell] = cellReaders([input], "auto");
    return names.map((name) => {
      try {
        return { name, value: cell(name) };
      } catch (error) {
        return { name, error: error.message };
      }
    });
  }

  /** Describe a field: with its `categories` if all can be read, and otherwise with those that can as `suggestions`. */
  function field(name) {
    if (!Object.hasOwn(categories, name)) return { name };
    const areAll = categories[name].length === category_hashes[name].length;
    return { name, [areAll ? "categories" : "suggestions"]: categories[name] };
  }

  return { fields: names.map(field), cellReaders, inspect };
}

function unless(isPlaceholder, read) {
  return (value) => (typeof single(value) === "string" && isPlaceholder(single(value)) ? null : read(value));
}

function checkPercent(name, values) {
  const sizes = bareSizes(values).slice(0, SAMPLE_ROWS);
  const telling = sizes.filter((size) => size !== 0 && size !== 1);
  if (telling.filter((size) => size < 1).length >= Math.max(2, telling.length / 2)) {
    throw new Error(`The training data has ${shown(name)} in %, and here 0.5 could be 0.5% or 50%. Write the values with their % sign.`);
  }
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
