import { html } from 'hono/html';
import { type Hit, LOCAL_ENGINE, splitSnippet } from '../../../../protocol/messages/query.ts';
import { DEFAULT_COLLECTION } from '../../../../protocol/settings/collections.ts';
import { buildPath } from '../../http/context.ts';
import type { Html } from '../../http/response.ts';
import { getDisplayUrl } from '../../i18n/format.ts';
import { type Content, renderBadge, renderExternalLink, renderMessage } from '../components.ts';
import type { View } from '../view.ts';

type DisplayedHit = Omit<Hit, 'score'>;

/** With `showEngines`, each hit has a badge for each engine that returned it. */
export function renderHitList(view: View, hits: DisplayedHit[], showEngines = hits.some(isExternalHit)): Html {
  return html`<ol class="hits">${hits.map((hit) => renderHit(view, hit, showEngines))}</ol>`;
}

function isExternalHit({ engines }: DisplayedHit): boolean {
  return engines.some((engine) => engine !== LOCAL_ENGINE);
}

/** A hit's URL and title. `dir` isolates the title's bidirectional control characters from adjacent text. */
export function renderHitHeading({ url, title, language }: Pick<Hit, 'url' | 'title' | 'language'>): Html {
  return html`<div class="address">${getDisplayUrl(url)}</div>
<h2 dir="auto"${renderLangAttribute(language)}>${renderExternalLink(url, title.trim() || getDisplayUrl(url))}</h2>`;
}

export function renderLangAttribute(language: string | undefined): Content {
  return /^[a-z]{2}$/.test(language ?? '') && html` lang="${language}"`;
}

function renderHit(view: View, hit: DisplayedHit, showEngines: boolean): Html {
  const { search, layout } = view.messages;
  const { url } = hit;
  const snippet = splitSnippet(hit).map(({ text, isMatch }) => (isMatch ? html`<mark>${text}</mark>` : text));
  const engines = hit.engines.map((engine) => renderBadge('neutral', getEngineLabel(view, engine)));
  return html`<li>${renderHitHeading(hit)}
<p dir="auto"${renderLangAttribute(hit.language)}>${snippet}</p>
<div class="row metadata">${[
    renderVerificationBadge(view, hit),
    hit.collection !== undefined &&
      hit.collection !== DEFAULT_COLLECTION &&
      html`<span title="${search.collection}">${renderBadge('success', hit.collection)}</span>`,
    hit.type === 'pdf' && renderBadge('neutral', 'PDF'),
    showEngines && html`<span title="${hit.explanation}">${engines.map((engine) => html`${engine} `)}</span>`,
    renderDate(view, hit.date),
    hit.engines.includes(LOCAL_ENGINE) &&
      html`<a href="${buildPath('/copy', { url })}">${search.copy}</a><a href="${buildPath('/similar', { url })}">${search.similar}</a><a href="${buildPath('/backlinks', { target: url })}">${layout.backlinks}</a>`,
  ]}</div></li>`;
}

export function getEngineLabel({ messages }: View, engine: string): string {
  return engine === LOCAL_ENGINE ? messages.search.local : engine;
}

function renderVerificationBadge(view: View, { verified, unverifiedReason }: DisplayedHit): Content {
  const { search } = view.messages;
  if (verified === undefined) return undefined;
  if (verified) return renderBadge('success', `✓ ${search.verified}`);
  return [renderBadge('warning', search.unverified), unverifiedReason && renderMessage(view, unverifiedReason)];
}

export function renderDate({ messages }: View, date: string | undefined): Content {
  const time = Date.parse(date ?? '');
  return !Number.isNaN(time) && html`<time datetime="${date}">${messages.times.formatDate(time)}</time>`;
}
