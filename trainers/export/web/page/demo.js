// The demo page. Text and labels only ever become text nodes, never markup.

const TITLES = { ner: "Find entities", tabular: "Classify a row", text: "Classify a text" };
const MOST_SCORES = 5;
const COLOURS = 8; // as many as demo.css has

const byId = (id) => document.getElementById(id);
const percent = (score) => `${(100 * score).toFixed(1)}%`;
const megabytes = (bytes) => (bytes / 1e6).toFixed(1);

function element(tag, properties, children = []) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of children) made.append(child);
  return made;
}

function showProgress({ loaded, total }) {
  Object.assign(byId("progress"), { max: total, value: loaded });
  byId("status").textContent = `Loading: ${megabytes(loaded)} of ${megabytes(total)} MB`;
}

function showError(error) {
  Object.assign(byId("error"), { textContent: error.message ?? String(error), hidden: false });
}

function control(task, { categories }) {
  if (task !== "tabular") return element("textarea", { rows: 3, dir: "auto" });
  if (!categories) return element("input", { placeholder: "missing" });
  const options = categories.filter((category) => category !== null).map((category) => new Option(category, category));
  return element("select", {}, [...options, new Option("(missing)", "")]);
}

function table(rows) {
  const row = (cells) => element("tr", {}, cells.map((cell) => element("td", { dir: "auto" }, [cell])));
  return element("table", {}, rows.map(row));
}

/** The chosen labels come first and are never folded away, though one with a low threshold may not rank high. */
function scoresTable(scores, chosen = []) {
  const others = Object.keys(scores).filter((label) => !chosen.includes(label));
  const rows = [...chosen, ...others.sort((a, b) => scores[b] - scores[a])].map((label) => [
    chosen.includes(label) ? element("strong", { className: "chosen" }, [label]) : label,
    element("meter", { value: scores[label] }),
    percent(scores[label]),
  ]);
  const folded = rows.splice(Math.max(MOST_SCORES, chosen.length));
  if (!folded.length) return [table(rows)];
  return [table(rows), element("details", {}, [element("summary", {}, [`${folded.length} more`]), table(folded)])];
}

function scoresView({ label, labels, scores, abstain }) {
  const named = label ?? (labels.length ? labels.join(", ") : element("em", {}, ["No label"]));
  const title = abstain ? element("em", {}, ["No answer: too unsure, or unlike the training data"]) : named;
  return [element("h2", { dir: "auto" }, [title]), ...scoresTable(scores, labels)];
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

function showForm(model) {
  const controls = model.fields.map((field) => control(model.task, field));
  const labelled = (each, at) => element("label", {}, [element("span", {}, [model.fields[at].name]), each]);
  byId("fields").append(...controls.map(labelled));
  byId("form").addEventListener("submit", async (event) => {
    event.preventDefault();
    byId("error").hidden = true;
    byId("answer").replaceChildren();
    try {
      const input = Object.fromEntries(model.fields.map(({ name }, at) => [name, controls[at].value]));
      const [answer] = await model.predict(input);
      byId("answer").append(...(answer.entities ? entitiesView(answer, model.labels) : scoresView(answer)));
    } catch (error) {
      showError(error);
    }
  });
  document.title = document.querySelector("h1").textContent = TITLES[model.task];
  byId("status").textContent = `This ${model.variant} model runs in your browser. Nothing is sent.`;
  byId("form").hidden = false;
}

try {
  const { load } = await import("./classifier.js"); // here, so that a missing script is shown too
  showForm(await load({ onProgress: showProgress }));
} catch (error) {
  byId("status").textContent = "The model could not be loaded.";
  showError(error);
}
byId("progress").hidden = true;
