// The stored format of a domain process: the keys and records of its RocksDB store, and its rows in JetStream.
//
// MessagePack stores property names, so renaming a property here compiles but loses data. It needs a new
// `STORE_FORMAT` and a step in migration/upgrade.ts. Where a stored name is not the technical term, its comment starts
// with that term. `FoundLink` (protocol/) and `SiteSettings` are stored too, inside these records.
//
// A key is a table's prefix and then its fields, separated by `\0`. Each table's comment is "fields → value".

import type { CrawlCounters, CrawlProblem } from '../../../protocol/messages/crawl.ts';
import type { FoundLink } from '../../../protocol/messages/internal/store-crawl.ts';
import type { NewsItem } from '../../../protocol/messages/reports.ts';
import type { SiteSettings } from '../../../protocol/settings/crawl.ts';
import type { WebResponse } from '../../common/http/fetcher.ts';
import { encodeSortable } from '../../common/storage/database.ts';
import { getUrlDomain } from '../../common/url/domains.ts';

/** → `StoreMeta` */
export const META = 'meta';
/** → `StoreRun[]`, oldest first */
export const RUNS = 'runs';
/** domain → `DomainRecord` */
export const DOMAINS = 'd\0';
/** domain, site → `Site` */
export const SITES = 's\0';
/** domain, site → `CollectionRule` */
export const COLLECTION_RULES = 'c\0';
/** domain, origin, collection → the number of indexed pages. Each store derives it from its own records. */
export const PAGE_COUNTS = 'p\0';
/** sequence number → `LogEntry` */
export const LOG = 'l\0';
/** domain, URL → `UrlRecord`. This is the seen set. */
export const URLS = 'u\0';
/** domain, URL → the packed `Document` */
export const DOCUMENTS = 't\0';
/** domain, URL → `StoredResponse` */
export const RESPONSES = 'r\0';
/** domain, site, origin, sort key → `FrontierEntry` */
export const FRONTIER = 'f\0';
/** domain, site, URL → `true`, for a page to reconcile when its site's frontier is empty */
export const RECONCILIATIONS = 'v\0';
/** target domain, serial → `LinkBatch` */
export const OUTBOX = 'o\0';
/** host name → the time at which its Retry-After expires */
export const RETRY_AFTER_TIMES = 'h\0';
/** request id, domain → the number of pages that the request changed in that domain */
export const IDEMPOTENCY_RECORDS = 'q\0';

/** The tables that are keyed by domain first, and that a migration copies with the domain. */
export const DOMAIN_TABLES = [URLS, DOCUMENTS, RESPONSES, FRONTIER, SITES, RECONCILIATIONS, COLLECTION_RULES];

/** The prefix of the keys of `table` whose first fields are `fields`. */
export function createKeyPrefix(table: string, ...fields: string[]): string {
  return `${table}${fields.join('\0')}\0`;
}

export function createPageKey(table: string, url: string, domain = getUrlDomain(url)): string {
  return `${table}${domain}\0${url}`;
}

export function createLogKey(sequence: number): string {
  return LOG + encodeSortable(sequence);
}

/** The sequence number in a key of `LOG`. */
export function parseLogKey(key: string): number {
  return Number.parseInt(key.slice(LOG.length), 36);
}

// The store and its domains.

export interface StoreMeta {
  /** Permanent. Domains are assigned to this id, so a restart moves none. */
  id: string;
  /** The store is reserved for a single domain. */
  dedicated: boolean;
  /** The sequence number of the last change log entry. */
  head: number;
  /** The last value of the counter that orders passes, frontier entries and the outbox. */
  serial: number;
  /** Migration target: a migration into this store has not finished. */
  isInheriting?: boolean;
  /** The store is being drained and accepts no more writes, even after a restart. */
  isReleased?: boolean;
}

/** One opening of the store. A shard's cursor names its run, which reveals a store that has lost log entries. */
export interface StoreRun {
  id: number;
  /** `StoreMeta.head` when the store was opened. */
  start: number;
}

export interface DomainRecord {
  /** The fencing token of this store's claim to the domain. */
  epoch: number;
  /** The number of indexed pages. */
  pages: number;
  /** The collections, other than `default`, that any of its URLs has been in. */
  collections?: string[];
  /** Incoming: its data is still being migrated to this store. */
  isArriving?: boolean;
  /** The source stores of that migration, as in `Ownership.from`. */
  from?: string[];
  /** The drained store from which all the domain's keys were copied. */
  copiedFrom?: string;
  /** Another store has a claim with a higher epoch, and the pages are being merged into it. */
  isSuperseded?: boolean;
}

/** `key` is the URL's hash, which selects the shard. */
export type LogEntry = [
  url: string,
  domain: string,
  key: number,
  epoch: number,
  isTombstone: boolean,
  isImported: boolean,
];

// URLs and pages.

/** The `pass` of a page that was crawled by another store, which was lost or merged. Every real pass is higher. */
export const LOST_PASS = 1;

/** The state of one URL. A URL is "seen" if its `pass` is its site's current pass. */
export interface UrlRecord {
  /** The last pass that reached it, or 0 if it was only imported. */
  pass: number;
  /** The number of links on the shortest known path from a seed. */
  depth: number;
  state: 'queued' | 'fetched' | 'redirected' | 'skipped' | 'failed' | 'imported';
  /** Unset: `default`. Only `Transaction.setCollection` changes it. */
  collection?: string;
  /** The operator moved this single page, so a fetch does not change its collection. */
  isPinned?: boolean;
  /** Its text was truncated at `MAX_TEXT_LENGTH`. */
  isTruncated?: boolean;
  /** Why it is not indexed, or why its last fetch failed. */
  reason?: string;
  /** The target of its redirect. */
  location?: string;
  validators?: Validators;
  /** The status, media type and body size of its last response other than a 304. */
  status?: number;
  mediaType?: string;
  bytes?: number;
  /** Why its origin's robots.txt was ignored, unless it was simply absent. */
  robots?: string;
  /** Fetch time: when its last fetch was committed. */
  visitedAt?: number;
  /** When it last entered the index. */
  addedAt?: number;
  /** When its title or text last changed. */
  changedAt?: number;
  /** When it left the index. Set while it is not indexed and is still in the collection in which it was. */
  withdrawnAt?: number;
  /** The time of its next scheduled fetch. */
  dueAt?: number;
  /** Its adaptive recrawl interval. */
  intervalMs?: number;
  /** Failure count: the number of consecutive transient failures. */
  troubles?: number;
  /** Its canonical URL, if that is in the same domain. */
  canonical?: string;
  /** Pattern-only: in this pass it was linked from a page with the same URL pattern, and no sitemap listed it. */
  isKinOnly?: boolean;
  /** Sitemap: it is a sitemap or a feed. */
  isMap?: boolean;
  /** Noindex: it is stored but must not be indexed, whatever the state of other pages. */
  isBarred?: boolean;
  inbound?: InboundRecord;
  /** Stored digest: the digest of the fetched document in `DOCUMENTS`, whether or not that is indexed. */
  stored?: string;
  /** Indexed digest: the digest of its document. Set if and only if the page is indexed. */
  digest?: string;
  /** The sequence number of its change log entry. */
  sequence?: number;
  /** When that entry was written, or 0 if the page was recovered from the shards. In a merge the later write wins. */
  writtenAt?: number;
}

/** The `addedAt` of a page that is stored at `now`. It is reset if the record `before` was not indexed. */
export function getAddedTime(before: Partial<UrlRecord> | undefined, now: number): number {
  return before?.digest === undefined ? now : (before.addedAt ?? now);
}

/** The HTTP cache validators for a conditional request. */
export interface Validators {
  etag?: string;
  lastModified?: string;
  /** The directives of the X-Robots-Tag header, which can change while the other two do not. */
  restrictions?: string;
}

/** A page's inlinks. */
export interface InboundRecord {
  /** The number of linking pages. */
  pages: number;
  /** The linking domains, other than the page's own. */
  domains: string[];
  anchors: string[];
  /** The two counts as they were last sent to the shards. */
  sentPages?: number;
  sentDomains?: number;
}

/** A page's HTTP response. */
export interface StoredResponse extends Pick<WebResponse, 'status' | 'headers'> {
  /** Compressed. */
  body: Uint8Array;
}

// Sites and their frontiers.

export interface CrawlSite {
  /** The site's host without `www.`, with its port if it has one. */
  key: string;
  domain: string;
  /** Without `headers` and `auth`, which belong to an origin. */
  settings: SiteSettings;
}

/** The crawl state of one site. A pass fetches each of its URLs once; a refresh then refetches those that are due. */
export interface Site extends CrawlSite {
  /** The serial number of its current pass. */
  pass: number;
  /** Entry URL: the URL by which it was first reached. */
  entrance: string;
  /** The ids of the latest crawls that reached it, oldest first. */
  crawls: string[];
  /** How many of the last `crawls` share the current pass. */
  crawlsInPass: number;
  /** When its newest crawl started. */
  startedAt: number;
  /** The latest `restartedAt` of its crawls. */
  restartedAt: number;
  /** When its pass or its latest refresh started. An older robots.txt is fetched again. */
  checkedAt: number;
  counters: CrawlCounters;
  /** The latest `MAX_PROBLEMS` failures. */
  problems: CrawlProblem[];
  /** Unlinked pages enqueued: the pages of earlier passes that no link led to in this one have been queued. */
  isSwept: boolean;
  /** Its domain had indexed pages when the pass started. Those are rechecked even after `maxPages` is reached. */
  hasEarlierPages?: boolean;
  /** Pending reconciliations: it has keys in `RECONCILIATIONS`. */
  hasReviews?: boolean;
  /** Its pass has ended, and its queued URLs are a scheduled refresh. No crawl waits for those. */
  isRefreshing?: boolean;
  /** The earliest `dueAt` of its pages. */
  dueAt?: number;
  pausedAt?: number;
  /** The cause of an outage that this pass detected. */
  outage?: string;
  /** A removed site keeps its record as a tombstone, so that links from an earlier crawl do not restore it. */
  removedAt?: number;
  /** The subdomains that were removed since its newest crawl started. */
  removedHosts?: string[];
}

/**
 * A queued URL. In `FoundLink`, `isMap` marks a sitemap, `isDetour` a temporary redirect from an indexed page, `chain`
 * counts consecutive links within one URL pattern, and `votes` holds inlink counts.
 */
export interface FrontierEntry extends FoundLink {
  validators?: Validators;
  /** The page was indexed when it was queued. */
  isIndexed?: boolean;
  /** Failure count: the number of failed attempts. */
  tries?: number;
  /** The earliest time of the next attempt. */
  notBefore?: number;
  /** The page was fetched in this pass, and then found at a lower depth. Its stored links are followed without a request. */
  isReplay?: boolean;
  /** It is a scheduled recrawl, which counts against no limit. */
  isDue?: boolean;
}

/** An outbox entry: links of one crawl to one domain of another store. */
export interface LinkBatch {
  domain: string;
  /** The crawl's id. */
  crawl: string;
  restartedAt: number;
  links: FoundLink[];
}

/** Determines the collection of a site's pages. It is kept after the site's removal, and is replicated to JetStream. */
export interface CollectionRule {
  site: string;
  domain: string;
  /** Incremented by each change. Of the store's copy and JetStream's, the higher version applies. */
  version: number;
  collection?: string;
  /** `collection` was set for this site, and is not just the default `crawl.collection`. */
  isExplicit?: boolean;
  /** When a crawl or a move last set `collection`. A crawl that started earlier cannot change it. */
  namedAt: number;
  /** The last value from cluster.yaml, which applies again only when it changes. */
  configured?: string;
  /** The origins that were crawled with credentials. Any makes the whole site private, unless it has a `collection`. */
  credentialOrigins: string[];
  /** The stored pages that are still to be moved to its collection. `public` means the crawled ones that are public. */
  pendingPages?: 'public' | 'crawled' | 'all';
}

// Rows in JetStream, which survive the loss of a store.

/** A seed URL, and the index of its overrides in `CrawlRecord.profiles`. */
export type Seed = [url: string, profile: number];

/** The settings that were given for a seed. The others follow cluster.yaml, also when that changes. */
export interface SeedOverrides extends Partial<SiteSettings> {
  /** The seed's site was in `domains` when the crawl started. */
  isConfigured?: boolean;
  /** The crawl has sent credentials that its record no longer holds. */
  hadCredentials?: boolean;
}

/** A row of `TABLES.crawls`. */
export interface CrawlRecord {
  startedAt: number;
  /** When it was last restarted after the loss of a store, or 0. */
  restartedAt: number;
  isDone: boolean;
  /** The distinct sets of overrides of its seeds. */
  profiles: SeedOverrides[];
  /** Chunk count: the number of its rows in `TABLES.seeds`. */
  parts: number;
  /** Derived seeds: those that the operator did not give, such as the target of a seed's redirect. */
  unnamed: Seed[];
}

/** A row of `TABLES.siteOverrides`: the operator's pauses and removals in one domain, each with its time. */
export interface SiteControlRecord {
  paused: [key: string, at: number][];
  /** `host` is a pattern for `matchesHostPattern`. */
  removed: [host: string, at: number][];
}

// Reports. Every table except `LINK_REPORTS` is derived from the change log, so none is copied in a migration.

/** → `LinkIndexState` */
export const LINK_INDEX_STATE = 'x\0';
/** + domain, URL → `LinkSource` */
export const LINK_SOURCES = 'xs\0';
/** + domain, URL → the compressed `Outlinks` that are currently indexed for the URL */
export const OUTLINKS = 'xo\0';
/** + target domain, target URL, bucket → `Inlinks` from the target's own site */
export const INTERNAL_INLINKS = 'xi\0';
/** + target domain, target URL, bucket → `Inlinks` from other sites */
export const EXTERNAL_INLINKS = 'xc\0';
/** + domain, inverted timestamp, URL → `StoredNewsItem` */
export const NEWS = 'xn\0';
/** + site → `LinkReport`. `createLinkCheckErrorKey` also uses this prefix. */
export const LINK_REPORTS = 'xr\0';

/** → the `ErrorBody` of the last link check of `site`, or null if that check succeeded */
export function createLinkCheckErrorKey(site: string): string {
  return `${LINK_REPORTS}${site}\0error`;
}

export interface LinkIndexState {
  /** The sequence number of the last change log entry that has been indexed. */
  sequence: number;
  /** The bucket that new pages are assigned to. */
  bucket: number;
  /** The page count of `bucket`. */
  filled: number;
}

/** A link's anchor text, or null if the source is a redirect. */
export type AnchorText = string | null;
/** `collection` is that of the source page, and is omitted for `default`. */
export type Inlinks = [from: string, anchor: AnchorText, collection?: string][];
export type Outlinks = [target: string, anchor: AnchorText][];

export type StoredNewsItem = NewsItem & { collection?: string };

/** The link index's record of a page or a redirect. */
export interface LinkSource {
  /** Pages that were indexed together share a bucket, so their links to one target take a single write. */
  bucket: number;
  /** The number of links to the page's own site. */
  internal: number;
  /** The number of links to other sites. */
  external: number;
  /** The key of the page's entry in `NEWS`. */
  newsKey?: string;
  collection?: string;
}
