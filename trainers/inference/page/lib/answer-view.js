// An answer, as the demo page shows it.

import { breakable, element } from "./dom.js";

const MOST_SCORES = 5;
const COLOURS = 8; // as many as demo.css has

const percent = (score) => `${(100 * score).toFixed(1)}%`;

/** Return the elements that show each part of an answer, the most important first. */
export function answerView(answer, targets) {
  const types = targets.filter(findsEntities).flatMap(({ labels }) => labels);
  return [
    ...(answer.scores ? [heading(answer)] : []),
    ...(answer.entities ? entitiesView(answer, types) : []),
    ...(answer.scores ? scoresTable(answer.scores, answer.labels) : []),
  ];
}

export const findsEntities = ({ kind }) => ["tags", "spans"].includes(kind);

function table(rows) {
  const row = (cells) => element("tr", {}, cells.map((cell) => element("td", { dir: "auto" }, [cell])));
  return element("table", {}, rows.map(row));
}

/** The chosen labels come first and are never folded away, though one with a low threshold may not rank high. */
function scoresTable(scores, chosen = []) {
  const others = Object.keys(scores).filter((label) => !chosen.includes(label));
  const rows = [...chosen, ...others.sort((a, b) => scores[b] - scores[a])].map((label) => [
    chosen.includes(label) ? element("strong", { className: "chosen" }, breakable(label)) : element("span", {}, breakable(label)),
    element("meter", { value: scores[label] }),
    percent(scores[label]),
  ]);
  const folded = rows.splice(Math.max(MOST_SCORES, chosen.length));
  if (!folded.length) return [table(rows)];
  return [table(rows), element("details", {}, [element("summary", {}, [`${folded.length} more`]), table(folded)])];
}

function heading({ label, labels, abstain }) {
  const named = label ?? (labels.length ? labels.join(", ") : element("em", {}, ["No label"]));
  const title = abstain ? element("em", {}, ["No answer: too unsure, or unlike the training data"]) : named;
  return element("h2", { dir: "auto" }, [title]);
}

function entitiesView({ text, entities }, labels) {
  const marked = element("p", { className: "marked", dir: "auto" });
  const characters = [...text]; // offsets count code points
  const outerFirst = (a, b) => a.start - b.start || b.end - a.end;
  let waiting = [...entities].sort(outerFirst);

  /** Put the text from `start` to `end` into `parent`, with a mark for each entity that begins there. */
  function fill(parent, start, end) {
    while (waiting.length && waiting[0].start < end) {
      const entity = waiting.shift();
      // One that reaches out of the mark around it goes on in a second mark.
      if (entity.end > end) waiting = [{ ...entity, start: end }, ...waiting].sort(outerFirst);
      const stop = Math.min(entity.end, end);
      const mark = element("mark", { className: `colour-${labels.indexOf(entity.label) % COLOURS}` });
      mark.dataset.label = entity.label;
      parent.append(characters.slice(start, entity.start).join(""), fill(mark, entity.start, stop));
      start = stop;
    }
    parent.append(characters.slice(start, end).join(""));
    return parent;
  }

  const rows = entities.map((entity) => [entity.text, entity.label, percent(entity.score)]);
  return [fill(marked, 0, characters.length), rows.length ? table(rows) : element("p", {}, ["No entities found."])];
}
