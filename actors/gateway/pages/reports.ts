import { html } from 'hono/html';
import { KachiError } from '../../../protocol/errors.ts';
import { type Backlink, NEWS_CHANGES, type NewsItem, type whatsNew } from '../../../protocol/messages/reports.ts';
import type { ReplyOf } from '../../../protocol/transport/endpoint.ts';
import { type FeedItem, isFeedFormat, sendFeed } from '../api/feeds.ts';
import { MATCH_ALL_QUERY } from '../caches.ts';
import { getFeedAuthFields } from '../http/authentication.ts';
import { buildPath } from '../http/context.ts';
import { catchAsValue } from '../http/errors.ts';
import type { Html } from '../http/response.ts';
import { getDisplayHost, getDisplayUrl } from '../i18n/format.ts';
import {
  type Content,
  renderBadge,
  renderExternalLink,
  renderField,
  renderNotice,
  renderRelativeTime,
} from './components.ts';
import { renderError, sendPage } from './layout.ts';
import { getPageNumber, renderPagination } from './pagination.ts';
import { renderHitHeading } from './search/hits.ts';
import { renderNavItem } from './search/results.ts';
import type { View } from './view.ts';

const LINKS_PER_PAGE = 50;
const CHANGE_SEVERITIES = { new: 'success', changed: 'warning', removed: 'neutral' } as const;
const MAX_SUGGESTED_SITES = 20;

/** A GET form with one field, which submits a site or a URL to `path`. */
export function renderLookupForm(
  { messages, form }: View,
  path: string,
  name: string,
  label: string,
  buttonLabel = messages.layout.show,
): Html {
  const input = html`<input name="${name}" value="${form[name]}" inputmode="url" autocapitalize="none" spellcheck="false" required>`;
  return html`<form class="fields" action="${path}">${renderField(label, input)}<button>${buttonLabel}</button></form>`;
}

export async function showBacklinksPage(view: View): Promise<Response> {
  const { backlinks, layout, count } = view.messages;
  const { target } = view.form;
  const offset = (getPageNumber(view) - 1) * LINKS_PER_PAGE;
  const reply = target
    ? await catchAsValue(view.client.backlinks({ target, offset, limit: LINKS_PER_PAGE }))
    : undefined;
  const sendBacklinksPage = (content: Content, error?: KachiError): Response =>
    sendPage(
      view,
      { title: layout.backlinks, error },
      html`<div class="column"><h1>${layout.backlinks}</h1><p class="lead">${backlinks.about}</p>${renderLookupForm(view, '/backlinks', 'target', backlinks.target)}${content}</div>`,
    );
  if (!reply || reply instanceof KachiError) return sendBacklinksPage(undefined, reply);
  return sendBacklinksPage([
    reply.partial && renderNotice('warning', layout.partial),
    reply.total === 0
      ? html`<p class="empty">${backlinks.none}</p>`
      : html`<p class="muted small">${count.links(reply.total)}</p><ul class="list">${reply.links.map(renderBacklink)}</ul>`,
    renderPagination(view, Math.ceil(reply.total / LINKS_PER_PAGE), (pageno) =>
      buildPath('/backlinks', { target, pageno }),
    ),
  ]);
}

function renderBacklink({ from, anchor, to }: Backlink): Html {
  return html`<li>${renderExternalLink(from)}<div class="muted small">${anchor && html`<q dir="auto">${anchor}</q>`}${to && ` → ${getDisplayUrl(to)}`}</div></li>`;
}

export async function showNewsPage(view: View): Promise<Response> {
  const { news, layout } = view.messages;
  const { site, after, format } = view.form;
  const title = site ? `${layout.news}: ${getDisplayHost(site)}` : layout.news;
  const feedFields = { site, ...getFeedAuthFields(view.context) };
  if (site && isFeedFormat(format)) {
    const { pages, next } = await fetchNews(view, site);
    return sendFeed(view.context, format, {
      title,
      path: buildPath('/new', { ...feedFields, after }),
      next: next && buildPath('/new', { ...feedFields, after: next }),
      items: pages.map((item) => toFeedItem(view, item)),
    });
  }
  const feed = site && buildPath('/new', { ...feedFields, format: 'atom' });
  return sendPage(
    view,
    { title, feed },
    html`<div class="column"><div class="row heading"><h1>${layout.news}</h1>${feed && html`<a class="button secondary" href="${feed}">${layout.feed}</a>`}</div>
<p class="lead">${news.about}</p>${renderLookupForm(view, '/new', 'site', layout.site)}${await (site ? renderNews(view, site) : renderLargestSites(view))}</div>`,
  );
}

function fetchNews({ client, form }: View, site: string): Promise<ReplyOf<typeof whatsNew>> {
  return client.whatsNew({ site, after: form.after, changes: [...NEWS_CHANGES] });
}

/** A removal has a distinct id, since a feed reader would otherwise deduplicate it against the page's earlier entry. */
function toFeedItem({ messages }: View, item: NewsItem): FeedItem {
  if (item.change !== 'removed') return item;
  const title = `${messages.news.changes.removed}: ${getDisplayUrl(item.url)}`;
  return { ...item, title, id: `${item.url}#removed-${item.at}` };
}

async function renderNews(view: View, site: string): Promise<Content> {
  const { news, layout } = view.messages;
  const reply = await catchAsValue(fetchNews(view, site));
  if (reply instanceof KachiError) return renderError(view, reply);
  const { pages, next } = reply;
  const renderItem = (item: NewsItem): Html => html`<li>${
    item.change === 'removed'
      ? html`<h2>${getDisplayUrl(item.url)}</h2>`
      : [renderHitHeading(item), html`<p dir="auto">${item.summary}</p>`]
  }
<div class="row metadata">${renderBadge(CHANGE_SEVERITIES[item.change], news.changes[item.change])}${renderRelativeTime(view, item.at)}</div></li>`;
  const pagingLinks = [
    view.form.after && html`<a href="${buildPath('/new', { site })}">${news.latest}</a>`,
    next && html`<a href="${buildPath('/new', { site, after: next })}" rel="next">${layout.next}</a>`,
  ];
  return [
    pages.length > 0
      ? html`<ol class="hits">${pages.map(renderItem)}</ol>`
      : html`<p class="empty">${view.form.after ? news.noEarlier : news.none}</p>`,
    pagingLinks.some(Boolean) && html`<nav class="pagination" aria-label="${layout.pagination}">${pagingLinks}</nav>`,
  ];
}

async function renderLargestSites({ client }: View): Promise<Content> {
  const { sites = [] } = await client.search(MATCH_ALL_QUERY, {
    engines: ['local'],
    limit: 0,
    sites: MAX_SUGGESTED_SITES,
  });
  return html`<ul class="nav-list">${sites.map(({ site, count }) => renderNavItem(buildPath('/new', { site }), getDisplayHost(site), false, count))}</ul>`;
}
