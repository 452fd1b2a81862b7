import { html } from 'hono/html';
import type { Subscription, Watch } from '../../../../protocol/messages/subscriptions.ts';
import { buildPath } from '../../http/context.ts';
import {
  type Column,
  type Content,
  getMessageText,
  renderExternalLink,
  renderMessage,
  renderPostButton,
  renderRelativeTime,
  renderTable,
} from '../components.ts';
import { redirectWithFlash } from '../flash.ts';
import { redirectWithSuccess } from '../layout.ts';
import { getPageNumber, renderPagination } from '../pagination.ts';
import type { View } from '../view.ts';
import { renderRemoveButton } from './controls.ts';

export const ALERTS_PATH = '/alerts';
const ROWS_PER_PAGE = 50;

type Row = Subscription & { target: Content };

/** The operator's tables of watches and saved queries (`profiles` in the API). */
export async function renderAlertLists(view: View): Promise<Content> {
  const { alerts } = view.messages;
  const range = { offset: (getPageNumber(view) - 1) * ROWS_PER_PAGE, limit: ROWS_PER_PAGE };
  const [watchList, profileList] = await Promise.all([view.client.listWatches(range), view.client.listProfiles(range)]);
  const watches = watchList.watches.map((watch) => ({ ...watch, target: renderWatchTarget(view, watch) }));
  const profiles = profileList.profiles.map((profile) => ({ ...profile, target: profile.subject ?? profile.query }));
  const pageCount = Math.ceil(Math.max(watchList.total, profileList.total) / ROWS_PER_PAGE);
  return [
    renderList(view, 'watch', alerts.watches, watches),
    renderList(view, 'profile', alerts.profiles, profiles),
    renderPagination(view, pageCount, (pageno) => buildPath(ALERTS_PATH, { pageno })),
  ];
}

function renderWatchTarget({ messages }: View, { url, selector, ignore, exact }: Watch): Content {
  const options = [
    selector && html`<code>${selector}</code>`,
    ignore.map((pattern) => html`<code>/${pattern}/</code>`),
    exact && html`<span>${messages.alerts.options.exact}</span>`,
  ];
  return [renderExternalLink(url), html`<div class="row small muted">${options}</div>`];
}

function renderList(view: View, kind: 'watch' | 'profile', title: string, rows: Row[]): Content {
  const { alerts, layout, times } = view.messages;
  const columns: Column<Row>[] = [
    {
      heading: alerts.targets[kind === 'watch' ? 'url' : 'query'],
      kind: 'wide',
      renderCell: ({ target, problem, deliveryProblem }) => [
        target,
        problem && html`<div class="error-text small">${renderMessage(view, problem)}</div>`,
        deliveryProblem &&
          html`<div class="error-text small">${alerts.undelivered} ${renderMessage(view, deliveryProblem)}</div>`,
      ],
    },
    {
      heading: alerts.recipient,
      renderCell: ({ email, webhook, feed, isVisitor, keyName }) => [
        // A webhook's path is often its secret.
        email ?? feed ?? URL.parse(webhook ?? '')?.host,
        isVisitor && html`<div class="small muted">${keyName ? alerts.signedInWith(keyName) : alerts.visitor}</div>`,
      ],
    },
    { heading: alerts.every, kind: 'number', renderCell: ({ everyMs }) => times.formatDuration(everyMs) },
    { heading: alerts.checked, kind: 'number', renderCell: ({ checkedAt }) => renderRelativeTime(view, checkedAt) },
    { heading: alerts.due, kind: 'number', renderCell: ({ dueAt }) => renderRelativeTime(view, dueAt || undefined) },
    { heading: alerts.changed, kind: 'number', renderCell: ({ changedAt }) => renderRelativeTime(view, changedAt) },
    {
      heading: layout.actions,
      kind: 'actions',
      renderCell: ({ id, feedUrl }) =>
        html`<div class="row">${[
          renderPostButton(`${ALERTS_PATH}/check`, alerts.checkNow, { [kind]: id }),
          html`<a class="button secondary" href="${URL.parse(feedUrl)?.pathname}">${layout.feed}</a>`,
        ]}</div>${renderRemoveButton(view, `${ALERTS_PATH}/remove`, alerts.confirmRemove, { [kind]: id })}`,
    },
  ];
  return rows.length > 0 && html`<section><h2>${title}</h2>${renderTable(title, columns, rows)}</section>`;
}

export async function checkAlert(view: View): Promise<Response> {
  const { alerts } = view.messages;
  const { watch, profile = '' } = view.form;
  const { changed, problems, delivery } = await (watch
    ? view.client.checkWatches({ target: watch })
    : view.client.runProfiles({ target: profile }));
  const failures = [
    ...problems.map(({ reason }) => getMessageText(view, reason)),
    ...delivery.errors.map((error) => `${alerts.undelivered} ${getMessageText(view, error)}`),
  ];
  return failures.length > 0
    ? redirectWithFlash(view, ALERTS_PATH, failures.join(' '), 'error')
    : redirectWithFlash(view, ALERTS_PATH, alerts.checkResult(changed));
}

export async function removeAlert(view: View): Promise<Response> {
  const { watch, profile = '' } = view.form;
  await (watch ? view.client.removeWatch({ target: watch }) : view.client.removeProfile({ target: profile }));
  return redirectWithSuccess(view, 'removed', ALERTS_PATH);
}
