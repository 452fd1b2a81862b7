import { Fetcher } from '../common/http/fetcher.ts';
import { ConfiguredSites } from '../common/http/site-settings.ts';
import type { Runtime } from '../runtime/runtime.ts';
import type { Table } from '../runtime/state/table.ts';
import { TABLES } from '../runtime/state/tables.ts';
import { SiteCollections } from './commit/site-collections.ts';
import { CpuThrottle } from './fetch/cpu-throttle.ts';
import { HostRateLimiter } from './fetch/host-rate-limiter.ts';
import { PoliteHttpClient } from './fetch/http-client.ts';
import { CrawlBudgets } from './frontier/budget.ts';
import { Outbox } from './frontier/outbox.ts';
import { SiteRegistry } from './frontier/sites.ts';
import { CrawlRegistry } from './jobs/crawl-registry.ts';
import type { DomainOwnership } from './routing/ownership.ts';
import type { Router } from './routing/router.ts';
import type { SiteControlRecord } from './store/schema.ts';
import type { DomainStore } from './store/store.ts';

/** The state that the parts of one domain process share. */
export interface DomainContext {
  runtime: Runtime;
  store: DomainStore;
  owners: DomainOwnership;
  router: Router;
  sites: SiteRegistry;
  crawls: CrawlRegistry;
  outbox: Outbox;
  budgets: CrawlBudgets;
  collections: SiteCollections;
  /** JetStream's record of the paused and removed sites, by domain. */
  siteOverrides: Table<SiteControlRecord>;
  httpClient: PoliteHttpClient;
  cpuThrottle: CpuThrottle;
  /** Domains that were recovered without their `Site` records. No fetch may start until `siteOverrides` is applied to them. */
  domainsAwaitingRestart: Set<string>;
  /** Sites whose last crawl started before this time are suspended. It is 0 in a daemon, which also runs the schedules. */
  crawlsSince: number;
  /** Resolves while this process may send HTTP requests for its domains. Await it just before each one. */
  waitUntilPermitted(): Promise<void>;
  /** Publishes the status if its state has changed. */
  onActivity(): void;
}

/** Loads the store's sites and outbox, and completes the context. */
export async function createContext(
  base: Pick<
    DomainContext,
    'runtime' | 'store' | 'owners' | 'router' | 'crawlsSince' | 'waitUntilPermitted' | 'onActivity'
  >,
): Promise<DomainContext> {
  const { runtime, store } = base;
  const [sites, outbox] = await Promise.all([SiteRegistry.load(store), Outbox.load(store)]);
  const configured = new ConfiguredSites(runtime.settings);
  return {
    ...base,
    sites,
    crawls: new CrawlRegistry(runtime.state, configured),
    outbox,
    budgets: new CrawlBudgets(runtime.state.table(TABLES.budgets)),
    collections: new SiteCollections(runtime, store, configured),
    siteOverrides: runtime.state.table(TABLES.siteOverrides),
    httpClient: new PoliteHttpClient(
      new Fetcher({}, () => runtime.lease.isHeld),
      new HostRateLimiter(runtime.signal, () => getAddressConcurrency(runtime)),
    ),
    cpuThrottle: new CpuThrottle(runtime),
    domainsAwaitingRestart: new Set(),
  };
}

/** This process's part of `crawl.perAddress`, which is divided among the domain processes. */
function getAddressConcurrency({ settings, membership }: Runtime): number {
  return Math.max(1, Math.floor(settings.crawl.perAddress / Math.max(1, membership.listKnown('domain').length)));
}
