// The demo's model, behind the server that sent the page. It takes the place of the web bundle's file of this name.

import { element } from "./lib/dom.js";

const headers = { "Content-Type": "application/json" };

async function ask(route, options) {
  try {
    return await fetch(route, { headers, ...options });
  } catch {
    throw new Error("The server does not answer. Check that it is still running.");
  }
}

async function contentOf(response) {
  const content = await response.json().catch(() => ({ detail: `The server answered ${response.status}.` }));
  if (!response.ok) throw new Error(content.detail);
  return content;
}

function askForToken(status) {
  const input = element("input", { type: "password", required: true, pattern: "[!-~]+" });
  const form = element("form", {}, [element("label", {}, ["Token", input]), element("button", {}, ["Open"])]);
  status.textContent = headers.Authorization ? "That is not the server's token." : "This server needs its token.";
  status.after(form);
  return new Promise((resolve) => {
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      form.remove();
      resolve(input.value);
    });
  });
}

export async function open({ status }) {
  let response;
  while ((response = await ask("demo.json")).status === 401) {
    headers.Authorization = `Bearer ${await askForToken(status)}`;
  }
  const description = await contentOf(response);
  return {
    description,
    whereItRuns: `This ${description.variant} model runs on the server, which logs no input.`,
    async predict(input) {
      const body = JSON.stringify({ inputs: [input] });
      return (await contentOf(await ask("predict", { method: "POST", body }))).answers[0];
    },
  };
}
