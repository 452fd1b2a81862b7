import { html } from 'hono/html';
import { KachiError } from '../../../../protocol/errors.ts';
import { MAX_SUBJECT_HITS, type Subject } from '../../../../protocol/messages/alerts.ts';
import { buildPath } from '../../http/context.ts';
import { catchAsValue } from '../../http/errors.ts';
import type { Html } from '../../http/response.ts';
import {
  type Content,
  renderField,
  renderHiddenFields,
  renderMessage,
  renderNotice,
  renderPostButton,
  renderRelativeTime,
} from '../components.ts';
import { redirectWithFlash } from '../flash.ts';
import { canSubscribe, redirectWithSuccess, sendPage } from '../layout.ts';
import { getPageNumber, renderPagination } from '../pagination.ts';
import { renderHitList } from '../search/hits.ts';
import type { View } from '../view.ts';
import { parseEngines, renderCheckbox, renderInput, renderRemoveButton } from './controls.ts';

const PATH = '/directory';
const HITS_PER_PAGE = 20;

const getParentPath = (path: string): string => path.split('/').slice(0, -1).join('/');
const renderSubjectLink = (path: string, name: string): Html =>
  html`<a href="${buildPath(PATH, { path })}">${name}</a>`;

export function showDirectoryPage(view: View): Promise<Response> {
  return view.form.path ? showSubjectPage(view, view.form.path) : showRootPage(view);
}

async function showRootPage(view: View, error?: KachiError): Promise<Response> {
  const { directory, layout } = view.messages;
  const childrenByPath = Map.groupBy((await view.client.listSubjects({})).subjects, ({ path }) => getParentPath(path));
  const rootSubjects = childrenByPath.get('');
  return sendPage(view, { title: layout.directory, error }, [
    html`<h1>${layout.directory}</h1><p class="lead">${directory.about}</p>`,
    rootSubjects
      ? renderSubjectCards(view, rootSubjects, childrenByPath)
      : html`<p class="empty">${directory.none}</p>`,
    renderAddSubjectForm(view),
  ]);
}

function renderSubjectCards({ messages }: View, subjects: Subject[], childrenByPath?: Map<string, Subject[]>): Html {
  const renderCard = ({
    path,
    name,
    query,
    count,
  }: Subject): Html => html`<li class="card"><h2>${renderSubjectLink(path, name)}</h2>
<div class="row small">${[
    query !== undefined && html`<span class="muted">${messages.count.pages(count)}</span>`,
    childrenByPath?.get(path)?.map((child) => renderSubjectLink(child.path, child.name)),
  ]}</div></li>`;
  return html`<ul class="cards subjects">${subjects.map(renderCard)}</ul>`;
}

async function showSubjectPage(view: View, requestedPath: string, error?: KachiError): Promise<Response> {
  const { directory, layout } = view.messages;
  const offset = (getPageNumber(view) - 1) * HITS_PER_PAGE;
  const subject = await view.client.showSubject({ path: requestedPath, offset, limit: HITS_PER_PAGE });
  const { path, name, query, hits, children, count, isTruncated, problem } = subject;
  const names = path.split('/');
  const breadcrumbs = names
    .slice(0, -1)
    .map((segment, index) => html`${renderSubjectLink(names.slice(0, index + 1).join('/'), segment)} › `);
  return sendPage(view, { title: name, error }, [
    html`<nav class="breadcrumbs" aria-label="${directory.breadcrumbs}">${renderSubjectLink('', layout.directory)} › ${breadcrumbs}</nav><h1>${name}</h1>`,
    renderSubjectSummary(view, subject),
    view.isOperator && problem && renderNotice('warning', renderMessage(view, problem)),
    isTruncated &&
      html`<p class="small muted">${directory.truncated(MAX_SUBJECT_HITS)} <a href="${buildPath('/search', { q: query })}">${directory.searchAll}</a></p>`,
    children.length > 0 && renderSubjectCards(view, children),
    query !== undefined &&
      html`<section class="column">${count > 0 ? renderHitList(view, hits) : html`<p class="empty">${directory.noHits}</p>`}</section>`,
    renderPagination(view, Math.ceil(count / HITS_PER_PAGE), (pageno) => buildPath(PATH, { path, pageno })),
    renderAddSubjectForm(view, path),
    view.isOperator &&
      html`<section class="row">${renderPostButton(`${PATH}/refresh`, directory.refresh, { path })}
${renderRemoveButton(view, `${PATH}/remove`, directory.removeAll, { path }, directory.removeWarning)}</section>`,
  ]);
}

function renderSubjectSummary(view: View, { path, query, refreshedAt }: Subject): Content {
  const { directory } = view.messages;
  if (query === undefined) return undefined;
  return html`<p class="row small muted"><a href="${buildPath('/search', { q: query })}"><code>${query}</code></a>${[
    refreshedAt !== undefined && html`<span>${directory.refreshed} ${renderRelativeTime(view, refreshedAt)}</span>`,
    canSubscribe(view) && html`<a href="${buildPath('/alerts', { subject: path })}">${directory.follow}</a>`,
  ]}</p>`;
}

/** With a `parent`, the form takes only the last segment of the new subject's path. */
function renderAddSubjectForm(view: View, parent?: string): Content {
  if (!view.isOperator) return undefined;
  const { directory, alerts } = view.messages;
  const nameInput = html`<input name="name" value="${view.form.name}" placeholder="${!parent && directory.example}" required>`;
  return html`<form class="card column" method="post" action="${PATH}"><h2>${directory.add}</h2>${renderHiddenFields({ parent })}
<div class="fields">${renderField(parent ? directory.childName(parent) : directory.path, nameInput)}${renderInput(view, 'query', directory.query)}</div>
<div class="fields">${renderInput(view, 'interval', directory.interval)}${renderInput(view, 'engines', alerts.options.engines)}</div>
<div class="fields">${renderCheckbox(view, 'replace', directory.replace)}</div>
<button>${directory.add}</button></form>`;
}

export async function addSubject(view: View): Promise<Response> {
  const { parent, name, query, interval: every } = view.form;
  const path = parent && name ? `${parent}/${name}` : (name ?? '');
  const request = { path, query, every, engines: parseEngines(view), replace: 'replace' in view.form };
  const added = await catchAsValue(view.client.addSubject(request));
  if (!(added instanceof KachiError)) return redirectWithSuccess(view, 'saved', PATH, { path: added.path });
  return parent ? showSubjectPage(view, parent, added) : showRootPage(view, added);
}

export async function refreshSubject(view: View): Promise<Response> {
  const { path } = view.form;
  const { subjects, delivery } = await view.client.refreshSubjects({ path });
  const failures = [
    ...new Set(subjects.flatMap(({ problem }) => problem ?? [])),
    ...delivery.errors.map((error) => `${view.messages.alerts.undelivered} ${error}`),
  ];
  if (failures.length === 0) return redirectWithSuccess(view, 'refreshed', PATH, { path });
  return redirectWithFlash(view, buildPath(PATH, { path }), failures.join(' '), 'warning');
}

export async function removeSubject(view: View): Promise<Response> {
  const { removed, followers } = await view.client.removeSubject({ path: view.form.path ?? '' });
  return redirectWithFlash(view, PATH, view.messages.directory.removed(removed, followers));
}
