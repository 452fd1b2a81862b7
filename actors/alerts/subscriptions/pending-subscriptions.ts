import { randomUUID } from 'node:crypto';
import { formatMessage } from '../../../protocol/catalog/index.ts';
import { KachiError } from '../../../protocol/errors.ts';
import { SUBSCRIPTIONS_API, type TokenTargets } from '../../../protocol/messages/subscriptions.ts';
import { Semaphore } from '../../common/async/concurrency.ts';
import { isAllowedAddress } from '../../common/http/address-guard.ts';
import { isIpAddress } from '../../common/url/urls.ts';
import type { KeyReference } from '../../runtime/access-control.ts';
import type { Table } from '../../runtime/state/table.ts';
import { TABLES } from '../../runtime/state/tables.ts';
import type { AlertsContext } from '../context.ts';
import { createUnknownLinkError } from '../notifications/link-signer.ts';
import type { Outbox } from '../notifications/outbox.ts';
import type { SavedQueries } from '../saved-queries/saved-queries.ts';
import { JobScheduler } from '../scheduler.ts';
import type { PendingSubscription, SubscribeRequest } from '../schema.ts';
import type { Watches } from '../watches/watches.ts';
import { getSubscriberId, hashRecipient, hashValues, isVisitorKey } from './subscription.ts';

type KeyListing = Pick<Table<unknown>, 'keys' | 'listKeysWithTombstones'>;

const PENDING_TTL_MS = 24 * 3_600_000;
/** Limits the confirmation mail that anyone can cause to be sent to another person's address. */
const MAX_UNCONFIRMED_PER_ADDRESS = 3;
const MAX_DAILY_REQUESTS_PER_ADDRESS = 20;
const MAX_SUBSCRIPTIONS_PER_ADDRESS = 20;
/** An identical request within this time is a retry or a double click, and shares the first one's mail. */
const DUPLICATE_WINDOW_MS = 60_000;

function listTargets({ url, query, subject }: SubscribeRequest): TokenTargets {
  const targets = [
    ['watch', url],
    ['query', query],
    ['subject', subject],
  ] as const;
  return targets.flatMap(([kind, target]) => (target === undefined ? [] : [{ kind, target }]));
}

/** Rejects a private IP address or localhost early. The fetcher's address guard checks resolved names at each fetch. */
function requirePublicUrl(url: string): void {
  const { hostname } = new URL(url);
  const isPublic = isIpAddress(hostname)
    ? isAllowedAddress(hostname.replace(/^\[|\]$/g, ''), [])
    : !/(^|\.)localhost\.?$/.test(hostname);
  if (!isPublic) throw new KachiError('bad_request', formatMessage('alerts.publicPagesOnly'));
}

/** Double opt-in: a visitor's watch or saved query is created only when the owner of the address confirms it. */
export class PendingSubscriptions {
  readonly scheduler: JobScheduler<PendingSubscription, void>;
  readonly #context: AlertsContext;
  readonly #outbox: Outbox;
  readonly #watches: Watches;
  readonly #savedQueries: SavedQueries;
  /** Serializes requests, since each checks the quotas and then writes. */
  readonly #quotaLock = new Semaphore();

  constructor(context: AlertsContext, outbox: Outbox, watches: Watches, savedQueries: SavedQueries) {
    this.#context = context;
    this.#outbox = outbox;
    this.#watches = watches;
    this.#savedQueries = savedQueries;
    const expirySemaphore = new Semaphore();
    this.scheduler = new JobScheduler(
      context,
      context.runtime.state.table<PendingSubscription>(TABLES.pendingSubscriptions),
      {
        limitConcurrency: (_, run) => expirySemaphore.run(run),
        runJob: async () => [null, undefined],
      },
    );
  }

  async requestSubscription(request: SubscribeRequest, apiKey: KeyReference | undefined): Promise<void> {
    this.#requireEnabled();
    const [target, ...otherTargets] = listTargets(request);
    if (!target || otherTargets.length > 0) throw new KachiError('bad_request', formatMessage('alerts.targetRequired'));
    if (!request.url) await this.#savedQueries.validate(request);
    else if (!(await this.#watches.isReadableWithKey(request.url, apiKey))) requirePublicUrl(request.url);
    const to = { email: request.email };
    const subscriber = hashRecipient(to);
    const [key, record] = await this.#quotaLock.run(async (): Promise<[string, PendingSubscription]> => {
      const own = [...(await this.scheduler.table.entries((other) => getSubscriberId(other) === subscriber))];
      const dueAt = Date.now() + PENDING_TTL_MS;
      const duplicate = own.find(
        ([, other]) =>
          !other.isConfirmed &&
          dueAt - other.dueAt < DUPLICATE_WINDOW_MS &&
          hashValues(other.wish, other.apiKey) === hashValues(request, apiKey),
      );
      if (duplicate) return duplicate;
      await this.#requireRequestQuota(own.map(([, other]) => other));
      const salt = randomUUID();
      const newKey = subscriber + hashValues(salt);
      return [
        newKey,
        await this.scheduler.update(newKey, () => ({ wish: request, apiKey, salt, dueAt, isMailed: false })),
      ];
    });
    if (record.isMailed) return;
    const id = hashValues(key, record.salt);
    const content = {
      kind: 'confirmation',
      key: `${key}-${record.salt}`,
      wish: target,
      every: request.every,
    } as const;
    await this.#outbox.enqueue({ id, to, language: request.language, content });
    await this.scheduler.update(key, (current) => current && { ...current, isMailed: true });
  }

  /** `linkKey` is the key in a confirmation token: the record's key, a hyphen and its `salt`. */
  async isPending(linkKey: string): Promise<boolean> {
    return (await this.#findRecord(linkKey)) !== undefined;
  }

  async describeLink(linkKey: string): Promise<TokenTargets> {
    const found = await this.#findRecord(linkKey);
    if (!found) throw createUnknownLinkError();
    return listTargets(found[1].wish);
  }

  confirm(linkKey: string): Promise<{ subscriptions: TokenTargets; feedUrl: string }> {
    this.#requireEnabled();
    return this.#quotaLock.run(async () => {
      const found = await this.#findRecord(linkKey);
      if (!found) throw createUnknownLinkError();
      const [key, { wish: request, apiKey }] = found;
      const creator = { isVisitor: true, apiKey };
      const subscriptions = listTargets(request);
      const isOwn = (other: string): boolean => isVisitorKey(other) && getSubscriberId(other) === getSubscriberId(key);
      const own = (await Promise.all(this.#subscriptionTables.map((table) => table.keys(isOwn)))).flat();
      if (!found[1].isConfirmed) await this.#requireCapacity(this.#subscriptionTables, isVisitorKey);
      if (own.length >= MAX_SUBSCRIPTIONS_PER_ADDRESS) {
        throw new KachiError(
          'too_large',
          formatMessage('alerts.addressLimit', { limit: MAX_SUBSCRIPTIONS_PER_ADDRESS }),
        );
      }
      const { addWatch, addProfile } = SUBSCRIPTIONS_API;
      const { url, query, subject, email, every, language } = request;
      const { feedUrl } = await (url
        ? this.#watches.add(addWatch.request.parse({ url, email, every, language, wait: 0 }), creator)
        : this.#savedQueries.add(
            addProfile.request.parse({ query, subject, email, every, language, afterRefresh: false }),
            creator,
          ));
      await this.scheduler.update(key, (current) => current && { ...current, isConfirmed: true });
      return { subscriptions, feedUrl };
    });
  }

  async #findRecord(linkKey: string): Promise<[string, PendingSubscription] | undefined> {
    const [key] = linkKey.split('-');
    const record = await this.scheduler.table.get(key);
    return record && linkKey === `${key}-${record.salt}` && record.dueAt > Date.now() ? [key, record] : undefined;
  }

  #requireEnabled(): void {
    if (this.#context.runtime.settings.alerts.visitors) return;
    throw new KachiError('denied', formatMessage('alerts.visitorsDisabled'));
  }

  get #subscriptionTables(): KeyListing[] {
    return [this.#watches.scheduler.table, this.#savedQueries.table];
  }

  /** Throws at `alerts.visitorLimit`. Rows are read only if the key count, which includes tombstones, reaches it. */
  async #requireCapacity(tables: KeyListing[], isCounted: (key: string) => boolean): Promise<void> {
    const hasCapacity = async (list: (table: KeyListing) => Promise<string[]>): Promise<boolean> =>
      (await Promise.all(tables.map(list))).flat().filter(isCounted).length <
      this.#context.runtime.settings.alerts.visitorLimit;
    if (
      (await hasCapacity((table) => table.listKeysWithTombstones())) ||
      (await hasCapacity((table) => table.keys(isCounted)))
    )
      return;
    throw new KachiError('too_large', formatMessage('alerts.capacity'));
  }

  async #requireRequestQuota(own: PendingSubscription[]): Promise<void> {
    await this.#requireCapacity([this.scheduler.table], () => true);
    await this.#requireCapacity(this.#subscriptionTables, isVisitorKey);
    const unconfirmed = own.filter(({ isConfirmed }) => !isConfirmed);
    if (unconfirmed.length < MAX_UNCONFIRMED_PER_ADDRESS && own.length < MAX_DAILY_REQUESTS_PER_ADDRESS) return;
    throw new KachiError('too_large', formatMessage('alerts.confirmationLimit'));
  }
}
