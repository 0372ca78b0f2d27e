// The fleet's totals, and each tenant's dominant share against its fair share.

import { colourOf, shareChart, UNATTRIBUTED } from '../charts.js';
import { h } from '../dom.js';
import { bytes, cores, count, decimal, percent } from '../format.js';
import { dim, fill, lead, markedBar, ratio, spark, tile } from '../parts.js';
import { tenantHref } from '../route.js';
import { table } from '../table.js';
import { headlines } from './alerts.js';

/** @import {Child} from '../dom.js' */
/** @import {Column} from '../table.js' */
/** @import {SharesView, Status, TenantRow, View} from '../types.js' */

/** @param {TenantRow} row */
const dominant = (row) => Math.max(row.cpuShare, row.memShare);

/** @param {TenantRow} row @param {string} kind @param {Child[]} children */
const coloured = (row, kind, ...children) => h('span', { class: kind, style: `--colour: var(--${colourOf(row.tenant)})` }, ...children);

/** @param {() => number} top the share that fills a bar @returns {Column<TenantRow>[]} */
const columns = (top) => [
  { title: 'Tenant', sort: 'name', text: true, cell: (r) => [coloured(r, 'swatch'), tenant(r)] },
  {
    title: 'Dominant share', sort: 'share', width: 340, help: 'The larger of its shares of CPU and of memory. The mark is its fair share.',
    cell: (r) => coloured(r, 'gauge share', h('span', {}, percent(dominant(r))), markedBar(dominant(r) / top(), r.fair / top())),
  },
  { title: 'Of', width: 90, help: 'The resource that is dominant', cell: (r) => dim(r.cpuShare >= r.memShare ? 'CPU' : 'memory') },
  {
    title: 'Fair share', sort: 'fair', number: true, width: 100, help: 'Its weight over that of all tenants that run something',
    cell: (r) => h('span', { title: `weight ${decimal(r.weight)}` }, percent(r.fair || null)),
  },
  { title: '× fair', sort: 'ofFair', number: true, width: 84, help: 'Its dominant share over its fair share', cell: ofFair },
  { title: 'Cores', sort: 'cpu', number: true, width: 90, cell: (r) => cores(r.cpu) },
  { title: 'Memory', sort: 'mem', number: true, width: 110, cell: (r) => bytes(r.mem) },
  { title: 'Trend', width: 170, cell: (r) => coloured(r, '', spark(r.spark, 0.001)) },
];

/** @param {TenantRow} row */
function tenant(row) {
  if (row.tenant !== UNATTRIBUTED) return lead(tenantHref(row), row.name);
  return h('span', { class: 'dim', title: 'What the nodes use beyond their containers' }, row.name);
}

/** @param {TenantRow} row */
function ofFair(row) {
  const times = ratio(dominant(row), row.fair);
  return h('span', { class: times && times > 1 ? 'warn tinted' : '' }, cores(times));
}

/** @param {Status} s */
const totals = (s) => [
  tile('Nodes', count(s.nodes), s.silentNodes ? `and ${count(s.silentNodes)} silent` : ''),
  tile('Containers', count(s.containers)),
  tile('CPU', cores(s.cpu), `of ${count(s.cpuCount)} cores`, ratio(s.cpu, s.cpuCount)),
  tile('Memory', bytes(s.mem), `of ${bytes(s.memTotal)}`, ratio(s.mem, s.memTotal)),
];

/** @param {AbortSignal} life @returns {View<SharesView>} */
export function sharesView(life) {
  let top = 1;
  const welcome = h('section', { class: 'card notice', hidden: '' },
    h('img', { src: 'icon.svg', alt: '', width: '44' }),
    h('h1', {}, 'No node is publishing yet'),
    h('p', {}, 'Run ', h('code', {}, 'usagebus-publisher'), ' on each machine, and its containers appear here within seconds. If one is running, ',
      h('code', {}, 'usagebus doctor'), ' checks its way to the broker.'));
  const [tiles, alerts, chart] = [h('div', { class: 'tiles', hidden: '' }), headlines(), shareChart(life, 270)];
  const tenants = table({ title: 'Tenants', columns: columns(() => top), key: (r) => r.tenant, empty: 'No tenant is running anything.' });
  return {
    source: 'shares',
    elements: [welcome, tiles, alerts.element, chart.element, tenants.element],
    show(view, status) {
      tenants.element.hidden = !status.time;
      welcome.hidden = Boolean(status.time);
      fill(tiles, status.time ? totals(status) : []);
      alerts.show(view.alerts, status);
      const some = view.charted.length < view.tenants.total ? `, the largest ${view.charted.length} of ${count(view.tenants.total)}` : '';
      chart.show(view.charted, `by ${view.basis}${some}`);
      // A scale in steps, so that the marks do not wander with each tick.
      top = Math.min(1, Math.SQRT2 ** Math.ceil(2 * Math.log2(1.05 * Math.max(0.001, ...view.tenants.rows.flatMap((r) => [dominant(r), r.fair])))));
      tenants.show(view.tenants);
    },
  };
}
