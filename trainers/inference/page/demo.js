// The demo page, of a web bundle or of a server.

import { answerView, findsEntities } from "./lib/answer-view.js";
import { breakable, byId, element } from "./lib/dom.js";
import { explanationView } from "./lib/explanation-view.js";
import { createForm } from "./lib/form.js";

const TITLES = {
  intents: "Find the intent and the slots",
  ner: "Find entities",
  relations: "Find entities and their relations",
  tabular: "Classify a row",
  text: "Classify a text",
};
const MOST_LABELS_UNFOLDED = 12;

function showErrors(messages) {
  byId("error").replaceChildren(...messages.map((message) => element("p", {}, [message])));
  byId("error").hidden = !messages.length;
}

function titleOf({ task, preprocessing: { columns } }) {
  return task === "tabular" && columns.label ? `Predict “${columns.label}” for a row` : (TITLES[task] ?? document.title);
}

function labelsView(target, costs) {
  const { kind, labels } = target;
  const choice = `${kind === "multi-label" ? "any" : "one"} of ${labels.length.toLocaleString("en")} labels`;
  const finds = findsEntities(target) ? "entities of these types" : kind === "relations" ? "these relations" : null;
  const summary = finds ? `It finds ${finds}` : `It answers with ${choice}`;
  const cost = (label) => (!finds && Object.hasOwn(costs, label) ? [` (a miss costs ${costs[label]}×)`] : []);
  const items = labels.map((label) => element("li", { dir: "auto" }, [...breakable(label), ...cost(label)]));
  const open = labels.length <= MOST_LABELS_UNFOLDED;
  return element("details", { open }, [element("summary", {}, [summary]), element("ul", {}, items)]);
}

function showSamples(samples, form) {
  const buttons = samples.map((sample) => {
    const text = Object.values(sample).filter(Boolean).join(", ");
    const button = element("button", { type: "button", dir: "auto", title: text }, [text]);
    button.addEventListener("click", () => {
      form.fill(sample);
      byId("form").requestSubmit();
    });
    return button;
  });
  if (buttons.length) byId("samples").append("Try:", ...buttons);
}

/** Show that the model is at work, and count the seconds, until `signal` aborts. */
function showWaiting(signal) {
  const [waiting, started] = [byId("waiting"), performance.now()];
  const count = () => (waiting.textContent = `Waiting for the model: ${Math.round((performance.now() - started) / 1000)} s`);
  const timer = setInterval(count, 1000);
  Object.assign(waiting, { textContent: "Waiting for the model", hidden: false });
  signal.addEventListener("abort", () => {
    clearInterval(timer);
    waiting.hidden = true;
  });
}

function showForm({ description, predict }) {
  const form = createForm(description);
  let request = new AbortController(); // ends with its answer, or when the input changes

  function outdate() {
    byId("result").className = "outdated";
    request.abort();
  }

  function show(elements, errors, place) {
    showErrors(errors);
    byId("answer").replaceChildren(...elements);
    byId("result").className = "";
    place.scrollIntoView({ block: "nearest" });
  }

  async function ask(input, notes, signal) {
    const found = await predict(input, { explain: false, signal });
    if (signal.aborted) return;
    const [title, ...rest] = answerView(found, description);
    const noted = [...(found.notices ?? []), ...notes].map((note) => element("p", { className: "note" }, [note]));
    show([title, ...noted, ...rest], [], byId("answer"));
    if (!byId("explain").checked) return;
    const explained = await predict(input, { explain: true, signal }); // in a second call, since it may take seconds
    if (!signal.aborted) show([...byId("answer").children, ...explanationView(explained, input)], [], byId("answer"));
  }

  async function answer() {
    outdate();
    const { errors, toFix, notes } = form.review();
    toFix?.focus();
    if (errors.length) return show([], errors, toFix?.closest(".field") ?? byId("error"));
    const own = (request = new AbortController());
    showWaiting(own.signal);
    try {
      await ask(form.input(), notes, own.signal);
    } catch (error) {
      const kept = byId("result").className ? [] : [...byId("answer").children]; // if only the explanation has failed
      if (!own.signal.aborted) show(kept, [error.message ?? String(error)], byId("error"));
    }
    own.abort();
  }

  byId("fields").append(...form.elements);
  showSamples(description.samples ?? [], form);
  byId("explain").parentElement.hidden = !description.explains;
  byId("form").addEventListener("input", outdate);
  byId("form").addEventListener("submit", (event) => {
    event.preventDefault();
    answer();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || event.repeat) return;
    event.preventDefault();
    answer();
  });
  byId("form").hidden = false;
}

try {
  const { open } = await import("./model.js"); // here, so that a missing script is shown too
  const model = await open({ status: byId("status"), progress: byId("progress") });
  document.title = document.querySelector("h1").textContent = titleOf(model.description);
  byId("status").textContent = model.whereItRuns;
  const { targets, costs = {} } = model.description.preprocessing;
  byId("labels").append(...targets.map((target) => labelsView(target, costs)));
  showForm(model);
} catch (error) {
  byId("status").textContent = "The model could not be loaded.";
  showErrors([error.message ?? String(error)]);
}
