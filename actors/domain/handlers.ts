// The handler table: every message that a domain process serves, with its mailbox options and its handler.
// `runtime.serve` takes a request in any domain process, `serveAtStore` in the store that it is addressed to, and
// `serveAtOwner` only in the store that owns its domains. actor.ts calls these functions in the order of this file.
import { randomUUID } from 'node:crypto';
import { drain } from '../../protocol/messages/cluster.ts';
import {
  crawlProgress,
  explain,
  listSites,
  pauseSite,
  recrawlSite,
  resumeSite,
  startCrawl,
} from '../../protocol/messages/crawl.ts';
import {
  type MergedPage,
  mergePages,
  openSnapshot,
  readStore,
  releaseDomains,
  startMigration,
  storeHead,
} from '../../protocol/messages/internal/migration.ts';
import {
  auditClaims,
  claimDomains,
  dropPages,
  movePages,
  putPages,
  readChanges,
  resolveFences,
} from '../../protocol/messages/internal/store.ts';
import {
  deliverLinks,
  type FoundLink,
  storeCrawls,
  storeExplain,
  storePause,
  storeProgress,
  storeRecrawl,
  storeSites,
} from '../../protocol/messages/internal/store-crawl.ts';
import {
  storeBacklinks,
  storeCheckUrl,
  storeImportResponses,
  storeLastCrawl,
  storeStats,
  storeStoredPages,
  storeWhatsNew,
} from '../../protocol/messages/internal/store-reports.ts';
import { checkLinks, deadLinks, storeCheckLinks, storeDeadLinks } from '../../protocol/messages/link-checks.ts';
import { importPages, moveToCollection, removePages, searchable } from '../../protocol/messages/pages.ts';
import {
  type ArchivedResponse,
  backlinks,
  importResponses,
  lastCrawl,
  stats,
  storedPages,
  whatsNew,
} from '../../protocol/messages/reports.ts';
import { checkUrl } from '../../protocol/messages/url-check.ts';
import { getUrlDomain } from '../common/url/domains.ts';
import { SiteScope } from '../common/url/site-scope.ts';
import type { DomainContext } from './context.ts';
import type { CrawlService } from './crawl-service.ts';
import { routeImport, routeMove, routeRemoval } from './ingest/page-requests.ts';
import type { PageWriter } from './ingest/page-writer.ts';
import { checkSearchable } from './ingest/searchable.ts';
import { listCrawlsInUse } from './jobs/crawl-expiry.ts';
import { explainAddress, explainUrl } from './jobs/explain.ts';
import { readStoreProgress } from './jobs/progress.ts';
import { parseHostPattern, throwNotCrawled } from './jobs/site-controls.ts';
import { listClusterSites, summarizeSites } from './jobs/site-list.ts';
import { type MigrationService, markDrained } from './migration/service.ts';
import { routeArchiveImport, storeResponses } from './reports/archive-import.ts';
import { findBacklinks } from './reports/backlinks.ts';
import { getLastCrawl } from './reports/last-crawl.ts';
import type { ReportService } from './reports/service.ts';
import { listStoredPages } from './reports/stored-pages.ts';
import { checkUrlLocally, routeUrlCheck } from './reports/url-checks.ts';
import { auditHeldDomains, resolveFencedDomains } from './routing/claim-audit.ts';
import { serveAtOwner, serveAtStore } from './serve.ts';
import { readChangeLog } from './store/change-log.ts';

/** Crawl jobs, links from other stores, and the operator's requests about sites. */
export function serveCrawlMessages(context: DomainContext, crawlService: CrawlService): void {
  const { runtime } = context;
  const { jobs, controls } = crawlService;

  runtime.serve(startCrawl, { concurrency: 4, capacity: 64 }, (request) => jobs.startCrawl(request));
  runtime.serve(crawlProgress, {}, ({ id }) => jobs.getProgress(id));
  // Links are never rejected as overload, or two stores could deadlock. Each sender bounds what it has in flight.
  serveAtOwner(context, deliverLinks, { capacity: Number.POSITIVE_INFINITY }, listLinkDomains, (request) =>
    crawlService.receiveLinks(request),
  );
  serveAtOwner(context, storeProgress, {}, listSiteDomains, (request) => readStoreProgress(context, request));
  serveAtStore(context, storeCrawls, {}, () => listCrawlsInUse(context));

  serveAtOwner(context, storePause, {}, listRequestDomain, (request) => controls.setPaused(request))
    .forwardRequests(pauseSite, ({ site }) => ({ ...parseHostPattern(site), isPaused: true }), throwNotCrawled)
    .forwardRequests(resumeSite, ({ site }) => ({ ...parseHostPattern(site), isPaused: false }), throwNotCrawled);
  serveAtOwner(context, storeRecrawl, {}, listRequestDomain, ({ domain, host, id }) =>
    jobs.repeatCrawl(id, controls.requireSites(domain, host)),
  ).forwardRequests(recrawlSite, ({ site, id = randomUUID() }) => ({ ...parseHostPattern(site), id }), throwNotCrawled);

  serveAtOwner(
    context,
    storeExplain,
    {},
    ({ url }) => [getUrlDomain(url)],
    ({ url }) => explainUrl(context, url),
  );
  runtime.serve(explain, {}, ({ url }) => explainAddress(context, url));
  serveAtStore(context, storeSites, {}, (request) => summarizeSites(context, request));
  runtime.serve(listSites, {}, (request) => listClusterSites(context, request));
}

/** Reports on stored pages, URL checks and WARC imports. */
export function serveReportMessages(context: DomainContext, crawlService: CrawlService, reports: ReportService): void {
  const { runtime, store } = context;
  // URL checks mostly wait for their host's rate limit, and one slow host must not block the others.
  const urlCheckMailbox = { concurrency: 16_384, capacity: 16_384, isLongPoll: true };
  const scanMailbox = { concurrency: 4, capacity: 256 };

  runtime.serve(checkUrl, urlCheckMailbox, (request) => routeUrlCheck(context, request));
  serveAtStore(context, storeCheckUrl, urlCheckMailbox, (request) => checkUrlLocally(crawlService, request));
  runtime.serve(backlinks, {}, (request, { collections }) => findBacklinks(context, request, collections));
  serveAtStore(context, storeBacklinks, scanMailbox, (request) => reports.findLocalBacklinks(request));
  runtime.serve(stats, {}, (request) => reports.collectStats(request));
  serveAtStore(context, storeStats, scanMailbox, (request) => reports.computeLocalStats(request));
  runtime.serve(importResponses, { concurrency: 4, capacity: 64 }, (request) => routeArchiveImport(context, request));
  serveAtOwner(context, storeImportResponses, { concurrency: 2, capacity: 64 }, listResponseDomains, (request) =>
    storeResponses(context, request),
  );

  serveAtOwner(context, storeWhatsNew, scanMailbox, listScopeDomain, (request) =>
    reports.listNews(request),
  ).forwardRequests(
    whatsNew,
    (request, { collections }) => ({ ...request, collections }),
    ({ site }) => ({ site: new SiteScope(site).name, pages: [] }),
  );
  serveAtOwner(context, storeCheckLinks, scanMailbox, listScopeDomain, (request) =>
    reports.linkChecks.pollCheck(new SiteScope(request.site), request),
  ).forwardRequests(checkLinks, keepRequest, (request) => reports.checkUnownedSite(request));
  serveAtOwner(context, storeDeadLinks, scanMailbox, listScopeDomain, ({ site }) =>
    reports.linkChecks.getLastResult(new SiteScope(site)),
  ).forwardRequests(deadLinks, keepRequest, ({ site }) => ({
    site: new SiteScope(site).name,
    report: null,
    isChecking: false,
  }));
  serveAtOwner(context, storeStoredPages, scanMailbox, listScopeDomain, ({ site, after, bodies }) =>
    listStoredPages(store, new SiteScope(site), after, bodies),
  ).forwardRequests(storedPages, keepRequest, () => ({ pages: [] }));
  serveAtOwner(context, storeLastCrawl, scanMailbox, listScopeDomain, ({ site }) =>
    getLastCrawl(crawlService, store, new SiteScope(site)),
  ).forwardRequests(lastCrawl, keepRequest, () => ({ sites: [] }));
}

/** Moving a store's data: to another store, or into a backup. */
export function serveMigrationMessages(context: DomainContext, migrations: MigrationService): void {
  const { runtime, store } = context;

  serveAtStore(context, storeHead, {}, () => ({ head: store.head }));
  serveAtStore(context, startMigration, {}, ({ from }) => migrations.startMigration(from));
  serveAtStore(context, releaseDomains, {}, () => migrations.releaseDomains());
  runtime.serve(drain, {}, ({ target }) => markDrained(runtime, target));
  serveAtOwner(context, mergePages, { concurrency: 1, capacity: 64 }, listPageDomains, (request) =>
    migrations.mergePages(request),
  );
  serveAtStore(context, openSnapshot, {}, () => migrations.openSnapshot());
  serveAtStore(context, readStore, { concurrency: 2 }, (request) => migrations.readStore(request));
}

/** Claims to domains, and their audit. */
export function serveOwnershipMessages(context: DomainContext, publishStatus: () => void): void {
  serveAtStore(context, auditClaims, {}, ({ domains }) => auditHeldDomains(context, domains));
  serveAtStore(context, resolveFences, { concurrency: 1 }, (request) => resolveFencedDomains(context, request));
  serveAtStore(context, claimDomains, {}, async ({ domains, as }) => {
    const claimed = await context.owners.claim(domains, as);
    publishStatus();
    return { claimed };
  });
}

/** Imports, removals and moves of pages, and the change log that the shards read. */
export function servePageMessages(context: DomainContext, writer: PageWriter): void {
  const { runtime, store } = context;

  // With `concurrency: 1`, a retried write finds the idempotency record of its first copy.
  serveAtStore(context, putPages, { concurrency: 1, capacity: 64 }, (request) => writer.putPages(request));
  serveAtOwner(context, dropPages, { concurrency: 1 }, listRequestDomain, (request) => writer.dropPages(request));
  serveAtOwner(context, movePages, { concurrency: 1 }, listRequestDomain, (request) => writer.movePages(request));
  serveAtStore(context, readChanges, { concurrency: 1024, isLongPoll: true }, (request) =>
    readChangeLog(store, request),
  );

  runtime.serve(importPages, { concurrency: 16, capacity: 64 }, (request) => routeImport(context, request));
  runtime.serve(searchable, {}, async ({ heads }) => ({ searchable: await checkSearchable(runtime, heads) }));
  runtime.serve(removePages, { concurrency: 4, capacity: 64 }, (request) => routeRemoval(context, request));
  runtime.serve(moveToCollection, { concurrency: 4, capacity: 64 }, (request) => routeMove(context, request));
}

function listRequestDomain({ domain }: { domain: string }): string[] {
  return [domain];
}

function listLinkDomains({ links }: { links: FoundLink[] }): string[] {
  return links.map(({ url }) => getUrlDomain(url));
}

function listSiteDomains({ sites }: { sites: string[] }): string[] {
  return sites.map((key) => getUrlDomain(`http://${key}/`));
}

function listPageDomains({ pages }: { pages: MergedPage[] }): string[] {
  return pages.map(([url]) => getUrlDomain(url));
}

function listResponseDomains({ responses }: { responses: ArchivedResponse[] }): string[] {
  return responses.map(({ url }) => getUrlDomain(url));
}

function listScopeDomain({ site }: { site: string }): string[] {
  return [new SiteScope(site).domain];
}

/** The `createRequest` of a request that is forwarded unchanged. */
function keepRequest<Request>(request: Request): Request {
  return request;
}
