import { randomUUID } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { ignoreTransientError, KachiError } from '../../../protocol/errors.ts';
import { closeMachine } from '../../../protocol/messages/cluster.ts';
import type {
  mergePages,
  openSnapshot,
  RawEntry,
  readStore,
  releaseDomains,
  startMigration,
} from '../../../protocol/messages/internal/migration.ts';
import { unpack } from '../../../protocol/transport/codec.ts';
import type { ParsedRequestOf, ReplyOf } from '../../../protocol/transport/endpoint.ts';
import { MIB } from '../../../protocol/units.ts';
import { formatValue } from '../../../protocol/validation.ts';
import { type DatabaseReader, getNextReadSize } from '../../common/storage/database.ts';
import { getUrlDomain } from '../../common/url/domains.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import type { DomainContext } from '../context.ts';
import type { CrawlService } from '../crawl-service.ts';
import { createKeyPrefix, SITES, type UrlRecord } from '../store/schema.ts';
import { MigrationCoordinator } from './coordinator.ts';
import { applyMergedPages } from './merge.ts';
import { mergeSetAsideStores } from './set-aside.ts';
import type { MigrationSource } from './source.ts';
import { mergeSupersededDomains } from './superseded.ts';
import { MigrationTarget } from './target.ts';

const MAX_REPLY_BYTES = 2 * MIB;
const SNAPSHOT_IDLE_MS = 60_000;

/** Handles the requests that move a store's data: to another store, or into a backup. */
export class MigrationService {
  readonly #context: DomainContext;
  readonly #crawlService: CrawlService;
  readonly #source: MigrationSource;
  readonly #target: MigrationTarget;
  readonly #snapshots = new LRUCache<string, DatabaseReader>({
    max: 8,
    ttl: SNAPSHOT_IDLE_MS,
    ttlAutopurge: true,
    updateAgeOnGet: true,
    dispose: (snapshot) => void snapshot.close(),
  });

  constructor(context: DomainContext, crawlService: CrawlService, source: MigrationSource) {
    this.#context = context;
    this.#crawlService = crawlService;
    this.#source = source;
    this.#target = new MigrationTarget(context, crawlService);
  }

  /** Starts the coordinator, and the merges of superseded domains and of stores that were declared lost. */
  start(): void {
    const context = this.#context;
    const { fail } = context.runtime;
    new MigrationCoordinator(context, context.crawlsSince === 0).run().catch(fail);
    mergeSupersededDomains(context, this.#crawlService).catch(fail);
    mergeSetAsideStores(context).catch(fail);
  }

  startMigration(sourceId: string): ReplyOf<typeof startMigration> {
    this.#target.start(sourceId);
    return {};
  }

  async releaseDomains(): Promise<ReplyOf<typeof releaseDomains>> {
    const { store, router } = this.#context;
    await this.#source.release(router, this.#crawlService, () => this.#target.waitUntilIdle());
    return { head: store.head, serial: store.meta.serial };
  }

  async mergePages({ pages, keepsExisting }: ParsedRequestOf<typeof mergePages>): Promise<ReplyOf<typeof mergePages>> {
    const { runtime, store } = this.#context;
    runtime.disk.requireSpace();
    const mergedCount = await applyMergedPages(this.#context, pages, keepsExisting);
    // Frontiers are not merged, so a site that only the sender crawled starts again here.
    const crawled = pages.filter(([, record]) => unpack<UrlRecord>(record).pass > 0);
    for (const domain of new Set(crawled.map(([url]) => getUrlDomain(url))))
      if (!(await store.database.findNextKey(createKeyPrefix(SITES, domain))))
        await this.#crawlService.restartDomain(domain, []);
    return { head: await store.sync(), mergedCount };
  }

  openSnapshot(): ReplyOf<typeof openSnapshot> {
    const snapshot = randomUUID();
    this.#snapshots.set(snapshot, this.#context.store.database.createSnapshot());
    return { snapshot };
  }

  async readStore({ prefix, after, snapshot }: ParsedRequestOf<typeof readStore>): Promise<ReplyOf<typeof readStore>> {
    const { store } = this.#context;
    const database = snapshot === undefined ? store.database : this.#snapshots.get(snapshot);
    if (!database)
      throw new KachiError(
        'failed',
        `The domain process ${store.id} was restarted while it was being read. Try again.`,
      );
    return { entries: await readEntries(database, prefix, after) };
  }
}

async function readEntries(database: DatabaseReader, prefix: string, after: string | undefined): Promise<RawEntry[]> {
  const entries: RawEntry[] = [];
  for (let bytes = 0; bytes < MAX_REPLY_BYTES;) {
    const count = getNextReadSize(entries.length, bytes, MAX_REPLY_BYTES);
    const page = await database.scanPrefix(prefix, count, entries.at(-1)?.[0] ?? after);
    for (const { key, value } of page) {
      entries.push([key, value]);
      bytes += key.length + value.length;
    }
    if (page.length < count) break;
  }
  return entries;
}

/** Marks the store or machine `target` as drained, which starts its migration. Returns how many of its stores remain. */
export async function markDrained({ bus, state, settings }: Runtime, target: string): Promise<{ remaining: number }> {
  const records = [...(await state.stores.entries())];
  const matching = records.filter(([id, { machine }]) => id === target || machine === target);
  const isMachine =
    settings.machines.some(({ name }) => name === target) || matching.some(([, { machine }]) => machine === target);
  if (matching.length === 0 && !isMachine && !(await state.retired.get(target))) {
    throw new KachiError(
      'not_found',
      `There is no machine or domain process ${formatValue(target)}. "kachi status" lists them.`,
    );
  }
  if (isMachine && !records.some(([, { machine, leaving }]) => machine !== target && !leaving)) {
    throw new KachiError('bad_request', 'No other machine has a domain process to take the domains.');
  }
  if (isMachine) await ignoreTransientError(bus.request(closeMachine, {}, { to: target }));
  for (const [id] of matching)
    await state.stores.update(id, (record) =>
      !record || record.leaving ? record : { ...record, leaving: 'drained' as const },
    );
  return { remaining: matching.length };
}
