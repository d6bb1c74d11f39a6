import { cloneTemplate, findElement, renderList, setTexts } from "./dom.js";
import { formatDuration, formatInteger, formatPercent, formatRate } from "./format.js";

let rowLimit = 25;

export function increaseRowLimit() {
  rowLimit *= 4;
}

const isSnapshotting = (table) => table.copy !== undefined && !table.copy.done;

const getIdleSeconds = (table, now) => now - Date.parse(table.last_row_at) / 1000;

// getRank sorts tables with a snapshot in progress first, then those that have changed in the last minute.
// Within a rank the order is by name, so that it is stable between responses.
function getRank(table, now) {
  if (isSnapshotting(table)) return table.copy.rows > 0 ? 0 : 1;
  return table.rows > (table.copy?.rows ?? 0) && getIdleSeconds(table, now) < 60 ? 2 : 3;
}

function formatSnapshot(snapshot) {
  if (!snapshot) return "";
  if (snapshot.done) return "done";
  return snapshot.total > 0 ? formatPercent(snapshot) : `${formatInteger(snapshot.rows)} so far`;
}

function formatLastRowAge(table, now) {
  if (!table.last_row_at) return "";
  const idleSeconds = getIdleSeconds(table, now);
  return idleSeconds < 2 ? "now" : `${formatDuration(Math.round(idleSeconds))} ago`;
}

function renderTableRow(row, table, now) {
  setTexts(row, {
    ".name": table.name,
    ".owner": table.connectorName,
    small: table.connectorName,
    ".snapshot span": formatSnapshot(table.copy),
    ".rows": formatInteger(table.rows),
    ".rate": formatRate(table.rate),
    ".last": formatLastRowAge(table, now),
  });
  const bar = findElement("progress", row);
  bar.hidden = !isSnapshotting(table) || table.copy.total === 0;
  if (!bar.hidden) bar.value = table.copy.rows / table.copy.total;
}

export function renderTables(connectors, now) {
  const filter = findElement("#filter").value.trim().toLowerCase();
  const tables = connectors.flatMap((connector) =>
    connector.tables.map((table) => ({ ...table, connectorName: connector.name, rank: getRank(table, now) })));
  const matches = tables.filter((table) => `${table.name} ${table.connectorName}`.toLowerCase().includes(filter));
  matches.sort((a, b) => a.rank - b.rank || (a.name > b.name) - (a.name < b.name));
  const visible = matches.slice(0, rowLimit);
  const createRow = () => cloneTemplate("table");
  renderList(findElement("#tables"), visible, createRow, (row, table) => renderTableRow(row, table, now));
  findElement("#more").hidden = matches.length <= rowLimit;
  const countText = `${formatInteger(visible.length)} of ${formatInteger(tables.length)}`;
  const emptyText = tables.length
    ? "No table matches the filter."
    : "A table appears here with its first row since walclock started.";
  setTexts(document, {
    "#table-count": visible.length < tables.length ? countText : "",
    "#no-tables": matches.length ? "" : emptyText,
  });
}
