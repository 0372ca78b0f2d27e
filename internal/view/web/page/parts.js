// Small things that several views show.

import { h, patch, svg } from './dom.js';
import { bytes, percent, visible } from './format.js';

/** @import {Child} from './dom.js' */

/** A name that a workload chose. @param {string} text */
export const name = (text) => h('bdi', { title: visible(text) }, visible(text));

/** @param {string} href @param {string} text */
export const link = (href, text) => h('a', { href }, name(text));

/** The link that a row stands for, where j and k stop. @param {string} href @param {string} text */
export const lead = (href, text) => h('a', { href, class: 'lead' }, name(text));

/** @param {Child[]} children */
export const dim = (...children) => h('span', { class: 'dim' }, ...children);

/** @param {string} text @param {string} tone a class of parts.css */
export const tag = (text, tone = '') => h('span', { class: `tag ${tone}` }, visible(text));

/** @param {number | null} part @param {number | null} whole */
export const ratio = (part, whole) => (part != null && whole ? part / whole : null);

/** @param {number} fraction */
const length = (fraction) => `${(100 * Math.min(fraction, 1)).toFixed(1)}%`;

/** A part of a limit, which warns as it fills. Without a limit it is blank. @param {number | null} fraction */
export function bar(fraction) {
  if (fraction == null) return h('span', { class: 'bar none' });
  const tone = fraction >= 0.9 ? 'bad' : fraction >= 0.75 ? 'warn' : '';
  return h('span', { class: `bar ${tone}`, role: 'img', 'aria-label': percent(fraction) }, h('i', { style: `width: ${length(fraction)}` }));
}

/** A bar with a mark to hold it against. @param {number} fraction @param {number} mark */
export function markedBar(fraction, mark) {
  return h('span', { class: 'bar' }, h('i', { style: `width: ${length(fraction)}` }), mark > 0 && h('b', { style: `left: ${length(mark)}` }));
}

/** @param {(value: number | null) => string} format @param {number | null} used @param {number | null} limit */
export function gauge(format, used, limit) {
  return h('span', { class: format === bytes ? 'gauge bytes' : 'gauge' }, h('span', {}, format(used)), bar(ratio(used, limit)), limit != null && dim(format(limit)));
}

/** The last 60 points, from zero. @param {number[]} values @param {number} least the top of the scale, if no value is higher */
export function spark(values, least) {
  const top = Math.max(least, ...values);
  const first = 60 - values.length;
  const points = values.map((value, i) => `${first + i},${(20 - (20 * value) / top).toFixed(1)}`).join(' ');
  return svg('svg', { class: 'spark', viewBox: '0 0 59 20', preserveAspectRatio: 'none', 'aria-hidden': 'true' },
    svg('polygon', { points: `${first},20 ${points} 59,20` }), svg('polyline', { points }));
}

/** @param {string} label @param {string} value @param {string} beside @param {number | null} fraction */
export function tile(label, value, beside = '', fraction = null) {
  return h('div', { class: 'card tile' }, dim(label), h('strong', {}, value, ' ', dim(beside)), bar(fraction));
}

/** Fills an element, which is hidden while it has nothing. @param {HTMLElement} element @param {Child[]} children */
export function fill(element, children) {
  patch(element, ...children);
  element.hidden = !element.hasChildNodes();
}
