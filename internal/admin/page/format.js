const integerFormat = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const threeDigitFormat = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compactFormat = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

const byteUnits = ["B", "KiB", "MiB", "GiB", "TiB"];
const timeUnits = [[86400, "d"], [3600, "h"], [60, "min"]];

export const formatInteger = (value) => integerFormat.format(value);

export const formatCompact = (value) => compactFormat.format(value);

export const formatCount = (count, noun) => `${formatInteger(count)} ${noun}${count === 1 ? "" : "s"}`;

export function formatRate(rate) {
  if (rate === null) return "–";
  return rate > 0 && rate < 1 ? "<1" : formatInteger(rate);
}

export function formatBytes(byteCount) {
  const exponent = Math.min(byteUnits.length - 1, Math.floor(Math.log2(Math.max(byteCount, 1)) / 10));
  return `${threeDigitFormat.format(Math.max(byteCount, 0) / 1024 ** exponent)} ${byteUnits[exponent]}`;
}

export function formatDuration(seconds) {
  if (seconds === null) return "unknown";
  if (seconds > 0 && seconds < 1) return `${threeDigitFormat.format(seconds * 1000)} ms`;
  const [unitSeconds, unit] = timeUnits.find(([unitSeconds]) => seconds >= 2 * unitSeconds) ?? [1, "s"];
  return `${threeDigitFormat.format(Math.round((seconds / unitSeconds) * 10) / 10)} ${unit}`;
}

// formatPercent takes an unfinished snapshot, whose total is an estimate.
export const formatPercent = (snapshot) => `${Math.min(99, Math.floor((100 * snapshot.rows) / snapshot.total))}%`;
