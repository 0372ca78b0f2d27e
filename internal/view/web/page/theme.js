// Light or dark: the system's, unless the other has been chosen.

import { find, h } from './dom.js';

const THEME_KEY = 'usagebus.theme';
const systemDark = matchMedia('(prefers-color-scheme: dark)');
const root = document.documentElement;

/** @type {Map<string, string>} */
const resolved = new Map();

/** Returns one of frame.css's colours as a canvas takes it. @param {string} name */
export function colour(name) {
  if (!resolved.has(name)) {
    const probe = root.appendChild(h('i', { style: `color: var(--${name})` }));
    resolved.set(name, getComputedStyle(probe).color);
    probe.remove();
  }
  return /** @type {string} */ (resolved.get(name));
}

export function toggleTheme() {
  if (localStorage.getItem(THEME_KEY)) localStorage.removeItem(THEME_KEY);
  else localStorage.setItem(THEME_KEY, systemDark.matches ? 'light' : 'dark');
  apply();
}

function apply() {
  if (localStorage.getItem(THEME_KEY) === (systemDark.matches ? 'dark' : 'light')) localStorage.removeItem(THEME_KEY);
  root.dataset.theme = localStorage.getItem(THEME_KEY) ?? '';
  resolved.clear();
  dispatchEvent(new Event('themechange'));
}

systemDark.addEventListener('change', apply);
find('#theme').addEventListener('click', toggleTheme);
apply();
