import { api, attempt, badge, empty, fill, h, moment, table } from './common.js';

const denodoPrefix = 'com.denodo.vdb.util.tablemanagement.sql.insertion.';
const short = key => key.startsWith(denodoPrefix) ? key.slice(denodoPrefix.length) : key;

// An input drops line ends and hides other controls. The server reads these escapes.
const visible = text => text.replace(/[\0-\x1f]/g, c => '\\u' + c.charCodeAt(0).toString(16).toUpperCase().padStart(4, '0'));

export async function propertiesPage(main, { argument: adapter, signal }) {
  const path = 'properties?adapter=' + encodeURIComponent(adapter), sheet = await api('GET', path, undefined, signal);
  const changes = h('div'), drawChanges = latest => fill(changes, changeTable(latest.changes));
  // Only the row is drawn anew, so what is being typed in others stays.
  async function save(property, value) {
    const { notice } = await api('PUT', 'properties', { key: property.setWith, value });
    const latest = await api('GET', path);
    drawChanges(latest);
    return row(latest.properties.find(other => other.key === property.key), adapter, save, notice);
  }
  const choose = event => location.hash = '#properties/' + encodeURIComponent(event.target.value);
  drawChanges(sheet);
  fill(main,
    h('div', { class: 'row' }, h('h2', { class: 'grows' }, 'Properties'), h('select', { change: choose, 'aria-label': 'Adapter' },
      ['', ...sheet.adapters].map(name => h('option', { value: name, selected: name === adapter }, name || 'All adapters')))),
    table(['Property', 'Value', 'Comes from', ''], sheet.properties.map(property => row(property, adapter, save))),
    h('h2', {}, 'Latest changes'), changes);
}

function row(property, adapter, save, notice) {
  const input = h('input', { class: 'code', value: visible(property.value), title: property.values, 'aria-label': short(property.key), spellcheck: 'false' });
  const problem = h('div', { class: 'fails', role: 'alert' });
  const change = value => attempt(() => save(property, value).then(drawn => element.replaceWith(drawn), error => fill(problem, error.message)));
  const submit = event => {
    event.preventDefault();
    change(input.value);
  };
  const isSetHere = property.level === (adapter ? 'adapter key' : 'general key');
  const element = h('tr', { 'data-key': short(property.key) },
    h('td', {}, h('div', { class: 'code', title: property.setWith }, short(property.key)), h('div', { class: 'dim' }, property.help),
      problem, h('div', { class: 'warns' }, notice)),
    h('td', {}, h('form', { class: 'row tight', submit }, input, h('button', {}, 'Set'))),
    h('td', {}, badge(property.level)),
    h('td', {}, isSetHere && h('button', { class: 'reset', click: () => change(null) }, 'Reset')));
  return element;
}

function changeTable(changes) {
  if (!changes) return empty('No property has been changed.');
  const value = text => text === null ? h('td', { class: 'dim' }, 'not set') : h('td', { class: 'code' }, visible(text));
  return table(['When', 'User', 'Property', 'From', 'To'], changes.map(change => h('tr', {},
    h('td', { class: 'dim whole' }, moment(change.at)), h('td', {}, change.user), h('td', { class: 'code' }, short(change.key)), value(change.old), value(change.new))));
}
