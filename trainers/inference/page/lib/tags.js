// Entities by a tag for each unit. Follows trainers/tasks/targets/tags.py and trainers/models/heads/bio.py.
// Tag 0 is O, and entity type `t` has B at `2t + 1` and I at `2t + 2`.

import { entitiesTarget } from "./entities.js";
import { chooseSeams } from "./windows.js";

export function tagsTarget(saved) {
  // A converted model has tags of its own, and `as_bio` and `closing` say what each means.
  const { tags: names, as_bio: asBio, closing = [] } = saved;

  function reduceOutputs({ places }, { tags, marginals }) {
    const path = places.map((place, unit) => {
      const own = Number(tags[place]);
      const tag = asBio ? asBio[own] : own;
      const inside = tag % 2 === 0 && !closing[Number(tags[places[unit - 1]])];
      const chances = marginals.slice(place * names.length, (place + 1) * names.length);
      return { kind: Math.floor((tag - 1) / 2), inside, chance: chances[own] / chances.reduce((sum, each) => sum + each) };
    });
    return { path, mentions: mentionsOn(path) };
  }

  return entitiesTarget(saved, reduceOutputs, mentions);
}

function mentions(windows, reduced) {
  const parts = chooseSeams(windows, reduced.map(({ path }) => path.map((step) => step.kind)));
  return mentionsOn(reduced.flatMap(({ path }, at) => path.slice(parts[at].start, parts[at].stop)));
}

/** Return the first unit, the end, the type and the score of each entity. */
function mentionsOn(path) {
  const found = [];
  path.forEach(({ kind, inside, chance }, unit) => {
    if (kind < 0) return;
    if (!inside || path[unit - 1]?.kind !== kind) found.push({ first: unit, kind, score: chance });
    const mention = found.at(-1);
    mention.stop = unit + 1;
    mention.score = Math.min(mention.score, chance); // an entity is no likelier than the least likely of its tags
  });
  return found;
}
