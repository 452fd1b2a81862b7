import { formatMessage } from '../../../protocol/catalog/index.ts';
import type { Delivery } from '../../../protocol/messages/notifications.ts';
import { retryTransient } from '../../../protocol/transport/retry.ts';
import { KeyedSemaphore, mapConcurrent } from '../../common/async/concurrency.ts';
import { TABLES } from '../../runtime/state/tables.ts';
import { type AlertsContext, RETRY_TIMEOUT_MS } from '../context.ts';
import { JobScheduler, type RecordUpdate } from '../scheduler.ts';
import type { DeliveryRecord, Notification, NotificationContent, OutboxEntry, StoredNotification } from '../schema.ts';
import type { NotificationArchive } from './archive.ts';
import { renderMessage } from './message.ts';
import { getSubscriptionKeys, isRevoked } from './notification.ts';
import { DeliveryError, MAX_CONNECTIONS_PER_ROUTE, Transport } from './transport.ts';

const MIN_RETRY_DELAY_MS = 2000;
const MAX_RETRY_DELAY_MS = 15 * 60_000;
/** How long a rejected notification is retried. The cause may be a wrong setting, which takes time to discover. */
const REJECTED_TTL_MS = 3 * 24 * 3_600_000;
const MAX_REPORTED_ERRORS = 5;

type AttemptResult = DeliveryRecord | DeliveryError;

/** The durable queue of undelivered notifications. An entry is deleted only after delivery, which is at least once. */
export class Outbox {
  readonly scheduler: JobScheduler<OutboxEntry, AttemptResult | undefined>;
  sentCount = 0;
  readonly #context: AlertsContext;
  readonly #archive: NotificationArchive;
  readonly #transport: Transport;
  readonly #isSubscribed: (content: NotificationContent) => Promise<boolean>;
  /** The `summary` of each entry whose last attempt failed, by notification id. */
  readonly #failures = new Map<string, string>();

  /** `isSubscribed` returns whether a notification's subscription still exists. */
  constructor(
    context: AlertsContext,
    archive: NotificationArchive,
    isSubscribed: (content: NotificationContent) => Promise<boolean>,
  ) {
    const { runtime } = context;
    this.#context = context;
    this.#archive = archive;
    this.#isSubscribed = isSubscribed;
    this.#transport = new Transport(runtime.settings, runtime.dataDirectory);
    runtime.onStop(() => this.#transport.close());
    const routeSemaphores = new KeyedSemaphore(MAX_CONNECTIONS_PER_ROUTE);
    this.scheduler = new JobScheduler(context, runtime.state.table<OutboxEntry>(TABLES.outbox), {
      limitConcurrency: ({ route }, run) => routeSemaphores.run(route, run),
      runJob: (id, entry) => this.#attemptDelivery(id, entry),
      onRecord: (id, entry) => (entry?.summary ? this.#failures.set(id, entry.summary) : this.#failures.delete(id)),
    });
  }

  /** A summary of the failed deliveries, for the actor's status. */
  get problem(): string | undefined {
    const { size } = this.#failures;
    if (size === 0) return undefined;
    const causes = [...new Set(this.#failures.values())].slice(0, MAX_REPORTED_ERRORS).join('; ');
    return size === 1
      ? formatMessage('alerts.undeliveredOne', { causes })
      : formatMessage('alerts.undeliveredMany', { count: size, causes });
  }

  /** Returns the last delivery error of each subscription that has an undelivered notification, by subscription key. */
  async getErrors(): Promise<Map<string, string>> {
    const entries = [...(await this.scheduler.table.entries()).values()];
    return new Map(entries.flatMap(({ sources, error }) => (error ? sources.map((key) => [key, error] as const) : [])));
  }

  /** Makes the entries of the subscription keys in `sources` due, so that those of removed ones are dropped at once. */
  async reschedule(sources: string[]): Promise<void> {
    await mapConcurrent(await this.#findIds(sources), (id) =>
      this.scheduler.update(id, (entry) => entry && { ...entry, dueAt: 0 }),
    );
  }

  async #findIds(sources: string[]): Promise<string[]> {
    const keys = new Set(sources);
    return [...(await this.scheduler.table.entries())].flatMap(([id, entry]) =>
      entry.sources.some((key) => keys.has(key)) ? id : [],
    );
  }

  /** Once this resolves, the notification will be delivered even if this process crashes. */
  async enqueue(notification: Notification): Promise<void> {
    const { id, to, content, receipt } = await this.#archive.add(notification);
    if (receipt) return;
    if (to.feed) return this.#archive.recordDelivery(id, { outcome: 'dropped' });
    const route = to.webhook ? new URL(to.webhook).origin : 'mail';
    await this.scheduler.update(id, (entry) => entry ?? { dueAt: 0, route, sources: getSubscriptionKeys(content) });
  }

  /** Attempts delivery now of `enqueuedIds`, and of any older entries of the subscription keys in `sources`. */
  async flush(enqueuedIds: string[], sources: string[]): Promise<Delivery> {
    const olderIds = await this.#findIds(sources);
    // By route, so that a server that is down costs one timeout and not one for each notification.
    const outages = new Map<string, DeliveryError>();
    const attempts = [...new Set([...olderIds, ...enqueuedIds])].map(
      async (id) =>
        (await this.scheduler.runNow(id, (_, entry) => this.#attemptDelivery(id, entry, outages))) ??
        (await this.#archive.get(id))?.receipt,
    );
    return summariseAttempts(await Promise.all(attempts));
  }

  async #attemptDelivery(
    id: string,
    entry: OutboxEntry,
    outages?: Map<string, DeliveryError>,
  ): Promise<[RecordUpdate<OutboxEntry>, AttemptResult | undefined]> {
    const notification = await this.#archive.get(id);
    if (!notification || notification.receipt) return [null, notification?.receipt];
    const attempt = outages?.get(entry.route) ?? (await this.#deliver(notification));
    if (!(attempt instanceof DeliveryError)) {
      await retryTransient(RETRY_TIMEOUT_MS, () => this.#archive.recordDelivery(id, attempt));
      return [null, attempt];
    }

    const { log } = this.#context.runtime;
    const ageMs = Date.now() - notification.at;
    if (attempt.kind === 'outage') outages?.set(entry.route, attempt);
    if (attempt.kind === 'rejected' && ageMs > REJECTED_TTL_MS) {
      log.error({ id, reason: attempt.message }, 'notification dropped after repeated rejections');
      await this.#archive.recordDelivery(id, { outcome: 'dropped' });
      return [null, attempt];
    }
    if (!outages && entry.error === undefined)
      log.warn({ id, reason: attempt.message }, 'notification delivery failed; retrying');
    const delayMs = attempt.kind === 'rejected' ? MAX_RETRY_DELAY_MS : Math.max(MIN_RETRY_DELAY_MS, ageMs / 4);
    const dueAt = Date.now() + Math.min(delayMs, MAX_RETRY_DELAY_MS);
    // An address that a visitor mistyped is not reported as a problem of the cluster.
    const isVisitorError = notification.content.kind === 'confirmation' && attempt.kind === 'rejected';
    const summary = isVisitorError ? undefined : attempt.summary;
    return [(current) => ({ ...current, dueAt, error: attempt.message, summary }), attempt];
  }

  async #deliver(notification: StoredNotification): Promise<AttemptResult> {
    const { runtime, links } = this.#context;
    if (!(await this.#isSubscribed(notification.content)) || (await isRevoked(runtime.access, notification)))
      return { outcome: 'dropped' };
    const message = await renderMessage(notification, runtime.settings.mail.language, links);
    try {
      const file = await this.#transport.deliver(notification, message);
      this.sentCount++;
      return { outcome: file ? 'written' : 'sent', file };
    } catch (error) {
      if (error instanceof DeliveryError) return error;
      throw error;
    }
  }
}

function summariseAttempts(attempts: (AttemptResult | undefined)[]): Delivery {
  const failures = attempts.filter((attempt) => attempt instanceof DeliveryError);
  const deliveries = attempts.filter(
    (attempt): attempt is DeliveryRecord => attempt !== undefined && 'outcome' in attempt,
  );
  return {
    sent: deliveries.filter(({ outcome }) => outcome === 'sent').length,
    files: deliveries.flatMap(({ file }) => file ?? []),
    waiting: failures.length,
    errors: [...new Set(failures.map(({ message }) => message))].slice(0, MAX_REPORTED_ERRORS),
  };
}
