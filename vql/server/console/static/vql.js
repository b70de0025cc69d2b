import { attempt, count, duration, fill, h, send, table } from './common.js';

const maxRows = 1000;

// The editor lasts as long as its login, so a statement goes on while another page is shown.
const editors = new WeakMap();

export function vqlPage(main, { session }) {
  if (!editors.has(session)) editors.set(session, editor(session.database));
  fill(main, editors.get(session)).querySelector('textarea').focus();
}

function editor(database) {
  // After a failed CONNECT, the server runs nothing in the database that was to be left.
  let lostDatabase;
  const keydown = event => event.key === 'Enter' && (event.ctrlKey || event.metaKey) && start.click();
  const text = h('textarea', { class: 'code', rows: 10, spellcheck: 'false', placeholder: 'HELP;', 'aria-label': 'VQL', keydown });
  const start = h('button', { id: 'run', class: 'primary', click: () => attempt(run) }, 'Run');
  const stop = h('button', { disabled: true, click: () => running.abort() }, 'Cancel');
  const status = h('span', { class: 'dim' }, `database ${database}`), results = h('div', { id: 'results' });
  let running;
  async function run() {
    running = new AbortController();
    [start.disabled, stop.disabled] = [true, false];
    const began = performance.now(), vql = text.value.slice(text.selectionStart, text.selectionEnd) || text.value;
    fill(results);
    try {
      const answer = await send('POST', 'vql?database=' + encodeURIComponent(database), { vql, maxRows, lostDatabase }, running.signal);
      if (answer.database) ({ database, lostDatabase } = answer);
      fill(results, answer.results?.filter(one => !one.failed).map(result), answer.error && h('pre', { class: 'problem' }, answer.error.message));
    } finally {
      [start.disabled, stop.disabled] = [false, true];
      fill(status, `database ${database}, ${running.signal.aborted ? 'cancelled' : duration((performance.now() - began) / 1000)}`);
    }
  }
  return [h('h2', {}, 'VQL'), text,
    h('div', { class: 'row' }, start, stop, h('span', { class: 'dim grows' }, 'Ctrl+Enter runs the selection, or all.'), status), results];
}

function result({ line, command, rowCount, rejected, truncated, columns, rows, notices = [], loads = [] }) {
  const figures = [
    (columns || loads.length > 0 && command !== 'QUEUED') && `${truncated ? 'the first ' : ''}${count(rowCount)} ${rowCount === 1 ? 'row' : 'rows'}`,
    rejected && `${count(rejected)} rejected`, `line ${line}`,
  ];
  return h('section', {},
    h('div', { class: 'row' }, h('strong', {}, command), h('span', { class: 'dim' }, figures.filter(Boolean).join(', ')),
      loads.map(id => h('a', { class: 'code', href: '#loads/' + encodeURIComponent(id) }, id))),
    notices.map(notice => h('div', { class: 'warns' }, notice)),
    columns && grid(columns, rows));
}

function grid(columns, rows) {
  if (columns.length === 1 && columns[0].name === 'vqload_text') return h('pre', { class: 'card' }, rows.join('\n'));
  const classes = columns.map(column => /^(int|long|float|double|decimal)/.test(column.type) ? 'number' : 'value');
  const cell = (value, at) => h('td', { class: classes[at] }, value === null ? h('em', { class: 'dim' }, 'NULL') : String(value));
  return table(
    columns.map((column, at) => h('div', { class: classes[at] }, column.name, h('small', {}, column.type))),
    rows.map(row => h('tr', {}, row.map(cell))));
}
