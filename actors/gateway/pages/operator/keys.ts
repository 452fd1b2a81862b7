import { html, raw } from 'hono/html';
import { KachiError } from '../../../../protocol/errors.ts';
import type { KeySummary } from '../../../../protocol/messages/access.ts';
import { listCollections } from '../../../../protocol/settings/collections.ts';
import { startSession } from '../../http/authentication.ts';
import { buildPath } from '../../http/context.ts';
import { catchAsValue } from '../../http/errors.ts';
import type { Html } from '../../http/response.ts';
import { type Column, renderField, renderPostButton, renderRelativeTime, renderTable } from '../components.ts';
import { redirectWithFlash } from '../flash.ts';
import { sendPage } from '../layout.ts';
import type { View } from '../view.ts';

const KEYS_PATH = '/cluster/keys';
const REVOKE_PATH = `${KEYS_PATH}/revoke`;
const ROTATE_PATH = `${KEYS_PATH}/rotate`;
/** A form has one value for each name, so each collection's checkbox has a name of its own. */
const COLLECTION_FIELD_PREFIX = 'collection.';

export async function showKeysPage(view: View, error?: KachiError): Promise<Response> {
  const { keys: messages, layout } = view.messages;
  const { keys } = await view.client.listKeys({});
  const columns: Column<KeySummary>[] = [
    { heading: messages.name, kind: 'name', renderCell: ({ name }) => name },
    { heading: messages.collections, renderCell: ({ collections }) => collections.join(', ') || messages.publicOnly },
    { heading: messages.createdAt, renderCell: ({ createdAt }) => renderRelativeTime(view, createdAt) },
    {
      heading: layout.actions,
      kind: 'actions',
      renderCell: ({ name }) =>
        html`<div class="row"><a class="button secondary" href="${buildPath(REVOKE_PATH, { name })}">${messages.revoke}</a></div>`,
    },
  ];
  return sendPage(
    view,
    { title: messages.title, error },
    html`<div class="column keys"><p class="breadcrumbs"><a href="/cluster">${layout.cluster}</a></p><h1>${messages.title}</h1><p class="lead">${messages.about}</p>
${keys.length > 0 ? renderTable(messages.title, columns, keys) : html`<p class="muted">${messages.none}</p>`}
<section class="card"><h2>${messages.create}</h2>${renderKeyForm(view)}</section>
<section class="card"><h2>${messages.token}</h2><p>${messages.tokenAbout}</p><a class="button secondary" href="${ROTATE_PATH}">${messages.rotate}</a></section></div>`,
  );
}

function renderKeyForm({ messages: { keys: messages }, form, gateway }: View): Html {
  const checkboxes = [...listCollections(gateway.settings)]
    .filter(([, access]) => access === 'private')
    .map(([name]) => {
      const fieldName = COLLECTION_FIELD_PREFIX + name;
      return html`<label><input type="checkbox" name="${fieldName}"${form[fieldName] && raw(' checked')}> ${name}</label>`;
    });
  return html`<form method="post" action="${KEYS_PATH}">
<div class="fields">${renderField(messages.name, html`<input name="name" value="${form.name}" maxlength="64" autocomplete="off" required>`)}</div>
<fieldset class="checkboxes"><legend>${messages.collections}</legend>${checkboxes}</fieldset>
<button>${messages.create}</button></form>`;
}

export async function createKey(view: View): Promise<Response> {
  const { keys: messages } = view.messages;
  const collections = Object.keys(view.form)
    .filter((fieldName) => fieldName.startsWith(COLLECTION_FIELD_PREFIX))
    .map((fieldName) => fieldName.slice(COLLECTION_FIELD_PREFIX.length));
  const created = await catchAsValue(view.client.createKey({ name: view.form.name ?? '', collections }));
  if (created instanceof KachiError) return showKeysPage(view, created);
  return sendSecretPage(view, messages.created(created.name), created.key, `${messages.copyKey} ${messages.usage}`);
}

export function showRevocationPage(view: View): Response {
  const { keys: messages } = view.messages;
  const { name = '' } = view.form;
  const button = renderPostButton(REVOKE_PATH, messages.revoke, { name }, 'danger');
  return sendConfirmationPage(view, messages.revokeTitle(name), messages.revokeAbout, button);
}

export async function revokeKey(view: View): Promise<Response> {
  const { name } = await view.client.revokeKey({ name: view.form.name ?? '' });
  return redirectWithFlash(view, KEYS_PATH, view.messages.keys.revoked(name));
}

export function showRotationPage(view: View): Response {
  const { keys: messages } = view.messages;
  const button = renderPostButton(ROTATE_PATH, messages.rotate, {}, 'danger');
  return sendConfirmationPage(view, messages.rotateTitle, messages.rotateAbout, button);
}

export async function rotateToken(view: View): Promise<Response> {
  const { keys: messages } = view.messages;
  const { token } = await view.client.rotateToken({});
  await startSession(view.context, token);
  return sendSecretPage(view, messages.rotated, token, messages.copyToken);
}

function sendConfirmationPage(view: View, title: string, consequence: string, button: Html): Response {
  return sendPage(
    view,
    { title },
    html`<div class="card narrow"><h1>${title}</h1><p class="lead">${consequence}</p>
<div class="row">${button}<a href="${KEYS_PATH}">${view.messages.layout.cancel}</a></div></div>`,
  );
}

/** The POST is answered directly, since a redirect would have to carry `secret` in a URL or a cookie. */
function sendSecretPage(view: View, title: string, secret: string, instructions: string): Response {
  return sendPage(
    view,
    { title },
    html`<div class="card narrow"><h1>${title}</h1><pre class="secret">${secret}</pre><p>${instructions}</p>
<a href="${KEYS_PATH}">${view.messages.keys.back}</a></div>`,
  );
}
