// An answer, as the demo page shows it.

import { breakable, element } from "./dom.js";
import { confidenceOf, createTargets } from "./targets.js";

const MOST_SCORES = 5;
const MOST_DECIMALS = 6;
const COLOURS = 8; // as many as demo.css has

const percent = (score, decimals = 1) => `${(100 * score).toFixed(decimals)}%`;

/** Return a score and its limit in percent, with enough decimals to tell them apart, and the limit from 100%. */
function compared(score, limit) {
  const hides = (decimals) => [score, 1].some((each) => each !== limit && percent(each, decimals) === percent(limit, decimals));
  let decimals = 1;
  while (hides(decimals) && decimals < MOST_DECIMALS) decimals++;
  return [percent(score, decimals), percent(limit, decimals)];
}

/** Return the elements that show each part of an answer, the most important first. */
export function answerView(answer, description) {
  const { targets, thresholds } = description.preprocessing;
  const types = targets.filter(findsEntities).flatMap(({ labels }) => labels);
  const reasons = answer.abstain ? whyDeclined(answer, description) : whyNotHighest(answer, description.preprocessing);
  return [
    ...(answer.scores ? [heading(answer)] : []),
    ...reasons.map((reason) => element("p", { className: "reason" }, [reason])),
    ...(answer.entities ? entitiesView(answer, types) : []),
    ...(answer.scores ? scoresTable(answer, thresholds) : entitiesLeftOut(answer, description)),
  ];
}

function whyDeclined(answer, { preprocessing, abstention: { threshold, min_familiarity: leastFamiliarity } }) {
  if (threshold === null) return ["This model declines every answer, since no score was enough for its target precision."];
  const [confidence, reasons] = [confidenceOf(answer, createTargets(preprocessing)), []];
  if (confidence < threshold) {
    const [has, needs] = compared(confidence, threshold);
    const what = confidence === answer.score ? `The score of “${answer.label}”` : "The chance that the whole answer is right";
    reasons.push(`Too unsure. ${what} is ${has}, and it needs ${needs}.`);
  }
  if (answer.familiarity < leastFamiliarity) {
    const [has, needs] = compared(answer.familiarity, leastFamiliarity);
    reasons.push(`Unlike the training data. The input's familiarity is ${has}, and it needs ${needs}. A typical input has 50%.`);
  }
  return reasons;
}

function entitiesLeftOut({ relations }, { abstention }) {
  if (!abstention) return [];
  const items = relations ? "Entities and relations" : "Entities";
  const which = abstention.threshold === null ? `All ${items.toLowerCase()}` : `${items} that score below ${compared(0, abstention.threshold)[1]}`;
  return [element("p", { className: "reason" }, [`${which} are left out, for the model's target precision.`])];
}

function whyNotHighest({ label, score, scores }, { costs = {} }) {
  if (label === undefined) return [];
  const highest = Object.keys(scores).reduce((best, each) => (scores[each] > scores[best] ? each : best));
  if (scores[highest] <= score) return [];
  const cost = (name) => (Object.hasOwn(costs, name) ? costs[name] : 1);
  const times = (cost(label) / cost(highest)).toLocaleString("en", { maximumSignificantDigits: 3 });
  return [`“${highest}” scores higher, but missing “${label}” costs ${times} times as much.`];
}

export const findsEntities = ({ kind }) => ["tags", "spans"].includes(kind);

function table(rows) {
  const row = (cells) => element("tr", {}, cells.map((cell) => element("td", { dir: "auto" }, [cell])));
  return element("table", {}, rows.map(row));
}

/** The chosen labels come first and are never folded away, though a low threshold or a cost may choose a low score. */
function scoresTable({ label: only, labels: chosen = [only], scores, abstain }, thresholds) {
  const others = Object.keys(scores).filter((label) => !chosen.includes(label));
  const rows = [...chosen, ...others.sort((a, b) => scores[b] - scores[a])].map((label) => {
    const isTicked = chosen.includes(label) && !abstain;
    const name = element(isTicked ? "strong" : "span", { className: isTicked ? "chosen" : "" }, breakable(label));
    const bar = element("div", { className: "score" }, [element("meter", { value: scores[label], ariaHidden: true })]);
    if (!thresholds) return [name, bar, percent(scores[label])];
    bar.style.setProperty("--threshold", percent(thresholds[label]));
    const [has, needs] = compared(scores[label], thresholds[label]);
    return [name, bar, element("span", {}, [has, element("small", {}, [` needs ${needs}`])])];
  });
  const folded = rows.splice(Math.max(MOST_SCORES, chosen.length));
  if (!folded.length) return [table(rows)];
  return [table(rows), element("details", {}, [element("summary", {}, [`${folded.length} more`]), table(folded)])];
}

function heading({ label, labels, abstain }) {
  const named = label ?? (labels.length ? labels.join(", ") : element("em", {}, ["No label"]));
  const title = abstain ? element("em", {}, ["No answer"]) : named;
  return element("h2", { dir: "auto" }, [title]);
}

function entitiesView({ text, entities, relations }, labels) {
  const colour = ({ label }) => `colour-${labels.indexOf(label) % COLOURS}`;
  const marks = entities.map(() => []); // of each entity
  const marked = element("p", { className: "marked", dir: "auto" });
  const characters = [...text]; // offsets count code points
  const outerFirst = (a, b) => a.start - b.start || b.end - a.end;
  let waiting = entities.map((entity, index) => ({ ...entity, index })).sort(outerFirst);

  /** Put the text from `start` to `end` into `parent`, with a mark for each entity that begins there. */
  function fill(parent, start, end) {
    while (waiting.length && waiting[0].start < end) {
      const entity = waiting.shift();
      // One that reaches out of the mark around it goes on in a second mark.
      if (entity.end > end) waiting = [{ ...entity, start: end }, ...waiting].sort(outerFirst);
      const stop = Math.min(entity.end, end);
      const mark = element("mark", { className: colour(entity) });
      marks[entity.index].push(mark);
      mark.dataset.label = entity.label;
      parent.append(characters.slice(start, entity.start).join(""), fill(mark, entity.start, stop));
      start = stop;
    }
    parent.append(characters.slice(start, end).join(""));
    return parent;
  }

  const rows = entities.map((entity) => [entity.text, element("span", {}, breakable(entity.label)), percent(entity.score)]);
  fill(marked, 0, characters.length);
  if (!rows.length) return [marked, element("p", {}, ["No entities found."])];
  if (!relations) return [marked, table(rows)];
  const related = relationsView(relations, entities, marks, colour);
  return [marked, element("h2", {}, ["Relations"]), related, element("h2", {}, ["Entities"]), table(rows)];
}

/** Pointing at a relation, or focusing it, outlines its two ends in the text, where the same words may stand twice. */
function relationsView(relations, entities, marks, colour) {
  if (!relations.length) return element("p", {}, ["No relations found."]);
  const end = (index) => element("bdi", { className: `end ${colour(entities[index])}` }, [entities[index].text]);
  const items = relations.map(({ head, tail, label, score }) => {
    const arrow = element("span", { className: "arrow" }, [element("bdi", {}, breakable(label))]);
    const item = element("li", { tabIndex: 0 }, [end(head), arrow, end(tail), element("span", {}, [percent(score)])]);
    const outline = (isOn) => [...marks[head], ...marks[tail]].forEach((mark) => mark.classList.toggle("pointed", isOn));
    for (const type of ["pointerenter", "focus"]) item.addEventListener(type, () => outline(true));
    for (const type of ["pointerleave", "blur"]) item.addEventListener(type, () => outline(false));
    return item;
  });
  return element("ul", { className: "relations" }, items);
}
