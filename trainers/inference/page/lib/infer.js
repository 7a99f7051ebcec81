// Encoded inputs to answers. Follows trainers/inference/predictor.py and trainers/tasks/task.py.

const CHUNK = 1024; // inputs that are sorted by length together
const BATCH_TOKENS = 2048;

export async function infer(task, encoded, session) {
  const answers = [];
  for (let start = 0; start < encoded.length; start += CHUNK) {
    const chunk = encoded.slice(start, start + CHUNK);
    const outputs = new Map();
    for (const batch of batchesByLength(chunk.flatMap((each) => each.rows))) {
      const results = await session(batch);
      batch.forEach((row, place) => outputs.set(row, task.condense(row, results[place])));
    }
    for (const each of chunk) answers.push(task.answer(each, each.rows.map((row) => outputs.get(row))));
  }
  return answers;
}

function* batchesByLength(rows) {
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
