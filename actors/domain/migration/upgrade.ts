import { PRIVATE_COLLECTION } from '../../../protocol/settings/collections.ts';
import { ConfiguredSites } from '../../common/http/site-settings.ts';
import type { DatabaseReader } from '../../common/storage/database.ts';
import { FORMAT_KEY } from '../../common/storage/rocksdb.ts';
import { STORE_FORMAT } from '../../common/storage/store-format.ts';
import { getSite, getUrlDomain, listEnclosingSites } from '../../common/url/domains.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { reconcileCanonicalLinks } from '../commit/reconciliation.ts';
import { createRule, MOVE_BATCH_PAGES, readReplicatedRules } from '../commit/site-collections.ts';
import { MAX_CRAWL_HISTORY } from '../frontier/sites.ts';
import { CrawlRegistry } from '../jobs/crawl-registry.ts';
import { CollectionRules } from '../store/collection-rules.ts';
import { scanUrlRecords } from '../store/pages.ts';
import {
  COLLECTION_RULES,
  createKeyPrefix,
  DOMAINS,
  PAGE_COUNTS,
  SITES,
  type Site,
  type UrlRecord,
} from '../store/schema.ts';
import type { DomainStore } from '../store/store.ts';

// Stores of format 1, and the shards built from them, have no collections. This module infers them.

/** What the crawl records and cluster.yaml show about the use of credentials. */
export interface CredentialHistory {
  origins: Set<string>;
  /** By id, for each crawl whose record has not expired. */
  crawlStartTimes: Map<string, number>;
  /** The collection of a crawled page that has none, if a rule or the credentials of its site decide it. */
  findCollection(url: string): string | undefined;
}

export async function readCredentialHistory(runtime: Runtime): Promise<CredentialHistory> {
  const configured = new ConfiguredSites(runtime.settings);
  const crawls = await new CrawlRegistry(runtime.state, configured).listCrawls();
  const origins = new Set(configured.listCredentialOrigins());
  for (const crawl of crawls)
    for (const { key } of crawl.listSites()) for (const origin of crawl.listCredentialOrigins(key)) origins.add(origin);
  const sites = new Set(origins.values().map(getSite));
  const rules = new CollectionRules(await readReplicatedRules(runtime));
  return {
    origins,
    crawlStartTimes: new Map(crawls.map(({ id, startedAt }) => [id, startedAt])),
    findCollection: (url) =>
      rules.findCollection(url) ??
      (listEnclosingSites(url).some((site) => sites.has(site)) ? PRIVATE_COLLECTION : undefined),
  };
}

/** Returns a function that gives the collection of a record in a store of format 1, or undefined for `default`. */
export async function createCollectionClassifier(
  history: CredentialHistory,
  database: DatabaseReader,
): Promise<(url: string, record: UrlRecord) => string | undefined> {
  const sites = [...(await database.getAll<Site>(SITES)).values()];
  const cutoffs = new Map(sites.map((site) => [site.key, getHistoryCutoff(site, history)]));
  return (url, { pass, collection, digest, stored, location, reason, visitedAt = 0 }) => {
    if (collection || pass === 0) return collection;
    const known = history.findCollection(url);
    if (known || !(digest ?? stored ?? location)) return known;
    // An expired crawl may have had credentials, so only a later successful fetch without any proves a page public.
    const cutoff = Math.max(...listEnclosingSites(url).map((key) => cutoffs.get(key) ?? 0));
    const hasFailed = digest !== undefined && (reason ?? location) !== undefined;
    return cutoff > 0 && (visitedAt < cutoff || hasFailed) ? PRIVATE_COLLECTION : undefined;
  };
}

/** The time since which every crawl of `site` has a record, or 0 if none is missing. */
function getHistoryCutoff({ crawls }: Site, { crawlStartTimes }: CredentialHistory): number {
  const lastExpired = crawls.findLastIndex((id) => !crawlStartTimes.has(id));
  if (lastExpired < 0 && crawls.length < MAX_CRAWL_HISTORY) return 0;
  return crawlStartTimes.get(crawls[lastExpired + 1]) ?? Number.POSITIVE_INFINITY;
}

/** Upgrades a store of format 1. Await it before the store serves any request. It can be repeated after a crash. */
export async function upgradeStore(runtime: Runtime, store: DomainStore): Promise<void> {
  const { database } = store;
  if (database.format === STORE_FORMAT) return;
  const history = await readCredentialHistory(runtime);
  const classify = await createCollectionClassifier(history, database);
  await store.transact(({ batch }) => batch.deletePrefix(PAGE_COUNTS));
  for (const domain of (await database.getAll(DOMAINS)).keys()) {
    let hasMovedPages = false;
    for await (const records of scanUrlRecords(store, domain, MOVE_BATCH_PAGES)) {
      await store.transact(async (transaction) => {
        transaction.keepsWriteTimes = true;
        for (const [url, record] of records) transaction.pageCounts.add(url, record, 1);
        const moves = records.flatMap(([url, record]) => {
          const collection = classify(url, record);
          return collection ? { url, collection } : [];
        });
        await transaction.loadRecords(moves.map(({ url }) => url));
        for (const { url, collection } of moves) transaction.setCollection(url, collection);
        hasMovedPages ||= moves.length > 0;
      });
    }
    if (hasMovedPages) await reconcileCanonicalLinks(store, domain);
  }
  await saveCredentialOrigins(store, history.origins);
  await new CrawlRegistry(runtime.state, new ConfiguredSites(runtime.settings)).upgradeRecords();
  await database.put(FORMAT_KEY, STORE_FORMAT);
  await store.sync();
  database.format = STORE_FORMAT;
}

/** Pages that are found at these origins later are private too, even if their crawl has no credentials. */
function saveCredentialOrigins(store: DomainStore, origins: Set<string>): Promise<void> {
  return store.transact((transaction) => {
    for (const [key, credentialOrigins] of Map.groupBy(origins, getSite)) {
      const domain = getUrlDomain(`${credentialOrigins[0]}/`);
      if (!store.hasData(domain)) continue;
      const rule = { ...createRule({ key, domain }), credentialOrigins };
      transaction.putOnCommit(createKeyPrefix(COLLECTION_RULES, domain) + key, rule);
      store.collectionRules.set(rule);
    }
  });
}
