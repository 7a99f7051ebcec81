// An ONNX model, ready to run. Follows trainers/inference/session.py.

import { env, InferenceSession, Tensor } from "../vendor/onnxruntime.js";

/** Return a function from rows to the outputs of each. A row's outputs are flat, and as long as the batch's longest. */
export async function openSession(runtime, model) {
  env.wasm.wasmBinary = runtime;
  env.wasm.numThreads = 1; // more would need special headers from the server
  const session = await InferenceSession.create(model, { logSeverityLevel: 3 });

  return async (rows) => {
    const feeds = session.inputNames.map((name) => [name, padAndStack(rows.map((row) => row[name]))]);
    const outputs = Object.entries(await session.run(Object.fromEntries(feeds)));
    return rows.map((_, index) => {
      const own = outputs.map(([name, { data }]) => {
        const size = data.length / rows.length;
        return [name, data.subarray(index * size, (index + 1) * size)];
      });
      return Object.fromEntries(own);
    });
  };
}

function padAndStack(rows) {
  const length = Math.max(1, ...rows.map((row) => row.length));
  const floats = rows[0] instanceof Float32Array;
  const data = new (floats ? Float32Array : BigInt64Array)(rows.length * length);
  rows.forEach((row, index) => data.set(floats ? row : row.map(BigInt), index * length));
  return new Tensor(data, [rows.length, length]);
}
