import { isDeepStrictEqual } from 'node:util';
import { LRUCache } from 'lru-cache';
import { formatMessage } from '../../../protocol/catalog/index.ts';
import { KachiError } from '../../../protocol/errors.ts';
import { KIB } from '../../../protocol/units.ts';
import type { ConfiguredSites } from '../../common/http/site-settings.ts';
import { getSite } from '../../common/url/domains.ts';
import type { ClusterState } from '../../runtime/state/cluster-state.ts';
import type { Table } from '../../runtime/state/table.ts';
import { TABLES } from '../../runtime/state/tables.ts';
import { Crawl } from '../frontier/scope.ts';
import type { CrawlRecord, Seed, SeedOverrides } from '../store/schema.ts';

export type NewCrawl = Pick<CrawlRecord, 'profiles' | 'unnamed'> & { seeds: Seed[] };

/** Seeds are stored in chunks of this size, since a JetStream value must fit in one message. */
const SEED_CHUNK_BYTES = 256 * KIB;
const MAX_CACHED_SITES = 300_000;
const MIN_CRAWL_SIZE = 100;
/** Domains that are recovered within this time were lost together, and share one restart. */
const RESTART_DEBOUNCE_MS = 10_000;

interface CachedCrawl {
  crawl: Crawl;
  /** How many of the record's `unnamed` seeds have been added to `crawl`. */
  derivedSeedCount: number;
}

/** The cluster's crawls. They are kept in JetStream, so that a message needs to carry only an id. */
export class CrawlRegistry {
  readonly configured: ConfiguredSites;
  readonly #records: Table<CrawlRecord>;
  readonly #seeds: Table<Seed[]>;
  readonly #cache = new LRUCache<string, CachedCrawl, CrawlRecord>({
    maxSize: MAX_CACHED_SITES,
    sizeCalculation: ({ crawl }) => Math.min(MIN_CRAWL_SIZE + crawl.siteCount, MAX_CACHED_SITES / 2),
    ignoreFetchAbort: true,
    fetchMethod: async (id, _, { context: { startedAt, profiles, parts } }) => {
      return {
        crawl: new Crawl(id, startedAt, this.configured, profiles, await this.#readSeeds(id, parts)),
        derivedSeedCount: 0,
      };
    },
  });

  constructor(state: ClusterState, configured: ConfiguredSites) {
    this.configured = configured;
    this.#records = state.table(TABLES.crawls);
    this.#seeds = state.table(TABLES.seeds);
  }

  /** Creates a crawl. If `id` exists, it returns that crawl, so a retried request is idempotent. */
  async create(id: string, { seeds, ...fields }: NewCrawl): Promise<Crawl> {
    const existing = await this.#records.get(id);
    if (existing) return this.#cacheCrawl(id, existing);
    const chunks = splitSeeds(seeds);
    for (const [index, chunk] of chunks.entries()) await this.#seeds.put(`${id} ${index}`, chunk);
    const record = { ...fields, startedAt: Date.now(), restartedAt: 0, isDone: false, parts: chunks.length };
    return this.#cacheCrawl(id, await this.#records.update(id, (other) => other ?? record));
  }

  /** The crawl, if it is cached. */
  peek(id: string): Crawl | undefined {
    return this.#cache.get(id)?.crawl;
  }

  async get(id: string): Promise<Crawl> {
    return this.peek(id) ?? this.reload(id);
  }

  async reload(id: string): Promise<Crawl> {
    return this.#cacheCrawl(id, await this.#records.get(id));
  }

  /** Reloads every crawl, and returns them oldest first. */
  async listCrawls(): Promise<Crawl[]> {
    const crawls: Crawl[] = [];
    for (const [id, record] of await this.#records.entries()) crawls.push(await this.#cacheCrawl(id, record));
    return crawls.sort((a, b) => a.startedAt - b.startedAt);
  }

  async listIdsStartedBefore(time: number): Promise<string[]> {
    return [...(await this.#records.entries())].flatMap(([id, { startedAt }]) => (startedAt < time ? id : []));
  }

  /** Deletes the record after the seeds, so that an interrupted deletion is repeated. */
  async delete(id: string): Promise<void> {
    const { parts = 0 } = (await this.#records.get(id)) ?? {};
    for (let chunk = 0; chunk < parts; chunk++) await this.#seeds.delete(`${id} ${chunk}`);
    await this.#records.delete(id);
    this.#cache.delete(id);
  }

  /** Adds the site or path that a seed redirected to. */
  addRedirectSeed(id: string, seed: Seed): Promise<Crawl> {
    return this.#updateRecord(id, (record) =>
      record.unnamed.some(([url]) => url === seed[0]) ? record : { ...record, unnamed: [...record.unnamed, seed] },
    );
  }

  /** Makes every site of the crawl start a new pass when its seeds are next distributed. */
  restart(id: string): Promise<Crawl> {
    return this.#updateRecord(id, (record) =>
      Date.now() - record.restartedAt < RESTART_DEBOUNCE_MS ? record : { ...record, restartedAt: Date.now() },
    );
  }

  markDone(id: string): Promise<Crawl> {
    return this.#updateRecord(id, (record) => (record.isDone ? record : { ...record, isDone: true }));
  }

  /** Upgrades crawl records of format 1, which hold copies of cluster.yaml's credentials and lack `isConfigured`. */
  async upgradeRecords(): Promise<void> {
    for (const [id, { parts }] of await this.#records.entries()) {
      const seedsByProfile = Map.groupBy(await this.#readSeeds(id, parts), ([, profile]) => profile);
      const upgradeProfile = (profile: SeedOverrides, index: number): SeedOverrides => {
        const upgraded = { ...profile };
        const { headers, auth } = this.configured.omitConfiguredCredentials(profile);
        if (headers !== profile.headers || auth !== profile.auth)
          Object.assign(upgraded, { headers, auth, hadCredentials: true });
        if (seedsByProfile.get(index)?.every(([url]) => this.configured.findBySite(getSite(url))))
          upgraded.isConfigured = true;
        return upgraded;
      };
      await this.#records.update(id, (record) => {
        const profiles = record?.profiles.map(upgradeProfile) ?? [];
        return !record || isDeepStrictEqual(profiles, record.profiles) ? record : { ...record, profiles };
      });
    }
  }

  async #readSeeds(id: string, chunkCount: number): Promise<Seed[]> {
    const chunks: Seed[][] = [];
    for (let chunk = 0; chunk < chunkCount; chunk++) chunks.push((await this.#seeds.get(`${id} ${chunk}`)) ?? []);
    return chunks.flat();
  }

  async #updateRecord(id: string, change: (record: CrawlRecord) => CrawlRecord): Promise<Crawl> {
    return this.#cacheCrawl(id, await this.#records.update(id, (record) => record && change(record)));
  }

  async #cacheCrawl(id: string, record: CrawlRecord | undefined): Promise<Crawl> {
    if (!record) throw new KachiError('not_found', formatMessage('crawl.unknownCrawl', { id }));
    const cached = await this.#cache.forceFetch(id, { context: record });
    const { crawl } = cached;
    while (cached.derivedSeedCount < record.unnamed.length) crawl.addSeed(record.unnamed[cached.derivedSeedCount++]);
    crawl.restartedAt = Math.max(crawl.restartedAt, record.restartedAt);
    crawl.isDone ||= record.isDone;
    return crawl;
  }
}

function splitSeeds(seeds: Seed[]): Seed[][] {
  const chunks: Seed[][] = [];
  let remainingBytes = 0;
  for (const seed of seeds) {
    if (remainingBytes <= 0) {
      chunks.push([]);
      remainingBytes = SEED_CHUNK_BYTES;
    }
    chunks[chunks.length - 1].push(seed);
    remainingBytes -= seed[0].length;
  }
  return chunks;
}
