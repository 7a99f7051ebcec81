// The demo's model, behind the server that sent the page. It takes the place of the web bundle's file of this name.

import { get, post } from "./requests.js";

export async function open({ status }) {
  const description = await get("demo.json", status);
  return {
    description,
    whereItRuns: `This ${description.variant} model runs on the server, which logs no input.`,
    predict: async (input, { explain, signal }) => (await post("predict", { inputs: [input], explain }, signal)).answers[0],
  };
}
