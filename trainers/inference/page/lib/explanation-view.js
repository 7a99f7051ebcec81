// An explanation, as the demo page shows it: shaded words for a text, and bars for a row.

import { breakable, element } from "./dom.js";

const MOST_UNFOLDED = 8;

const signed = (weight) => `${weight < 0 ? "−" : "+"}${Math.abs(weight).toFixed(2)}`;
const sideOf = (weight) => (weight < 0 ? "against" : "for");

/** Return the elements that explain each label of an answer. `input` has the `text`, and perhaps the `pair`. */
export function explanationView({ explanation = [], label, labels }, input) {
  const largest = Math.abs(explanation[0]?.weight) || 1;
  return [...new Set(labels?.length ? labels : explanation.map((entry) => entry.label ?? label))].flatMap((name) => {
    const entries = explanation.filter((entry) => (entry.label ?? label) === name);
    if (!entries.length) return [];
    const isRow = "column" in entries[0];
    const title = labels?.length === 0 ? "The likeliest label, " : "Why ";
    return element("section", { className: "explanation" }, [
      element("h3", {}, [title, element("bdi", {}, breakable(name))]),
      legend(isRow ? "Beside a typical row, a column" : "A word"),
      ...(isRow ? [] : shadedTexts(entries, input, largest)),
      ...bars(entries, largest, isRow ? MOST_UNFOLDED : 0),
    ]);
  });
}

function legend(subject) {
  const [speaksFor, against] = ["for", "against"].map((side) => element("span", { className: side }, [side]));
  return element("p", { className: "legend" }, [`${subject} speaks `, speaksFor, " or ", against, " the label. Weights are in log-odds."]);
}

/** Return an element whose `--size` is the weight's share of the largest. */
function sized(weight, largest, children = []) {
  const made = element("span", { className: sideOf(weight), title: signed(weight) }, children);
  made.style.setProperty("--size", Math.abs(weight) / largest);
  return made;
}

function shadedTexts(entries, input, largest) {
  return ["text", "pair"].filter((field) => input[field]).map((field) => {
    const characters = [...input[field]]; // offsets count code points
    const own = entries.filter((entry) => (entry.field ?? "text") === field).sort((a, b) => a.start - b.start);
    const nodes = own.flatMap(({ text, start, weight }, at) => [
      characters.slice(own[at - 1]?.end ?? 0, start).join(""),
      sized(weight, largest, [text]),
    ]);
    return element("p", { className: "shaded", dir: "auto" }, nodes);
  });
}

function bars(entries, largest, unfolded) {
  const rows = entries.map(({ column, value, text, weight }) => {
    const name = text ?? element("span", {}, [element("b", {}, breakable(column)), " ", element("bdi", {}, [String(value ?? "(missing)")])]);
    const bar = element("span", { className: "bar" }, [sized(weight, largest)]);
    return element("li", {}, [element("span", { className: "name", dir: "auto" }, [name]), bar, element("data", { value: weight }, [signed(weight)])]);
  });
  const folded = rows.splice(unfolded);
  const summary = element("summary", {}, [unfolded ? `${folded.length} more` : "The weights"]);
  return [
    ...(rows.length ? [element("ol", {}, rows)] : []),
    ...(folded.length ? [element("details", {}, [summary, element("ol", {}, folded)])] : []),
  ];
}
