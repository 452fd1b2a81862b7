import { html } from 'hono/html';
import type { Html } from '../../http/response.ts';
import { countDocuments, getBacklog } from '../../metrics-history.ts';
import { renderLogo, renderScriptTag, renderSearchBox, sendPage } from '../layout.ts';
import { renderAddSiteForm } from '../operator/sites.ts';
import type { View } from '../view.ts';
import { renderSyntaxHelp } from './results.ts';

export async function showHomePage(view: View): Promise<Response> {
  const { home, layout } = view.messages;
  const { monitor, engines, pageCounts } = view.gateway;
  const pageCount = view.isOperator ? countDocuments(monitor.listStatuses()) : await pageCounts.getCount(view);
  // With external engines, a visitor can search although the index is empty.
  const isEmpty = pageCount === 0 && monitor.isReady() && (view.isOperator || !(await engines.hasExternalEngines()));
  return sendPage(
    view,
    { isHome: true },
    html`<div class="hero">${renderLogo(88)}<h1>Kachi</h1><p class="muted">${home.tagline}</p>
${renderSearchBox(view, { placeholder: pageCount ? home.placeholder(pageCount) : layout.search })}${renderScriptTag()}
${isEmpty ? renderEmptyState(view) : renderSyntaxHelp(view)}</div>`,
  );
}

/** A visitor cannot distinguish an empty index from one that has only private pages. */
function renderEmptyState(view: View): Html {
  const { home } = view.messages;
  if (!view.isOperator)
    return html`<section class="card"><h2>${home.noReadablePages}</h2><p><a href="/signin">${home.signIn}</a></p>
<p>${home.command}</p><pre tabindex="0"><code>npx kachi crawl https://example.org/</code></pre></section>`;
  const isCrawling = getBacklog(view.gateway.monitor.listStatuses()).queued > 0;
  return html`<section class="card"><h2>${home.emptyTitle}</h2><p>${isCrawling ? home.crawling : home.add}</p>${!isCrawling && renderAddSiteForm(view)}</section>`;
}
