import { randomUUID } from 'node:crypto';
import { html } from 'hono/html';
import type { CrawlProblem } from '../../../../protocol/messages/crawl.ts';
import {
  type DeadLink,
  type LinkCheckProgress,
  type LinkReport,
  sortByState,
} from '../../../../protocol/messages/link-checks.ts';
import { buildPath } from '../../http/context.ts';
import { sendJson, sendRedirect } from '../../http/response.ts';
import { formatNumber } from '../../i18n/format.ts';
import {
  type Column,
  type Content,
  renderBadge,
  renderExternalLink,
  renderMessage,
  renderNotice,
  renderPostButton,
  renderRelativeTime,
  renderStats,
  renderTable,
} from '../components.ts';
import { renderAutoRefreshControls, sendPage } from '../layout.ts';
import { getPageNumber, renderPagination } from '../pagination.ts';
import { renderLookupForm } from '../reports.ts';
import type { View } from '../view.ts';

type ReportedLink = Pick<DeadLink, 'url' | 'from'>;

const PATH = '/deadlinks';
const ROWS_PER_PAGE = 100;
/** A link in a site's footer has thousands of referrers, so a longer list is on a separate page. */
const MAX_INLINE_REFERRERS = 10;
const STATE_SEVERITIES = { dead: 'error', blocked: 'warning', unknown: 'neutral' } as const;

export async function showDeadLinksPage(view: View): Promise<Response> {
  const { deadLinks, layout } = view.messages;
  const { site, link, format, pageno } = view.form;
  const { title } = deadLinks;
  if (!site)
    return sendPage(
      view,
      { title },
      html`<div class="column"><h1>${title}</h1>${renderLookupForm(view, PATH, 'site', layout.site)}</div>`,
    );
  const reply = await view.client.deadLinks({ site });
  if (format === 'json') return sendJson(view.context, reply);
  const { report, progress, lastError: error } = reply;
  const selectedLink = link && report && [...report.links, ...report.warnings].find(({ url }) => url === link);
  if (selectedLink) return sendReferrersPage(view, site, selectedLink);
  return sendPage(
    view,
    { title: `${title}: ${site}` },
    html`<div class="row heading"><h1>${title}: ${site}</h1>${progress && renderAutoRefreshControls(view, buildPath(PATH, { site, pageno }))}</div>
<div id="report" data-live>${[
      error && renderNotice('error', html`${deadLinks.failed} ${renderMessage(view, error.message)}`),
      progress ? renderProgress(view, progress) : renderPostButton(PATH, deadLinks.check, { site }, ''),
      report
        ? renderReport(view, site, report, !progress && !error)
        : !progress && !error && html`<p class="lead">${deadLinks.neverChecked}</p>`,
    ]}</div>`,
  );
}

/** The same request as `kachi deadlinks` sends without options. */
export async function checkLinks({ context, client, form: { site = '' } }: View): Promise<Response> {
  await client.checkLinks({ site, id: randomUUID(), crawl: {} });
  return sendRedirect(context, buildPath(PATH, { site }));
}

function renderProgress(view: View, { crawl, checked, total }: LinkCheckProgress): Content {
  const { deadLinks } = view.messages;
  const isCrawling = crawl !== undefined && crawl.state !== 'done';
  const renderStatus = (text: string): Content => renderNotice('success', html`<span class="loading">${text}</span>`);
  if (!isCrawling) return renderStatus(total > 0 ? deadLinks.checkProgress(checked, total) : deadLinks.checking);
  return [
    renderStatus(deadLinks.crawlProgress(crawl.fetched, crawl.queued, crawl.failed)),
    crawl.pausedSites.map((site) => renderNotice('warning', deadLinks.paused(site))),
    crawl.heldSites.map(({ site, until }) =>
      renderNotice('warning', html`${deadLinks.retryAfter(site)} ${renderRelativeTime(view, until)}`),
    ),
  ];
}

/** `isLatest` is false while a newer check runs, or if one failed. */
function renderReport(view: View, site: string, report: LinkReport, isLatest: boolean): Content {
  const { deadLinks, sites } = view.messages;
  const { checkedAt, pages, checked, warnings, crawl: { problems = [], pausedSites = [] } = {} } = report;
  const links = sortByState(report.links);
  const reportedUrls = new Set(links.map(({ url }) => url));
  const otherProblems = problems.filter(({ url }) => !reportedUrls.has(url));
  const [shownLinks, shownWarnings] = [selectPageRows(view, links), selectPageRows(view, warnings)];
  const linkColumn: Column<{ url: string }> = {
    heading: deadLinks.link,
    kind: 'wide',
    renderCell: ({ url }) => renderExternalLink(url),
  };
  const reasonColumn: Column<{ reason: string }> = {
    heading: sites.reason,
    renderCell: ({ reason }) => renderMessage(view, reason),
  };
  const referrersColumn: Column<ReportedLink> = {
    heading: deadLinks.from,
    kind: 'wide',
    renderCell: ({ url, from }) =>
      html`<div>${[
        from.slice(0, MAX_INLINE_REFERRERS).map((referrer) => html`<div>${renderExternalLink(referrer)}</div>`),
        from.length > MAX_INLINE_REFERRERS &&
          html`<a href="${buildPath(PATH, { site, link: url })}"><strong>${deadLinks.allReferrers(from.length)}</strong></a>`,
      ]}</div>`,
  };
  const stateColumn: Column<DeadLink> = {
    heading: sites.state,
    renderCell: ({ state }) => renderBadge(STATE_SEVERITIES[state], deadLinks.states[state]),
  };
  const hasNoFindings = links.length + warnings.length + pausedSites.length === 0;
  return [
    isLatest
      ? pausedSites.map((pausedSite) => renderNotice('warning', deadLinks.paused(pausedSite)))
      : html`<h2>${deadLinks.previous}</h2>`,
    renderStats([
      [deadLinks.title, formatNumber(links.filter(({ state }) => state === 'dead').length)],
      [deadLinks.links, formatNumber(checked)],
      [deadLinks.pages, formatNumber(pages)],
      [deadLinks.checkedAt, renderRelativeTime(view, checkedAt)],
    ]),
    isLatest && hasNoFindings && html`<p class="empty">${deadLinks.none}</p>`,
    shownLinks.length > 0 &&
      renderTable<DeadLink>(deadLinks.title, [stateColumn, linkColumn, reasonColumn, referrersColumn], shownLinks),
    shownWarnings.length > 0 &&
      html`<h2>${deadLinks.fragments}</h2>${renderTable<ReportedLink>(deadLinks.fragments, [linkColumn, referrersColumn], shownWarnings)}`,
    renderPagination(view, Math.ceil(Math.max(links.length, warnings.length) / ROWS_PER_PAGE), (pageno) =>
      buildPath(PATH, { site, pageno }),
    ),
    otherProblems.length > 0 &&
      html`<h2>${deadLinks.crawlErrors}</h2>${renderTable<CrawlProblem>(deadLinks.crawlErrors, [linkColumn, reasonColumn], otherProblems)}`,
    html`<p class="small"><a href="${buildPath(PATH, { site, format: 'json' })}">${deadLinks.json}</a></p>`,
  ];
}

function sendReferrersPage(view: View, site: string, { url, from }: ReportedLink): Response | Promise<Response> {
  const { deadLinks } = view.messages;
  const title = deadLinks.referrers;
  const column: Column<string> = {
    heading: deadLinks.from,
    kind: 'wide',
    renderCell: (referrer) => renderExternalLink(referrer),
  };
  return sendPage(
    view,
    { title },
    html`<h1>${title}</h1><p class="lead">${renderExternalLink(url)}</p>${[
      renderTable(title, [column], selectPageRows(view, from)),
      renderPagination(view, Math.ceil(from.length / ROWS_PER_PAGE), (pageno) =>
        buildPath(PATH, { site, link: url, pageno }),
      ),
    ]}<p class="small"><a href="${buildPath(PATH, { site })}">${deadLinks.title}: ${site}</a></p>`,
  );
}

function selectPageRows<Row>(view: View, rows: Row[]): Row[] {
  const end = getPageNumber(view) * ROWS_PER_PAGE;
  return rows.slice(end - ROWS_PER_PAGE, end);
}
