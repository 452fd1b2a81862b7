import { html } from 'hono/html';
import { ignoreTransientError } from '../../../protocol/errors.ts';
import { isKey } from '../../runtime/access-control.ts';
import {
  authenticateCredential,
  authenticateRequest,
  createKeyInUrlError,
  endSession,
  getIdentity,
  startSession,
} from '../http/authentication.ts';
import { AuthenticationError } from '../http/authenticator.ts';
import { sanitizeRedirectPath } from '../http/context.ts';
import { setCookie } from '../http/cookies.ts';
import { HTML_TYPE, sendRedirect, sendResponse } from '../http/response.ts';
import { renderField, renderHiddenFields, renderNotice } from './components.ts';
import { renderPageEnd, renderPageStart } from './layout.ts';
import { createView, PREFERENCE_COOKIES, type View } from './view.ts';

const PREFERENCE_TTL_SECONDS = 365 * 24 * 3600;

/** Accepts a key, the operator's token or the sign-in link. The redirect removes the token from the address bar. */
export async function signIn({ context, form }: View): Promise<Response> {
  const credential = form.token?.replace(/^.*[?&]token=/, '').trim();
  const next = sanitizeRedirectPath(form.next, '') || undefined;
  if (credential && isKey(credential) && context.req.method !== 'POST') throw createKeyInUrlError();
  try {
    // The form must render even if a transient error prevents validation of the existing session.
    if (!credential) await ignoreTransientError(authenticateRequest(context, 'check'));
    else {
      await authenticateCredential(context, credential);
      await startSession(context, credential);
    }
  } catch (error) {
    if (!(error instanceof AuthenticationError)) throw error;
    return sendSignInPage(createView(context, form), next, error);
  }
  const { isOperator } = getIdentity(context).caller;
  if (!credential && !isOperator) return sendSignInPage(createView(context, form), next);
  return sendRedirect(context, next ?? (isOperator ? '/cluster' : '/'));
}

/** `next` is the path to open after signing in, and `error` is why the page is shown. */
export function sendSignInPage(view: View, next: string | undefined, error?: AuthenticationError): Response {
  const { signIn, layout } = view.messages;
  const reason =
    error && renderNotice(error.reason === 'invalidCredential' ? 'error' : 'warning', signIn[error.reason]);
  const page = html`${renderPageStart(view, { title: layout.signIn })}<form class="card narrow" method="post" action="/signin">
<h1>${layout.signIn}</h1>${reason}<p class="lead">${signIn.about}</p>${renderHiddenFields({ next })}
<div class="fields">${renderField(signIn.token, html`<input type="password" name="token" autocomplete="current-password" required>`)}<button>${layout.signIn}</button></div>
${error?.reason === 'sessionEnded' && html`<a href="${next ?? '/'}">${signIn.skip}</a>`}</form>${renderPageEnd(view)}`;
  return sendResponse(view.context, HTML_TYPE, String(page), error?.responseOptions);
}

export async function signOut({ context }: View): Promise<Response> {
  await endSession(context);
  return sendRedirect(context, '/');
}

export function setPreference({ context, form }: View): Response {
  const name = form.language ? 'language' : 'theme';
  setCookie(context, PREFERENCE_COOKIES[name], form[name] ?? '', PREFERENCE_TTL_SECONDS);
  return sendRedirect(context, sanitizeRedirectPath(form.back));
}
