// The routes, from the server's OpenAPI description, and a call that fits its model.

import { byId, element } from "./lib/dom.js";

const quoted = (word) => `'${word.replaceAll("'", `'\\''`)}'`;

const info = await fetch("info");
const { task, fields } = info.ok ? await info.json() : { fields: ["text"] };
const input = Object.fromEntries(fields.map((name) => [name, task === "tabular" ? null : "Your text"]));
byId("example").textContent = [
  `curl ${quoted(new URL("predict", location).href)}`,
  ...(info.status === 401 ? ['-H "Authorization: Bearer $RECIPES_API_TOKEN"'] : []),
  "-H 'Content-Type: application/json'",
  `-d ${quoted(JSON.stringify({ inputs: [input] }))}`,
].join(" \\\n  ");

const { paths } = await (await fetch("openapi.json")).json();
for (const [path, methods] of Object.entries(paths)) {
  for (const [method, { description, responses }] of Object.entries(methods)) {
    const refusals = Object.entries(responses).filter(([status]) => status !== "200");
    const item = ([status, each]) => element("li", {}, [element("b", {}, [status]), ` ${each.description}`]);
    byId("routes").append(
      element("h2", {}, [`${method.toUpperCase()} ${path}`]),
      element("p", {}, [description]),
      element("ul", {}, refusals.map(item)),
    );
  }
}
