import { createSVGElement, renderList, setAttributes, setSeriesColor } from "./dom.js";
import { formatDuration } from "./format.js";

const margin = { left: 50, top: 8, bottom: 20 };
// A line is interrupted between samples that are at least maxGapSeconds apart.
const maxGapSeconds = 10;

// roundUpScale returns the first of 1, 2, 4, 6, 10, 20… that is not below value, so that its half is also round.
function roundUpScale(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 4, 6, 10].find((step) => step * power >= value);
}

// renderPlot draws each series of [seconds, value or null] up to now. The vertical axis reaches at least minScale.
export function renderPlot(svg, seriesList, now, minScale, formatValue) {
  if (!svg.children.length) svg.append(createSVGElement("g"), createSVGElement("g"), createSVGElement("g"));
  const [gridGroup, labelGroup, pathGroup] = svg.children;
  const { width, height } = svg.getBoundingClientRect();
  const points = seriesList.flat();
  const maxAge = now - points.reduce((earliest, [time]) => Math.min(earliest, time), now);
  const windowSeconds = [30, 60, 120].find((seconds) => maxAge <= seconds) ?? 300;
  const scale = roundUpScale(points.reduce((maxValue, [, value]) => Math.max(maxValue, value), minScale));
  const toX = (time) => (width - (width - margin.left) * ((now - time) / windowSeconds)).toFixed(1);
  const toY = (value) => (margin.top + (height - margin.top - margin.bottom) * (1 - value / scale)).toFixed(1);

  const ticks = [0, scale / 2, scale];
  renderList(gridGroup, ticks, () => createSVGElement("line"), (line, tick) => {
    setAttributes(line, { x1: margin.left, x2: width, y1: toY(tick), y2: toY(tick) });
  });
  const labels = [
    ...ticks.map((tick) => [formatValue(tick), { x: margin.left - 8, y: toY(tick), dy: 4, "text-anchor": "end" }]),
    [`${formatDuration(windowSeconds)} ago`, { x: margin.left, y: height - 4 }],
    ["now", { x: width, y: height - 4, "text-anchor": "end" }],
  ];
  renderList(labelGroup, labels, () => createSVGElement("text"), (element, [text, attributes]) => {
    element.textContent = text;
    setAttributes(element, attributes);
  });
  renderList(pathGroup, seriesList, () => createSVGElement("path"), (path, series, seriesIndex) => {
    const samples = series.filter(([, value]) => value !== null);
    const commands = samples.map(([time, value], index) => {
      const isConnected = index > 0 && time - samples[index - 1][0] < maxGapSeconds;
      return `${isConnected ? "L" : "M"}${toX(time)} ${toY(value)}`;
    });
    path.setAttribute("d", commands.join(""));
    setSeriesColor(path, seriesIndex);
  });
}
