// Why a model gave an answer. Follows explainer.py and log_odds.py in trainers/inference/explanation/.

import { log, logit } from "./classes.js";
import { explainRow } from "./explanation-rows.js";
import { explainText } from "./explanation-texts.js";
import { batchesByLength } from "./task.js";

/** Return the explanation of an input's answer. `input` is what the featurizer has read. */
export function explain(bundle, featurizer, session, input, answer, tokenizer) {
  if (bundle.explanation.refusal) throw new Error(bundle.explanation.refusal);
  const method = bundle.explanation.samples ? explainRow : explainText;
  return method(bundle, featurizer, input, logOddsOf(answer, bundle.labels, session), tokenizer);
}

/** Asks the model about the labels of one answer. An answer without a label is explained by its likeliest one. */
function logOddsOf({ label, labels: chosen, scores }, allLabels, session) {
  const isOneClass = label !== undefined;
  const likeliest = allLabels.reduce((best, each) => (scores[each] > scores[best] ? each : best));
  const labels = isOneClass ? [label] : chosen.length ? chosen : [likeliest];
  const indices = labels.map((each) => allLabels.indexOf(each));

  /** Return each row's logits, on the scale on which the windows of a long text are averaged. */
  async function logits(rows) {
    const found = new Map();
    for (const batch of batchesByLength([...rows])) {
      const outputs = await session(batch);
      batch.forEach((row, at) => found.set(row, Array.from(outputs[at].probabilities, isOneClass ? log : logit)));
    }
    return rows.map((row) => found.get(row));
  }

  /** Return the log-odds of each explained label. The other classes are summed, since `1 - p` is 0 for a sure answer. */
  function of(all) {
    if (!isOneClass) return indices.map((index) => all[index]);
    const others = all.reduce((sum, each, index) => (index === indices[0] ? sum : sum + Math.exp(each)), 0);
    return [all[indices[0]] - Math.log(others)];
  }

  /** Return an entry for each part of the input and each explained label, with the largest in size first. */
  function explanation(parts) {
    const entries = parts.flatMap(([part, weights]) =>
      labels.map((each, at) => ({ ...part, ...(isOneClass ? {} : { label: each }), weight: rounded(weights[at]) })),
    );
    return entries.sort((a, b) => Math.abs(b.weight) - Math.abs(a.weight));
  }

  return { logits, of, explanation, rounded };
}

const rounded = (weight) => Math.round(weight * 1e4) / 1e4 + 0;
