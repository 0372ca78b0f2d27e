// Every machine, the silent ones first.

import { bytes, clock, cores, count, duration, rate } from '../format.js';
import { dim, gauge, lead, spark, tag } from '../parts.js';
import { nodeHref } from '../route.js';
import { table } from '../table.js';

/** @import {Column} from '../table.js' */
/** @import {List, NodeRow, View} from '../types.js' */

/** A silent node's last figures are no longer true. @param {Column<NodeRow>} column @returns {Column<NodeRow>} */
const ifLive = (column) => ({ ...column, cell: (r) => !r.silent && column.cell(r) });

/** @type {Column<NodeRow>[]} */
const columns = [
  { title: 'Node', sort: 'name', text: true, cell: (r) => lead(nodeHref(r), r.node) },
  {
    title: 'Cores in use', sort: 'cpu', width: 220,
    cell: (r) => (r.silent ? [tag('silent', 'bad'), dim(` since ${clock(r.time)}`)] : gauge(cores, r.cpu, r.cpuCount)),
  },
  ifLive({ title: 'CPU trend', width: 120, cell: (r) => spark(r.spark, r.cpuCount ?? 1) }),
  ifLive({ title: 'Memory in use', sort: 'mem', width: 270, cell: (r) => gauge(bytes, r.mem, r.memTotal) }),
  ifLive({ title: 'Containers', sort: 'containers', number: true, width: 96, cell: (r) => count(r.containers) }),
  ifLive({ title: 'Load', sort: 'load', number: true, width: 68, cell: (r) => cores(r.load) }),
  ifLive({ title: 'Disk', sort: 'io', number: true, width: 104, cell: (r) => rate(r.io) }),
  ifLive({ title: 'Network', sort: 'net', number: true, width: 104, cell: (r) => rate(r.net) }),
  ifLive({ title: 'Up for', sort: 'uptime', number: true, width: 96, cell: (r) => duration(r.uptime) }),
];

/** @returns {View<List<NodeRow>>} */
export function nodesView() {
  const { element, show } = table({ title: 'Nodes', columns, key: (r) => r.node, empty: 'No node is publishing.' });
  return { source: 'nodes', elements: [element], show };
}
