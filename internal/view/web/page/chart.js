// Lines over time, drawn by uPlot, with a legend that works by keyboard.

import { h, patch } from './dom.js';
import { clock } from './format.js';
import { dim, name } from './parts.js';
import { colour } from './theme.js';

/**
 * @typedef {object} Line
 * @property {string} label
 * @property {string} colour a name in frame.css
 * @property {number[]} time
 * @property {(number | null)[]} values
 * @property {'area' | 'dashed'} [style]
 * @property {boolean} [follower] it has no place in the legend, and shows with the line before it
 *
 * @typedef {object} Scale
 * @property {(value: number | null | undefined) => string} format
 * @property {number} least the top of the axis, if no value is higher
 * @property {number[]} steps between two marks of the axis
 */

const LEAST_SECONDS = 60;
const FONT = '11px system-ui, sans-serif';

/** @param {{title: string, scale: Scale, height: number, life: AbortSignal}} spec */
export function chart({ title, scale, height, life }) {
  const [note, moment, legend] = [dim(), dim(), h('div', { class: 'legend' })];
  const frame = h('div', { class: 'plot', role: 'img', 'aria-label': `${title} over time`, style: `height: ${height}px` });
  const element = h('section', { class: 'card', hidden: '' }, h('header', {}, h('h2', {}, title), note, moment), frame, legend);
  /** @type {Set<string>} */
  const switchedOff = new Set();
  /** @type {Line[]} */
  let lines = [];
  /** @type {uPlot | undefined} */
  let plot;
  let shape = '';

  /** @param {Line} line */
  const keyOf = (line) => `${line.colour} ${line.label}`;
  /** @param {number} i @returns {boolean} */
  const isOn = (i) => (lines[i].follower ? isOn(i - 1) : !switchedOff.has(keyOf(lines[i])));

  function draw() {
    element.hidden = lines.length === 0;
    if (element.hidden) return;
    const data = uPlot.join(lines.map(withGaps));
    const wanted = JSON.stringify([frame.clientWidth, colour('line'), lines.map((line, i) => [line.colour, line.style, isOn(i)])]);
    if (plot && wanted === shape) plot.setData(data);
    else {
      plot?.destroy();
      const series = [{}, ...lines.map((line, i) => seriesOf(line, isOn(i)))];
      plot = new uPlot({ ...axesOf(scale), width: frame.clientWidth, height, series, hooks: { setCursor: [showLegend] } }, data, frame);
      shape = wanted;
    }
    showLegend();
  }

  function showLegend() {
    const at = plot?.cursor.idx;
    patch(moment, at != null && `at ${clock(plot?.data[0][at])}`);
    patch(legend, ...lines.map((line, i) => !line.follower &&
      h('button', { type: 'button', value: keyOf(line), 'aria-pressed': String(isOn(i)), style: `--colour: var(--${line.colour})` },
        h('i', { class: `swatch ${line.style ?? ''}` }), name(line.label),
        dim(scale.format(at == null ? line.values.at(-1) : plot?.data[i + 1][at])))));
  }

  legend.addEventListener('click', ({ target }) => {
    const key = /** @type {Element} */ (target).closest('button')?.value;
    if (!key) return;
    if (switchedOff.has(key)) switchedOff.delete(key);
    else switchedOff.add(key);
    draw();
  });
  addEventListener('resize', draw, { signal: life });
  addEventListener('themechange', draw, { signal: life });
  life.addEventListener('abort', () => plot?.destroy());

  /** @param {Line[]} next @param {string} remark */
  function show(next, remark = '') {
    lines = next;
    patch(note, remark);
    draw();
  }
  return { element, show };
}

/** Breaks a line where points are missing, rather than draw what was never measured. @param {Line} line @returns {uPlot.AlignedData} */
function withGaps({ time, values }) {
  const usual = time.slice(1).map((at, i) => at - time[i]).sort((a, b) => a - b)[(time.length - 1) >> 1];
  /** @type {[number[], (number | null)[]]} */
  const [xs, ys] = [[], []];
  time.forEach((at, i) => {
    if (at - time[i - 1] > 3 * usual) {
      xs.push(time[i - 1] + usual);
      ys.push(null);
    }
    xs.push(at);
    ys.push(values[i]);
  });
  return [xs, ys];
}

/** @param {Line} line @param {boolean} show @returns {uPlot.Series} */
function seriesOf(line, show) {
  const [stroke, dashed] = [colour(line.colour), line.style === 'dashed'];
  return {
    show, stroke, width: dashed ? 1.2 : 1.7, points: { show: false },
    dash: dashed ? [5 * devicePixelRatio, 4 * devicePixelRatio] : undefined,
    fill: line.style === 'area' ? stroke.replace(')', ', 0.12)') : undefined,
  };
}

/** @param {Scale} scale @returns {Partial<uPlot.Options>} */
function axesOf({ format, least, steps }) {
  const axis = { stroke: colour('dim'), font: FONT, ticks: { show: false }, grid: { stroke: colour('line'), width: 1 } };
  return {
    legend: { show: false },
    padding: [8, 8, 0, 0],
    cursor: { y: false, drag: { x: false, y: false } },
    scales: {
      x: { range: (_, first, last) => [Math.min(first, last - LEAST_SECONDS), last] },
      y: { range: (_, __, highest) => [0, 1.08 * Math.max(highest ?? 0, least)] },
    },
    axes: [
      { ...axis, grid: { show: false }, size: 28, space: 110, values: (_, marks) => marks.map(clock) },
      { ...axis, size: 66, space: 28, incrs: steps, values: (_, marks) => marks.map((mark) => format(mark).replace(/(\.\d*[1-9])0+\b|\.0+\b/, '$1')) },
    ],
  };
}
