// The view lives in the URL's fragment, so a link, a reload and the back button all keep it.

/** @typedef {Record<string, string | null>} Changes null or '' takes a parameter away */

export const route = () => new URLSearchParams(location.hash.slice(1));

/** @param {string} name */
export const param = (name) => route().get(name) ?? '';

/** @param {Changes} changes @param {URLSearchParams} from */
export function href(changes, from = new URLSearchParams()) {
  for (const [name, value] of Object.entries(changes)) {
    if (value) from.set(name, value);
    else from.delete(name);
  }
  return `#${from}`;
}

/** Changes the view in place, with no step for the back button. @param {Changes} changes */
export function amend(changes) {
  history.replaceState(null, '', href(changes, route()));
  dispatchEvent(new HashChangeEvent('hashchange'));
}

/** @param {{node: string}} of */
export const nodeHref = ({ node }) => href({ view: 'containers', node });

/** @param {{tenant: string}} of */
export const tenantHref = ({ tenant }) => href({ view: 'containers', tenant });

/** @param {{node: string, id: string}} of */
export const containerHref = ({ node, id }) => href({ view: 'container', node, id });
