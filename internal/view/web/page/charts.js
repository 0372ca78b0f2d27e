// The two kinds of chart: shares against fair shares, and use against a limit.

import { chart } from './chart.js';
import { h } from './dom.js';
import { bytes, cores, percent } from './format.js';

/** @import {Line} from './chart.js' */
/** @import {SharePast, UsagePast} from './types.js' */

export const UNATTRIBUTED = '(unattributed)';

// Marks on an axis fall where the formats show them exactly.
const DECIMAL_STEPS = [0.01, 0.1, 1, 10, 100, 1000, 10000].flatMap((power) => [power, 2 * power, 5 * power]);
const BINARY_STEPS = Array.from({ length: 53 }, (_, i) => 2 ** i);

const PALETTE = Array.from({ length: 8 }, (_, i) => `series-${i}`);

/** A tenant keeps its colour for as long as it is charted. @type {Map<string, string>} */
const colours = new Map();

/** @param {string} tenant */
export const colourOf = (tenant) => colours.get(tenant) ?? 'rest';

/** @param {string[]} tenants */
function assignColours(tenants) {
  for (const tenant of tenants.filter((t) => t !== UNATTRIBUTED && !colours.has(t))) {
    if (colours.size === PALETTE.length) colours.delete([...colours.keys()].find((t) => !tenants.includes(t)) ?? '');
    colours.set(tenant, PALETTE.find((c) => ![...colours.values()].includes(c)) ?? 'rest');
  }
}

/** @param {AbortSignal} life @param {number} height */
export function shareChart(life, height) {
  const { element, show } = chart({ title: 'Dominant share', scale: { format: percent, least: 0.01, steps: DECIMAL_STEPS.map((step) => step / 10) }, height, life });
  return {
    element,
    /** @param {SharePast[]} tenants @param {string} remark */
    show(tenants, remark) {
      assignColours(tenants.map((t) => t.tenant));
      const entitled = tenants.filter((t) => t.tenant !== UNATTRIBUTED).sort((a, b) => b.time.length - a.time.length);
      // Tenants of one weight have one fair share, and so one line for it.
      const alike = entitled.every((t) => t.fair.at(-1) === entitled[0].fair.at(-1));
      /** @type {(of: SharePast) => Line} */
      const fair = (of) => ({ label: 'fair share', colour: alike ? 'text' : colourOf(of.tenant), style: 'dashed', time: of.time, values: of.fair, follower: !alike });
      const lines = tenants.flatMap((t) => {
        /** @type {Line} */
        const line = { label: t.name, colour: colourOf(t.tenant), time: t.time, values: t.dominant, style: tenants.length === 1 ? 'area' : undefined };
        return alike || t.tenant === UNATTRIBUTED ? [line] : [line, fair(t)];
      });
      show(alike ? [...lines, ...entitled.slice(0, 1).map(fair)] : lines, alike ? remark : `${remark}; dashed lines are fair shares`);
    },
  };
}

/** @param {AbortSignal} life @param {{mem: string, limit: string}} labels */
export function usageCharts(life, labels) {
  const cpu = chart({ title: 'CPU', scale: { format: cores, least: 0.05, steps: DECIMAL_STEPS }, height: 200, life });
  const mem = chart({ title: 'Memory', scale: { format: bytes, least: 2 ** 20, steps: BINARY_STEPS }, height: 200, life });
  const element = h('div', { class: 'pair', hidden: '' }, cpu.element, mem.element);
  return {
    element,
    /** @param {UsagePast | undefined} past @param {number | null | undefined} cpuLimit @param {number | null | undefined} memLimit */
    show(past, cpuLimit, memLimit) {
      const time = past?.time;
      element.hidden = !time;
      if (!time) return;
      /** @type {(label: string, colour: string, values: number[] | null, limit?: number | null) => Line[]} */
      const lines = (label, colour, values, limit) => {
        /** @type {Line} */
        const used = { label, colour, time, values: values ?? [], style: 'area' };
        return limit ? [used, { label: labels.limit, colour: 'bad', time, values: time.map(() => limit), style: 'dashed' }] : [used];
      };
      // Both take their room before either measures it.
      cpu.element.hidden = mem.element.hidden = false;
      cpu.show(lines('in use', 'series-0', past.cpu, cpuLimit), 'cores');
      mem.show(lines(labels.mem, 'series-3', past.mem, memLimit));
    },
  };
}
