import { html } from 'hono/html';
import type { TokenTargets } from '../../../../protocol/messages/subscriptions.ts';
import { sendFeed } from '../../api/feeds.ts';
import { type Content, renderExternalLink, renderPostButton } from '../components.ts';
import { sendPage } from '../layout.ts';
import type { View } from '../view.ts';

export const showConfirmPage = (view: View): Promise<Response> => sendPromptPage(view, view.messages.alerts.confirm);
export const showUnsubscribePage = (view: View): Promise<Response> =>
  sendPromptPage(view, view.messages.alerts.unsubscribe);

const createTokenRequest = ({ context }: View): { token: string } => ({ token: context.req.param('token') ?? '' });

async function sendPromptPage(view: View, actionLabel: string): Promise<Response> {
  const { subscriptions } = await view.client.describeToken(createTokenRequest(view));
  const footer =
    subscriptions.length > 0
      ? renderPostButton(view.context.req.path, actionLabel, {}, '')
      : html`<p>${view.messages.alerts.alreadyRemoved}</p>`;
  return sendSubscriptionsPage(view, actionLabel, subscriptions, footer);
}

export async function confirmSubscription(view: View): Promise<Response> {
  const { alerts } = view.messages;
  const { subscriptions, feedUrl } = await view.client.confirmSubscription(createTokenRequest(view));
  return sendSubscriptionsPage(
    view,
    alerts.confirmed,
    subscriptions,
    html`<p class="small">${alerts.feed} ${renderExternalLink(feedUrl, feedUrl)}</p>`,
  );
}

/** Also handles RFC 8058's one-click request, whose response must not be a redirect. */
export async function unsubscribe(view: View): Promise<Response> {
  return sendSubscriptionsPage(
    view,
    view.messages.alerts.unsubscribed,
    (await view.client.unsubscribe(createTokenRequest(view))).subscriptions,
  );
}

function sendSubscriptionsPage(view: View, title: string, subscriptions: TokenTargets, footer?: Content): Response {
  const { targets } = view.messages.alerts;
  const items = subscriptions.map(
    ({ kind, target }) =>
      html`<li><div class="muted small">${targets[kind === 'watch' ? 'url' : kind]}</div>${target}</li>`,
  );
  return sendPage(
    view,
    { title },
    html`<div class="card narrow"><h1>${title}</h1><ul class="list">${items}</ul>${footer}</div>`,
  );
}

export async function sendNoticeFeed(view: View): Promise<Response> {
  const { id, title, entries } = await view.client.noticeFeed(createTokenRequest(view));
  return sendFeed(view.context, 'atom', { id, title, path: view.context.req.path, items: entries });
}
