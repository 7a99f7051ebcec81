// The demo's model, from the bundle around the page. The server sends its own file of this name.

import { load } from "./classifier.js";
import { fetchJson } from "./lib/download.js";

const STALLED_AFTER = 5000; // milliseconds without a byte

export async function open({ status, progress }) {
  let stalled;

  function onProgress({ loaded, total }) {
    clearTimeout(stalled);
    progress.hidden = false;
    if (loaded >= total) {
      progress.removeAttribute("value");
      status.textContent = "Starting the model.";
      return;
    }
    const part = `${Math.floor((100 * loaded) / total)}% of ${(total / 1e6).toFixed(1)} MB`;
    Object.assign(progress, { max: total, value: loaded, className: "" });
    status.textContent = `Loading: ${part}`;
    stalled = setTimeout(() => {
      progress.className = "stalled";
      status.textContent = `The download has stalled at ${part}. Check the connection, or reload the page.`;
    }, STALLED_AFTER);
  }

  try {
    const model = await load({ onProgress });
    const bundle = await fetchJson(new URL("bundle.json", import.meta.url));
    return {
      description: { ...bundle, explains: !bundle.explanation.refusal },
      whereItRuns: `This ${model.variant} model runs in your browser. Nothing is sent.`,
      async predict(input, { explain }) {
        await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve))); // the model blocks any later paint
        return (await model.predict([input], { explain }))[0];
      },
    };
  } finally {
    clearTimeout(stalled);
    progress.hidden = true;
  }
}
