// The Shapley values of a row's columns. Follows trainers/inference/explanation/rows.py, whose samples the bundle has.

const [HOUR, DAY, WEEK] = [3600, 24 * 3600, 7 * 24 * 3600]; // in seconds

export async function explainRow({ explanation, preprocessing: { columns } }, featurizer, cell, logOdds) {
  const { places, samples } = explanation;
  const [{ features: own }] = featurizer.encode(cell).rows;
  const changes = places.map(() => []);
  for (const sample of samples) {
    for (const turns of [sample.turns, sample.turns.map((turn) => places.length - 1 - turn)]) {
      const rows = [{ features: featuresOf(sample, places, columns) }];
      for (let turn = 0; turn < places.length; turn++) {
        const [{ start, stop }, features] = [places[turns.indexOf(turn)], rows[turn].features.slice()];
        features.set(own.subarray(start, stop), start);
        rows.push({ features });
      }
      const steps = (await logOdds.logits(rows)).map(logOdds.of);
      turns.forEach((turn, at) => changes[at].push(steps[turn + 1].map((after, label) => after - steps[turn][label])));
    }
  }
  const mean = (all) => all[0].map((_, label) => all.reduce((sum, each) => sum + each[label], 0) / all.length);
  const part = (column) => ({ column, value: valueOf(cell(column), columns.dates[column]) });
  return logOdds.explanation(places.map(({ column }, at) => [part(column), mean(changes[at])]));
}

/** Return the features of a background row. The terms of a text are scaled to a length of 1. */
function featuresOf({ numbers, slots }, places, { texts }) {
  const features = new Float32Array(places.at(-1).stop);
  features.set(numbers);
  for (const { column, start, stop } of places) {
    const own = slots.filter((slot) => start <= slot && slot < stop);
    for (const slot of own) features[slot] = texts.includes(column) ? 1 / Math.sqrt(own.length) : 1;
  }
  return features;
}

/** Return the cell as the model has read it: a number, a string, or null where it is missing. */
function valueOf(read, dateForm) {
  if (Array.isArray(read)) return isoDate(read, dateForm);
  return [Infinity, -Infinity].includes(read) ? null : read;
}

/** Return a date from its `DATE_PARTS`. Its zone is how far the local time of the week lies from that in UTC. */
function isoDate([days, , , weekday, hour], form) {
  const utc = Math.round(days * DAY);
  const ahead = Math.round((weekday - 3) * DAY + hour * HOUR) - utc; // 1970 began on a Thursday
  const offset = ahead - Math.round(ahead / WEEK) * WEEK;
  const written = (seconds) => new Date(1000 * seconds).toISOString().slice(0, 19).replace("T", " ");
  const zone = offset ? (offset < 0 ? "-" : "+") + written(Math.abs(offset)).slice(11, 16) : "";
  return form === "time" ? written(utc).slice(11) : (written(utc + offset) + zone).replace(/ 00:00:00$/, "");
}
