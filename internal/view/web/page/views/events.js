// The latest starts, exits and OOM kills.

import { bytes, clock, duration } from '../format.js';
import { dim, lead, link, tag } from '../parts.js';
import { containerHref, nodeHref, tenantHref } from '../route.js';
import { table } from '../table.js';

/** @import {Column} from '../table.js' */
/** @import {EventRow, List, View} from '../types.js' */

/** @type {Column<EventRow>[]} */
const columns = [
  { title: 'Time', sort: 'time', width: 180, cell: (r) => clock(r.time) },
  { title: 'Event', sort: 'event', text: true, width: 90, cell: (r) => tag(r.event, r.event === 'oom' ? 'bad' : r.event === 'start' ? 'good' : '') },
  { title: 'Container', sort: 'name', text: true, cell: (r) => lead(containerHref(r), r.name) },
  { title: 'Tenant', sort: 'tenant', text: true, cell: (r) => dim(link(tenantHref(r), r.tenant)) },
  { title: 'Node', sort: 'node', text: true, cell: (r) => dim(link(nodeHref(r), r.node)) },
  { title: 'CPU time', number: true, width: 120, cell: (r) => r.event !== 'start' && duration(r.cpuSeconds) },
  { title: 'Peak memory', number: true, width: 130, cell: (r) => r.event !== 'start' && bytes(r.memPeak) },
];

export const eventTable = () => table({ title: 'Events', columns, key: (r) => r.key, empty: 'No recent start, exit or OOM kill.' });

/** @returns {View<List<EventRow>>} */
export function eventsView() {
  const { element, show } = eventTable();
  return { source: 'events', elements: [element], show };
}
