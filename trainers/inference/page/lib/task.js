// A task: one featurizer, and the targets that a model predicts from its rows.
// Follows trainers/tasks/task.py, registry.py and prediction.py.
//
// A featurizer has `fields`, `read(inputs, options)`, `encode(input)` and, if an answer repeats its input, `echo(encoded)`.

import { tableFeaturizer } from "./table.js";
import { abstaining, createTargets, lookUp } from "./targets.js";
import { textFeaturizer } from "./text.js";
import { unitFeaturizer } from "./units.js";

const FEATURIZERS = { table: tableFeaturizer, text: textFeaturizer, units: unitFeaturizer };
const CHUNK = 1024; // inputs that are sorted by length together
const BATCH_TOKENS = 2048;

export function createTask(bundle, tokenizer, rules) {
  const { preprocessing, abstention } = bundle;
  const featurizer = lookUp(FEATURIZERS, preprocessing.featurizer)(bundle, tokenizer);
  const targets = createTargets({ ...preprocessing, rules });

  /** Return the little that an answer needs of a row's outputs. */
  function reduceOutputs(row, outputs) {
    const byTarget = [];
    for (const target of targets) byTarget.push(target.reduceOutputs(row, outputs, byTarget));
    return { familiarity: outputs.familiarity?.[0], byTarget };
  }

  /** Return an input's answer, from the reduced outputs of each of its rows. */
  function answer(encoded, reduced) {
    const whole = { ...featurizer.echo?.(encoded) };
    targets.forEach((target, at) => {
      Object.assign(whole, target.answer(encoded, reduced.map((each) => each.byTarget[at]), whole));
    });
    if (reduced[0]?.familiarity !== undefined) {
      whole.familiarity = reduced.reduce((sum, each) => sum + each.familiarity, 0) / reduced.length;
    }
    if (encoded.notices?.length) whole.notices = [...encoded.notices, ...(whole.notices ?? [])];
    return abstention ? abstaining(whole, targets, abstention) : whole;
  }

  return { featurizer, reduceOutputs, answer };
}

/** Run the encoded inputs through the model in batches, and return their answers in order. */
export async function predict(task, encoded, session) {
  const answers = [];
  for (let start = 0; start < encoded.length; start += CHUNK) {
    const chunk = encoded.slice(start, start + CHUNK);
    const outputs = new Map();
    for (const batch of batchesByLength(chunk.flatMap((each) => each.rows))) {
      const results = await session(batch);
      batch.forEach((row, place) => outputs.set(row, task.reduceOutputs(row, results[place])));
    }
    for (const each of chunk) answers.push(task.answer(each, each.rows.map((row) => outputs.get(row))));
  }
  return answers;
}

export function* batchesByLength(rows) {
  const length = (row) => row.input_ids?.length ?? 1;
  let batch = [];
  for (const row of rows.sort((a, b) => length(a) - length(b))) {
    if (batch.length && (batch.length + 1) * length(row) > BATCH_TOKENS) {
      yield batch;
      batch = [];
    }
    batch.push(row);
  }
  if (batch.length) yield batch;
}
