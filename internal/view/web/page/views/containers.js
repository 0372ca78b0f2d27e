// The running containers: all, or those of one node or tenant beneath its charts.

import { shareChart, usageCharts } from '../charts.js';
import { h } from '../dom.js';
import { ABSENT, bytes, clock, cores, duration, percent, rate } from '../format.js';
import { dim, fill, gauge, lead, link, name, spark, tag } from '../parts.js';
import { containerHref, nodeHref, param, tenantHref } from '../route.js';
import { table } from '../table.js';
import { headlines } from './alerts.js';

/** @import {Column} from '../table.js' */
/** @import {ContainerRow, ContainersView, View} from '../types.js' */

/** @type {Column<ContainerRow>[]} */
const columns = [
  { title: 'Container', sort: 'name', text: true, cell: (r) => lead(containerHref(r), r.name) },
  { title: 'Tenant', sort: 'tenant', text: true, width: 136, cell: (r) => dim(link(tenantHref(r), r.tenant)) },
  { title: 'Node', sort: 'node', text: true, width: 104, cell: (r) => dim(link(nodeHref(r), r.node)) },
  { title: 'Cores and limit', sort: 'cpu', width: 162, cell: (r) => gauge(cores, r.cpu, r.cpuLimit) },
  { title: 'CPU trend', width: 96, cell: (r) => spark(r.spark, 0.05) },
  {
    title: 'Throttled', sort: 'throttled', number: true, width: 84, help: 'The part of its quota periods in which it was held back',
    cell: (r) => (r.throttled ? h('span', { class: 'warn tinted' }, percent(r.throttled)) : ABSENT),
  },
  { title: 'Memory and limit', sort: 'mem', width: 216, help: 'The working set', cell: (r) => gauge(bytes, r.mem, r.memLimit) },
  {
    title: 'Of limit', sort: 'memRatio', number: true, width: 74, help: 'How near an OOM kill is, the limits of parent cgroups included',
    cell: (r) => h('span', { class: (r.memRatio ?? 0) >= 0.9 ? 'bad tinted' : '' }, percent(r.memRatio)),
  },
  { title: 'Disk', sort: 'io', number: true, width: 104, cell: (r) => rate(r.io) },
  { title: 'Network', sort: 'net', number: true, width: 110, cell: (r) => rate(r.net) },
];

/** @param {ContainersView} view */
function titleOf({ node, tenant }) {
  if (param('tenant')) return [h('h1', {}, name(tenant?.name ?? param('tenant'))), dim('tenant')];
  if (!param('node')) return [];
  const state = node?.silent ? tag(`silent since ${clock(node.time)}`, 'bad') : dim(node ? `node, up for ${duration(node.uptime)}` : 'not publishing');
  return [h('h1', {}, name(param('node'))), state];
}

/** @param {AbortSignal} life @returns {View<ContainersView>} */
export function containersView(life) {
  const [title, alerts] = [h('div', { class: 'title', hidden: '' }), headlines()];
  const [usage, shares] = [usageCharts(life, { mem: 'in use', limit: 'total' }), shareChart(life, 200)];
  const containers = table({ title: 'Containers', columns, key: (r) => `${r.node}\n${r.id}`, empty: 'No container is running.' });
  return {
    source: 'containers',
    elements: [title, alerts.element, usage.element, shares.element, containers.element],
    show(view, status) {
      fill(title, titleOf(view));
      alerts.show(view.alerts ?? [], status);
      usage.show(view.nodePast, view.node?.cpuCount, view.node?.memTotal);
      shares.show(view.tenant ? [view.tenant] : [], 'of the whole fleet');
      containers.show(view.containers);
    },
  };
}
