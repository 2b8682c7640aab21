// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
//
// Draws the JSON that page.c writes. Its strings only ever become text nodes.
//   block  {subject, line} or {subject, table: [[cell]], right: [0 or 1]}
//   cell   text, [text, value], {bar} or {subject, text, whole}
//   frame  [index into labels, class, value, count, ...frames]
// A block belongs to the table line that has its subject, if there is one.
'use strict';

const FIRST_LINES = 25;
const FIRST_DETAIL_LINES = 10;
const MORE_LINES = 500;
const FRAME_HEIGHT = 19;
const MIN_LABEL_WIDTH = 36;
const LONG_TEXT = 48;
const CHANGES = ['slower', 'faster'];

const data = JSON.parse(document.getElementById('data').textContent);
const details = new Map();

function add(parent, tag, className, text) {
  const element = parent.appendChild(document.createElement(tag));
  if (className) element.className = className;
  if (text !== undefined) element.textContent = text;
  return element;
}

function addSearch(parent, label, onChange) {
  const input = add(parent, 'input');
  input.type = 'search';
  input.placeholder = input.ariaLabel = label;
  input.oninput = () => onChange(input.value.toLowerCase());
}

function textOf(cell = '') {
  return Array.isArray(cell) ? cell[0] : typeof cell === 'string' ? cell : cell.text || '';
}

// A line whose first cell is empty goes on with the one above: another metric, or a helper's cost.
function groupsOf(lines) {
  const groups = [];
  for (const line of lines) {
    if (line[0] !== '' || !groups.length) {
      const named = line.find(cell => cell.subject) || {};
      groups.push({ lines: [], whole: named.whole, blocks: details.get(named.subject) || [] });
    }
    groups[groups.length - 1].lines.push(line);
  }
  return groups;
}

function searchText(group) {
  const words = [group.whole, ...group.blocks.filter(isPlain).map(block => block.line)];
  return words.concat(group.lines.flat().map(textOf)).join(' ').toLowerCase();
}

function sortGroups(groups, column, numeric, sign) {
  for (const group of groups) {
    const cells = group.lines.map(line => line[column]);
    const numbers = cells.map(cell => Array.isArray(cell) ? cell[1] : parseFloat(cell));
    group.key = numeric ? numbers.find(Number.isFinite) : textOf(cells[0]);
  }
  // What was not measured stays last in both directions.
  groups.sort((a, b) => (a.key === undefined) - (b.key === undefined) ||
    sign * ((a.key > b.key) - (a.key < b.key)));
}

function drawCell(row, cell, heading, right) {
  const text = textOf(cell);
  const td = add(row, 'td', right ? 'right' : '', text);
  const isShare = Array.isArray(cell) && text.endsWith('%');
  if (cell.bar !== undefined) {
    add(td, 'div', 'bar').style.setProperty('--part', `max(${100 * cell.bar}%, 1px)`);
  }
  if (isShare) td.style.setProperty('--part', `${100 * cell[1]}%`);
  if (heading === 'verdict' && CHANGES.includes(text)) td.classList.add(text);
  td.classList.toggle('share', isShare);
  td.classList.toggle('subject', 'subject' in Object(cell));
  td.classList.toggle('wraps', text.length > LONG_TEXT);
}

function verdictColumn(block) {
  return block.table[0].findIndex(cell => textOf(cell) === 'verdict');
}

// Only the first lines show at once, and those must have what has changed.
function putChangesFirst(groups, column) {
  const rank = group => [...CHANGES, ''].findIndex(change =>
    !change || group.lines.some(line => textOf(line[column]) === change));
  groups.sort((a, b) => rank(a) - rank(b));
}

function drawGroup(body, group, block, columns) {
  const verdict = verdictColumn(block);
  const rows = group.lines.map(line => {
    const row = add(body, 'tr');
    for (let i = 0; i < columns; i++) {
      drawCell(row, line[i] || '', block.table[0][i], block.right[i]);
    }
    const name = row.querySelector('.subject');
    if (name && verdict >= 0) name.dataset.verdict = textOf(line[verdict]);
    return row;
  });
  const [first] = rows;
  let detail;
  rows[0].classList.add('first');
  if (!group.whole && !group.blocks.length) return;

  function show(open) {
    first.ariaExpanded = group.open = open;
    if (detail) detail.remove();
    if (!open) return;
    detail = add(body, 'tr', 'detail');
    rows[rows.length - 1].after(detail);
    const box = add(add(detail, 'td'), 'div');
    box.parentNode.colSpan = columns;
    if (group.whole) add(box, 'p', 'text', group.whole);
    drawBlocks(box, group.blocks, 'text');
  }
  first.classList.add('opens');
  first.tabIndex = 0;
  first.onclick = () => getSelection().isCollapsed && show(!group.open);
  first.onkeydown = event => event.key === 'Enter' && show(!group.open);
  show(Boolean(group.open));
}

function drawTable(parent, block, caption, isLast) {
  const section = add(parent, 'section');
  const header = add(section, 'header');
  const table = add(add(section, 'div', 'scroll'), 'table');
  const headings = add(add(table, 'thead'), 'tr');
  const body = add(table, 'tbody');
  const extend = add(section, 'button', 'extend');
  const groups = groupsOf(block.table.slice(1));
  const columns = block.table.reduce((most, line) => Math.max(most, line.length), 0);
  const isHistogram = block.table.some(line => line.some(cell => cell.bar !== undefined));
  const isDetail = parent !== document.body;
  let limit = isHistogram ? Infinity : isDetail ? FIRST_DETAIL_LINES : FIRST_LINES;
  let filter = '';

  function draw() {
    const kept = groups.filter(group =>
      !filter || (group.text = group.text || searchText(group)).includes(filter));
    body.replaceChildren();
    for (const group of kept.slice(0, limit)) drawGroup(body, group, block, columns);
    extend.hidden = kept.length <= limit;
    extend.textContent = `${(kept.length - limit).toLocaleString('en')} more`;
  }
  function sortBy(th, column) {
    const numeric = block.right[column];
    const down = th.ariaSort ? th.ariaSort === 'ascending' : numeric;
    for (const other of headings.children) other.ariaSort = null;
    th.ariaSort = down ? 'descending' : 'ascending';
    sortGroups(groups, column, numeric, down ? -1 : 1);
    draw();
  }

  if (verdictColumn(block) >= 0) putChangesFirst(groups, verdictColumn(block));
  table.classList.toggle('histogram', isHistogram);
  if (caption) add(header, 'h2', '', caption);
  if (groups.length > (isDetail ? limit : 2) && !isHistogram) {
    addSearch(header, 'Filter', text => { filter = text; draw(); });
  }
  for (let i = 0; i < columns; i++) {
    const th = add(headings, 'th', block.right[i] ? 'right' : '');
    const title = textOf(block.table[0][i]).trim();
    if (isHistogram || !title) th.textContent = title;
    else add(th, 'button', '', title).onclick = () => sortBy(th, i);
  }
  extend.onclick = () => { limit += MORE_LINES; draw(); };
  // One open line shows that lines open. In an earlier table it would push the next one away.
  if (isLast) (groups.find(group => group.blocks.length) || {}).open = true;
  draw();
}

function isNote(block) {
  return /^(note|Failed): /.test(block.line);
}

// Whether it is a line, and no table's caption.
function isPlain(block, i, blocks) {
  return block.line !== undefined && (isNote(block) || !(blocks[i + 1] || {}).table);
}

function drawBlocks(parent, blocks, lineClass) {
  blocks.forEach((block, i) => {
    const mark = block.table || !isNote(block) ? lineClass :
      block.line.startsWith('note') ? 'note' : 'failed';
    if (isPlain(block, i, blocks)) add(parent, 'p', mark, block.line.replace(/^note: /, ''));
    if (block.table) {
      const caption = i && !isPlain(blocks[i - 1], i - 1, blocks) && blocks[i - 1].line;
      drawTable(parent, block, caption, !blocks.slice(i + 1).some(later => later.table));
    }
  });
}

function frameOf([label, kind, value, count, ...below], parent) {
  const frame = { label, kind, value, count, parent, blocked: 0, preempted: 0 };
  frame.children = below.map(child => frameOf(child, frame)).sort((a, b) => b.value - a.value);
  if (kind === 'blocked' || kind === 'preempted') frame[kind] = value;
  for (const child of frame.children) {
    frame.blocked += child.blocked;
    frame.preempted += child.preempted;
  }
  return frame;
}

function drawFlame(flame) {
  const section = add(document.body, 'section');
  const header = add(section, 'header');
  const area = add(add(section, 'div', 'stacks'), 'div', 'flame');
  const status = add(section, 'p', 'status');
  const legend = add(section, 'p');
  const root = frameOf(flame.root);
  const wholeName = index => flame.labels[index][1] || flame.labels[index][0];
  const percent = (part, all) => `${(100 * part / all).toFixed(1)}%`;
  let zoomed = root;
  let matches = null;

  function amount(value) {
    if (flame.unit !== 'ns') return value.toLocaleString('en');
    const unit = [999.5, 999.5e3, 999.5e6].filter(limit => value >= limit).length;
    return `${Number((value / 1000 ** unit).toPrecision(3))} ${['ns', 'us', 'ms', 's'][unit]}`;
  }
  function describe(frame) {
    const parts = [amount(frame.value), percent(frame.value, root.value)];
    if (flame.count === 'old') parts.push(`was ${amount(frame.count)}`);
    else if (frame.count) parts.push(`${flame.count} ${frame.count.toLocaleString('en')}`);
    for (const state of ['blocked', 'preempted']) {
      if (frame[state] && frame.kind !== state) parts.push(`${state} ${amount(frame[state])}`);
    }
    return `${wholeName(frame.label)}: ${parts.join(', ')}`;
  }
  function matched(frame) {
    return matches[frame.label] ? frame.value :
      frame.children.reduce((sum, child) => sum + matched(child), 0);
  }
  function drawFrame(frame, depth, left, width) {
    const box = add(area, 'div', `frame ${frame.kind}`, flame.labels[frame.label][0]);
    box.classList.toggle('match', Boolean(matches && matches[frame.label]));
    box.style.cssText = `top:${depth * FRAME_HEIGHT}px;left:${100 * left}%;width:${100 * width}%;` +
      `--b:${percent(frame.blocked, frame.value)};` +
      `--p:${percent(frame.blocked + frame.preempted, frame.value)}`;
    box.title = describe(frame);
    box.onclick = () => { zoomed = frame; draw(); };
    return box;
  }
  // Only frames of a pixel or more are made, so their number does not grow with the tree.
  function drawBelow(frame, depth, left, pixel) {
    let deepest = depth;
    drawFrame(frame, depth, left / zoomed.value, frame.value / zoomed.value)
      .classList.toggle('narrow', frame.value < MIN_LABEL_WIDTH * pixel);
    for (const child of frame.children.filter(each => each.value >= pixel)) {
      deepest = Math.max(deepest, drawBelow(child, depth + 1, left, pixel));
      left += child.value;
    }
    return deepest;
  }
  function draw() {
    const pixel = zoomed.value / Math.max(area.clientWidth, 1);
    const callers = [];
    for (let frame = zoomed.parent; frame; frame = frame.parent) callers.unshift(frame);
    area.replaceChildren();
    callers.forEach((frame, depth) => drawFrame(frame, depth, 0, 1).classList.add('outer'));
    area.style.height = `${(drawBelow(zoomed, callers.length, 0, pixel) + 1) * FRAME_HEIGHT}px`;
    status.textContent = describe(zoomed) +
      (matches ? `; ${percent(matched(zoomed), zoomed.value)} of it matches` : '');
  }

  add(header, 'h2', '', flame.title);
  add(header, 'p', '', flame.subtitle);
  addSearch(header, 'Search the stacks', text => {
    matches = text && flame.labels.map((_, i) => wholeName(i).toLowerCase().includes(text));
    draw();
  });
  for (const [kind, words] of flame.legend) add(legend, 'span', `key ${kind}`, words).after(' ');
  legend.append('Click a frame to zoom.');
  addEventListener('resize', draw);
  draw();
}

function drawPage() {
  const tables = data.blocks.filter(block => block.table && !block.subject);
  for (const cell of tables.flatMap(block => block.table.flat())) {
    if (cell.subject) details.set(cell.subject, []);
  }
  const own = data.blocks.filter(block => !details.has(block.subject));
  for (const block of data.blocks) {
    if (details.has(block.subject)) details.get(block.subject).push(block);
  }
  add(document.body, 'p', 'text', `bpfprof ${data.command}`);
  // Frames that neither call nor are called would only repeat the table.
  if (data.flame && data.flame.root.slice(4).some(frame => frame.length > 4)) drawFlame(data.flame);
  drawBlocks(document.body, own, '');
}

drawPage();
