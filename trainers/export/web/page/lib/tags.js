// Entities from a tagger's outputs. Follows trainers/tasks/ner.py and trainers/models/bio.py.
// Tag 0 is O, and entity type `t` has B at `2t + 1` and I at `2t + 2`.

import { chooseSeams } from "./windows.js";

/** The first unit, the end, the type and the score of each entity. `places` are those of each window's units. */
export function findTagged(windows, places, outputs) {
  const paths = outputs.map(({ tags, marginals }, at) =>
    places[at].map((place) => {
      const tag = Number(tags[place]);
      const chance = marginals[place * (marginals.length / tags.length) + tag];
      return { kind: Math.floor((tag - 1) / 2), inside: tag % 2 === 0, chance };
    }),
  );
  const parts = chooseSeams(windows, paths.map((path) => path.map((step) => step.kind)));
  const joined = paths.flatMap((path, at) => path.slice(parts[at].start, parts[at].stop));

  const entities = [];
  joined.forEach(({ kind, inside, chance }, unit) => {
    if (kind < 0) return;
    if (!inside || joined[unit - 1]?.kind !== kind) entities.push({ first: unit, kind, score: chance });
    const entity = entities.at(-1);
    entity.stop = unit + 1;
    entity.score = Math.min(entity.score, chance); // an entity is no likelier than the least likely of its tags
  });
  return entities;
}
