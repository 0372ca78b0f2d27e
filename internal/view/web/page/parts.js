// Small things that several views show.

import { h, patch, svg } from './dom.js';
import { percent, visible } from './format.js';
import { hrefOf } from './route.js';

/** @import {Child} from './dom.js' */
/** @import {Level, Target} from './types.js' */

/** A name that a workload chose. @param {string} text */
export const name = (text) => h('bdi', { title: visible(text) }, visible(text));

/** @param {Target} target @param {string} text */
export const link = (target, text) => h('a', { href: hrefOf(target) }, name(text));

/** @param {Child[]} children */
export const dim = (...children) => h('span', { class: 'dim' }, ...children);

/** @param {string} text @param {Level} [level] */
export const tag = (text, level) => h('span', { class: `tag ${level ?? ''}` }, visible(text));

/** @param {number} fraction */
const length = (fraction) => `${(100 * Math.min(fraction, 1)).toFixed(1)}%`;

/** A part of a whole, perhaps with a mark to hold it against. With no part it is blank. @param {{part?: number, level?: Level}} use */
export function bar({ part, level }, mark = 0) {
  if (part == null) return h('span', { class: 'bar none' });
  return h('span', { class: `bar ${level ?? ''}`, role: 'img', 'aria-label': percent(part) },
    h('i', { style: `width: ${length(part)}` }), mark > 0 && h('b', { style: `left: ${length(mark)}` }));
}

/** The last 60 points, from zero, with a gap for each unknown. @param {(number | null)[]} values @param {number} floor the least that the scale reaches */
export function spark(values, floor) {
  const top = Math.max(floor, Number.MIN_VALUE, ...values.map(Number));
  let [line, area] = ['', ''];
  values.forEach((value, i) => {
    if (value == null) return;
    const x = 60 - values.length + i;
    const point = `${x},${(20 - (20 * value) / top).toFixed(1)}`;
    const starts = values[i - 1] == null;
    line += `${starts ? 'M' : 'L'}${point}`;
    area += `${starts ? `M${x},20` : ''}L${point}${values[i + 1] == null ? 'V20' : ''}`;
  });
  return svg('svg', { class: 'spark', viewBox: '0 0 59 20', preserveAspectRatio: 'none', 'aria-hidden': 'true' },
    svg('path', { class: 'area', d: area }), svg('path', { class: 'line', d: line }));
}

/** @param {string} label @param {string} value @param {{part?: number, level?: Level}} use */
export function tile(label, value, beside = '', use = {}) {
  return h('div', { class: 'card tile' }, dim(label), h('strong', {}, value, ' ', dim(beside)), bar(use));
}

/** Fills an element, which is hidden while it has nothing. @param {HTMLElement} element @param {Child[]} children */
export function fill(element, children) {
  patch(element, ...children);
  element.hidden = !element.hasChildNodes();
}
