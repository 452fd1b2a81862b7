import { html, raw } from 'hono/html';
import { type Hit, LOCAL_ENGINE, type QueryReply } from '../../../../protocol/messages/query.ts';
import { tokenise } from '../../../../protocol/query/lexer.ts';
import { listCollections } from '../../../../protocol/settings/collections.ts';
import { buildPath } from '../../http/context.ts';
import type { Html } from '../../http/response.ts';
import {
  getFeedPath,
  getFilterFields,
  getPagingFields,
  getSearchPath,
  TIME_RANGE_DAYS,
  type TimeRange,
} from '../../http/search-request.ts';
import { formatNumber, getDisplayHost, getDisplayUrl } from '../../i18n/format.ts';
import { type Content, renderMessage, renderNotice } from '../components.ts';
import { canSubscribe, renderAriaCurrent } from '../layout.ts';
import { getPageNumber, renderPagination } from '../pagination.ts';
import type { View } from '../view.ts';
import { getEngineLabel, renderHitList } from './hits.ts';

export const HITS_PER_PAGE = 10;
const MAX_LISTED_DROPPED_HITS = 30;

interface SearchContext {
  hasExternalEngines: boolean;
  verify: boolean | undefined;
  /** The request's arrival time, which is the end of its time range. */
  startedAt: number;
}

export function renderInterimResults(view: View, hits: Hit[], { hasExternalEngines, verify }: SearchContext): Html {
  const { search } = view.messages;
  return html`<div class="results interim"><div>
<p class="summary loading" role="status">${verify ? search.verifying : search.waitingForEngines}</p>${renderHitList(view, hits, hasExternalEngines)}
</div></div>`;
}

export function renderResults(view: View, reply: QueryReply, searchContext: SearchContext): Html {
  const { search } = view.messages;
  const { hits, missing, didYouMean } = reply;
  return html`<div class="results"><div>${[
    renderSummary(view, reply),
    renderInterpretation(view, reply),
    renderUndated(view, reply),
    missing.map(({ name, reason }) =>
      renderNotice('warning', html`${search.missing(name)} <small>${renderMessage(view, reason)}</small>`),
    ),
    didYouMean &&
      html`<p>${search.didYouMean} <a href="${getSearchPath(view, { q: didYouMean })}"><strong>${didYouMean}</strong></a></p>`,
    hits.length > 0 ? renderHitList(view, hits, searchContext.hasExternalEngines) : renderNoHits(view, reply),
    renderDroppedHits(view, reply.dropped),
    renderResultPagination(view, reply, searchContext),
  ]}</div>
<aside class="sidebar" id="refine" aria-label="${search.refine}">${[renderCollectionFacet(view), renderSiteFacet(view, reply), renderTimeRangeFacet(view), renderSearchTools(view, hits, searchContext), renderSyntaxHelp(view, hits.length === 0)]}</aside></div>`;
}

/** The total and the active filters, each of which a click removes. */
function renderSummary(view: View, { total, totalExact }: QueryReply): Content {
  const { search } = view.messages;
  const { collection, site, host, time_range: range } = getFilterFields(view.form);
  const labels = {
    collection,
    site: site && getDisplayHost(site),
    host: host && getDisplayHost(host),
    time_range: range && search.ranges[range],
  };
  const filters = Object.entries(labels).flatMap(([name, label]) =>
    label
      ? html`<a class="filter" href="${getSearchPath(view, { [name]: undefined })}" aria-label="${search.removeFilter(label)}">${label} <span aria-hidden="true">×</span></a>`
      : [],
  );
  if (total === 0 && filters.length === 0) return undefined;
  return html`<p class="summary row"><span role="status">${search.total(total, totalExact)}</span>${filters}<a class="refine-link" href="#refine">${search.refine}</a></p>`;
}

/** Describes how the query was interpreted, with a link to the alternative match mode. */
function renderInterpretation(view: View, { relaxed, syntaxError }: QueryReply): Content {
  const { interpretation } = view.messages.search;
  const { q: query = '', match = 'auto' } = view.form;
  if (syntaxError) {
    const { message, position } = syntaxError;
    return renderNotice(
      'warning',
      html`${interpretation.syntaxError} ${renderMessage(view, message)}${renderErrorPosition(query, position)}`,
    );
  }
  const renderAlternative = (description: string, label: string, otherMatch?: string): Html =>
    html`<p class="interpretation">${description} <a href="${getSearchPath(view, { match: otherMatch })}">${label}</a></p>`;
  if (match === 'any') return renderAlternative(interpretation.text, interpretation.useAuto);
  if (match === 'all') return renderAlternative(interpretation.strict, interpretation.useAuto);
  if (relaxed) return renderAlternative(interpretation.relaxed, interpretation.useStrict, 'all');
  const hasOperators = tokenise(query).some(({ type }) => type !== 'word');
  return hasOperators && renderAlternative(interpretation.operators, interpretation.useText, 'any');
}

export function renderErrorPosition(query: string, position: number | undefined): Content {
  if (position === undefined) return undefined;
  const [character = ' ', ...after] = query.slice(position);
  return html`<pre class="error-position">${query.slice(0, position)}<mark>${character}</mark>${after.join('')}</pre>`;
}

function renderUndated(view: View, { undated = [] }: QueryReply): Content {
  if (undated.length === 0) return undefined;
  const { search } = view.messages;
  const total = undated.reduce((sum, { count }) => sum + count, 0);
  const counts = undated.map(({ engine, count }) => `${getEngineLabel(view, engine)} ${formatNumber(count)}`);
  return renderNotice('warning', [
    search.undated(total),
    undated.some(({ engine }) => engine !== LOCAL_ENGINE) && html` <small>(${counts.join(', ')})</small>`,
    view.form.time_range &&
      html` <a href="${getSearchPath(view, { time_range: undefined })}">${search.showUndated}</a>`,
  ]);
}

function renderResultPagination(view: View, reply: QueryReply, { verify, startedAt }: SearchContext): Content {
  const { hits, total, hasMore, searchId } = reply;
  const page = getPageNumber(view);
  if (!hasMore && hits.length === 0) return undefined;
  const lastPage = hasMore ? Math.max(page + 1, Math.ceil(total / HITS_PER_PAGE)) : page;
  const fields = { verify: verify && 1, ...getPagingFields(view.form, searchId, startedAt) };
  return renderPagination(view, lastPage, (pageno) => getSearchPath(view, { ...fields, pageno: pageno > 1 && pageno }));
}

function renderNoHits(view: View, { hasMore }: QueryReply): Html {
  const { search } = view.messages;
  if (hasMore) return html`<div class="empty" role="status"><h2>${search.allDropped}</h2></div>`;
  return getPageNumber(view) > 1
    ? html`<div class="empty"><h2>${search.pastLastPage}</h2><a href="${getSearchPath(view)}">${search.firstPage}</a></div>`
    : html`<div class="empty" role="status"><h2>${search.none}</h2>${search.noHitsHint}</div>`;
}

/** The URLs are not links, since most were dropped as dead or as spam. */
function renderDroppedHits(view: View, dropped: QueryReply['dropped']): Content {
  const { search } = view.messages;
  if (dropped.length === 0) return undefined;
  const shown = dropped.slice(0, MAX_LISTED_DROPPED_HITS);
  return html`<details class="small"><summary class="muted">${search.dropped(dropped.length)}</summary><ul class="list">
${shown.map(({ url, reason }) => html`<li>${getDisplayUrl(url)}<div class="muted">${renderMessage(view, reason)}</div></li>`)}
${dropped.length > shown.length && html`<li class="muted">${search.more(dropped.length - shown.length)}</li>`}</ul></details>`;
}

export function renderNavItem(path: string, label: string, isCurrent = false, count?: number): Html {
  return html`<li><a href="${path}"${renderAriaCurrent(isCurrent)}><span>${label}</span>${count !== undefined && html` <span class="muted">${formatNumber(count)}</span>`}</a></li>`;
}

function renderNavGroup(heading: string, items: Content): Html {
  return html`<div><h2>${heading}</h2><ul class="nav-list">${items}</ul></div>`;
}

function renderCollectionFacet(view: View): Content {
  const { search } = view.messages;
  const names = view.caller.collections ?? [...listCollections(view.gateway.settings).keys()];
  const selected = view.form.collection;
  if (names.length < 2) return undefined;
  return renderNavGroup(search.collections, [
    renderNavItem(getSearchPath(view, { collection: undefined }), search.allCollections, !selected),
    names.map((collection) => renderNavItem(getSearchPath(view, { collection }), collection, collection === selected)),
  ]);
}

/** A facet count is for one host, so its link uses `host`: `site` would include subdomains. */
function renderSiteFacet(view: View, { sites = [] }: QueryReply): Content {
  const { search } = view.messages;
  const selected = view.form.host ?? view.form.site;
  if (sites.length === 0 && !selected) return undefined;
  return renderNavGroup(search.sites, [
    renderNavItem(getSearchPath(view, { site: undefined, host: undefined }), search.allSites, !selected),
    sites.map(({ site: host, count }) =>
      renderNavItem(getSearchPath(view, { host }), getDisplayHost(host), host === view.form.host, count),
    ),
  ]);
}

function renderTimeRangeFacet(view: View): Html {
  const { search } = view.messages;
  const ranges = [undefined, ...(Object.keys(TIME_RANGE_DAYS) as TimeRange[])];
  const isSelected = (range?: string): boolean => range === view.form.time_range;
  const items = ranges.map((range) =>
    renderNavItem(getSearchPath(view, { time_range: range }), search.ranges[range ?? 'any'], isSelected(range)),
  );
  return html`<details${!isSelected() && raw(' open')}><summary>${search.time}</summary><ul class="nav-list">${items}</ul></details>`;
}

function renderSearchTools(view: View, hits: Hit[], { verify }: SearchContext): Html {
  const { messages, form } = view;
  const collections = form.collection?.split(',').map((name) => `collection:${name}`);
  const filters = [
    form.site && `site:${form.site}`,
    form.host && `site:=${form.host}`,
    collections && `(${collections.join(' | ')})`,
  ].filter(Boolean);
  const savedQuery = filters.length > 0 ? `(${form.q}) ${filters.join(' ')}` : form.q;
  return renderNavGroup(messages.search.tools, [
    hits.length > 0 &&
      !verify &&
      renderNavItem(getSearchPath(view, { verify: 1, pageno: form.pageno }), messages.search.verify),
    canSubscribe(view) && renderNavItem(buildPath('/alerts', { query: savedQuery }), messages.search.save),
    renderNavItem(getFeedPath(view), messages.layout.feed),
  ]);
}

export function renderSyntaxHelp({ messages: { syntax } }: View, isOpen = false): Html {
  return html`<details class="syntax"${isOpen && raw(' open')}><summary>${syntax.title}</summary><div>
<dl>${syntax.examples.map(([example, meaning]) => html`<dt><code>${example}</code></dt><dd>${meaning}</dd>`)}</dl>
<a class="small" href="/manual/queries">${syntax.more}</a></div></details>`;
}
