// The demo page's form: a control for each part of an input, and what there is to say of their values.

import { element } from "./dom.js";
import { rowReader } from "./rows.js";
import { strip } from "./values.js";

const readable = (number) => number.toLocaleString("en", { maximumSignificantDigits: 6, useGrouping: false });

export function createForm({ preprocessing }) {
  const { columns } = preprocessing;
  const table = preprocessing.featurizer === "table" ? rowReader(preprocessing) : null;
  const fields = table?.fields ?? [{ name: "text" }, ...(columns.pair === null ? [] : [{ name: "pair" }])];
  const controls = fields.map((field) => (table ? cellControl(field, columns) : element("textarea", { rows: 3, dir: "auto" })));
  const faults = fields.map((_, at) => element("small", { id: `fault-${at}`, className: "fault" }));
  const input = () => Object.fromEntries(fields.map(({ name }, at) => [name, controls[at].value]));
  const title = (name) => (table ? name : (columns[name] ?? name));
  const labelled = controls.map((control, at) => {
    control.setAttribute("aria-describedby", faults[at].id);
    const label = element("label", {}, [element("span", {}, [title(fields[at].name)]), control]);
    return element("div", { className: "field" }, [label, faults[at]]);
  });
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
    /** `errors` stop a prediction, and `toFix` is the control of the first. `notes` go with the answer. */
    review() {
      const cells = table?.inspect(input()) ?? [];
      controls.forEach((control, at) => {
        control.setAttribute("aria-invalid", Boolean(cells[at]?.error));
        faults[at].textContent = cells[at]?.error ?? "";
      });
      if (controls.every((control) => !strip(control.value))) {
        return { errors: [table ? "Fill in at least one field first." : "Type a text first."], notes: [] };
      }
      const errors = cells.map(({ error }) => error).filter(Boolean);
      const toFix = controls[cells.findIndex(({ error }) => error)];
      return { errors, toFix, notes: table ? notesOnMissing(cells, preprocessing) : [] };
    },
  };
}

function cellControl({ name, categories }, { booleans }) {
  const select = (options) => element("select", {}, [new Option("(missing)", ""), ...options]);
  if (booleans.includes(name)) return select([new Option("0 (no)", "0"), new Option("1 (yes)", "1")]);
  return categories ? select(optionsOf(categories)) : element("input", { placeholder: "missing" });
}

/** Return a list of suggestions for a control that takes other values too. */
function suggest(control, categories, number) {
  control.setAttribute("list", `suggestions-${number}`);
  return element("datalist", { id: `suggestions-${number}` }, optionsOf(categories));
}

function optionsOf(categories) {
  return categories.filter((category) => category !== null).map((category) => new Option(category, category));
}

function notesOnMissing(cells, { medians }) {
  const notes = [];
  const missing = cells.filter(({ value }) => [null, Infinity, -Infinity].includes(value)).map(({ name }) => name);
  const filled = missing.filter((name) => Object.hasOwn(medians, name));
  const others = missing.filter((name) => !filled.includes(name));
  // Rounded, since a stored median is moved a little, for the model to tell it from a real cell.
  const withMedian = (name) => `${name} (${readable(Math.abs(medians[name]) < 1e-8 ? 0 : Number(medians[name].toPrecision(5)))})`;
  if (filled.length) notes.push(`Filled in with the training median: ${filled.map(withMedian).join(", ")}.`);
  if (others.length) notes.push(`Read as missing: ${others.join(", ")}.`);
  return notes;
}
