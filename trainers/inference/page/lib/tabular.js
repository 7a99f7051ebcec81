// Rows of a table to their labels. Follows trainers/tasks/tabular.py.

import { classHead } from "./classification.js";
import { DATE_PARTS } from "./dates.js";
import { rowReader } from "./rows.js";
import { bucketFeatures, categoryFeatures, termFeatures } from "./table-features.js";
import { shown } from "./values.js";

const UNSEEN = "A category that the model lacks was read as none of its own.";

export function tabularTask({ labels, preprocessing }) {
  const { columns, medians, category_hashes, term_hashes } = preprocessing;
  const { fields, cellReader } = rowReader(preprocessing);

  function medianOf(name) {
    if (Object.hasOwn(medians, name)) return medians[name];
    throw new Error(`${name} is missing, and a converted model has no value to fill in. Give one.`);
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
      if (!Object.hasOwn(category_hashes, name)) return bucketFeatures(read);
      const features = categoryFeatures(name, read, category_hashes[name], { exact: columns.legacy_reading });
      if (!features.includes(1)) note = UNSEEN;
      return features;
    });
    const weights = columns.texts.flatMap((name) => termFeatures(name, cell(name), term_hashes[name]));
    return { rows: [{ features: Float32Array.from(numbers.concat(dates, flags, weights)) }], note };
  }

  return { fields, encode, ...classHead(labels, preprocessing) };
}
