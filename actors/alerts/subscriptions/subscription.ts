import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { formatMessage } from '../../../protocol/catalog/index.ts';
import { KachiError } from '../../../protocol/errors.ts';
import type { Selection, Subscription } from '../../../protocol/messages/subscriptions.ts';
import { formatValue } from '../../../protocol/validation.ts';
import { mapConcurrent } from '../../common/async/concurrency.ts';
import type { AccessControl, Caller } from '../../runtime/access-control.ts';
import { OPERATOR } from '../../runtime/access-control.ts';
import type { Table } from '../../runtime/state/table.ts';
import type { LinkSigner } from '../notifications/link-signer.ts';
import type { Creator, Recipient, SubscriptionRecord } from '../schema.ts';

const SUBSCRIBER_ID_LENGTH = 24;
const ID_LENGTH = 10;
const VISITOR_TAG = 'v';
const KEY_TAG_LENGTH = 12;

export const CREATED_BY_OPERATOR: Creator = { isVisitor: false };

/**
 * Returns the current rights of a subscription's creator. After its key is revoked, they are an anonymous visitor's.
 */
export async function resolveCaller(access: AccessControl, { isVisitor, apiKey }: Creator): Promise<Caller> {
  if (!isVisitor) return OPERATOR;
  return (apiKey && (await access.findKeyCaller(apiKey))) ?? access.anonymous;
}

export function hashValues(...parts: unknown[]): string {
  return createHash('sha256').update(JSON.stringify(parts)).digest('hex').slice(0, 32);
}

export function parseRecipient({ email, webhook, feed }: Recipient): Recipient {
  if ([email, webhook, feed].filter(Boolean).length === 1) return { email, webhook, feed };
  throw new KachiError('bad_request', formatMessage('alerts.destinationRequired'));
}

export function hashRecipient({ email, webhook, feed }: Recipient): string {
  return hashValues(email?.toLowerCase(), webhook, feed).slice(0, SUBSCRIBER_ID_LENGTH);
}

/**
 * A subscription's key is its subscriber id, a tag for its creator (empty for the operator), and a hash of `identity`.
 * Users see the last two as the id. So adding is idempotent, no creator can replace another's subscription, and a key
 * listing is enough to find a subscriber's subscriptions or to count those of visitors.
 */
export function createSubscriptionKey(to: Recipient, { isVisitor, apiKey }: Creator, ...identity: unknown[]): string {
  const subscriber = hashRecipient(to);
  const keyTag = apiKey ? hashValues(apiKey.hash).slice(0, KEY_TAG_LENGTH) : '';
  return `${subscriber}${isVisitor ? VISITOR_TAG : ''}${keyTag}${hashValues(subscriber, ...identity).slice(0, ID_LENGTH)}`;
}

/** An audience is one subscriber with one creator. Digests, feeds and their links never span two creators' rights. */
export const getAudience = (key: string): string => key.slice(0, -ID_LENGTH);

/**
 * The audiences that a link for `audience` covers. An operator's link also covers the same address's anonymous
 * subscriptions, which read only public pages, because visitors hold links from 0.1.0 that name no creator.
 */
export const listAudiencesCoveredByLink = (audience: string): string[] =>
  audience.length === SUBSCRIBER_ID_LENGTH ? [audience, audience + VISITOR_TAG] : [audience];

export const getSubscriberId = (key: string): string => key.slice(0, SUBSCRIBER_ID_LENGTH);
export const getSubscriptionId = (key: string): string => key.slice(SUBSCRIBER_ID_LENGTH);
export const isVisitorKey = (key: string): boolean => getSubscriptionId(key).startsWith(VISITOR_TAG);

/**
 * Returns the records that match a selection, oldest first. `target` is a subscription id, or is tested by `isTarget`.
 */
export async function selectSubscriptions<Stored extends SubscriptionRecord>(
  table: Table<Stored>,
  { target, email }: Selection,
  isTarget: (record: Stored, target: string) => boolean,
): Promise<[string, Stored][]> {
  const subscriber = email === undefined ? '' : hashRecipient({ email });
  const keys = (await table.listKeysWithTombstones()).filter((key) => key.startsWith(subscriber));
  const byId = keys.filter((key) => getSubscriptionId(key) === target);
  const entries = await mapConcurrent(
    byId.length > 0 ? byId : keys,
    async (key) => [key, await table.get(key)] as const,
  );
  return entries
    .filter((entry): entry is [string, Stored] => entry[1] !== undefined)
    .filter(([, record]) => target === undefined || byId.length > 0 || isTarget(record, target))
    .sort(([, a], [, b]) => a.createdAt - b.createdAt);
}

/** Throws if `current` exists and differs from `next` in a field of `next`. */
export function requireUnchanged<Stored extends object>(
  current: Stored | undefined,
  next: Partial<Stored>,
  description: string,
): void {
  const names = Object.keys(next) as (keyof Stored & string)[];
  if (!current || names.every((name) => isDeepStrictEqual(current[name] ?? undefined, next[name]))) return;
  throw new KachiError('bad_request', formatMessage('alerts.conflict', { subscription: description }));
}

/** Throws `not_found` if a selection with a `target` or an `email` matched nothing, which is probably a typo. */
export function requireMatch(found: unknown[], noun: string, { target, email }: Selection): void {
  const named = target ?? email;
  if (found.length > 0 || named === undefined) return;
  throw new KachiError(
    'not_found',
    formatMessage('alerts.unknownSubscription', { kind: noun, target: formatValue(named), command: noun }),
  );
}

export async function describeSubscription(
  links: LinkSigner,
  key: string,
  record: SubscriptionRecord,
  dueAt: number,
): Promise<Subscription> {
  const { to, everyMs, isVisitor, checkedAt, changedAt, problem } = record;
  const feedUrl = await links.createUrl('feed', getAudience(key));
  const keyName = record.apiKey?.name;
  return {
    id: getSubscriptionId(key),
    ...to,
    feedUrl,
    everyMs,
    isVisitor,
    keyName,
    checkedAt,
    changedAt,
    dueAt,
    problem,
  };
}
