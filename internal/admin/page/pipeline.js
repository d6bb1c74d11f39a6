import {
  cloneTemplate, createListItem, createSVGElement, findElement, getSeverity, renderList, setAttributes, setTexts,
} from "./dom.js";
import { formatBytes, formatCount, formatInteger } from "./format.js";

const maxTopicLines = 4;
const edgeClassesByPhase = { streaming: "active", copying: "active", idle: "" };

// buildGraph groups the connectors' endpoints into nodes. All topics are one node, as a worker has one Kafka cluster.
function buildGraph(connectors) {
  const kafka = { title: "Kafka", connectors: [] };
  const sources = new Map();
  const targets = [];
  const edges = [];
  for (const connector of connectors) {
    let from = kafka;
    let to = kafka;
    if (connector.from.kind !== "Kafka") {
      const name = connector.from.name ?? connector.name;
      if (!sources.has(name)) sources.set(name, { title: connector.from.kind, name, connectors: [] });
      from = sources.get(name);
    }
    if (connector.to.kind !== "Kafka") {
      const details = [`${connector.phase} · ${formatCount(connector.rows, "row")}`];
      const severity = getSeverity(connector);
      to = { title: connector.to.kind, name: connector.name, connectors: [], severity, details };
      targets.push(to);
    }
    from.connectors.push(connector);
    to.connectors.push(connector);
    edges.push({ from, to, connector });
  }
  for (const node of sources.values()) node.details = describeSlots(node.connectors);
  Object.assign(kafka, describeTopics(kafka.connectors));
  return { sources: [...sources.values()], topics: kafka.connectors.length ? [kafka] : [], targets, edges };
}

function describeSlots(connectors) {
  const slots = connectors.map((connector) => connector.slot).filter((slot) => slot?.exists);
  if (!slots.length) return [];
  return [
    slots.length === 1 ? `slot ${slots[0].name}` : formatCount(slots.length, "slot"),
    `${formatBytes(Math.max(...slots.map((slot) => slot.retained_bytes)))} of WAL retained`,
    slots.every((slot) => slot.protected) ? "protected for failover" : "not protected for failover",
  ];
}

function describeTopics(connectors) {
  const tables = connectors.flatMap((connector) => connector.tables);
  const names = [...new Set(tables.flatMap((table) => table.topics ?? []))].sort();
  const details = names.slice(0, names.length > maxTopicLines ? maxTopicLines - 1 : maxTopicLines);
  if (names.length > details.length) details.push(`and ${formatInteger(names.length - details.length)} more`);
  return { name: names.length ? `${formatCount(names.length, "topic")} in use` : "no rows yet", details };
}

function renderNode(element, node) {
  node.element = element;
  element.dataset.severity = node.severity ?? "";
  setTexts(element, { ".title": node.title, ".name": node.name });
  renderList(findElement("ul", element), node.details, createListItem, (item, detail) => {
    item.textContent = detail;
    item.title = detail;
  });
}

// buildEdgePath joins two rectangles: horizontally, or vertically where a narrow screen has stacked the stages.
function buildEdgePath(from, to, origin) {
  const isVertical = getComputedStyle(findElement("#pipeline")).gridAutoFlow === "row";
  const [x1, y1, x2, y2] = isVertical
    ? [from.left + from.width / 2, from.bottom, to.left + to.width / 2, to.top]
    : [from.right, from.top + from.height / 2, to.left, to.top + to.height / 2];
  const [dx, dy] = isVertical ? [0, (y2 - y1) / 2] : [(x2 - x1) / 2, 0];
  return `M${x1 - origin.left} ${y1 - origin.top}c${dx} ${dy} ${x2 - x1 - dx} ${y2 - y1 - dy} ${x2 - x1} ${y2 - y1}`;
}

export function renderPipeline(connectors) {
  const { edges, ...nodesByStage } = buildGraph(connectors);
  for (const [id, nodes] of Object.entries(nodesByStage)) {
    findElement(`#${id}`).parentElement.hidden = !nodes.length;
    renderList(findElement(`#${id}`), nodes, () => cloneTemplate("node"), renderNode);
  }
  const getBounds = (node) => node.element.getBoundingClientRect();
  const origin = findElement("#edges").getBoundingClientRect();
  renderList(findElement("#edges"), edges, () => createSVGElement("path"), (path, { from, to, connector }) => {
    setAttributes(path, {
      d: buildEdgePath(getBounds(from), getBounds(to), origin),
      class: edgeClassesByPhase[connector.phase] ?? "interrupted",
      "data-severity": getSeverity(connector),
    });
  });
}
