// Requests to the server, with the secret. It is kept in local storage, which unlike a cookie belongs to this port alone.

import { href, param, route } from './route.js';

const TOKEN_KEY = 'usagebus.token';

/** The server has answered, and said no. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Takes the secret, or all of the line that `usagebus env` prints for it. @param {string} text */
export function keepToken(text) {
  localStorage.setItem(TOKEN_KEY, text.replace(/^.*(token|TOKEN)=/s, '').replace(/[^\w.~+/=-]/g, ''));
}

/** Moves a secret out of the URL, so that a link to the view can be shared. */
export function takeTokenFromURL() {
  if (!route().has('token')) return;
  keepToken(param('token'));
  history.replaceState(null, '', href({ token: null }, route()));
}

/** @param {string} source @param {URLSearchParams} query @param {AbortSignal} [signal] */
export async function request(source, query, signal) {
  const token = localStorage.getItem(TOKEN_KEY);
  const response = await fetch(`api/${source}?${query}`, { headers: token ? { Authorization: `Bearer ${token}` } : {}, signal });
  if (!response.ok) throw new Refusal(response.status, await response.text());
  return response;
}
