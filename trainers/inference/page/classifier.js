// The model in this folder: `const model = await load()`, then `await model.predict(inputs)`.

import { abstaining } from "./lib/abstention.js";
import { checkDescription, download, fetchJson } from "./lib/download.js";
import { entityTask } from "./lib/entities.js";
import { infer } from "./lib/infer.js";
import { openSession } from "./lib/session.js";
import { tabularTask } from "./lib/tabular.js";
import { textTask } from "./lib/text.js";
import { createTokenizer } from "./lib/tokenizer.js";

const TASKS = { ner: entityTask, tabular: tabularTask, text: textTask };

/**
 * Download the model, check it and start it.
 * `onProgress` is called with `{ loaded, total }`, in bytes.
 */
export async function load({ onProgress = () => {} } = {}) {
  const address = new URL("bundle.json", import.meta.url);
  const bundle = await fetchJson(address);
  const parts = await download(bundle.parts, address, onProgress);
  checkDescription(bundle, parts.description, address);
  const tokenizer = parts.tokenizer && createTokenizer(JSON.parse(new TextDecoder().decode(parts.tokenizer)));
  const task = TASKS[bundle.task](bundle, tokenizer);
  const session = await openSession(parts.runtime, parts.model);
  const said = new Set(); // a note is said once, however many inputs it fits

  return {
    task: bundle.task,
    variant: bundle.variant,
    labels: [...bundle.labels],
    fields: structuredClone(task.fields),
    /** A list of answers, one for each of a list of inputs. A lone string or object is one input. */
    async predict(inputs, options = {}) {
      const unknown = Object.keys(options).find((name) => name !== "decimal");
      if (unknown) throw new Error(`There is no option ${JSON.stringify(unknown)}, only "decimal".`);
      const encoded = task.read(Array.isArray(inputs) ? inputs : [inputs], options).map((each) => task.encode(each));
      for (const { note } of encoded) {
        if (note && !said.has(note)) console.warn(note);
        said.add(note);
      }
      const answers = await infer(task, encoded, session);
      return bundle.abstention ? answers.map((answer) => abstaining(answer, bundle.abstention)) : answers;
    },
  };
}
