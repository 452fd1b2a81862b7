import { html } from 'hono/html';
import { buildPath } from '../../http/context.ts';
import { getDisplayUrl } from '../../i18n/format.ts';
import { renderExternalLink, renderNotice } from '../components.ts';
import { canSubscribe, sendPage } from '../layout.ts';
import type { View } from '../view.ts';
import { renderDate, renderHitList, renderLangAttribute } from './hits.ts';

export async function showCachedPage(view: View): Promise<Response> {
  const { messages, form } = view;
  const page = await view.client.readPage({ url: form.url ?? '', offset: Number(form.offset ?? 0) });
  const { url, nextOffset } = page;
  const title = page.title.trim() || getDisplayUrl(url);
  const paragraphs = page.text.split(/\n+/).filter((line) => line.trim());
  return sendPage(
    view,
    { title },
    html`<article class="column"><h1 dir="auto"${renderLangAttribute(page.language)}>${title}</h1>
<p class="small">${renderExternalLink(url)}</p>
<p class="row metadata">${[
      renderDate(view, page.date),
      html`<a href="${buildPath('/similar', { url })}">${messages.search.similar}</a><a href="${buildPath('/backlinks', { target: url })}">${messages.layout.backlinks}</a>`,
      canSubscribe(view) && html`<a href="${buildPath('/alerts', { url })}">${messages.copy.watch}</a>`,
    ]}</p>
<p class="notice small">${messages.copy.disclaimer}</p>
<div class="cached-text" dir="auto"${renderLangAttribute(page.language)}>${paragraphs.map((line) => html`<p>${line}</p>`)}</div>
${nextOffset !== undefined && html`<a class="button" href="${buildPath('/copy', { url, offset: nextOffset })}">${messages.copy.more}</a>`}</article>`,
  );
}

export async function showSimilarPages(view: View): Promise<Response> {
  const { copy, layout } = view.messages;
  const url = view.form.url ?? '';
  const { hits, partial } = await view.client.similar({ url });
  return sendPage(
    view,
    { title: copy.similar },
    html`<div class="column"><h1>${copy.similar}</h1><p class="lead">${renderExternalLink(url)}</p>
${partial && renderNotice('warning', layout.partial)}${hits.length > 0 ? renderHitList(view, hits) : html`<p class="empty">${copy.noneSimilar}</p>`}</div>`,
  );
}
