import { api, attempt, badge, count, duration, empty, fill, h, moment, poll, size, table } from './common.js';

const isPending = load => load.status === 'running' || load.status === 'queued';
const linkTo = load => h('a', { href: '#loads/' + encodeURIComponent(load.id), class: 'code' }, load.id);
const into = load => load.label ?? load.target;
const stageSeconds = stage => stage.took / 1e9;

export function loadsPage(main, { argument, signal }) {
  const running = pendingCards();
  if (argument) {
    const detail = h('div');
    fill(main, h('a', { href: '#loads' }, '← All loads'), running.element, detail);
    return poll('loads/' + encodeURIComponent(argument), 500, signal, load => {
      running.draw([load].filter(isPending));
      fill(detail, details(load));
    });
  }
  const idle = empty('Nothing is running or queued.'), past = h('div');
  fill(main, h('h2', {}, 'Running'), running.element, idle, h('h2', {}, 'History'), past);
  let drawn;
  return poll('loads', 500, signal, ({ loads }) => {
    const ended = loads.filter(load => !isPending(load)), text = JSON.stringify(ended);
    idle.hidden = ended.length < loads.length;
    running.draw(loads.filter(isPending).reverse());
    if (text !== drawn) fill(past, ended.length ? history(ended) : empty('No load has ended yet.'));
    drawn = text;
  });
}

// A card stays while its figures change, so that its button can be pressed.
function pendingCards() {
  const element = h('div', { class: 'cards' }), cards = new Map();
  function draw(loads) {
    for (const [id, card] of cards) {
      if (loads.some(load => load.id === id)) continue;
      card.element.remove();
      cards.delete(id);
    }
    for (const load of loads) {
      if (!cards.has(load.id)) element.append(cards.set(load.id, pendingCard(load)).get(load.id).element);
      cards.get(load.id).draw(load);
    }
  }
  return { element, draw };
}

function pendingCard(first) {
  const title = h('div', { class: 'row grows' }), bar = h('progress'), figures = h('div', { class: 'row dim' });
  const cancel = () => attempt(() => api('POST', `loads/${encodeURIComponent(first.id)}/cancel`));
  function draw(load) {
    element.dataset.status = load.status;
    fill(title, badge(load.status), h('strong', {}, into(load)));
    const share = load.totalBytes ? load.sourceBytes / load.totalBytes : load.read / load.totalRows;
    if (load.status === 'queued') bar.value = 0;
    else if (load.stage === 'transfer' && share <= 1) bar.value = share;
    else bar.removeAttribute('value');
    const parts = load.status === 'queued' ? [`waiting for ${duration(load.seconds)}`] : [
      load.stage, `${count(load.read)} rows`, size(load.sourceBytes), `${count(Math.round(load.read / load.seconds))} rows/s`, duration(load.seconds),
    ];
    fill(figures, parts.filter(Boolean).map(part => h('span', {}, part)));
  }
  const element = h('div', { class: 'card pending' },
    h('div', { class: 'row' }, title, h('button', { click: cancel }, 'Cancel')), bar, figures,
    h('div', { class: 'row dim' }, linkTo(first), h('span', {}, [first.user, first.trigger].filter(Boolean).join(', '))));
  return { element, draw };
}

function stageBar(load) {
  return h('div', { class: 'stages' }, (load.times ?? []).map(stage => h('span', {
    'data-stage': stage.stage, title: `${stage.stage}: ${duration(stageSeconds(stage))}`, style: { flexGrow: stage.took },
  })));
}

function history(loads) {
  return table(['Status', 'Target', '#Rows', '#Rejected', '#Time', 'Stages', 'Started', 'User', 'Execution ID'], loads.map(load => h('tr', {},
    h('td', {}, badge(load.status)),
    h('td', { class: 'target' }, h('strong', { title: load.target }, into(load)), load.error && h('div', { class: 'brief', title: load.error }, load.error)),
    h('td', { class: 'number' }, load.trace.published ? count(load.written) : ''),
    h('td', { class: 'number warns' }, load.rejected ? count(load.rejected) : ''),
    h('td', { class: 'number' }, duration(load.seconds)),
    h('td', {}, stageBar(load)),
    h('td', { class: 'dim whole' }, moment(load.started)),
    h('td', { class: 'dim' }, load.user),
    h('td', { class: 'whole' }, linkTo(load)))));
}

function details(load) {
  const facts = {
    'Execution ID': load.id, Operation: load.operation, User: load.user, Trigger: load.trigger, Source: load.source, Place: load.place,
    Table: load.label && load.target, Mode: load.mode, Started: moment(load.started), Time: duration(load.seconds), 'Rows read': count(load.read), 'Rows loaded': count(load.written),
    'Rows rejected': count(load.rejected), 'Reject file': load.trace.rejectFile, 'Bytes read': size(load.sourceBytes), 'Bytes written': size(load.outputBytes),
  };
  const lines = (title, all) => all?.length > 0 && [h('h2', {}, title), h('pre', { class: 'card' }, all.join('\n'))];
  return [
    h('h1', { class: 'row' }, into(load), badge(load.status)),
    load.error && h('pre', { class: 'problem' }, load.error),
    h('dl', { class: 'card' }, Object.entries(facts).map(([name, value]) => value && [h('dt', {}, name), h('dd', {}, value)])),
    load.times?.length > 0 && [h('h2', {}, 'Time per stage'), h('div', { class: 'card pending' }, stageBar(load), h('div', { class: 'row' },
      load.times.map(stage => h('span', {}, h('i', { 'data-stage': stage.stage }), `${stage.stage} ${duration(stageSeconds(stage))}`))))],
    lines('First rejected rows', load.rejects),
    lines('Settings', load.settings?.map(setting => `${setting.key} = ${setting.value} (${setting.level})`)),
    lines('Statements', load.statements),
  ];
}
