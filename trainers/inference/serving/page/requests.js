// Requests from a page to the server that sent it, with the server's token if it has one.

import { element } from "./lib/dom.js";

const headers = { "Content-Type": "application/json" };

export const hasToken = () => "Authorization" in headers;

/** Return a route's JSON. If it needs the token, ask the visitor for it below the element `status`. */
export async function get(route, status) {
  for (;;) {
    status.textContent = "Waiting for the server.";
    const response = await ask(route);
    if (response.status !== 401) return contentOf(response);
    headers.Authorization = `Bearer ${await askForToken(status)}`;
  }
}

export async function post(route, content, signal) {
  return contentOf(await ask(route, { method: "POST", body: JSON.stringify(content), signal }));
}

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
  status.textContent = hasToken() ? "That is not the server's token." : "This server needs its token.";
  status.after(form);
  return new Promise((resolve) => {
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      form.remove();
      resolve(input.value);
    });
  });
}
