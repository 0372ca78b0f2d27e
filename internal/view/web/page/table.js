// One page of a list, which the server filters and sorts as the URL says.

import { h, patch } from './dom.js';
import { count } from './format.js';
import { dim, fill } from './parts.js';
import { amend, href, param, route } from './route.js';

/** @import {Child} from './dom.js' */
/** @import {List} from './types.js' */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Child | Child[]} cell
 * @property {string} [sort] the server's name for its order
 * @property {boolean} [text] its order is rising
 * @property {boolean} [number] it is set to the right
 * @property {number} [width] in pixels; those with none share what is left
 * @property {string} [help]
 */

const LEAST_WIDTH = 110;

/**
 * @template Row
 * @param {{title: string, columns: Column<Row>[], key: (row: Row) => string, empty: string}} spec
 */
export function table({ title, columns, key, empty }) {
  const filter = h('input', { type: 'search', placeholder: 'Filter', 'aria-label': `Filter ${title}`, spellcheck: 'false' });
  filter.addEventListener('input', () => amend({ q: filter.value, page: null }));
  filter.value = param('q');
  const [total, head, body, pages] = [dim(), h('tr'), h('tbody'), pager()];
  const grid = h('table', { 'aria-label': title, style: `min-width: ${columns.reduce((sum, c) => sum + (c.width ?? LEAST_WIDTH), 0)}px` }, h('thead', {}, head), body);
  const nothing = h('p', { class: 'empty', hidden: '' });
  const element = h('section', { class: 'card' },
    h('header', {}, h('h2', {}, title), total, filter), h('div', { class: 'scroll' }, grid), nothing, pages.element);

  /** @type {Map<string, HTMLElement>} */
  let rows = new Map();
  let shownFor = '';

  /** @param {List<Row>} list */
  function show(list) {
    if (document.activeElement !== filter) filter.value = param('q');
    patch(total, count(list.total));
    patch(head, ...columns.map((column) => heading(column, list.sort)));
    rows = new Map(list.rows.map((row) => {
      const line = rows.get(key(row)) ?? h('tr');
      patch(line, ...columns.map((column) => h('td', column.number ? { class: 'number' } : {}, ...[column.cell(row)].flat())));
      return [key(row), line];
    }));
    // Rows stand still under the pointer or the keyboard, so that the one aimed at is the one opened.
    arrange(body, [...rows.values()], shownFor === location.hash && body.matches(':hover, :focus-within'));
    shownFor = location.hash;
    grid.hidden = list.total === 0;
    fill(nothing, [list.total === 0 && (param('q') ? 'Nothing matches the filter.' : empty)]);
    pages.show(list);
  }
  return { element, show };
}

/** @template Row @param {Column<Row>} column @param {string} sortedBy */
function heading({ title, sort, text = false, number, width, help }, sortedBy) {
  const cell = h('th', { scope: 'col', class: number ? 'number' : '', style: width ? `width: ${width}px` : '', title: help ?? '' });
  const [current, reversed] = [sort === sortedBy, route().has('reverse')];
  if (current) cell.ariaSort = text === reversed ? 'descending' : 'ascending';
  cell.append(sort ? h('a', { href: href({ sort, reverse: current && !reversed ? '1' : null, page: null }, route()) }, title) : title);
  return cell;
}

/** @param {HTMLElement} body @param {Element[]} lines @param {boolean} hold the order of those that stay */
function arrange(body, lines, hold) {
  const before = [...body.children];
  const focused = before.findIndex((line) => line.contains(document.activeElement));
  if (hold) {
    const fresh = lines.filter((line) => !before.includes(line));
    lines = [...before.flatMap((line) => (lines.includes(line) ? line : fresh.splice(0, 1))), ...fresh];
  }
  for (const line of before) if (!lines.includes(line)) line.remove();
  lines.forEach((line, i) => body.children[i] === line || body.insertBefore(line, body.children[i] ?? null));
  if (focused >= 0 && !body.matches(':focus-within')) (lines[focused] ?? lines.at(-1))?.querySelector('a')?.focus({ preventScroll: true });
}

export function pager() {
  const range = h('span');
  const previous = h('button', { class: 'button previous', type: 'button' }, 'Previous');
  const next = h('button', { class: 'button next', type: 'button' }, 'Next');
  const element = h('div', { class: 'pager', hidden: '' }, range, previous, next);
  let page = 1;
  previous.addEventListener('click', () => amend({ page: String(page - 1) }));
  next.addEventListener('click', () => amend({ page: String(page + 1) }));

  /** @param {List<unknown>} list */
  function show(list) {
    const end = list.offset + list.rows.length;
    page = list.page;
    element.hidden = list.rows.length === list.total;
    [previous.disabled, next.disabled] = [page === 1, end === list.total];
    patch(range, `${count(list.offset + 1)}–${count(end)} of ${count(list.total)}`);
  }
  return { element, show };
}
