import { html, raw } from 'hono/html';
import { formatMessage } from '../../../../protocol/catalog/index.ts';
import { KachiError } from '../../../../protocol/errors.ts';
import type { listSites, SiteSummary } from '../../../../protocol/messages/crawl.ts';
import { listCollections } from '../../../../protocol/settings/collections.ts';
import type { ReplyOf } from '../../../../protocol/transport/endpoint.ts';
import { formatValue } from '../../../../protocol/validation.ts';
import { buildPath } from '../../http/context.ts';
import type { Html } from '../../http/response.ts';
import { formatNumber, getDisplayHost } from '../../i18n/format.ts';
import {
  type Column,
  type Content,
  renderBadge,
  renderField,
  renderMessage,
  renderNotice,
  renderPostButton,
  renderTable,
} from '../components.ts';
import type { View } from '../view.ts';

export const SITE_PATH = '/cluster/site';
const STATE_SEVERITIES = {
  crawling: 'success',
  paused: 'warning',
  idle: 'neutral',
  failed: 'error',
  imported: 'neutral',
} as const;

/** Rejects with `not_found` only if every domain process has answered. */
export async function fetchSite({ client }: View, site: string): Promise<SiteSummary> {
  // Sites are listed in name order, so the cursor starts at a prefix of `site`.
  const { sites, partial } = await client.listSites({ contains: site, after: site.slice(0, -1), limit: 1000 });
  const summary = sites.find((other) => other.site === site);
  if (summary) return summary;
  throw partial
    ? new KachiError('unavailable', formatMessage('crawl.unknownSiteState', { site: formatValue(site) }))
    : new KachiError('not_found', formatMessage('crawl.unknownSite', { site: formatValue(site) }));
}

/** An option for each declared collection, and for `selected` even if the settings no longer declare it. */
export function renderCollectionOptions({ gateway, messages }: View, selected: string | undefined): Content {
  const collections = listCollections(gateway.settings);
  if (selected && !collections.has(selected)) collections.set(selected, 'private');
  return [...collections].map(
    ([name, access]) =>
      html`<option value="${name}"${name === selected && raw(' selected')}>${name} (${messages.sites.access[access]})</option>`,
  );
}

export function renderAddSiteForm(view: View): Html {
  const { form } = view;
  const { sites } = view.messages;
  return html`<form class="fields add-site" method="post" action="/cluster">
${renderField(sites.seed, html`<input name="seed" value="${form.seed}" placeholder="https://example.org/" inputmode="url" autocapitalize="none" spellcheck="false" required>`)}
${renderField(sites.maxPages, html`<input type="number" name="maxPages" value="${form.maxPages}" min="1" placeholder="${sites.unlimited}">`)}
${renderField(sites.collection, html`<select name="collection"><option value="">${sites.automatic}</option>${renderCollectionOptions(view, form.collection)}</select>`)}
<button>${sites.crawl}</button></form>`;
}

export function renderSiteFilter({ form, messages: { sites, layout } }: View): Html {
  return html`<form class="row" action="/cluster"><input name="contains" value="${form.contains}" aria-label="${sites.find}" placeholder="${sites.find}"><button class="secondary">${layout.show}</button></form>`;
}

export function renderSiteTable(view: View, { sites, next, partial }: ReplyOf<typeof listSites>): Content {
  const { sites: messages, layout } = view.messages;
  const createCounterColumn = (name: 'indexed' | 'queued' | 'failed'): Column<SiteSummary> => ({
    heading: messages.counters[name],
    kind: 'number',
    renderCell: (site) => formatNumber(site[name]),
  });
  const columns: Column<SiteSummary>[] = [
    {
      heading: layout.site,
      kind: 'name',
      renderCell: ({ site, failure }) =>
        html`<a href="${buildPath(SITE_PATH, { site })}">${getDisplayHost(site)}</a>${failure && html`<div class="error-text small">${renderMessage(view, failure)}</div>`}`,
    },
    { heading: messages.collection, renderCell: ({ collection }) => collection },
    { heading: messages.state, renderCell: (site) => renderState(view, site) },
    { heading: messages.progress, renderCell: (site) => renderProgress(view, site) },
    createCounterColumn('indexed'),
    createCounterColumn('queued'),
    createCounterColumn('failed'),
    { heading: layout.actions, kind: 'actions', renderCell: (site) => renderActions(view, site, 'list') },
  ];
  return [
    partial && renderNotice('warning', layout.partial),
    sites.length > 0 && renderTable(messages.title, columns, sites),
    sites.length === 0 &&
      !partial &&
      html`<p class="empty">${view.form.contains ? messages.noMatch : messages.none}</p>`,
    next &&
      html`<p><a href="${buildPath('/cluster', { after: next, contains: view.form.contains })}" rel="next">${layout.next}</a></p>`,
  ];
}

export function renderState({ messages }: View, { state, heldUntil }: SiteSummary): Html {
  if (heldUntil !== undefined && state !== 'paused')
    return renderBadge(STATE_SEVERITIES.paused, messages.sites.retryAfter);
  return renderBadge(STATE_SEVERITIES[state], messages.cluster.states[state]);
}

/** A failed or imported site has no progress bar, since a full one would suggest success. */
export function renderProgress({ messages }: View, { state, fetched, failed, skipped, queued }: SiteSummary): Content {
  if (state === 'failed' || state === 'imported') return undefined;
  const processedCount = fetched + failed + skipped;
  return html`<progress value="${processedCount}" max="${processedCount + queued || 1}" aria-label="${messages.sites.progress}"></progress>`;
}

export function renderActions(
  { messages: { sites, layout } }: View,
  { site, state, heldUntil }: SiteSummary,
  from: 'list' | 'site',
): Html {
  const isCrawled = state !== 'imported';
  const renderButton = (action: 'pause' | 'resume' | 'recrawl'): Html =>
    renderPostButton(`/cluster/${action}`, sites[action], { site, from });
  return html`<div class="row">${[
    isCrawled && state !== 'paused' && renderButton('pause'),
    (state === 'paused' || heldUntil !== undefined) && renderButton('resume'),
    isCrawled && renderButton('recrawl'),
    html`<a class="button secondary" href="${buildPath('/cluster/remove', { site })}">${layout.remove}</a>`,
  ]}</div>`;
}
