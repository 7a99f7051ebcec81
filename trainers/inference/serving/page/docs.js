// The routes, from the server's OpenAPI description, and how to call its model, from /info.

import { breakable, byId, element } from "./lib/dom.js";
import { get, hasToken } from "./requests.js";

const KINDS = {
  numeric: "a number",
  boolean: "0 or 1",
  categorical: "a category",
  date: "a date, such as 2024-03-31",
  time: "a time of day, such as 14:30",
  text: "a text",
};

const quoted = (word) => `'${word.replaceAll("'", `'\\''`)}'`;
const propertiesOf = ({ content }) => content["application/json"].schema.properties;

function definitions(pairs) {
  return pairs.flatMap(([name, text]) => [element("dt", {}, [element("code", {}, breakable(name))]), element("dd", {}, [text])]);
}

function showRoutes(paths) {
  for (const [path, methods] of Object.entries(paths)) {
    for (const [method, { description, responses }] of Object.entries(methods)) {
      const refusals = Object.entries(responses).filter(([status]) => status !== "200");
      byId("routes").append(
        element("h2", {}, [`${method.toUpperCase()} ${path}`]),
        element("p", {}, [description]),
        element("dl", {}, definitions(refusals.map(([status, each]) => [status, each.description]))),
      );
    }
  }
}

function describeField(name, info) {
  const own = (byField = {}) => (Object.hasOwn(byField, name) ? byField[name] : null);
  const [kind, unit, range, categories] = [info.kinds, info.units, info.ranges, info.categories].map((each) => own(each));
  return [
    KINDS[kind],
    unit ? ` in ${unit}` : "",
    range && kind === "numeric" ? `, in training from ${range.join(" to ")}` : "",
    categories ? `, such as ${categories.map((each) => JSON.stringify(each)).join(", ")}` : "",
  ].join("");
}

function showModel(info, { requestBody, responses }) {
  const { request, response } = info.example;
  byId("request").textContent = [
    `curl ${quoted(new URL("predict", location).href)}`,
    ...(hasToken() ? ['-H "Authorization: Bearer $RECIPES_API_TOKEN"'] : []),
    "-H 'Content-Type: application/json'",
    `-d ${quoted(JSON.stringify(request))}`,
  ].join(" \\\n  ");
  byId("response").textContent = JSON.stringify(response, null, 2);
  byId("inputs").append(...definitions(info.fields.map((name) => [name, describeField(name, info)])));

  // The keys to describe, beside those of the example's answer.
  const { task, explains } = info;
  const mayAbstain = "scores" in response.answers[0]; // entities and relations are left out one by one instead
  const notices = ["tabular", "relations"].includes(task);
  const applies = { inputs: true, explain: explains, explanation: explains, abstain: mayAbstain, notices };
  const keys = (properties) =>
    Object.entries(properties)
      .filter(([key]) => applies[key] || key in response.answers[0])
      .map(([key, { description }]) => [key, description]);
  byId("request-keys").append(...definitions(keys(propertiesOf(requestBody))));
  byId("answer-keys").append(...definitions(keys(propertiesOf(responses[200]).answers.items.properties)));
  byId("missing").hidden = task !== "tabular";
  byId("model").hidden = false;
}

try {
  const { paths } = await get("openapi.json", byId("status"));
  showRoutes(paths);
  showModel(await get("info", byId("status")), paths["/predict"].post);
  byId("status").hidden = true;
} catch (error) {
  byId("status").textContent = error.message;
}
