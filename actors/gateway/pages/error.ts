import { html } from 'hono/html';
import type { KachiError } from '../../../protocol/errors.ts';
import { AuthenticationError } from '../http/authenticator.ts';
import type { RequestContext } from '../http/context.ts';
import { getErrorResponseOptions } from '../http/errors.ts';
import { HTML_TYPE, sendResponse } from '../http/response.ts';
import { sendSignInPage } from './account.ts';
import { renderMessage } from './components.ts';
import { getErrorTitle, renderPageEnd, renderPageStart } from './layout.ts';
import { createView } from './view.ts';

export function sendErrorPage(context: RequestContext, error: KachiError): Response {
  const view = createView(context);
  const { pathname, search } = new URL(context.req.url);
  if (error instanceof AuthenticationError)
    return sendSignInPage(view, context.req.method === 'GET' ? pathname + search : undefined, error);
  const title = getErrorTitle(view, error);
  const page = html`${renderPageStart(view, { title, query: context.req.query('q') })}<div class="card narrow"><h1>${title}</h1>
<p class="lead">${renderMessage(view, error)}</p><a href="/">${view.messages.errors.home}</a></div>${renderPageEnd(view)}`;
  return sendResponse(context, HTML_TYPE, String(page), getErrorResponseOptions(error));
}
