import {
  cloneTemplate, createListItem, findElement, getSeverity, renderList, setSeriesColor, setTexts,
} from "./dom.js";
import {
  formatBytes, formatCompact, formatCount, formatDuration, formatInteger, formatPercent, formatRate,
} from "./format.js";
import { recordSamples } from "./history.js";
import { renderPipeline } from "./pipeline.js";
import { renderPlot } from "./plot.js";
import { increaseRowLimit, renderTables } from "./tables.js";

// lagWarningSeconds is the lag from which the headline is a warning.
const lagWarningSeconds = 60;
const pollIntervalMs = 1000;

const actions = {
  pause: { label: "Pause", method: "PUT", path: "pause" },
  resume: { label: "Resume", method: "PUT", path: "resume" },
  restart: { label: "Restart", method: "POST", path: "restart?includeTasks=true" },
};
const actionsByState = { paused: actions.resume, stopped: actions.resume, failed: actions.restart };

// Each entry is a phase, with its singular and plural headline. The most severe is first.
const phaseHeadlines = [
  ["failed", "has failed", "have failed"],
  ["stuck", "is stuck", "are stuck"],
  ["retrying", "is retrying", "are retrying"],
  ["paused", "is paused", "are paused"],
  ["stopped", "is stopped", "are stopped"],
  ["starting", "is starting", "are starting"],
  ["copying", "is taking a snapshot", "are taking snapshots"],
];

// connectors and statusTime, in Unix seconds, are from the last response of /status.
let connectors = [];
let statusTime = 0;

// sendRequest builds the URL from location.origin, because fetch rejects one that has credentials.
async function sendRequest(method, path) {
  const url = new URL(`../${path}`, location.origin + location.pathname);
  const response = await fetch(url, { method, signal: AbortSignal.timeout(method === "GET" ? 5000 : 60000) });
  if (response.ok) return response;
  const errorBody = await response.json().catch(() => ({}));
  throw new Error(errorBody.message ?? `HTTP status ${response.status}`);
}

// getMax returns the maximum of a property over the connectors, or null if it is null in all.
function getMax(property) {
  const values = connectors.map((connector) => connector[property]).filter((value) => value !== null);
  return values.length ? Math.max(...values) : null;
}

const getMaxLag = () => getMax("lag_seconds");

// getSummary returns the severity and the headline of the most severe condition.
function getSummary() {
  if (!connectors.length) return ["inactive", "No connectors"];
  for (const [phase, singular, plural] of phaseHeadlines) {
    const matches = connectors.filter((connector) => connector.phase === phase);
    if (!matches.length) continue;
    const headline = matches.length === 1 ? `${matches[0].name} ${singular}` : `${matches.length} connectors ${plural}`;
    return [getSeverity(matches[0]), headline];
  }
  if (getMaxLag() >= lagWarningSeconds) return ["warning", `Rows are flowing, ${formatDuration(getMaxLag())} behind`];
  if (connectors.some((connector) => connector.phase === "streaming")) return ["ok", "Rows are flowing"];
  const isLagUnknown = connectors.some((connector) => connector.phase === "idle" && connector.lag_seconds === null);
  return isLagUnknown ? ["warning", "Idle, and the lag is unknown"] : ["ok", "Up to date"];
}

function renderSummary(severity, headline, detail) {
  findElement("#summary").dataset.severity = severity;
  setTexts(document, { "#headline": headline, "#detail": detail });
  document.title = `${headline} · walclock`;
}

function formatHeadroom(slot) {
  if (slot.wal_status === "lost") return "the slot is lost";
  return slot.headroom_bytes === null ? "no limit" : `${formatBytes(slot.headroom_bytes)} of headroom`;
}

function formatRowDetails(connector) {
  const details = [`${formatRate(connector.rate)} a second`];
  if (connector.nulled) details.push(`${formatCount(connector.nulled, "value")} nulled`);
  if (connector.removed_rows) details.push(`${formatCount(connector.removed_rows, "row")} archived`);
  return details.join(", ");
}

function renderConnector(row, connector, index) {
  const { phase, slot, copy: snapshot } = connector;
  const action = actionsByState[connector.state] ?? actions.pause;
  setSeriesColor(row, index);
  findElement(".badge", row).dataset.severity = getSeverity(connector);
  setTexts(row, {
    ".name": connector.name,
    ".route": `${connector.from.kind} → ${connector.to.kind}`,
    ".badge": phase === "copying" && snapshot.total > 0 ? `${phase} ${formatPercent(snapshot)}` : phase,
    ".rows": formatInteger(connector.rows),
    ".rate": formatRowDetails(connector),
    ".lag": formatDuration(connector.lag_seconds),
    ".behind": connector.lag_bytes === null ? "" : `${formatBytes(connector.lag_bytes)} behind`,
    button: action.label,
  });
  findElement(".slot", row).hidden = !slot?.exists;
  if (slot) setTexts(row, { ".retained": formatBytes(slot.retained_bytes), ".headroom": formatHeadroom(slot) });

  const button = findElement("button", row);
  button.ariaLabel = `${action.label} ${connector.name}`;
  button.hidden = connector.state === "finished";
  button.onclick = () => runAction(button, connector.name, action);
}

async function runAction(button, name, { label, method, path }) {
  const errorElement = findElement("#action-error");
  button.disabled = true;
  errorElement.hidden = true;
  try {
    await sendRequest(method, `connectors/${encodeURIComponent(name)}/${path}`);
    await refreshStatus();
  } catch (error) {
    errorElement.textContent = `Could not ${label.toLowerCase()} ${name}: ${error.message}`;
    errorElement.hidden = false;
  }
  button.disabled = false;
}

function renderPlots() {
  const listSeries = (property) =>
    connectors.map((connector) => connector.samples.map((sample) => [sample.time, sample[property]]));
  renderPlot(findElement("#rate svg"), listSeries("rate"), statusTime, 10, formatCompact);
  renderPlot(findElement("#lag svg"), listSeries("lag"), statusTime, 0.01, formatDuration);
  for (const legend of document.querySelectorAll(".legend")) {
    renderList(legend, connectors, createListItem, (item, connector, index) => {
      item.textContent = connector.name;
      setSeriesColor(item, index);
    });
  }
  // A row that goes through Kafka passes two connectors, so the rates are not summed.
  setTexts(document, { "#rate b": formatRate(getMax("rate")), "#lag b": formatDuration(getMaxLag()) });
}

function renderProblem(element, { connector, warning, code, cause, remedy }) {
  element.dataset.severity = warning || connector.state === "retrying" ? "warning" : "error";
  setTexts(element, {
    ".subject": connector.name,
    ".cause": code ? `[${code}] ${cause}` : cause,
    ".remedy": remedy ?? "",
  });
}

function renderPage() {
  findElement("#live").hidden = !connectors.length;
  if (!connectors.length) return;
  const problems = connectors.flatMap((connector) =>
    (connector.problems ?? []).map((problem) => ({ ...problem, connector })));
  renderList(findElement("#problems"), problems, () => cloneTemplate("problem"), renderProblem);
  renderList(findElement("#connectors"), connectors, () => cloneTemplate("connector"), renderConnector);
  renderTables(connectors, statusTime);
  renderPipeline(connectors);
  renderPlots();
}

async function refreshStatus() {
  const status = await sendRequest("GET", "status").then((response) => response.json()).catch((error) => error);
  findElement("#live").classList.toggle("stale", status instanceof Error);
  if (status instanceof Error) {
    const age = statusTime ? ` The data shown is from ${new Date(statusTime * 1000).toLocaleTimeString()}.` : "";
    const detail = `Check that it is running and reachable (${status.message}).${age}`;
    renderSummary("error", "walclock does not respond", detail);
    return;
  }
  connectors = status.connectors;
  statusTime = Date.parse(status.time) / 1000;
  recordSamples(connectors, statusTime);
  const detail = connectors.length
    ? `${formatCount(connectors.length, "connector")} · maximum lag ${formatDuration(getMaxLag())}`
    : "Add one with POST /connectors, or name its file when you start walclock.";
  renderSummary(...getSummary(), detail);
  renderPage();
}

async function pollStatus() {
  await refreshStatus().finally(() => setTimeout(pollStatus, pollIntervalMs));
}

setTexts(document, { "#host": location.host });
window.onresize = renderPage;
findElement("#filter").oninput = renderPage;
findElement("#more").onclick = () => {
  increaseRowLimit();
  renderPage();
};
pollStatus();
