// For the demo page. Text and labels only ever become text nodes, never markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, children = []) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of children) made.append(child);
  return made;
}

/** Return the nodes of a name that may break after an underscore, rather than inside a word. */
export function breakable(name) {
  return name.split(/(?<=_)/).flatMap((part, at) => (at ? [element("wbr"), part] : [part]));
}
