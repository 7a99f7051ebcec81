// Rows of a table as features. Follows trainers/tasks/featurizers/table.py.

import { follows, spellingOf } from "./categories.js";
import { DATE_PARTS } from "./dates.js";
import { unknownCategory, unusableNumber } from "./notices.js";
import { rowReader } from "./rows.js";
import { bucketFeatures, categoryFeatures, termFeatures } from "./table-features.js";
import { shown } from "./values.js";

export function tableFeaturizer({ preprocessing }) {
  const { columns, medians, category_hashes, term_hashes } = preprocessing;
  const ranges = new Map(Object.entries(preprocessing.ranges));
  const { fields, cellReaders } = rowReader(preprocessing);
  const spelling = spellingOf(columns);

  function medianOf(name) {
    if (Object.hasOwn(medians, name)) return medians[name];
    throw new Error(`${name} is missing, and a converted model has no value to fill in. Give one.`);
  }

  function read(inputs, { decimal = "auto" }) {
    if (!["auto", "point", "comma"].includes(decimal)) {
      throw new Error(`decimal must be "auto", "point" or "comma", not ${shown(decimal)}.`);
    }
    return cellReaders(inputs, decimal);
  }

  function encode(cell) {
    const notices = [];
    const numbers = columns.numeric.map((name) => {
      const number = cell(name);
      const notice = number !== null && unusableNumber(name, number, ranges.get(name), columns.percentages?.includes(name));
      if (notice) notices.push(notice);
      return Number.isFinite(number) ? number : medianOf(name);
    });
    const dates = Object.keys(columns.dates).flatMap(
      (name) => cell(name) ?? DATE_PARTS.map((part) => medianOf(`${name}: ${part}`)),
    );
    const flags = columns.categorical.flatMap((name) => {
      const category = cell(name);
      if (!Object.hasOwn(category_hashes, name)) return bucketFeatures(spelling.key(category ?? ""));
      const features = categoryFeatures(name, category, category_hashes[name], spelling);
      if (!features.includes(1)) notices.push(unknownCategory(name, category));
      return features;
    });
    const weights = columns.texts.flatMap((name) => termFeatures(name, cell(name), term_hashes[name]));
    const rows = [{ features: Float32Array.from(numbers.concat(dates, flags, weights)) }];
    return follows(columns, "normalised values") ? { rows, notices } : { rows, note: notices[0] ?? null };
  }

  return { fields, read, encode };
}
