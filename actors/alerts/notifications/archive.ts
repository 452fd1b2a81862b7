import type { NOTICES_API } from '../../../protocol/messages/notifications.ts';
import type { ReplyOf } from '../../../protocol/transport/endpoint.ts';
import { KeyedSemaphore, mapConcurrent } from '../../common/async/concurrency.ts';
import type { Table } from '../../runtime/state/table.ts';
import { TABLES } from '../../runtime/state/tables.ts';
import type { AlertsContext } from '../context.ts';
import type { DeliveryRecord, Notification, StoredNotification } from '../schema.ts';
import { listAudiencesCoveredByLink } from '../subscriptions/subscription.ts';
import { TRANSLATIONS } from './i18n.ts';
import { renderMessage } from './message.ts';
import { createUrn, getNotificationAudience, isRevoked } from './notification.ts';

export const MAX_FEED_ENTRIES = 50;

/**
 * Stores each notification until it has been delivered and has also left its audience's Atom feed. An audience is a
 * pair of a subscriber and the creator of the subscription: see `getAudience`.
 */
export class NotificationArchive {
  readonly #context: AlertsContext;
  readonly #notifications: Table<StoredNotification>;
  /** The notification ids of each audience, newest first. */
  readonly #feeds: Table<string[]>;
  readonly #feedLocks = new KeyedSemaphore();

  constructor(context: AlertsContext) {
    this.#context = context;
    this.#notifications = context.runtime.state.table(TABLES.notifications);
    this.#feeds = context.runtime.state.table(TABLES.feeds);
  }

  get(id: string): Promise<StoredNotification | undefined> {
    return this.#notifications.get(id);
  }

  /** Idempotent by `notification.id`: returns the stored record, which for a duplicate is the first one. */
  async add(notification: Notification): Promise<StoredNotification> {
    const { kind } = notification.content;
    // An `ended` notification could recreate a feed that was deleted with its last subscription. So it is added to the
    // feed only if the recipient has no other channel.
    const isListed = kind === 'ended' ? notification.to.feed !== undefined : kind !== 'confirmation';
    const stored = await this.#notifications.update(
      notification.id,
      (first) => first ?? { ...notification, at: Date.now(), isListed },
    );
    if (stored.isListed) {
      await this.#updateFeed(getNotificationAudience(notification), (ids) =>
        ids.includes(notification.id) ? ids : [notification.id, ...ids].slice(0, MAX_FEED_ENTRIES),
      );
    }
    return stored;
  }

  recordDelivery(id: string, delivery: DeliveryRecord): Promise<void> {
    return this.#updateNotification(id, { receipt: delivery });
  }

  async clearFeed(audience: string): Promise<void> {
    await this.#updateFeed(audience, () => []);
    await this.#feeds.delete(audience);
  }

  async getFeed(audience: string): Promise<ReplyOf<typeof NOTICES_API.noticeFeed>> {
    const { runtime, links: linkSigner } = this.#context;
    const { language } = runtime.settings.mail;
    const feeds = await mapConcurrent(listAudiencesCoveredByLink(audience), (feedAudience) =>
      this.#feeds.get(feedAudience),
    );
    const listed = await mapConcurrent(
      feeds.flatMap((ids) => ids ?? []),
      async (id) => {
        const notification = await this.get(id);
        return notification && !(await isRevoked(runtime.access, notification)) ? [notification] : [];
      },
    );
    const notifications = listed
      .flat()
      .sort((a, b) => b.at - a.at)
      .slice(0, MAX_FEED_ENTRIES);
    const entries = await mapConcurrent(notifications, async (notification) => {
      const { subject, url, html } = await renderMessage(notification, language, linkSigner);
      return { id: createUrn(notification.id), title: subject, url, at: notification.at, html };
    });
    return { id: createUrn(audience), title: TRANSLATIONS[notifications[0]?.language ?? language].feedTitle, entries };
  }

  async #updateFeed(audience: string, change: (ids: string[]) => string[]): Promise<void> {
    let before: string[] = [];
    // The lock avoids compare-and-set conflicts in a burst of notifications for one audience.
    const after = await this.#feedLocks.run(audience, () =>
      this.#feeds.update(audience, (ids = []) => {
        before = ids;
        return change(ids);
      }),
    );
    for (const id of before) if (!after.includes(id)) await this.#updateNotification(id, { isListed: false });
  }

  async #updateNotification(id: string, fields: Partial<StoredNotification>): Promise<void> {
    const notification = await this.#notifications.update(id, (current) => current && { ...current, ...fields });
    if (notification?.receipt && !notification.isListed) await this.#notifications.delete(id);
  }
}
