// Relations between the entities that an earlier target has found.
// Follows trainers/tasks/targets/relations.py and trainers/models/heads/relations.py.

import { calibrated } from "./entities.js";

const VECTORS = 6;
const LOWEST_LOGIT = -6;
const NOT_SEARCHED = "The text was read in parts. No relation was looked for between entities that share none of them.";

export function relationsTarget(saved) {
  const { labels, entity_types: types, relation_threshold: threshold, relation_calibration: calibration } = saved;
  const signatures = new Set(saved.signatures.map((each) => JSON.stringify(each)));
  const mayJoin = (head, label, tail) => signatures.has(JSON.stringify([head, label, tail]));

  /** Keep the links that may be relations, each between two of the row's mentions. */
  function reduceOutputs({ places }, { relation_vectors: vectors, relation_weights: layer }, [{ mentions }]) {
    const logitsOf = pairScorer(vectors, layer, places, layer.length / labels.length - 1);
    const links = [];
    mentions.forEach((head, first) => {
      mentions.forEach((tail, second) => {
        const allowed = labels.filter((label) => first !== second && mayJoin(types[head.kind], label, types[tail.kind]));
        const logitOf = allowed.length && logitsOf(head, tail);
        const scored = allowed.map((label) => ({ first, second, label, logit: logitOf(labels.indexOf(label)) }));
        links.push(...scored.filter(({ logit }) => logit > LOWEST_LOGIT));
      });
    });
    return { mentions, links };
  }

  function answer({ units, windows }, reduced, { entities }) {
    const runs = entities.map(({ start, end, label }) => ({
      first: countWhile(units, (unit) => unit.end <= start),
      stop: countWhile(units, (unit) => unit.start < end),
      kind: types.indexOf(label),
    }));
    const found = new Map();
    windows.forEach((window, at) => {
      const entityOf = entitiesByMention(runs, window.start, reduced[at].mentions);
      for (const { first, second, label, logit } of reduced[at].links) {
        const [head, tail] = [entityOf.get(first), entityOf.get(second)];
        if (head === undefined || tail === undefined || !mayJoin(entities[head].label, label, entities[tail].label)) continue;
        const score = calibrated(1 / (1 + Math.exp(-logit)), calibration) * entities[head].score * entities[tail].score;
        const key = `${head} ${tail} ${label}`;
        if (score > (found.get(key)?.score ?? threshold)) found.set(key, { head, tail, label, score });
      }
    });
    const inOrder = (a, b) => a.head - b.head || a.tail - b.tail || labels.indexOf(a.label) - labels.indexOf(b.label);
    const holdsAll = (window) => runs.every(({ first, stop }) => window.start <= first && stop <= window.stop);
    const isWhole = runs.length < 2 || windows.some(holdsAll);
    return { relations: [...found.values()].sort(inOrder), ...(isWhole ? {} : { notices: [NOT_SEARCHED] }) };
  }

  /** Number the ends as they will stand without the unsure entities. No relation is surer than its ends. */
  function withoutUnsureItems(found, keeps) {
    const kept = found.entities.flatMap(({ score }, at) => (keeps(score) ? [at] : []));
    const renumbered = (each) => ({ ...each, head: kept.indexOf(each.head), tail: kept.indexOf(each.tail) });
    return { ...found, relations: found.relations.filter(({ score }) => keeps(score)).map(renumbered) };
  }

  return { reduceOutputs, answer, withoutUnsureItems, scoresOf: ({ relations }) => relations.map(({ score }) => score) };
}

/** Return a function from two mentions to a function that gives the logit of each relation. */
function pairScorer(vectors, layer, places, size) {
  function sum(index, first, stop, change = (value) => value) {
    const total = new Float64Array(size);
    for (const place of places.slice(first, stop)) {
      for (let at = 0; at < size; at++) total[at] += change(vectors[(place * VECTORS + index) * size + at]);
    }
    return total;
  }
  const mean = (index, { first, stop }) => sum(index, first, stop).map((value) => value / (stop - first));

  return (head, tail) => {
    const edges = [Math.min(head.stop, tail.stop) - 1, Math.max(head.first, tail.first)].sort((a, b) => a - b);
    const between = sum(head.first < tail.first ? 4 : 5, edges[0], edges[1] + 1, (value) => Math.max(value, 0));
    const [ofHead, headFactor, ofTail, tailFactor] = [mean(0, head), mean(1, head), mean(2, tail), mean(3, tail)];
    const hidden = between.map((value, at) => ofHead[at] + ofTail[at] + headFactor[at] * tailFactor[at] + Math.log1p(value));
    return (relation) => {
      const weights = layer.subarray(relation * (size + 1));
      return hidden.reduce((logit, value, at) => logit + Math.max(value, 0) * weights[at], weights[size]);
    };
  };
}

/** Match each entity to the row's mention that is most like it. A rule or another window may have changed it. */
function entitiesByMention(runs, offset, mentions) {
  const matches = runs.map((run, entity) => {
    const [first, stop] = [run.first - offset, run.stop - offset];
    let best = { entity, likeness: 0 };
    mentions.forEach((own, mention) => {
      const shared = Math.min(stop, own.stop) - Math.max(first, own.first);
      const likeness = shared / (Math.max(stop, own.stop) - Math.min(first, own.first)) + (own.kind === run.kind) / 1000;
      if (shared > 0 && likeness > best.likeness) best = { entity, mention, likeness };
    });
    return best;
  });
  const likeliestLast = matches.filter(({ likeness }) => likeness > 0).sort((a, b) => a.likeness - b.likeness);
  return new Map(likeliestLast.map(({ mention, entity }) => [mention, entity]));
}

/** Return how many of the first items pass the test. */
function countWhile(items, test) {
  const at = items.findIndex((item) => !test(item));
  return at < 0 ? items.length : at;
}
