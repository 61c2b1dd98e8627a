// Draws the first table of docs/performance.md, so that each figure is written once.
const [WIDTH, LABEL, BAR, GAP] = [720, 130, 18, 4];
const COLOURS = ['#1b6ec2', '#8a939e', '#d08a2b'];

const escaped = (text: string): string => text.replaceAll('&', '&amp;').replaceAll('<', '&lt;');

const withoutSpread = (cell: string): string => cell.replaceAll('*', '').replace(/ \(.*\)$/, '');

function rowsOf(markdown: string): string[][] {
  const [table = ''] = /(^\|.*\n)+/m.exec(markdown) ?? [];
  const cellsOf = (line: string): string[] => line.split(/\s*\|\s*/).slice(1, -1);
  return table.trim().split('\n').map(cellsOf);
}

/** One panel for each row in which every contender has a number, each on a scale of its own. Spreads are left out. */
export function plotOf(markdown: string): string {
  const [[, ...columns] = [], , ...rows] = rowsOf(markdown);
  const names = columns.slice(0, COLOURS.length);
  const panels = rows
    .map(([title = '', ...cells]) => ({ title, cells: cells.slice(0, names.length).map(withoutSpread) }))
    .filter(({ cells }) => cells.every((cell) => /^[\d,.]+$/.test(cell)));
  const height = (names.length + 2) * (BAR + GAP);
  const drawn = panels.flatMap(({ title, cells }, panel) => {
    const values = cells.map((cell) => Number(cell.replaceAll(',', '')));
    const scale = (WIDTH - LABEL - 70) / (Math.max(...values) || 1);
    const bars = values.flatMap((value, at) => {
      const [top, length] = [panel * height + (at + 1.5) * (BAR + GAP), Math.round(value * scale)];
      return [
        `<text x="${LABEL - 8}" y="${top + 13}" text-anchor="end">${escaped(names[at] ?? '')}</text>`,
        `<rect x="${LABEL}" y="${top}" width="${length}" height="${BAR}" fill="${COLOURS[at]}"/>`,
        `<text x="${LABEL + length + 6}" y="${top + 13}">${cells[at]}</text>`,
      ];
    });
    return [`<text x="12" y="${panel * height + BAR + 6}" font-weight="bold">${escaped(title)}</text>`, ...bars];
  });
  const size = `width="${WIDTH}" height="${panels.length * height + GAP}"`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="sans-serif" font-size="13">`,
    `<rect ${size} fill="white"/>`,
    ...drawn,
    '</svg>\n',
  ].join('\n');
}
