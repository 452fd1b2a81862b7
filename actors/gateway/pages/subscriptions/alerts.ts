import { html, raw } from 'hono/html';
import { KachiError } from '../../../../protocol/errors.ts';
import { VISITOR_INTERVALS, type VisitorInterval } from '../../../../protocol/messages/subscriptions.ts';
import type { MailLanguage } from '../../../../protocol/settings/alerts.ts';
import { catchAsValue } from '../../http/errors.ts';
import { consumeQuota } from '../../http/quota.ts';
import type { Html } from '../../http/response.ts';
import { renderField, renderNotice } from '../components.ts';
import { canSubscribe, redirectWithSuccess, sendPage } from '../layout.ts';
import { addDefaultScheme, LANGUAGES, type View } from '../view.ts';
import { ALERTS_PATH, renderAlertLists } from './alert-list.ts';
import { parseEngines, renderCheckbox, renderInput, renderSelect } from './controls.ts';

const TARGETS = ['url', 'query', 'subject'] as const;
type Target = (typeof TARGETS)[number];

export async function showAlertsPage(view: View, error?: KachiError): Promise<Response> {
  const { alerts, layout } = view.messages;
  const requested = TARGETS.filter((target) => view.form[target]);
  const targets = requested.length > 0 ? requested : TARGETS.slice(0, 2);
  const forms = targets.map((target) => renderForm(view, target, error !== undefined));
  return sendPage(view, { title: layout.alerts, error }, [
    html`<h1>${layout.alerts}</h1><p class="lead">${alerts.about}</p>`,
    view.isOperator && !view.gateway.settings.mail.smtp && renderNotice('warning', alerts.noSmtp),
    canSubscribe(view)
      ? html`<div class="${forms.length > 1 ? 'two-columns' : 'column'}">${forms}</div>`
      : html`<p class="empty">${alerts.disabled}</p>`,
    view.isOperator && (await renderAlertLists(view)),
  ]);
}

function renderForm(view: View, target: Target, hasError: boolean): Html {
  const { form, isOperator } = view;
  const { alerts } = view.messages;
  const intervals = VISITOR_INTERVALS.map((every): [string, string] => [every, alerts.intervals[every]]);
  return html`<form class="card" method="post" action="${ALERTS_PATH}"><h2>${alerts.titles[target]}</h2>
<div class="fields">${renderField(alerts.targets[target], html`<input name="${target}" value="${form[target]}" autocapitalize="none" required>`)}</div>
<div class="fields">${renderField(alerts.email, html`<input type="email" name="email" value="${form.email}" autocomplete="email"${!isOperator && raw(' required')}>`)}
${renderSelect('every', alerts.every, intervals, form.every ?? '1d')}</div>
${isOperator && renderOptions(view, target, hasError)}
<button>${alerts.titles[target]}</button></form>`;
}

/** The remaining options of `kachi watch add` and `kachi profile add`. */
function renderOptions(view: View, target: Target, isOpen: boolean): Html {
  const { options } = view.messages.alerts;
  const renderOptionInput = (name: 'webhook' | 'feed' | 'interval' | 'selector' | 'engines'): Html =>
    renderInput(view, name, options[name]);
  const languages = Object.entries(LANGUAGES).map(([tag, { name }]): [string, string] => [tag, name]);
  const rows = [
    target === 'url' && renderOptionInput('selector'),
    target === 'url' &&
      renderField(
        options.ignore,
        html`<textarea name="ignore" rows="2" spellcheck="false">${view.form.ignore}</textarea>`,
      ),
    target === 'url' && renderCheckbox(view, 'exact', options.exact),
    target === 'query' && renderOptionInput('engines'),
    [renderOptionInput('webhook'), renderOptionInput('feed')],
    [
      renderOptionInput('interval'),
      renderSelect('mailLanguage', options.language, languages, view.form.mailLanguage ?? view.language),
    ],
    renderCheckbox(view, 'replace', options.replace),
  ];
  return html`<details class="alert-options"${isOpen && raw(' open')}><summary>${options.title}</summary>${rows.map((row) => row && html`<div class="fields">${row}</div>`)}</details>`;
}

export async function subscribe(view: View): Promise<Response> {
  // Only the operator's own requests may skip confirmation, or name a private address.
  const error = await catchAsValue(view.isOperator ? addAlert(view) : requestConfirmation(view));
  if (error instanceof KachiError) return showAlertsPage(view, error);
  return redirectWithSuccess(view, view.isOperator ? 'saved' : 'mailed', ALERTS_PATH);
}

function addAlert(view: View): Promise<unknown> {
  const { client, form } = view;
  const { url, query, subject, email, webhook, feed, selector } = form;
  const language = (form.mailLanguage ?? view.language) as MailLanguage;
  const commonOptions = {
    email,
    webhook,
    feed,
    language,
    every: form.interval ?? form.every,
    replace: 'replace' in form,
  };
  if (!url)
    return client.addProfile({ ...commonOptions, query, subject, engines: parseEngines(view), afterRefresh: false });
  const ignore = form.ignore?.split(/\r?\n/).filter((pattern) => pattern.trim());
  return client.addWatch({
    ...commonOptions,
    url: addDefaultScheme(url),
    selector,
    ignore,
    exact: 'exact' in form,
    wait: '5s',
  });
}

async function requestConfirmation({ context, client, form, language, credential }: View): Promise<unknown> {
  const { url, query, subject, email = '' } = form;
  consumeQuota(context, 'subscriptions');
  const every = form.every as VisitorInterval;
  return client.subscribe({
    url: url && addDefaultScheme(url),
    query,
    subject,
    email,
    every,
    language,
    key: credential,
  });
}
