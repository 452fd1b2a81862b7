import type { TokenTargets } from '../../../protocol/messages/subscriptions.ts';
import { mapConcurrent } from '../../common/async/concurrency.ts';
import type { NotificationArchive } from '../notifications/archive.ts';
import type { TokenPurpose } from '../notifications/link-signer.ts';
import type { Outbox } from '../notifications/outbox.ts';
import { getQueryName } from '../saved-queries/runner.ts';
import type { SavedQueries } from '../saved-queries/saved-queries.ts';
import type { Watches } from '../watches/watches.ts';
import { getAudience, getSubscriberId, hashValues, listAudiencesCoveredByLink } from './subscription.ts';

export const UNSUBSCRIBE_PURPOSES = ['watch', 'profile', 'digest'] as const satisfies TokenPurpose[];

/** The payload of an unsubscribe token. For `digest`, `key` is an audience and covers all of its saved queries. */
interface UnsubscribeLink {
  purpose: (typeof UNSUBSCRIBE_PURPOSES)[number];
  key: string;
}

/** Removes subscriptions, and the feed, sent hashes and schedule of each subscriber who has none left. */
export class SubscriptionRemover {
  readonly #watches: Watches;
  readonly #savedQueries: SavedQueries;
  readonly #archive: NotificationArchive;
  readonly #outbox: Outbox;

  constructor(watches: Watches, savedQueries: SavedQueries, archive: NotificationArchive, outbox: Outbox) {
    this.#watches = watches;
    this.#savedQueries = savedQueries;
    this.#archive = archive;
    this.#outbox = outbox;
  }

  async describeLink(link: UnsubscribeLink): Promise<TokenTargets> {
    if (link.purpose === 'watch') {
      const watch = await this.#watches.scheduler.table.get(link.key);
      return watch ? [{ kind: 'watch', target: watch.url }] : [];
    }
    const savedQueries = await mapConcurrent(await this.#resolveKeys(link), (key) => this.#savedQueries.table.get(key));
    return savedQueries.flatMap((savedQuery) =>
      savedQuery ? [{ kind: savedQuery.subject ? 'subject' : 'query', target: getQueryName(savedQuery) } as const] : [],
    );
  }

  async unsubscribe(link: UnsubscribeLink): Promise<TokenTargets> {
    const targets = await this.describeLink(link);
    await this.remove(link.purpose === 'watch' ? this.#watches : this.#savedQueries, await this.#resolveKeys(link));
    return targets;
  }

  async remove(collection: Watches | SavedQueries, keys: string[]): Promise<void> {
    await mapConcurrent(keys, (key) => collection.remove(key));
    const subscribers = new Set(keys.map(getSubscriberId));
    const isOfSubscribers = (key: string): boolean => subscribers.has(getSubscriberId(key));
    const savedQueryKeys = await this.#savedQueries.table.keys(isOfSubscribers);
    const audiencesWithQueries = new Set(savedQueryKeys.map(getAudience));
    const audiencesWithWatches = new Set((await this.#watches.scheduler.table.keys(isOfSubscribers)).map(getAudience));
    await mapConcurrent([...new Set([...keys.map(getAudience), ...subscribers])], async (audience) => {
      if (audiencesWithQueries.has(audience)) return;
      if (collection === this.#savedQueries) await this.#savedQueries.deleteSentHashes(audience);
      if (!audiencesWithWatches.has(audience)) await this.#archive.clearFeed(audience);
    });
    const unscheduled = subscribers.difference(new Set(savedQueryKeys.map(getSubscriberId)));
    if (collection === this.#savedQueries)
      await mapConcurrent([...unscheduled], (each) => this.#savedQueries.scheduler.delete(each));
    await this.#outbox.reschedule(keys);
  }

  /** Removes the saved queries that follow the subjects at `paths`. Returns the ids of their `ended` notifications. */
  async removeFollowers(paths: string[]): Promise<string[]> {
    const followers = [...(await this.#savedQueries.table.entries())].filter(
      ([, { subject }]) => subject !== undefined && paths.includes(subject),
    );
    const notificationIds = await mapConcurrent(followers, async ([key, { to, language, subject, createdAt }]) => {
      const id = hashValues(key, createdAt, 'ended');
      await this.#outbox.enqueue({ id, to, language, content: { kind: 'ended', key, subject: subject as string } });
      // `this.remove` would clear the feed, which is the only channel of this subscriber.
      if (to.feed) await this.#savedQueries.remove(key);
      return id;
    });
    await this.remove(
      this.#savedQueries,
      followers.flatMap(([key, { to }]) => (to.feed ? [] : key)),
    );
    return notificationIds;
  }

  async #resolveKeys({ purpose, key }: UnsubscribeLink): Promise<string[]> {
    if (purpose !== 'digest') return [key];
    return this.#savedQueries.table.keys((each) => listAudiencesCoveredByLink(key).includes(getAudience(each)));
  }
}
