import { html } from 'hono/html';
import { KachiError } from '../../../../protocol/errors.ts';
import type { Explanation } from '../../../../protocol/messages/crawl.ts';
import { buildPath } from '../../http/context.ts';
import { catchAsValue } from '../../http/errors.ts';
import type { Html } from '../../http/response.ts';
import { getDisplayHost, getDisplayUrl } from '../../i18n/format.ts';
import { type Content, renderBadge, renderExternalLink, renderMessage, renderRelativeTime } from '../components.ts';
import { sendPage } from '../layout.ts';
import { renderLookupForm } from '../reports.ts';
import type { View } from '../view.ts';
import { SITE_PATH } from './sites.ts';

export const EXPLAIN_PATH = '/cluster/explain';

export function renderExplainForm(view: View): Html {
  return renderLookupForm(view, EXPLAIN_PATH, 'url', view.messages.layout.url, view.messages.explain.submit);
}

export async function showExplainPage(view: View): Promise<Response> {
  const { explain, layout } = view.messages;
  const explanation = view.form.url ? await catchAsValue(view.client.explain({ url: view.form.url })) : undefined;
  const isError = explanation instanceof KachiError;
  return sendPage(
    view,
    { title: explain.title, error: isError ? explanation : undefined },
    html`<div class="column"><div class="breadcrumbs"><a href="/cluster">${layout.cluster}</a> ›</div><h1>${explain.title}</h1>
${renderExplainForm(view)}${explanation && !isError && renderExplanation(view, explanation)}</div>`,
  );
}

function renderExplanation(view: View, explanation: Explanation): Html {
  const { explain, sites, layout } = view.messages;
  const { site, duplicateOf, location, canonical, visitedAt, changedAt, dueAt } = explanation;
  const renderExplainLink = (url: string): Html =>
    html`<a href="${buildPath(EXPLAIN_PATH, { url })}">${getDisplayUrl(url)}</a>`;
  const details: [string, Content][] = [
    [layout.url, renderExternalLink(explanation.url)],
    [layout.site, site && html`<a href="${buildPath(SITE_PATH, { site })}">${getDisplayHost(site)}</a>`],
    [sites.collection, explanation.collection],
    [explain.duplicateOf, duplicateOf && renderExplainLink(duplicateOf)],
    [explain.location, location && renderExplainLink(location)],
    [explain.canonical, canonical && renderExplainLink(canonical)],
    ['robots.txt', explanation.robots && renderMessage(view, explanation.robots)],
    [explain.depth, explanation.depth?.toString()],
    [explain.visitedAt, visitedAt && renderRelativeTime(view, visitedAt)],
    [explain.changedAt, changedAt && renderRelativeTime(view, changedAt)],
    [sites.due, dueAt && renderRelativeTime(view, dueAt)],
  ];
  const indexState = duplicateOf ? 'duplicate' : explanation.indexed ? 'indexed' : 'absent';
  return html`<div class="card"><p>${renderBadge(indexState === 'indexed' ? 'success' : 'warning', explain[indexState])}</p>
<h2>${renderMessage(view, explanation.reason)}</h2>
<dl class="details">${details.filter(([, value]) => value).map(([name, value]) => html`<dt>${name}</dt><dd>${value}</dd>`)}</dl></div>`;
}
