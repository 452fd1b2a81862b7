import { formatMessage } from '../../../protocol/catalog/index.ts';
import { ignoreTransientError, KachiError } from '../../../protocol/errors.ts';
import {
  type IndexedPage,
  listIndexedPages,
  type MergedPage,
  shardCursors,
} from '../../../protocol/messages/internal/migration.ts';
import type { Status } from '../../../protocol/messages/status.ts';
import { DEFAULT_COLLECTION } from '../../../protocol/settings/collections.ts';
import { pack } from '../../../protocol/transport/codec.ts';
import { sumBy } from '../../common/arrays.ts';
import { getUrlDomain } from '../../common/url/domains.ts';
import { REPLICA_TIMEOUT_MS } from '../../runtime/membership.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { CURRENT_LAYOUT_KEY } from '../../runtime/state/layouts.ts';
import { assignReplicas } from '../../runtime/topology.ts';
import type { DomainContext } from '../context.ts';
import { logAbsent, packPage, storePages } from '../store/pages.ts';
import { createKeyPrefix, DOCUMENTS, DOMAIN_TABLES, LOST_PASS, URLS, type UrlRecord } from '../store/schema.ts';
import type { DomainStore } from '../store/store.ts';
import { applyMergedPages, sendToOwners } from './merge.ts';
import { readCredentialHistory } from './upgrade.ts';

export interface Recovery {
  /** The URLs that came from a crawl, by domain. */
  crawledUrls: Map<string, string[]>;
  /** Every shard had the first source's log up to this entry. */
  recoveredSequence: number;
  pageCount: number;
}

interface ReplicaProgress {
  replica: Status<'shard'>;
  /** The replica's cursor in the first source's log, and the sum of its cursors in the other sources' logs. */
  sequence: number;
  earlierSum: number;
  isFenced: boolean;
}

interface ShardHolders {
  /** The replica with the highest cursors, and the sequence number up to which it has the first source's log. */
  leadingReplica: string;
  sequence: number;
  laggingReplicas: string[];
}

/**
 * Recovers the pages of the lost stores `sources` from the shards, which hold the only other copy of an import. A page
 * outside the incoming `domains` had a missing or outranked row, and is merged into its domain's owner.
 */
export async function recoverDomains(context: DomainContext, sources: string[], domains: string[]): Promise<Recovery> {
  const { runtime, store } = context;
  const shards = await findHolders(runtime, sources);
  const history = await readCredentialHistory(runtime);
  // A shard may predate collections, or may have missed a move out of `default`.
  const assignCollection = (page: IndexedPage): IndexedPage =>
    page.isImported || page.collection !== DEFAULT_COLLECTION
      ? page
      : { ...page, collection: history.findCollection(page.url) ?? DEFAULT_COLLECTION };
  // An interrupted copy may have left a partial frontier.
  await store.transact(({ batch }) => {
    const tables = DOMAIN_TABLES.filter((table) => table !== URLS && table !== DOCUMENTS);
    for (const domain of domains.filter((name) => store.incoming.has(name)))
      for (const table of tables) batch.deletePrefix(createKeyPrefix(table, domain));
  });
  // The shards do not know when a page was written, so any other write to it counts as later.
  const undatedStore: Pick<DomainStore, 'transact'> = {
    transact: (work) => store.transact((transaction) => work(Object.assign(transaction, { writtenAt: 0 }))),
  };

  const crawledUrls = new Map(domains.map((domain) => [domain, [] as string[]]));
  const isIncoming = ({ url }: IndexedPage): boolean =>
    crawledUrls.has(getUrlDomain(url)) && store.incoming.has(getUrlDomain(url));
  let pageCount = 0;
  for (const { leadingReplica, laggingReplicas } of shards) {
    for await (const heldBatch of readHeldPages(runtime, leadingReplica, sources)) {
      const pages = heldBatch.map(assignCollection);
      await runtime.disk.waitForSpace(runtime.signal);
      await storePages(undatedStore, pages.filter(isIncoming).map(packPage));
      const others = pages.filter((page) => !isIncoming(page));
      const isOwn = ({ url }: IndexedPage): boolean => store.domains.has(getUrlDomain(url));
      await applyMergedPages(context, others.filter(isOwn).map(toMergedPage));
      await sendToOwners(context, others.filter((page) => !isOwn(page)).map(toMergedPage));
      for (const { url, isImported } of pages) if (!isImported) crawledUrls.get(getUrlDomain(url))?.push(url);
      pageCount += pages.length;
    }
    // A page that only a lagging replica has was deleted in an entry that it missed, so it needs a new tombstone.
    for (const replica of laggingReplicas) {
      for await (const pages of readHeldPages(runtime, replica, sources))
        await logAbsent(
          undatedStore,
          pages.filter(isIncoming).map(({ url }) => url),
        );
    }
  }
  return { crawledUrls, pageCount, recoveredSequence: Math.min(...shards.map(({ sequence }) => sequence)) };
}

function toMergedPage(page: IndexedPage): MergedPage {
  const [url, digest, document] = packPage(page);
  const origin = page.isImported
    ? ({ pass: 0, state: 'imported' } as const)
    : ({ pass: LOST_PASS, state: 'fetched' } as const);
  const collection = page.collection === DEFAULT_COLLECTION ? undefined : page.collection;
  const record: UrlRecord = { ...origin, collection, depth: 1, digest, addedAt: Date.now(), writtenAt: 0 };
  return [url, Buffer.from(pack(record)), document, null];
}

async function* readHeldPages({ bus }: Runtime, to: string, stores: string[]): AsyncGenerator<IndexedPage[]> {
  let after: number | undefined;
  do {
    const { pages, next } = await bus.request(listIndexedPages, { stores, after }, { to });
    after = next;
    yield pages;
  } while (after !== undefined);
}

/**
 * For each shard, the replicas that hold pages of `sources`. Throws while a replica with a later cursor may still
 * return.
 */
async function findHolders(runtime: Runtime, sources: string[]): Promise<ShardHolders[]> {
  const { bus, membership, state, settings, machine } = runtime;
  // While a new layout is being built, only the old one can have these pages.
  const [oldest] = membership.listKnown('shard').sort((a, b) => a.layout - b.layout);
  const current = await state.layouts.get(CURRENT_LAYOUT_KEY);
  if (!oldest || !current) throw new KachiError('unavailable', formatMessage('query.noShard'));
  const records = await Promise.all(sources.map((id) => state.stores.get(id)));
  // Recovery waits for the replicas of a machine that is still running, as it is after damage to one store.
  const lostMachines = records.flatMap((record) =>
    record && settings.machines.length > 0 && !membership.listReachableMachines().includes(record.machine)
      ? record.machine
      : [],
  );
  const expected = assignReplicas({ ...current, shards: oldest.shards }, settings, machine).filter(
    (replica) => !lostMachines.includes(replica.machine),
  );

  const getProgress = async (replica: Status<'shard'>): Promise<ReplicaProgress[]> => {
    const reply = await ignoreTransientError(bus.request(shardCursors, {}, { to: replica.id }));
    if (!reply && !membership.isUnresponsive(replica, REPLICA_TIMEOUT_MS))
      throw new KachiError('unavailable', `The replica ${replica.id} did not respond to the request for its cursors.`);
    if (!reply) return [];
    const [sequence, ...earlier] = sources.map((id) => reply.cursors[id] ?? 0);
    const isFenced = reply.fencedStores.includes(sources[0]);
    return [{ replica, sequence, earlierSum: sumBy(earlier, (cursor) => cursor), isFenced }];
  };
  const progressReports = (
    await Promise.all(
      membership
        .listKnown('shard')
        .filter(({ layout }) => layout === oldest.layout)
        .map(getProgress),
    )
  ).flat();
  return Array.from({ length: oldest.shards }, (_, shard) => {
    const shardProgress = progressReports.filter(({ replica }) => replica.shard === shard).sort(compareProgress);
    const haveAllAnswered = expected.every(
      (required) =>
        required.shard !== shard ||
        shardProgress.some(({ replica }) => replica.machine === required.machine || settings.machines.length === 0),
    );
    if (
      shardProgress.length === 0 ||
      !(haveAllAnswered || shardProgress.some(({ replica }) => replica.state === 'ready'))
    )
      throw new KachiError('unavailable', `Shard ${shard} has no replica that is known to be current.`);
    const [leader, ...others] = shardProgress;
    // At startup, the status of a partly built layout may arrive before that of the complete one.
    if (leader.replica.state === 'rebuilding' && !membership.hasStableMajority(REPLICA_TIMEOUT_MS))
      throw new KachiError('unavailable', `Shard ${shard} may have a replica that has not started.`);
    const lagging = others.filter(
      (other) => other.sequence + other.earlierSum > 0 && compareProgress(leader, other) < 0,
    );
    return {
      leadingReplica: leader.replica.id,
      sequence: leader.isFenced ? 0 : leader.sequence,
      laggingReplicas: lagging.map(({ replica }) => replica.id),
    };
  });
}

/**
 * Sorts by cursor, highest first. A cursor in an earlier source is reset when that retires, so those only break ties.
 */
function compareProgress(a: ReplicaProgress, b: ReplicaProgress): number {
  return b.sequence - a.sequence || b.earlierSum - a.earlierSum;
}
