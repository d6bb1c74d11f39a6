// DOM helpers. Strings from the server are only ever set as text, never as markup.

export const findElement = (selector, root = document) => root.querySelector(selector);

// setTexts sets the text of each selector's element. Unchanged text is not replaced, so that a selection survives.
export function setTexts(root, textsBySelector) {
  for (const [selector, text] of Object.entries(textsBySelector)) {
    const element = findElement(selector, root);
    if (element.textContent !== text) element.textContent = text;
  }
}

export const cloneTemplate = (id) => findElement(`template#${id}`).content.firstElementChild.cloneNode(true);

export const createListItem = () => document.createElement("li");

export const createSVGElement = (name) => document.createElementNS("http://www.w3.org/2000/svg", name);

export function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
}

// renderList gives parent one child for each item. It reuses children, which keeps the focus and running animations.
export function renderList(parent, items, createChild, renderChild) {
  while (parent.children.length > items.length) parent.lastElementChild.remove();
  items.forEach((item, index) => renderChild(parent.children[index] ?? parent.appendChild(createChild()), item, index));
}

const severitiesByPhase = {
  streaming: "ok",
  idle: "ok",
  copying: "busy",
  starting: "busy",
  retrying: "warning",
  stuck: "error",
  failed: "error",
};

// getSeverity returns the value of the data-severity attribute, which selects a color.
export const getSeverity = (connector) => severitiesByPhase[connector.phase] ?? "inactive";

export function setSeriesColor(element, index) {
  element.style.setProperty("--series", `var(--series-${index % 6})`);
}
