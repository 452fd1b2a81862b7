import { html } from 'hono/html';
import { KachiError } from '../../../../protocol/errors.ts';
import { LOCAL_ENGINE, type QueryReply } from '../../../../protocol/messages/query.ts';
import { sleep } from '../../../common/async/concurrency.ts';
import { catchAsValue, getErrorResponseOptions } from '../../http/errors.ts';
import { consumeQueryQuota } from '../../http/quota.ts';
import type { Html } from '../../http/response.ts';
import { HTML_TYPE, sendResponse, streamHtml } from '../../http/response.ts';
import { createQueryRequest, getFeedPath, getFilterFields, getSearchPath } from '../../http/search-request.ts';
import { renderError, renderPageEnd, renderPageStart } from '../layout.ts';
import { getPageNumber } from '../pagination.ts';
import type { View } from '../view.ts';
import {
  HITS_PER_PAGE,
  renderErrorPosition,
  renderInterimResults,
  renderResults,
  renderSyntaxHelp,
} from './results.ts';

const SITE_FACET_SIZE = 8;
/** If the final reply arrives within this time, no interim results are streamed, which avoids flicker. */
const STREAMING_THRESHOLD_MS = 150;

export async function showSearchPage(view: View): Promise<Response> {
  const { context, client, gateway } = view;
  const offset = (getPageNumber(view) - 1) * HITS_PER_PAGE;
  const startedAt = Date.now();
  const { query, ...requested } = createQueryRequest(context, view.form, startedAt);
  const { verify } = requested;
  const options = { ...requested, offset, limit: HITS_PER_PAGE, sites: SITE_FACET_SIZE };
  consumeQueryQuota(context, options);
  const finalReply = catchAsValue(client.search(query, options));
  const hasExternalEngines = !requested.engines && (await gateway.engines.hasExternalEngines());
  const searchContext = { hasExternalEngines, verify, startedAt };
  const layoutOptions = { title: query, query, filters: getFilterFields(view.form), feed: getFeedPath(view) };
  const pageStart = html`${renderPageStart(view, layoutOptions)}<h1 class="visually-hidden">${view.messages.search.heading(query)}</h1>`;
  const renderRemainder = (reply: QueryReply | KachiError): Html =>
    html`${reply instanceof KachiError ? renderSearchError(view, query, reply) : renderResults(view, reply, searchContext)}${renderPageEnd(view)}`;

  const reply = await (hasExternalEngines || verify
    ? Promise.race([finalReply, sleep(STREAMING_THRESHOLD_MS)])
    : finalReply);
  if (reply)
    return sendResponse(
      context,
      HTML_TYPE,
      `${pageStart}${renderRemainder(reply)}`,
      reply instanceof KachiError ? getErrorResponseOptions(reply) : {},
    );

  // A CSS rule hides the interim results once the final ones follow, so this needs no script.
  async function* generateChunks(): AsyncGenerator<string> {
    const localReply = await catchAsValue(
      client.search(query, { ...options, sites: 0, searchId: undefined, verify: false, engines: [LOCAL_ENGINE] }),
    );
    yield `${pageStart}${renderInterimResults(view, localReply instanceof KachiError ? [] : localReply.hits, searchContext)}`;
    yield String(renderRemainder(await finalReply));
  }
  return streamHtml(context, generateChunks());
}

function renderSearchError(view: View, query: string, error: KachiError): Html {
  const isSyntax = error.code === 'syntax';
  return html`<div class="results"><div>${renderError(view, error, renderErrorPosition(query, error.position))}
${isSyntax && html`<p><a href="${getSearchPath(view, { match: 'any' })}">${view.messages.errors.searchAsText}</a></p>`}</div>
<div class="sidebar">${renderSyntaxHelp(view, isSyntax)}</div></div>`;
}
