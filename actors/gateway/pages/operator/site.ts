import { html } from 'hono/html';
import { KachiError } from '../../../../protocol/errors.ts';
import type { CrawlProblem, SiteSummary } from '../../../../protocol/messages/crawl.ts';
import type { CrawlStatistics } from '../../../../protocol/messages/reports.ts';
import { buildPath } from '../../http/context.ts';
import { catchAsValue } from '../../http/errors.ts';
import type { Html } from '../../http/response.ts';
import { formatBytes, formatNumber, getDisplayHost, getDisplayUrl } from '../../i18n/format.ts';
import {
  type Column,
  type Content,
  renderExternalLink,
  renderHiddenFields,
  renderMessage,
  renderNotice,
  renderRelativeTime,
  renderStats,
  renderTable,
} from '../components.ts';
import { renderAutoRefreshControls, renderError, sendPage } from '../layout.ts';
import type { View } from '../view.ts';
import { EXPLAIN_PATH } from './explain.ts';
import { fetchSite, renderActions, renderCollectionOptions, renderProgress, renderState, SITE_PATH } from './sites.ts';

const HISTOGRAMS = ['types', 'statuses', 'sizes', 'depths', 'software'] as const;
const COUNTERS = ['indexed', 'queued', 'fetched', 'failed', 'skipped'] as const;
const MAX_HISTOGRAM_ROWS = 12;

export async function showSitePage(view: View): Promise<Response> {
  const { sites, layout, deadLinks } = view.messages;
  const { site = '', brief } = view.form;
  const title = getDisplayHost(site);
  const summary = await catchAsValue(fetchSite(view, site));
  const isError = summary instanceof KachiError;
  const liveRegion = html`<div id="progress" data-live>${isError ? renderError(view, summary) : renderCrawl(view, summary)}</div>`;
  // Statistics scan the whole site, so auto-refresh requests (`brief`) omit them.
  if (brief) return sendPage(view, { title }, liveRegion);
  const breadcrumbs = html`<div class="breadcrumbs"><a href="/cluster">${layout.cluster}</a> ›</div>`;
  if (isError) return sendPage(view, { title, error: summary }, [breadcrumbs, html`<h1>${title}</h1>`]);
  const stats = await catchAsValue(view.client.stats({ site }));
  const hasNoUrls = stats instanceof KachiError && stats.code === 'not_found';
  return sendPage(view, { title }, [
    html`${breadcrumbs}<div class="row heading"><h1>${title}</h1>${renderAutoRefreshControls(view, buildPath(SITE_PATH, { site, brief: 1 }))}</div>
<p class="row small">${summary.seeds.map((seed) => [renderExternalLink(seed), html`<span class="muted">·</span>`])}
<a href="${buildPath('/new', { site })}">${layout.news}</a><a href="${buildPath('/backlinks', { target: site })}">${layout.backlinks}</a><a href="${buildPath('/deadlinks', { site })}">${deadLinks.title}</a></p>
${liveRegion}${renderMoveForm(view, summary)}`,
    !hasNoUrls &&
      html`<section><h2>${sites.statistics}</h2>${stats instanceof KachiError ? renderError(view, stats) : renderStatistics(view, stats)}</section>`,
  ]);
}

function renderMoveForm(view: View, { site, collection }: SiteSummary): Html {
  const { sites } = view.messages;
  return html`<section><h2>${sites.collection}</h2><p class="muted small">${sites.moveAbout}</p>
<form class="row" method="post" action="/cluster/move">${renderHiddenFields({ site, from: 'site' })}
<select name="collection" aria-label="${sites.collection}">${renderCollectionOptions(view, collection)}</select><button>${sites.move}</button></form></section>`;
}

function renderCrawl(view: View, summary: SiteSummary): Html {
  const { sites, layout } = view.messages;
  const { state, failure, problems, startedAt, dueAt, heldUntil } = summary;
  const counters = state === 'imported' ? (['indexed'] as const) : COUNTERS;
  const columns: Column<CrawlProblem>[] = [
    {
      heading: layout.url,
      kind: 'wide',
      renderCell: ({ url }) => html`<a href="${buildPath(EXPLAIN_PATH, { url })}">${getDisplayUrl(url)}</a>`,
    },
    { heading: sites.reason, kind: 'wide', renderCell: ({ reason }) => renderMessage(view, reason) },
  ];
  return html`<div class="card"><div class="row heading"><div class="row small muted">${renderState(view, summary)}
${startedAt > 0 && html`<span>${sites.started}: ${renderRelativeTime(view, startedAt)}</span>`}
${heldUntil !== undefined && html`<span>${sites.retryAt}: ${renderRelativeTime(view, heldUntil)}</span>`}
${dueAt !== undefined && html`<span>${sites.due}: ${renderRelativeTime(view, dueAt)}</span>`}</div>${renderActions(view, summary, 'site')}</div>
${failure && renderNotice('error', renderMessage(view, failure))}${renderProgress(view, summary)}${renderStats(counters.map((name) => [sites.counters[name], formatNumber(summary[name])]))}</div>
${problems.length > 0 && html`<section><h2>${sites.problems}</h2>${renderTable(sites.problems, columns, problems)}</section>`}`;
}

function renderStatistics({ messages: { sites } }: View, stats: CrawlStatistics): Content {
  return [
    renderStats([
      [sites.pages, formatNumber(stats.pages)],
      [sites.urls, formatNumber(stats.urls)],
      [sites.bytes, formatBytes(stats.bytes)],
      [sites.internal, formatNumber(stats.links.internal)],
      [sites.external, formatNumber(stats.links.external)],
      [sites.servers, formatNumber(stats.serverCount)],
    ]),
    html`<div class="cards">${HISTOGRAMS.map((name) => renderHistogram(sites.histograms[name], stats[name]))}</div>`,
  ];
}

function renderHistogram(title: string, counts: Record<string, number>): Content {
  const rows = Object.entries(counts);
  const [maxCount = 0, ...otherCounts] = Object.values(counts).sort((a, b) => b - a);
  const minCount = otherCounts[MAX_HISTOGRAM_ROWS - 2] ?? 0;
  const renderRow = ([name, count]: [string, number]): Html =>
    html`<span>${name}</span><progress value="${count}" max="${maxCount}" aria-hidden="true"></progress><span class="number">${formatNumber(count)}</span>`;
  const shown = rows.filter(([, count]) => count >= minCount).slice(0, MAX_HISTOGRAM_ROWS);
  return (
    maxCount > 0 && html`<div class="card"><h3>${title}</h3><div class="histogram">${shown.map(renderRow)}</div></div>`
  );
}
