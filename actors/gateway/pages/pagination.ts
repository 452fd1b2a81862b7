import { html } from 'hono/html';
import type { Content } from './components.ts';
import { renderAriaCurrent } from './layout.ts';
import type { View } from './view.ts';

const PAGE_LINK_RADIUS = 2;
const MAX_PAGE_NUMBER = 10_000;

export function getPageNumber({ form }: Pick<View, 'form'>): number {
  return Math.min(MAX_PAGE_NUMBER, Math.max(1, Math.floor(Number(form.pageno)) || 1));
}

/** Links to the pages around the current one. `lastPage` is the highest page number known to exist. */
export function renderPagination(view: View, lastPage: number, getPagePath: (page: number) => string): Content {
  const { layout } = view.messages;
  const page = getPageNumber(view);
  if (lastPage <= 1 || page > lastPage) return undefined;
  const firstPage = Math.max(1, Math.min(page - PAGE_LINK_RADIUS, lastPage - 2 * PAGE_LINK_RADIUS));
  const pageNumbers = Array.from(
    { length: Math.min(lastPage, 2 * PAGE_LINK_RADIUS + 1) },
    (_, index) => firstPage + index,
  );
  return html`<nav class="pagination" aria-label="${layout.pagination}">${[
    page > 1 && html`<a href="${getPagePath(page - 1)}" rel="prev">${layout.previous}</a>`,
    pageNumbers.map(
      (number) => html`<a href="${getPagePath(number)}"${renderAriaCurrent(number === page)}>${number}</a>`,
    ),
    page < lastPage && html`<a href="${getPagePath(page + 1)}" rel="next">${layout.next}</a>`,
  ]}</nav>`;
}
