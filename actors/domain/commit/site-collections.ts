import { isDeepStrictEqual } from 'node:util';
import { formatMessage } from '../../../protocol/catalog/index.ts';
import { KachiError } from '../../../protocol/errors.ts';
import {
  DEFAULT_COLLECTION,
  listPublicCollections,
  PRIVATE_COLLECTION,
} from '../../../protocol/settings/collections.ts';
import { retryTransient } from '../../../protocol/transport/retry.ts';
import { KeyedSemaphore, mapConcurrent } from '../../common/async/concurrency.ts';
import type { ConfiguredSites } from '../../common/http/site-settings.ts';
import { listEnclosingSites } from '../../common/url/domains.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import type { Table } from '../../runtime/state/table.ts';
import { TABLES } from '../../runtime/state/tables.ts';
import type { Crawl } from '../frontier/scope.ts';
import { scanUrlRecords } from '../store/pages.ts';
import {
  COLLECTION_RULES,
  type CollectionRule,
  type CrawlSite,
  createKeyPrefix,
  type UrlRecord,
} from '../store/schema.ts';
import type { DomainStore } from '../store/store.ts';
import type { Transaction } from '../store/transaction.ts';
import { reconcileCanonicalLinks } from './reconciliation.ts';

export type SiteId = Pick<CrawlSite, 'key' | 'domain'>;

/** A move holds the documents of one batch in memory. */
export const MOVE_BATCH_PAGES = 256;

/** JetStream's copy of the rules, which survives the loss of a store. The key is `DOMAIN SITE`. */
function openRuleTable({ state }: Runtime): Table<CollectionRule> {
  return state.table(TABLES.collectionRules);
}

export async function readReplicatedRules(runtime: Runtime, domain?: string): Promise<CollectionRule[]> {
  const rows = await openRuleTable(runtime).entries((key) => domain === undefined || key.startsWith(`${domain} `));
  return [...rows.values()];
}

/** Assigns this store's pages to collections. Only a collection that the operator names makes a private page public. */
export class SiteCollections {
  readonly #runtime: Runtime;
  readonly #store: DomainStore;
  readonly #configured: ConfiguredSites;
  readonly #publicCollections: string[];
  readonly #domainLocks = new KeyedSemaphore();

  constructor(runtime: Runtime, store: DomainStore, configured: ConfiguredSites) {
    this.#runtime = runtime;
    this.#store = store;
    this.#configured = configured;
    this.#publicCollections = listPublicCollections(runtime.settings);
  }

  isPublic(collection = DEFAULT_COLLECTION): boolean {
    return this.#publicCollections.includes(collection);
  }

  /** The collection of `url` after a fetch. Call it in the fetch's transaction, so that a concurrent move applies. */
  selectCollection(url: string, { collection = DEFAULT_COLLECTION, isPinned }: Partial<UrlRecord> = {}): string {
    if (isPinned || !this.isPublic(collection)) return collection;
    return this.#store.collectionRules.findCollection(url) ?? collection;
  }

  /** Updates a site's rule from cluster.yaml and `crawls`, and moves its pages. Await it before each crawl's first fetch. */
  async applySettings(site: SiteId, crawls: Crawl[] = []): Promise<void> {
    const rule = this.#store.collectionRules.get(site.key) ?? createRule(site);
    if (!rule.pendingPages && isDeepStrictEqual(this.#deriveRule(rule, crawls), rule)) return;
    await retryTransient(Number.POSITIVE_INFINITY, () =>
      this.#updateRule(site, (current) => this.#deriveRule(current, crawls)),
    );
  }

  /** Applies cluster.yaml to `sites`, and completes any move that a crash interrupted. */
  async applySettingsToAll(sites: SiteId[]): Promise<void> {
    const pending = this.#store.collectionRules.list().filter(({ pendingPages }) => pendingPages);
    const all = [...sites, ...pending.map(({ site, domain }) => ({ key: site, domain }))];
    await mapConcurrent(all, (site) => this.applySettings(site));
  }

  /** Copies a domain's rules from JetStream, after its store was lost. */
  async restoreRules(domain: string): Promise<void> {
    for (const { site } of await readReplicatedRules(this.#runtime, domain))
      await this.#updateRule({ key: site, domain }, (rule) => rule);
  }

  /** Moves a site's crawled and imported pages. Returns how many of them are indexed. */
  moveSite(site: SiteId, collection: string): Promise<number> {
    return this.#updateRule(site, (rule) => ({
      ...this.#deriveRule(rule, []),
      collection,
      isExplicit: true,
      namedAt: Math.max(rule.namedAt, Date.now()),
      pendingPages: 'all',
    }));
  }

  /** Returns 1 if the page is indexed and its collection changed, and else 0. */
  async movePage(domain: string, url: string, collection: string): Promise<number> {
    const movedCount = await this.#store.transact(async (transaction) => {
      await transaction.loadRecords([url]);
      const record = transaction.getRecord(url);
      if (!record) return undefined;
      const isMoved = transaction.setCollection(url, collection);
      const isSiteDefault = collection === DEFAULT_COLLECTION && !this.#store.collectionRules.findRule(url);
      transaction.updateRecord(url, { isPinned: isSiteDefault ? undefined : true });
      if (isMoved) transaction.clearInbound(url);
      return Number(isMoved && record.digest !== undefined);
    });
    if (movedCount === undefined) throw new KachiError('not_found', formatMessage('crawl.unknownPage', { url }));
    await reconcileCanonicalLinks(this.#store, domain);
    return movedCount;
  }

  /**
   * Derives the next rule from `current` and the credentials and collections in cluster.yaml and `crawls` (newest
   * first).
   */
  #deriveRule(current: CollectionRule, crawls: Crawl[]): CollectionRule {
    const rule = { ...current };
    for (const origin of crawls.flatMap((crawl) => crawl.listCredentialOrigins(rule.site))) {
      if (rule.credentialOrigins.includes(origin)) continue;
      // A public collection that was set before the site had credentials does not apply to pages fetched with them.
      if (rule.credentialOrigins.length === 0 && this.isPublic(rule.collection))
        Object.assign(rule, { collection: undefined, isExplicit: undefined, configured: undefined });
      rule.credentialOrigins = [...rule.credentialOrigins, origin];
    }

    // Private pages move to a public collection only if it was set explicitly for this site.
    let isNamed = false;
    const siteCollection = this.#configured.findBySite(rule.site)?.collection;
    const configured = siteCollection ?? this.#findGeneralCollection(rule);
    if (configured && (configured !== rule.configured || (siteCollection && !rule.isExplicit))) {
      Object.assign(rule, { collection: configured, configured, isExplicit: siteCollection ? true : undefined });
      isNamed = siteCollection !== undefined;
    }
    for (const crawl of crawls.toReversed()) {
      const { collection } = crawl.findOverrides(`http://${rule.site}/`) ?? {};
      if (!collection || crawl.startedAt <= rule.namedAt) continue;
      const isSeeded = Boolean(crawl.findSeededSite(rule.site)?.seedOrigins.length);
      if (!isSeeded && !this.#mayUseDefault(rule, collection)) continue;
      Object.assign(rule, { collection, isExplicit: true, namedAt: crawl.startedAt });
      isNamed ||= isSeeded;
    }

    const hasChanged = rule.collection !== current.collection || (isNamed && !current.isExplicit);
    const hasFirstCredentials = current.credentialOrigins.length === 0 && rule.credentialOrigins.length > 0;
    if (rule.collection && hasChanged && (isNamed || !this.isPublic(rule.collection))) {
      if (rule.pendingPages !== 'all') rule.pendingPages = 'crawled';
    } else if (hasChanged || hasFirstCredentials) rule.pendingPages ??= 'public';
    return rule;
  }

  #findGeneralCollection(rule: CollectionRule): string | undefined {
    const { collection } = this.#runtime.settings.crawl;
    return collection && this.#mayUseDefault(rule, collection) ? collection : undefined;
  }

  /**
   * Whether a site inherits a default `collection`: `crawl.collection`, or that of a crawl that reached it by a link.
   */
  #mayUseDefault(rule: CollectionRule, collection: string): boolean {
    const enclosingRules = listEnclosingSites(`http://${rule.site}/`)
      .filter((key) => key !== rule.site)
      .flatMap((key) => this.#store.collectionRules.get(key) ?? []);
    return [rule, ...enclosingRules].every(
      ({ isExplicit, credentialOrigins }) =>
        !isExplicit && (credentialOrigins.length === 0 || !this.isPublic(collection)),
    );
  }

  /** Stores `change` of a site's rule, and moves its pending pages. Returns how many indexed pages moved. */
  #updateRule(site: SiteId, change: (rule: CollectionRule) => CollectionRule): Promise<number> {
    return this.#domainLocks.run(site.domain, async () => {
      if (!this.#store.domains.has(site.domain)) return 0;
      const rule = await this.#saveRule(site, change);
      if (!rule.pendingPages) return 0;
      const movedCount = await this.#movePendingPages(rule);
      if (!this.#store.domains.has(site.domain)) return movedCount;
      await reconcileCanonicalLinks(this.#store, site.domain);
      // The pages must be durable before JetStream records the move as complete.
      await this.#store.sync();
      await this.#saveRule(site, (current) => ({ ...current, pendingPages: undefined }));
      return movedCount;
    });
  }

  async #saveRule(site: SiteId, change: (rule: CollectionRule) => CollectionRule): Promise<CollectionRule> {
    const { collectionRules } = this.#store;
    const rule = await openRuleTable(this.#runtime).update(`${site.domain} ${site.key}`, (replicated) => {
      const local = collectionRules.get(site.key) ?? createRule(site);
      const current = replicated && replicated.version > local.version ? replicated : local;
      return { ...change(current), version: current.version + 1 };
    });
    await this.#store.transact((transaction) => {
      transaction.putOnCommit(createKeyPrefix(COLLECTION_RULES, site.domain) + site.key, rule);
      collectionRules.set(rule);
    });
    return rule;
  }

  async #movePendingPages({ site, domain, collection = PRIVATE_COLLECTION, pendingPages }: CollectionRule) {
    const store = this.#store;
    const isPending = (url: string, record: UrlRecord | undefined): boolean =>
      record !== undefined &&
      (record.collection ?? DEFAULT_COLLECTION) !== collection &&
      (record.pass > 0 || pendingPages === 'all') &&
      ((!record.isPinned && pendingPages !== 'public') || this.isPublic(record.collection)) &&
      store.collectionRules.findRule(url)?.site === site;
    const movePages = async (transaction: Transaction, urls: string[]): Promise<number> => {
      if (!store.domains.has(domain)) return 0;
      await transaction.loadRecords(urls);
      const moved = urls.filter((url) => isPending(url, transaction.getRecord(url)));
      for (const url of moved) transaction.setCollection(url, collection);
      return moved.filter((url) => transaction.updateRecord(url, { isPinned: undefined }).digest !== undefined).length;
    };
    let movedCount = 0;
    for await (const records of scanUrlRecords(store, domain, MOVE_BATCH_PAGES)) {
      const urls = records.flatMap(([url, record]) => (isPending(url, record) ? url : []));
      if (urls.length > 0) movedCount += await store.transact((transaction) => movePages(transaction, urls));
    }
    return movedCount;
  }
}

export function createRule({ key, domain }: SiteId): CollectionRule {
  return { site: key, domain, version: 0, namedAt: 0, credentialOrigins: [] };
}
