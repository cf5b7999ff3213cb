// The titles and file names of a card's downloads.
const MAX_FILE_NAME_LENGTH = 120;
const MIN_IMAGE_SIZE = { width: 640, height: 320 };

// Joins `parts` into lines of at most `maxLength` characters, unless a part is longer.
function joinIntoLines(parts, separator, maxLength) {
  const lines = [];
  for (const part of parts) {
    if (lines.length && lines.at(-1).length + separator.length + part.length <= maxLength) lines.push(lines.pop() + separator + part);
    else lines.push(part);
  }
  return lines;
}

// The table, the page, the title's first clause, and the settings that the user has changed.
function getExportName(model, title) {
  const changes = model.get("settings").filter(([, , isChanged]) => isChanged).map(([label, text]) => `${label} ${text}`);
  const text = [model.get("subject"), title.split(/\. |, with the other/)[0], ...changes].join(" ");
  const words = text.toLowerCase().replaceAll("'", "").match(/[\p{L}\p{N}]+(\.\p{N}+)?/gu);
  return joinIntoLines(words, "-", MAX_FILE_NAME_LENGTH)[0].slice(0, MAX_FILE_NAME_LENGTH);
}

function downloadImage(model, title, figure, { width, height }, format) {
  const size = { width: Math.max(width, MIN_IMAGE_SIZE.width), height: Math.max(height, MIN_IMAGE_SIZE.height) };
  const { data, layout } = fitToSize(figure, size);
  const settings = model.get("settings").map(([label, text]) => `${label}: ${text}`);
  const titleLines = joinIntoLines(title.split(" "), " ", size.width / 8);
  const subtitleLines = joinIntoLines([model.get("subject"), ...settings], " · ", size.width / 6.2);
  const escapeText = (text) => text.replace(/[&<>$%]/g, (character) => `&#${character.charCodeAt(0)};`);
  const [text, subtitle] = [titleLines, subtitleLines].map((lines) => lines.map(escapeText).join("<br>"));
  const titleHeight = 30 + 18 * titleLines.length + 14 * subtitleLines.length;
  layout.margin.t += titleHeight;
  layout.title = { text, subtitle: { text: subtitle }, font: { size: 14 }, x: 0.015, y: 1, yanchor: "top", pad: { t: 20 } };
  const options = { format, filename: getExportName(model, title), scale: format === "png" ? 3 : 1 };
  Plotly.downloadImage({ data, layout }, { ...options, width: size.width, height: size.height + titleHeight });
}
