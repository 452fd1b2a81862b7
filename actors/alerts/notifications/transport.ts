import { mkdir, rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { SendMailOptions, Transporter } from 'nodemailer';
import { formatMessage } from '../../../protocol/catalog/index.ts';
import { getErrorMessage } from '../../../protocol/errors.ts';
import { MAIL_DIRECTORY } from '../../../protocol/messages/notifications.ts';
import type { MailSettings } from '../../../protocol/settings/alerts.ts';
import type { Settings } from '../../../protocol/settings/schema.ts';
import { Fetcher, isSuccess } from '../../common/http/fetcher.ts';
import type { DatedNotification } from '../schema.ts';
import type { Message } from './message.ts';
import { createWebhookPayload } from './webhook-payload.ts';

export const MAX_CONNECTIONS_PER_ROUTE = 4;
const CONNECT_TIMEOUT_MS = 15_000;
/** A server may scan a message before it replies, and a retry after an early timeout would deliver it twice. */
const SMTP_SOCKET_TIMEOUT_MS = 120_000;
const SMTP_IDLE_TIMEOUT_MS = 2000;
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/i;

/** `outage`: the whole route is down. `transient` and `rejected` are failures of this one notification. */
export class DeliveryError extends Error {
  override readonly name = 'DeliveryError';
  readonly kind: 'outage' | 'transient' | 'rejected';
  /** The cause, without the addresses and host names that `message` may have. */
  readonly summary: string;

  constructor(kind: DeliveryError['kind'], message: string, summary: string) {
    super(message);
    this.summary = summary;
    this.kind = kind;
  }
}

/** Delivers a rendered message by SMTP, to a webhook, or as a file in the mail directory. */
export class Transport {
  readonly #settings: MailSettings;
  readonly #mailDirectory: string;
  readonly #fetcher: Fetcher;
  #mailer: Promise<Transporter> | undefined;

  constructor({ mail, crawl }: Settings, dataDirectory: string) {
    this.#settings = mail;
    this.#fetcher = new Fetcher({ contact: crawl.contact });
    this.#mailDirectory = join(dataDirectory, MAIL_DIRECTORY);
  }

  /** Returns the file name if the message was written to the mail directory. Throws `DeliveryError`. */
  async deliver(notification: DatedNotification, rendered: Message): Promise<string | undefined> {
    if (notification.to.webhook) await this.#postWebhook(notification.to.webhook, notification, rendered);
    else if (this.#settings.smtp) await this.#sendSmtp(notification, rendered);
    else return this.#writeMailFile(notification, rendered);
    return undefined;
  }

  async close(): Promise<void> {
    (await this.#mailer)?.close();
    await this.#fetcher.close();
  }

  async #postWebhook(webhook: string, notification: DatedNotification, rendered: Message): Promise<void> {
    const { origin, host, pathname, search } = new URL(webhook);
    // Error messages name only `host`, since the path and query of a webhook's URL often hold its secret.
    const response = await this.#fetcher
      .fetch({
        url: origin + pathname + search,
        method: 'POST',
        headers: { accept: '*/*', 'content-type': 'application/json', 'idempotency-key': notification.id },
        body: JSON.stringify(createWebhookPayload(notification, rendered)),
        addressPolicy: { origins: new Set([origin]), ranges: [] },
        shouldReadBody: () => false,
        timeoutMs: CONNECT_TIMEOUT_MS,
      })
      .catch((error: unknown) => {
        throw new DeliveryError(
          'outage',
          formatMessage('alerts.webhookFailed', { host, cause: getErrorMessage(error) }),
          formatMessage('alerts.webhookUnreachable'),
        );
      });
    if (isSuccess(response)) return;
    const { status } = response;
    const kind = status >= 500 || status === 408 || status === 429 ? 'transient' : 'rejected';
    throw new DeliveryError(
      kind,
      formatMessage('alerts.webhookStatus', { host, status }),
      formatMessage('alerts.webhookRejected', { status }),
    );
  }

  async #sendSmtp(notification: DatedNotification, rendered: Message): Promise<void> {
    try {
      await this.#sendMail(notification, rendered);
    } catch (error) {
      const { command, responseCode = 0 } = error as { command?: string; responseCode?: number };
      const isMessageError = responseCode > 0 && (command === 'RCPT TO' || command === 'DATA');
      const messageErrorKind = responseCode >= 500 ? 'rejected' : 'transient';
      const summary = responseCode
        ? formatMessage('alerts.mailServerRejected', { status: responseCode })
        : formatMessage('alerts.mailServerUnreachable');
      throw new DeliveryError(
        isMessageError ? messageErrorKind : 'outage',
        formatMessage('alerts.mailServerFailed', { cause: getErrorMessage(error) }),
        summary,
      );
    }
  }

  async #writeMailFile(notification: DatedNotification, rendered: Message): Promise<string> {
    const name = `${new Date(notification.at).toISOString().replace(/[-:.]/g, '')}-${notification.id}.eml`;
    const { message } = await this.#sendMail(notification, rendered);
    const tempPath = join(this.#mailDirectory, `.${notification.id}`);
    try {
      await mkdir(this.#mailDirectory, { recursive: true, mode: 0o700 });
      await writeFile(tempPath, message, { mode: 0o600, flush: true });
      await rename(tempPath, join(this.#mailDirectory, name));
    } catch (error) {
      throw new DeliveryError(
        'outage',
        formatMessage('alerts.mailDirectoryFailed', { cause: getErrorMessage(error) }),
        formatMessage('alerts.mailDirectoryReadOnly'),
      );
    }
    return name;
  }

  async #sendMail({ id, to, at }: DatedNotification, rendered: Message): Promise<{ message: Buffer }> {
    const { subject, text, html, unsubscribeUrl } = rendered;
    const unsubscribeHeaders = unsubscribeUrl && {
      'List-Unsubscribe': { prepared: true, value: `<${unsubscribeUrl}>` },
      // RFC 8058 allows one-click unsubscription only with an HTTPS link.
      ...(unsubscribeUrl.startsWith('https:') && { 'List-Unsubscribe-Post': 'List-Unsubscribe=One-Click' }),
    };
    const { from } = this.#settings;
    this.#mailer ??= createMailer(this.#settings.smtp);
    return (await this.#mailer).sendMail({
      from,
      to: { name: '', address: to.email as string },
      messageId: `<${id}@${from.address.split('@')[1]}>`,
      date: new Date(at),
      subject,
      text,
      html: `<!doctype html>\n${html}`,
      headers: { 'Auto-Submitted': 'auto-generated', ...unsubscribeHeaders },
    } satisfies SendMailOptions) as Promise<{ message: Buffer }>;
  }
}

async function createMailer(url: string | undefined): Promise<Transporter> {
  const { createTransport } = await import('nodemailer');
  if (!url) return createTransport({ streamTransport: true, buffer: true, newline: 'windows' });
  const { hostname, username } = new URL(url);
  const isLocal = LOOPBACK.test(hostname);
  return createTransport({
    url,
    pool: true,
    maxConnections: MAX_CONNECTIONS_PER_ROUTE,
    // The outbox does the retries.
    maxRequeues: 0,
    idleTimeout: SMTP_IDLE_TIMEOUT_MS,
    connectionTimeout: CONNECT_TIMEOUT_MS,
    socketTimeout: SMTP_SOCKET_TIMEOUT_MS,
    // Require TLS for a password on a network. A relay on loopback usually has a self-signed certificate.
    ...(isLocal ? { tls: { rejectUnauthorized: false } } : { requireTLS: username !== '' }),
  });
}
