// The alerts that fire and those lately resolved, and the few that stand above other views.

import { h } from '../dom.js';
import { clock, duration } from '../format.js';
import { dim, fill, lead, link, name, tag } from '../parts.js';
import { containerHref, href, nodeHref, tenantHref } from '../route.js';
import { table } from '../table.js';

/** @import {Column} from '../table.js' */
/** @import {AlertRow, List, Status, View} from '../types.js' */

/** @param {AlertRow} a */
const state = (a) => (a.resolved ? tag('resolved', 'good') : tag(a.severity || 'firing', a.severity === 'critical' ? 'bad' : 'warn'));

/** @param {AlertRow} a */
function subjectHref(a) {
  if (a.node) return a.id ? containerHref(a) : nodeHref(a);
  return a.tenant ? tenantHref(a) : href({ view: 'shares' });
}

/** @param {AlertRow} a @param {number | undefined} now the fleet's time, as the browser's may differ */
const lasted = (a, now) => duration((a.resolved ?? now ?? a.fired) - a.fired);

/** @param {() => number | undefined} now @returns {Column<AlertRow>[]} */
const columns = (now) => [
  { title: 'State', sort: 'state', width: 110, cell: state },
  { title: 'Alert', sort: 'alert', text: true, width: 200, cell: (a) => lead(subjectHref(a), a.alert) },
  { title: 'Summary', cell: (a) => name(a.summary || a.name) },
  { title: 'Tenant', width: 140, cell: (a) => a.tenant && dim(link(tenantHref(a), a.tenant)) },
  { title: 'Node', width: 140, cell: (a) => a.node && dim(link(nodeHref(a), a.node)) },
  { title: 'Fired', sort: 'fired', number: true, width: 170, cell: (a) => clock(a.fired) },
  { title: 'For', number: true, width: 100, cell: (a) => lasted(a, now()) },
];

/** @returns {View<List<AlertRow>>} */
export function alertsView() {
  /** @type {number | undefined} */
  let now;
  const alerts = table({
    title: 'Alerts', columns: columns(() => now), key: (a) => `${a.fingerprint} ${a.fired} ${a.resolved}`,
    empty: 'No alert is firing, and none has lately.',
  });
  return {
    source: 'alerts',
    elements: [alerts.element],
    show(list, status) {
      now = status.time;
      alerts.show(list);
    },
  };
}

export function headlines() {
  const element = h('section', { class: 'card headlines', 'aria-label': 'Firing alerts', hidden: '' });
  return {
    element,
    /** @param {AlertRow[]} alerts @param {Status} status */
    show: (alerts, status) => fill(element, alerts.map((a) => h('a', { href: subjectHref(a) },
      state(a), h('strong', {}, name(a.alert)), h('span', { class: 'summary' }, name(a.summary || a.name)), dim(`for ${lasted(a, status.time)}`)))),
  };
}
