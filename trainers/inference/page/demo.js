// The demo page, of a web bundle or of a server.

import { answerView, findsEntities } from "./lib/answer-view.js";
import { breakable, byId, element } from "./lib/dom.js";
import { createForm } from "./lib/form.js";

const TITLES = {
  intents: "Find the intent and the slots",
  ner: "Find entities",
  tabular: "Classify a row",
  text: "Classify a text",
};
const MOST_LABELS_UNFOLDED = 12;

function showErrors(messages) {
  byId("error").replaceChildren(...messages.map((message) => element("p", {}, [message])));
  byId("error").hidden = !messages.length;
}

function labelsView(target) {
  const { kind, labels } = target;
  const choice = `${kind === "multi-label" ? "any" : "one"} of ${labels.length.toLocaleString("en")} labels`;
  const summary = findsEntities(target) ? "It finds entities of these types" : `It answers with ${choice}`;
  const items = labels.map((label) => element("li", { dir: "auto" }, breakable(label)));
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

function showForm({ description, predict }) {
  const form = createForm(description);
  let changes = 0; // of the input, so that a late answer is not taken for the present one's

  function outdate() {
    byId("result").className = "outdated";
    return ++changes;
  }

  async function answer() {
    const asked = outdate();
    let { errors, notes } = form.review();
    let shown = [];
    try {
      if (!errors.length) {
        const found = await predict(form.input());
        const [title, ...rest] = answerView(found, description.preprocessing.targets);
        notes = [...(found.notices ?? []), ...notes];
        shown = [title, ...notes.map((note) => element("p", { className: "note" }, [note])), ...rest];
      }
    } catch (error) {
      errors = [error.message ?? String(error)];
    }
    if (asked !== changes) return;
    showErrors(errors);
    byId("answer").replaceChildren(...shown);
    byId("result").className = "";
    byId(errors.length ? "error" : "answer").scrollIntoView({ block: "nearest" });
  }

  byId("fields").append(...form.elements);
  showSamples(description.samples ?? [], form);
  byId("form").addEventListener("input", outdate);
  byId("form").addEventListener("submit", (event) => {
    event.preventDefault();
    answer();
  });
  byId("form").hidden = false;
}

try {
  const { open } = await import("./model.js"); // here, so that a missing script is shown too
  const model = await open({ status: byId("status"), progress: byId("progress") });
  document.title = document.querySelector("h1").textContent = TITLES[model.description.task] ?? document.title;
  byId("status").textContent = model.whereItRuns;
  byId("labels").append(...model.description.preprocessing.targets.map(labelsView));
  showForm(model);
} catch (error) {
  byId("status").textContent = "The model could not be loaded.";
  showErrors([error.message ?? String(error)]);
}
