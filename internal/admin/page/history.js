// /status returns totals. This module derives rates and time series from successive responses.

const retentionSeconds = 300;
const previousByName = new Map();

// recordSamples adds the property rate to each connector and table, and samples to each connector.
export function recordSamples(connectors, now) {
  for (const name of previousByName.keys()) {
    if (!connectors.some((connector) => connector.name === name)) previousByName.delete(name);
  }
  for (const connector of connectors) {
    const previous = previousByName.get(connector.name);
    // Totals decrease when the daemon restarts.
    const isComparable = previous !== undefined && now > previous.time && connector.rows >= previous.rowCount;
    const computeRate = (rowCount, previousCount) =>
      isComparable ? (rowCount - previousCount) / (now - previous.time) : null;
    connector.tables ??= [];
    for (const table of connector.tables) {
      table.rate = computeRate(table.rows, previous?.rowCountByTable.get(table.name) ?? 0);
    }
    connector.rate = computeRate(connector.rows, previous?.rowCount);
    connector.samples = (previous?.samples ?? []).filter(({ time }) => time < now && now - time < retentionSeconds);
    connector.samples.push({ time: now, rate: connector.rate, lag: connector.lag_seconds });
    previousByName.set(connector.name, {
      time: now,
      rowCount: connector.rows,
      samples: connector.samples,
      rowCountByTable: new Map(connector.tables.map((table) => [table.name, table.rows])),
    });
  }
}
