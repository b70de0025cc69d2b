import { badge, count, empty, fill, h, moment, poll } from './common.js';

const width = 220, height = 64, across = width + 70, down = height + 18;

export function viewsPage(main, { signal }) {
  const canvas = h('div', { class: 'graph' }), frame = h('div', { class: 'card scrolls' }, canvas), none = empty('There is no view to show.');
  let nodes = [];
  const search = h('input', { type: 'search', placeholder: 'Find a view', 'aria-label': 'Find a view', input: () => draw() });
  function draw() {
    const shown = related(nodes, search.value.toLowerCase());
    none.hidden = !(frame.hidden = shown.length === 0);
    drawGraph(canvas, shown);
  }
  fill(main, h('div', { class: 'row' }, h('h2', { class: 'grows' }, 'Views, from their sources to what reads them'), search), frame, none);
  return poll('views', 2000, signal, graph => {
    nodes = graph.nodes;
    draw();
  });
}

// related keeps the nodes whose name holds a text, with all above and below them.
function related(nodes, text) {
  const found = nodes.filter(node => `${node.name.database}.${node.name.name}`.toLowerCase().includes(text));
  if (found.length === nodes.length) return nodes;
  const below = new Set(found), above = new Set(found);
  // A set's loop also visits what is added on the way.
  for (const node of below) nodes.filter(other => node.reads.includes(other.id)).forEach(other => below.add(other));
  for (const node of above) nodes.filter(other => other.reads.includes(node.id)).forEach(other => above.add(other));
  return nodes.filter(node => below.has(node) || above.has(node));
}

// layOut puts each node one column after its inputs, and as level with them as there is room for.
function layOut(nodes) {
  const places = new Map(nodes.map(node => [node.id, { node }]));
  const columnOf = place => place.column ??= Math.max(-1, ...place.inputs.map(columnOf)) + 1;
  places.forEach(place => place.inputs = place.node.reads.map(id => places.get(id)).filter(Boolean));
  const columns = [];
  places.forEach(place => (columns[columnOf(place)] ??= []).push(place));
  for (const column of columns) {
    const level = place => Math.floor(place.inputs.reduce((sum, input) => sum + input.row, 0) / (place.inputs.length || 1));
    let free = 0;
    for (const place of column.sort((a, b) => level(a) - level(b))) free = (place.row = Math.max(free, level(place))) + 1;
  }
  return [...places.values()];
}

function edge(from, to) {
  const x1 = from.column * across + width, y1 = from.row * down + height / 2, x2 = to.column * across, y2 = to.row * down + height / 2;
  return h('path', { d: `M${x1} ${y1}C${x1 + 40} ${y1} ${x2 - 45} ${y2} ${x2 - 2} ${y2}m-6 -4l6 4l-6 4` });
}

function box({ node, column, row }) {
  const { database, name } = node.name, { cache } = node;
  const kind = node.kind === 'view' ? `${node.class} view` : `${node.class} data source`;
  const about = [`${database}.${name}`, node.description, cache?.reason, cache?.loaded && `loaded ${moment(cache.loaded)}`];
  return h('div', {
    class: 'node', 'data-class': node.class, title: about.filter(Boolean).join('\n'),
    style: { left: `${column * across}px`, top: `${row * down}px`, width: `${width}px`, height: `${height}px` },
  },
  h('strong', {}, database === 'admin' ? name : `${database}.${name}`),
  h('div', { class: 'row dim' }, cache ? [h('span', { class: 'grows' }, cache.rows ? `cache, ${count(cache.rows)} rows` : 'cache'), badge(cache.state)] : kind));
}

function drawGraph(canvas, nodes) {
  const places = layOut(nodes), most = key => Math.max(0, ...places.map(place => place[key]));
  const area = { width: most('column') * across + width, height: most('row') * down + height };
  fill(canvas, h('svg', area, places.map(place => place.inputs.map(input => edge(input, place)))), places.map(box));
}
