import { html, raw } from 'hono/html';
import type { ErrorCode, KachiError } from '../../../protocol/errors.ts';
import { MAX_QUERY_LENGTH } from '../../../protocol/messages/query.ts';
import { FEED_TYPES } from '../api/feeds.ts';
import { getAssetPath } from '../http/assets.ts';
import { buildPath, type UrlFields } from '../http/context.ts';
import { getErrorResponseOptions } from '../http/errors.ts';
import { HTML_TYPE, type Html, sendResponse } from '../http/response.ts';
import type { Messages } from '../i18n/messages.ts';
import { type Content, renderHiddenFields, renderMessage, renderNotice, renderPostButton } from './components.ts';
import { consumeFlash, redirectWithFlash } from './flash.ts';
import { LANGUAGES, THEMES, type View } from './view.ts';

export interface LayoutOptions {
  title?: string;
  /** The value of the search box. */
  query?: string;
  /** Hidden fields of the search box, which a new query keeps. */
  filters?: UrlFields;
  /** The page has its own search box. */
  isHome?: boolean;
  feed?: string;
  /** Rendered above the content. It determines the HTTP status. */
  error?: KachiError;
}

export function sendPage(view: View, options: LayoutOptions, content: Content): Response {
  const page = html`${renderPageStart(view, options)}${options.error && renderError(view, options.error)}${content}${renderPageEnd(view)}`;
  return sendResponse(view.context, HTML_TYPE, String(page), options.error && getErrorResponseOptions(options.error));
}

/** `redirectWithFlash`, for a message that has no parameters. */
export function redirectWithSuccess(
  view: View,
  messageKey: keyof Messages['flash'],
  path: string,
  fields: UrlFields = {},
): Response {
  return redirectWithFlash(view, buildPath(path, fields), view.messages.flash[messageKey]);
}

export function renderPageStart(view: View, { title, query, filters, isHome, feed }: LayoutOptions): Html {
  const { messages } = view;
  return html`<!doctype html>
<html lang="${view.language}" data-theme="${view.theme}">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title ? `${title} · Kachi` : 'Kachi'}</title>
<link rel="stylesheet" href="${getAssetPath('site.css')}">
<link rel="icon" href="${getAssetPath('icon.svg')}">
<link rel="search" type="application/opensearchdescription+xml" title="Kachi" href="/opensearch.xml">
${feed && html`<link rel="alternate" type="${FEED_TYPES.atom}" href="${feed}">`}
</head>
<body${view.credential && raw(' data-private')}>
<a class="skip-link" href="#main">${messages.layout.skip}</a>
<header class="site-header">
${!isHome && html`<a class="brand" href="/" rel="nofollow">${renderLogo(32)}<span>Kachi</span></a>${renderSearchBox(view, { query, filters })}`}
${renderMenu(view)}
</header>
<main id="main">${consumeFlash(view)}${!isHome && renderScriptTag()}`;
}

/** The tag follows the search box and is `async`, since the end of a streamed page may arrive much later. */
export function renderScriptTag(): Html {
  return html`<script type="module" async src="${getAssetPath('site.js')}"></script>`;
}

export function renderPageEnd(view: View): Html {
  const { layout } = view.messages;
  const { pathname, search } = new URL(view.context.req.url);
  const returnPath =
    view.context.req.method === 'GET' && pathname !== '/signin' && !view.context.req.query('key')
      ? pathname + search
      : '/';
  const renderPreferenceButton = (name: 'language' | 'theme', value: string, label: Content): Html =>
    html`<button name="${name}" value="${value}" aria-pressed="${String(view[name] === value)}">${label}</button>`;
  const languages = Object.entries(LANGUAGES).map(([tag, { name }]) =>
    renderPreferenceButton('language', tag, html`<span lang="${tag}">${name}</span>`),
  );
  return html`</main>
<footer class="site-footer">
<a href="/manual/">${layout.manual}</a>
<a href="/backlinks" rel="nofollow">${layout.backlinks}</a>
<a href="/manual/http">API</a>
${view.caller.key && html`<span class="muted">${layout.signedIn(view.caller.key.name)}</span>`}
${view.credential ? renderPostButton('/signout', layout.signOut, {}, '') : html`<a href="/signin" rel="nofollow">${layout.signIn}</a>`}
<form class="preferences" method="post" action="/preferences">${renderHiddenFields({ back: returnPath })}
<div role="group" aria-label="${layout.language}">${languages}</div>
<div role="group" aria-label="${layout.theme}">${THEMES.map((theme) => renderPreferenceButton('theme', theme, layout.themes[theme]))}</div>
</form>
</footer>
</body>
</html>`;
}

export function renderLogo(size: number): Html {
  return html`<img src="${getAssetPath('icon.svg')}" alt="" width="${size}" height="${size}">`;
}

export function renderSearchBox(
  { messages: { layout } }: View,
  { query, filters = {}, placeholder }: Pick<LayoutOptions, 'query' | 'filters'> & { placeholder?: string },
): Html {
  return html`<form class="search" action="/search" role="search">
<input type="text" name="q" value="${query}" aria-label="${layout.query}" placeholder="${placeholder ?? layout.search}" maxlength="${MAX_QUERY_LENGTH}" enterkeyhint="search" autocomplete="off" autocapitalize="none" spellcheck="false" data-completions="${layout.completions}"${placeholder !== undefined && raw(' autofocus')}>
${renderHiddenFields(filters)}<button aria-label="${layout.search}"><svg viewBox="0 0 24 24" aria-hidden="true"><circle cx="10.5" cy="10.5" r="7"/><path d="m16 16 5.5 5.5"/></svg></button>
</form>`;
}

export function canSubscribe({ isOperator, gateway }: View): boolean {
  return isOperator || gateway.settings.alerts.visitors;
}

/** The links are `nofollow` so that a crawl of the manual stays in the manual. */
function renderMenu(view: View): Html {
  const { layout } = view.messages;
  const renderLink = (path: string, label: string): Html =>
    html`<a href="${path}" rel="nofollow"${renderAriaCurrent(view.context.req.path.startsWith(path))}>${label}</a>`;
  return html`<nav class="menu" aria-label="${layout.menu}">${[
    renderLink('/directory', layout.directory),
    renderLink('/new', layout.news),
    canSubscribe(view) && renderLink('/alerts', layout.alerts),
    view.isOperator && renderLink('/cluster', layout.cluster),
  ]}</nav>`;
}

export function renderAriaCurrent(isCurrent: boolean): Content {
  return isCurrent && raw(' aria-current="true"');
}

const ERROR_TITLE_KEYS: Partial<Record<ErrorCode, keyof Messages['errors']>> = {
  syntax: 'syntax',
  bad_request: 'request',
  too_large: 'request',
  not_found: 'notFound',
  denied: 'denied',
  overloaded: 'unavailable',
  unavailable: 'unavailable',
  timeout: 'unavailable',
};

export function getErrorTitle({ messages }: View, { code }: KachiError): string {
  return messages.errors[ERROR_TITLE_KEYS[code] ?? 'failed'];
}

export function renderError(view: View, error: KachiError, details?: Content): Html {
  return renderNotice(
    'error',
    html`<strong>${getErrorTitle(view, error)}.</strong> ${renderMessage(view, error)}${details}`,
  );
}

/** Controls for `site.js`, which refreshes the page's `data-live` elements by polling `source`. */
export function renderAutoRefreshControls({ messages: { cluster } }: View, source: string): Html {
  return html`<div class="row small muted" id="live" data-source="${source}" data-error-message="${cluster.refreshFailed}"><button class="secondary" aria-pressed="false" hidden>${cluster.pauseUpdates}</button><span class="error-text" role="status"></span></div>`;
}
