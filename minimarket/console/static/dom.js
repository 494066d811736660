// Building the page. Strings only ever become text nodes, so an item's name cannot become markup.

export const $ = (id) => document.getElementById(id);

export function h(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  fill(element, ...children);
  return element;
}

export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** Replace an element's children. Lists are flattened, and what is false or empty is left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
}

/** Show a text in an element, or hide the element if there is none. */
export function say(element, text) {
  if (element.textContent !== (text || "")) element.textContent = text || "";
  element.hidden = !text;
}

/** A function that says whether its argument differs from the last one. */
export function changes() {
  let last = {};
  return (value) => last !== (last = JSON.stringify(value));
}

export const message = (tone, text) => h("p", { className: `message ${tone}` }, text);
export const tag = (tone, text) => h("span", { className: `tag ${tone}` }, text);
export const key = (name) => h("kbd", {}, name);
export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const checked = (fieldset) => fieldset.querySelector(":checked").value;
export const itemLink = (folder, view = "") => `#dataset/${encodeURIComponent(folder)}/${view}`;
