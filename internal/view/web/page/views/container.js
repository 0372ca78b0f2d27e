// One container: its charts, all that its last sample says, and its events.

import { usageCharts } from '../charts.js';
import { h, patch } from '../dom.js';
import { bytes, cores, decimal, duration, rate } from '../format.js';
import { dim, fill, link, name, ratio, tag, tile } from '../parts.js';
import { nodeHref, param, tenantHref } from '../route.js';
import { headlines } from './alerts.js';
import { eventTable } from './events.js';

/** @import {ContainerRow, ContainerView, Measure, View} from '../types.js' */

/** A fact longer than this gets a line of its own. */
const LONG_FACT = 30;

/** @param {Measure} measure */
function amount({ value, unit }) {
  if (unit === 'bytes') return bytes(value);
  return unit === 'µs' ? duration(value / 1e6) : decimal(value);
}

/** @param {ContainerRow} c */
const totals = (c) => [
  tile('CPU', cores(c.cpu), c.cpuLimit ? `of ${cores(c.cpuLimit)} cores` : 'cores, no limit', ratio(c.cpu, c.cpuLimit)),
  tile('Memory', bytes(c.mem), c.memLimit ? `of ${bytes(c.memLimit)}` : 'no limit', c.memRatio),
  tile('Disk', rate(c.io)),
  tile('Network', rate(c.net)),
];

/** @param {ContainerView} view */
function titleOf({ container, events, age }) {
  const known = container ?? events.rows.at(0);
  return [
    h('h1', {}, name(known?.name ?? param('id'))),
    !container && tag('not running', 'warn'),
    known && dim('tenant ', link(tenantHref(known), known.tenant)),
    dim('node ', link(nodeHref({ node: param('node') }), param('node'))),
    age != null && dim(`running for ${duration(age)}`),
  ];
}

/** @param {AbortSignal} life @returns {View<ContainerView>} */
export function containerView(life) {
  const [title, tiles, facts] = [h('div', { class: 'title' }), h('div', { class: 'tiles' }), h('dl', { class: 'facts' })];
  const sample = h('section', { class: 'card', hidden: '' }, h('header', {}, h('h2', {}, 'Last sample')), facts);
  const [alerts, usage, events] = [headlines(), usageCharts(life, { mem: 'working set', limit: 'limit' }), eventTable()];
  return {
    source: 'container',
    elements: [title, alerts.element, tiles, usage.element, sample, events.element],
    show(view, status) {
      const { container } = view;
      patch(title, ...titleOf(view));
      alerts.show(view.alerts, status);
      fill(tiles, container ? totals(container) : []);
      usage.show(view.past, container?.cpuLimit, container?.memLimit);
      sample.hidden = !container;
      patch(facts,
        ...(view.facts ?? []).map((f) => h('div', { class: f.value.length > LONG_FACT ? 'long' : '' }, h('dt', {}, name(f.name)), h('dd', {}, name(f.value)))),
        ...(view.measures ?? []).map((m) => h('div', { title: m.help }, h('dt', {}, m.name), h('dd', {}, amount(m)))));
      events.show(view.events);
    },
  };
}
