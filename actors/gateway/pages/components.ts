import { html } from 'hono/html';
import type { KachiError } from '../../../protocol/errors.ts';
import { type Html, isWebUrl } from '../http/response.ts';
import { KOREAN_ERROR_CODES, type TextSegment, translateToKorean } from '../i18n/catalog/index.ts';
import { getDisplayUrl } from '../i18n/format.ts';
import type { View } from './view.ts';

/** A template value. `false` and `undefined` render nothing. */
export type Content = Html | string | number | false | undefined | Content[];

/** A link to `url`, or only `label` if the scheme is not http or https. */
export function renderExternalLink(url: string, label: Content = getDisplayUrl(url)): Html {
  return isWebUrl(url) ? html`<a href="${url}" rel="noreferrer nofollow">${label}</a>` : html`<span>${label}</span>`;
}

export function renderHiddenFields(fields: Record<string, string | number | false | undefined>): Content {
  return Object.entries(fields).map(
    ([name, value]) => Boolean(value) && html`<input type="hidden" name="${name}" value="${value}">`,
  );
}

/** A form with one button, which posts `fields` to `action`. */
export function renderPostButton(
  action: string,
  label: Content,
  fields: Record<string, string>,
  className = 'secondary',
): Html {
  return html`<form method="post" action="${action}">${renderHiddenFields(fields)}<button class="${className}">${label}</button></form>`;
}

export function renderNotice(severity: 'success' | 'warning' | 'error', content: Content): Html {
  return html`<div class="notice ${severity}" role="${severity === 'error' ? 'alert' : 'status'}">${content}</div>`;
}

export function renderBadge(severity: 'success' | 'warning' | 'error' | 'neutral', label: Content): Html {
  return html`<span class="badge ${severity}">${label}</span>`;
}

/** An error or a reason from the cluster, in the page's language. */
export function renderMessage(view: View, message: string | KachiError): Html {
  return html`${translateMessage(view, message).map((segment) =>
    typeof segment === 'string' ? segment : html`<span lang="en">${segment.detail}</span>`,
  )}`;
}

/** `renderMessage` as plain text, for a flash message. */
export function getMessageText(view: View, message: string | KachiError): string {
  return translateMessage(view, message)
    .map((segment) => (typeof segment === 'string' ? segment : segment.detail))
    .join('');
}

function translateMessage({ language }: View, message: string | KachiError): TextSegment[] {
  const { code, message: text } = typeof message === 'string' ? ({ code: 'failed', message } as const) : message;
  return language === 'ko' ? translateToKorean(text, KOREAN_ERROR_CODES[code]) : [text];
}

export interface Column<Row> {
  heading: string;
  renderCell(row: Row): Content;
  kind?: 'number' | 'wide' | 'name' | 'actions';
}

/**
 * On a narrow viewport each row becomes a card. Otherwise the table may scroll horizontally, so its container is
 * focusable.
 */
export function renderTable<Row>(label: string, columns: Column<Row>[], rows: Row[]): Html {
  return html`<div class="table-scroll" role="group" aria-label="${label}" tabindex="0"><table class="data-table">
<thead><tr>${columns.map(({ heading, kind }) => html`<th scope="col" class="${kind}">${heading}</th>`)}</tr></thead>
<tbody>${rows.map((row) => html`<tr>${columns.map(({ heading, renderCell, kind }) => html`<td class="${kind}" data-heading="${heading}">${renderCell(row)}</td>`)}</tr>`)}</tbody>
</table></div>`;
}

/** A description list of labelled values. */
export function renderStats(entries: [string, Content][]): Html {
  return html`<dl class="stats">${entries.map(([name, value]) => html`<div><dt>${name}</dt><dd>${value}</dd></div>`)}</dl>`;
}

export function renderField(label: string, input: Html): Html {
  return html`<label class="field"><span>${label}</span>${input}</label>`;
}

export function renderRelativeTime({ messages }: View, time: number | undefined): Html | string {
  return time === undefined
    ? '–'
    : html`<time datetime="${new Date(time).toISOString()}">${messages.times.formatRelativeTime(time)}</time>`;
}
