// The model in this folder: `const model = await load()`, then `await model.predict(inputs)`.

import { checkDescription, download, fetchJson } from "./lib/download.js";
import { explain } from "./lib/explanation.js";
import { createRules } from "./lib/rules.js";
import { openSession } from "./lib/session.js";
import { createTask, predict } from "./lib/task.js";
import { createTokenizer } from "./lib/tokenizer.js";

/**
 * Download the model, check it and start it.
 * `onProgress` is called with `{ loaded, total }`, in bytes.
 */
export async function load({ onProgress = () => {} } = {}) {
  const address = new URL("bundle.json", import.meta.url);
  const bundle = await fetchJson(address);
  const parts = await download(bundle.parts, address, onProgress);
  checkDescription(bundle, parts.description, address);
  const parsed = (bytes) => JSON.parse(new TextDecoder().decode(bytes));
  const tokenizer = parts.tokenizer && createTokenizer(parsed(parts.tokenizer));
  const task = createTask(bundle, tokenizer, parts.rules && (await createRules(parsed(parts.rules))));
  const { featurizer } = task;
  const session = await openSession(parts.runtime, parts.model);
  const said = new Set(); // a note is said once, however many inputs it fits

  return {
    task: bundle.task,
    variant: bundle.variant,
    labels: [...bundle.labels],
    targets: structuredClone(bundle.preprocessing.targets),
    fields: structuredClone(featurizer.fields),
    /** Return an answer for each of a list of inputs. A lone string or object is one input. With `explain`, each has an explanation. */
    async predict(inputs, options = {}) {
      const unknown = Object.keys(options).find((name) => !["decimal", "explain"].includes(name));
      if (unknown) throw new Error(`There is no option ${JSON.stringify(unknown)}, only "decimal" and "explain".`);
      const read = featurizer.read(Array.isArray(inputs) ? inputs : [inputs], options);
      const encoded = read.map((each) => featurizer.encode(each));
      for (const { note } of encoded) {
        if (note && !said.has(note)) console.warn(note);
        said.add(note);
      }
      const answers = await predict(task, encoded, session);
      for (const [at, answer] of options.explain ? answers.entries() : []) {
        answer.explanation = await explain(bundle, featurizer, session, read[at], answer, tokenizer);
      }
      return answers;
    },
  };
}
