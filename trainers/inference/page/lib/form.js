// The demo page's form: a control for each part of an input, and what there is to say of their values.

import { element } from "./dom.js";
import { rowReader } from "./rows.js";
import { strip } from "./values.js";

const readable = (number) => number.toLocaleString("en", { maximumSignificantDigits: 6, useGrouping: false });

export function createForm(description) {
  const table = description.preprocessing.featurizer === "table" ? rowReader(description.preprocessing) : null;
  const { pair } = description.preprocessing.columns;
  const fields = table?.fields ?? [{ name: "text" }, ...(pair === null ? [] : [{ name: "pair" }])];
  const controls = fields.map((field) => (table ? cellControl(field) : element("textarea", { rows: 3, dir: "auto" })));
  const input = () => Object.fromEntries(fields.map(({ name }, at) => [name, controls[at].value]));
  const title = (name) => (table ? name : (description.preprocessing.columns[name] ?? name));
  const labelled = controls.map((each, at) => element("label", {}, [element("span", {}, [title(fields[at].name)]), each]));
  const lists = fields.flatMap(({ suggestions }, at) => (suggestions ? [suggest(controls[at], suggestions, at)] : []));

  return {
    elements: [...labelled, ...lists],
    input,
    fill(sample) {
      fields.forEach(({ name }, at) => {
        const value = sample[name] ?? "";
        const { options } = controls[at];
        if (options && ![...options].some((option) => option.value === value)) options.add(new Option(value, value));
        controls[at].value = value;
      });
    },
    /** `errors` stop a prediction, and `notes` go with its answer. */
    review() {
      const cells = table?.inspect(input()) ?? [];
      controls.forEach((control, at) => control.setAttribute("aria-invalid", Boolean(cells[at]?.error)));
      if (controls.every((control) => !strip(control.value))) {
        return { errors: [table ? "Fill in at least one field first." : "Type a text first."], notes: [] };
      }
      const errors = cells.map(({ error }) => error).filter(Boolean);
      return { errors, notes: table ? notesOn(cells, description.preprocessing) : [] };
    },
  };
}

function cellControl({ categories }) {
  if (!categories) return element("input", { placeholder: "missing" });
  return element("select", {}, [new Option("(missing)", ""), ...optionsOf(categories)]);
}

/** Return a list of suggestions for a control that takes other values too. */
function suggest(control, categories, number) {
  control.setAttribute("list", `suggestions-${number}`);
  return element("datalist", { id: `suggestions-${number}` }, optionsOf(categories));
}

function optionsOf(categories) {
  return categories.filter((category) => category !== null).map((category) => new Option(category, category));
}

function notesOn(cells, { medians, ranges = {} }) {
  const far = cells.filter(({ name, value }) => Number.isFinite(value) && Object.hasOwn(ranges, name) && isFar(value, ...ranges[name]));
  const notes = far.map(({ name, value }) => {
    const [low, high] = ranges[name].map(readable);
    return `${name}: ${readable(value)} lies far outside the usual range in training, ${low} to ${high}. Check its unit.`;
  });
  const missing = cells.filter(({ value }) => [null, Infinity, -Infinity].includes(value)).map(({ name }) => name);
  const filled = missing.filter((name) => Object.hasOwn(medians, name));
  const others = missing.filter((name) => !filled.includes(name));
  // Rounded, since a stored median is moved a little, for the model to tell it from a real cell.
  const withMedian = (name) => `${name} (${readable(Math.abs(medians[name]) < 1e-8 ? 0 : Number(medians[name].toPrecision(5)))})`;
  if (filled.length) notes.push(`Filled in with the training median: ${filled.map(withMedian).join(", ")}.`);
  if (others.length) notes.push(`Read as missing: ${others.join(", ")}.`);
  return notes;
}

/** Return whether a value is outside the range by a quarter of it, or by a factor of ten as after a wrong unit. */
function isFar(value, low, high) {
  const margin = (high - low) / 4;
  return value < low - margin || value > high + margin || (low > 0 && value < low / 10);
}
