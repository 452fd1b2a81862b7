import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { formatMessage } from '../../../protocol/catalog/index.ts';
import { KachiError } from '../../../protocol/errors.ts';
import type { CrawlProgress, startCrawl } from '../../../protocol/messages/crawl.ts';
import { deliverLinks, type StoreProgress, storeProgress } from '../../../protocol/messages/internal/store-crawl.ts';
import { requireCollection } from '../../../protocol/settings/collections.ts';
import type { ParsedRequestOf } from '../../../protocol/transport/endpoint.ts';
import { Semaphore, sleep } from '../../common/async/concurrency.ts';
import { isAllowedAddress } from '../../common/http/address-guard.ts';
import { selectAnonymousHeaders } from '../../common/http/credentials.ts';
import { resolveHost } from '../../common/http/dns.ts';
import { validateSeedSettings } from '../../common/http/site-settings.ts';
import { getSite } from '../../common/url/domains.ts';
import { resolveLink } from '../../common/url/links.ts';
import { getHostname, getOrigin } from '../../common/url/urls.ts';
import { TABLES } from '../../runtime/state/tables.ts';
import type { DomainContext } from '../context.ts';
import type { Crawler } from '../frontier/crawler.ts';
import { type Crawl, listSeedLinks, type ScopedLink } from '../frontier/scope.ts';
import { loadSiteCrawls } from '../frontier/site-state.ts';
import { hasWork } from '../frontier/sites.ts';
import { isSearchable } from '../ingest/searchable.ts';
import type { Seed, SeedOverrides, Site } from '../store/schema.ts';
import type { CrawlRegistry, NewCrawl } from './crawl-registry.ts';
import { mergeProgress } from './progress.ts';

/** A crawl with more sites distributes its seeds through the outbox, and polls every store for progress. */
const MAX_SMALL_CRAWL_SITES = 256;
const SEED_BATCH_SIZE = 2048;
/** Each poll of a large crawl scans every site of every store, so polls are delayed. */
const LARGE_CRAWL_POLL_DELAY_MS = 400;

/** Starts crawls and reports their progress. Any process can do so, whichever stores own the domains. */
export class CrawlJobs {
  readonly #context: DomainContext;
  readonly #crawls: CrawlRegistry;
  readonly #crawler: Crawler;
  readonly #originLookups = new Semaphore();

  constructor(context: DomainContext, crawler: Crawler) {
    this.#context = context;
    this.#crawls = context.crawls;
    this.#crawler = crawler;
  }

  startCrawl({ id = randomUUID(), sites }: ParsedRequestOf<typeof startCrawl>): Promise<{ id: string }> {
    const { settings } = this.#context.runtime;
    const { configured } = this.#crawls;
    const plan = new CrawlPlan();
    for (const { seed, ...seedOverrides } of sites) {
      requireCollection(settings, seedOverrides.collection);
      const url = normaliseSeed(seed);
      const entry = configured.findBySite(getSite(url));
      // These three are not stored: the owner reads them from cluster.yaml, so that a change there applies to a running
      // crawl.
      const { headers: _headers, auth: _auth, collection: _collection, ...inherited } = entry ?? {};
      const headers = configured.findCredentials(getOrigin(url)) ? undefined : selectAnonymousHeaders(settings.crawl);
      plan.add('seeds', url, { ...inherited, headers, ...seedOverrides, isConfigured: entry && true });
    }
    if (plan.profiles.length > 1) {
      const effectiveSettings = plan.profiles.map((overrides) => ({ ...configured.general, ...overrides }));
      validateSeedSettings(
        plan.seeds.map(([url, profile]) => [url, effectiveSettings[profile]]),
        'bad_request',
      );
    }
    return this.#createCrawl(id, plan);
  }

  /** Starts a crawl of `sites`, which this store owns, with the seeds and settings of their last crawls. */
  async repeatCrawl(id: string, sites: Site[]): Promise<{ id: string }> {
    const plan = new CrawlPlan();
    for (const site of sites) {
      if (!site.crawls.includes(id)) requireIdle(site);
      const [crawl] = await loadSiteCrawls(this.#context, site);
      const seeds = crawl?.findSeededSite(site.key)?.seeds;
      const getOverrides = (url: string): SeedOverrides => {
        const overrides = crawl?.findOverrides(url) ?? site.settings;
        // The site's collection may have changed since that crawl set it.
        const collection = overrides.collection && this.#context.store.collectionRules.get(site.key)?.collection;
        return { ...overrides, collection, isConfigured: this.#crawls.configured.findBySite(site.key) && true };
      };
      if (!seeds) plan.add('unnamed', site.entrance, { ...getOverrides(site.entrance), scope: 'site' });
      for (const url of seeds ?? [])
        plan.add(crawl.findSeedSettings(getOrigin(url)) ? 'seeds' : 'unnamed', url, getOverrides(url));
    }
    return this.#createCrawl(id, plan);
  }

  /**
   * Termination detection: a crawl has ended when two consecutive polls find no work and equal counters. One poll is
   * not enough, since a link may move from a store that has not replied yet to one that has.
   */
  async getProgress(id: string): Promise<CrawlProgress> {
    if ((await this.#crawls.get(id)).siteCount > MAX_SMALL_CRAWL_SITES) await sleep(LARGE_CRAWL_POLL_DELAY_MS);
    const first = await this.#pollStores(id);
    const summary = mergeProgress([...first.values()]);
    const isQuiescent = (poll: StoreProgress[]): boolean =>
      poll.every(({ isBusy }) => !isBusy) && isDeepStrictEqual(mergeProgress(poll), summary);
    if (!isQuiescent([...first.values()]) || !isQuiescent([...(await this.#pollStores(id)).values()]))
      return { state: 'crawling', ...summary };
    const heads = Object.fromEntries([...first].map(([store, { head }]) => [store, head]));
    if (!(await isSearchable(this.#context.runtime, heads))) return { state: 'indexing', ...summary };
    await this.#crawls.markDone(id);
    return { state: 'done', ...summary };
  }

  async #createCrawl(id: string, plan: NewCrawl): Promise<{ id: string }> {
    const crawl = await this.#crawls.create(id, { profiles: plan.profiles, seeds: plan.seeds, unnamed: plan.unnamed });
    let seeds: ScopedLink[] = [];
    for (const seed of listSeedLinks(crawl)) {
      if (seeds.push(seed) < SEED_BATCH_SIZE) continue;
      await this.#distributeSeeds(crawl, seeds);
      seeds = [];
    }
    await this.#distributeSeeds(crawl, seeds);
    // The crawl does not depend on this, so it neither waits for the DNS lookups nor fails with them.
    this.#originLookups
      .run(() => this.#recordPrivateOrigins(crawl))
      .catch((error: unknown) => {
        this.#context.runtime.log.warn({ err: error }, 'cannot record the private origins of the seeds');
      });
    return { id };
  }

  async #distributeSeeds(crawl: Crawl, seeds: ScopedLink[]): Promise<void> {
    const { router, store } = this.#context;
    await router.assignStores(
      seeds.filter(({ site }) => site.settings.dedicated).map(({ site }) => site.domain),
      true,
    );
    if (crawl.siteCount > MAX_SMALL_CRAWL_SITES) {
      await this.#crawler.enqueueLinks(seeds);
      await store.sync();
      return;
    }
    await router.sendToOwners(
      deliverLinks,
      seeds,
      ({ site }) => site.domain,
      (partition) => ({ crawl: crawl.id, links: partition.map(({ link }) => link) }),
    );
  }

  /** Records the seeds' private origins in JetStream. The verifier may fetch from no other private origin. */
  async #recordPrivateOrigins(crawl: Crawl): Promise<void> {
    const { state, signal } = this.#context.runtime;
    const table = state.table<true>(TABLES.privateOrigins);
    for (const { seedOrigins } of crawl.listSites()) {
      for (const [origin] of seedOrigins) {
        const found = await resolveHost(getHostname(`${origin}/`)).catch(() => []);
        if (signal.aborted) return;
        if (found.some(({ address }) => !isAllowedAddress(address, []))) await table.put(origin, true);
      }
    }
  }

  async #pollStores(id: string): Promise<Map<string, StoreProgress>> {
    const { runtime, router } = this.#context;
    const crawl = await this.#crawls.reload(id);
    if (crawl.isWide || crawl.siteCount > MAX_SMALL_CRAWL_SITES) {
      const requestProgress = async (to: string) =>
        [to, await runtime.bus.request(storeProgress, { crawl: id, sites: [] }, { to })] as const;
      return new Map(await Promise.all((await runtime.state.stores.keys()).sort().map(requestProgress)));
    }
    return router.sendToOwners(
      storeProgress,
      [...crawl.listSites()],
      ({ domain }) => domain,
      (partition) => ({
        crawl: id,
        sites: partition.filter(({ seedOrigins }) => seedOrigins.length > 0).map(({ key }) => key),
      }),
    );
  }
}

function requireIdle(site: Site): void {
  if (site.pausedAt !== undefined)
    throw new KachiError('bad_request', formatMessage('crawl.recrawlPaused', { site: site.key }));
  if (hasWork(site) && !site.isRefreshing)
    throw new KachiError('bad_request', formatMessage('crawl.recrawlRunning', { site: site.key }));
}

function normaliseSeed(seed: string): string {
  return resolveLink(seed, seed) as string;
}

/** A new crawl's seeds, with each distinct set of overrides stored once. */
class CrawlPlan implements NewCrawl {
  readonly profiles: SeedOverrides[] = [];
  readonly seeds: Seed[] = [];
  readonly unnamed: Seed[] = [];
  readonly #indexes = new Map<string, number>();

  add(list: 'seeds' | 'unnamed', url: string, overrides: SeedOverrides): void {
    const serialised = JSON.stringify(overrides);
    const index = this.#indexes.get(serialised) ?? this.profiles.push(overrides) - 1;
    this.#indexes.set(serialised, index);
    this[list].push([url, index]);
  }
}
