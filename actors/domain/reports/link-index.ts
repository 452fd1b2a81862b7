import { LRUCache } from 'lru-cache';
import { pack, unpack } from '../../../protocol/transport/codec.ts';
import { runPeriodically, Semaphore } from '../../common/async/concurrency.ts';
import { type Document, isPageLink, unpackDocument } from '../../common/document/document.ts';
import { toSingleLine } from '../../common/matching/snippet.ts';
import { compress, decompress } from '../../common/storage/compression.ts';
import { encodeSortable, WriteBatch } from '../../common/storage/database.ts';
import { getSite, getUrlDomain } from '../../common/url/domains.ts';
import { getOrigin, stripTrackingParameters } from '../../common/url/urls.ts';
import type { LogEntry, UrlRecord } from '../store/schema.ts';
import {
  type AnchorText,
  createKeyPrefix,
  createLogKey,
  createPageKey,
  DOCUMENTS,
  EXTERNAL_INLINKS,
  INTERNAL_INLINKS,
  type Inlinks,
  LINK_INDEX_STATE,
  LINK_SOURCES,
  type LinkIndexState,
  type LinkSource,
  LOG,
  NEWS,
  OUTLINKS,
  type Outlinks,
  parseLogKey,
  type StoredNewsItem,
  URLS,
} from '../store/schema.ts';
import type { DomainStore } from '../store/store.ts';

/** Changes to one inlink list, by source URL. An undefined `anchor` deletes the link. */
type Edits = [from: string, anchor: AnchorText | undefined, collection?: string][];

/** Log entries per batch. A bucket (see `LinkSource.bucket`) is full at half this many new pages. */
const BUCKET_PAGES = 512;
const PAGES_PER_READ = 64;
const SUMMARY_LENGTH = 200;
const IDLE_DELAY_MS = 30_000;

/**
 * One store's inlinks by target URL, and its page changes by time. The index is derived from the change log in batches,
 * outside the crawl's write path: on demand, or after the log has been idle for `IDLE_DELAY_MS`.
 */
export class LinkIndex {
  readonly #store: DomainStore;
  readonly #semaphore = new Semaphore();
  #state: LinkIndexState;

  static async open(store: DomainStore): Promise<LinkIndex> {
    const state = await store.database.get<LinkIndexState>(LINK_INDEX_STATE);
    return new LinkIndex(store, state ?? { sequence: 0, bucket: 0, filled: 0 });
  }

  private constructor(store: DomainStore, state: LinkIndexState) {
    this.#store = store;
    this.#state = state;
  }

  /** Resolves when the index includes every change that was stored before the call. */
  async catchUp(): Promise<void> {
    const { head } = this.#store;
    while (this.#state.sequence < head) await this.#semaphore.run(() => this.#indexNextBatch());
  }

  /** Until `signal` aborts, indexes the change log whenever its head has not moved for `IDLE_DELAY_MS`. */
  catchUpWhenIdle(signal: AbortSignal): Promise<void> {
    let previousHead = this.#store.head;
    return runPeriodically(IDLE_DELAY_MS, signal, async () => {
      while (this.#store.head === previousHead && this.#state.sequence < previousHead && !signal.aborted) {
        await this.#semaphore.run(() => this.#indexNextBatch());
      }
      previousHead = this.#store.head;
    });
  }

  async #indexNextBatch(): Promise<void> {
    const { database, head } = this.#store;
    const { sequence, bucket, filled } = this.#state;
    if (sequence >= head) return;
    const entries = await database.scanPrefix(LOG, BUCKET_PAGES, createLogKey(sequence));
    const update = new IndexUpdate(this.#store, bucket);
    const urls = entries.map(({ value }) => unpack<LogEntry>(value)[0]);
    for (let offset = 0; offset < urls.length; offset += PAGES_PER_READ)
      await update.addPages(urls.slice(offset, offset + PAGES_PER_READ));
    const batch = await update.finish(filled === 0);

    const scanned = parseLogKey(entries.at(-1)?.key ?? createLogKey(0));
    const isFull = filled + update.newPageCount >= BUCKET_PAGES / 2;
    const state = {
      sequence: entries.length < BUCKET_PAGES ? Math.max(head, scanned) : scanned,
      bucket: isFull ? bucket + 1 : bucket,
      filled: isFull ? 0 : filled + update.newPageCount,
    };
    batch.put(LINK_INDEX_STATE, state);
    await database.write(batch);
    this.#state = state;
  }
}

/**
 * The writes for one batch of log entries. It reads each page's current version, which may be newer than its entry; the
 * newer entry is then processed again in a later batch.
 */
class IndexUpdate {
  newPageCount = 0;
  readonly #store: DomainStore;
  readonly #bucket: number;
  readonly #batch = new WriteBatch();
  /** Grouped by bucket and source site, then by target URL. */
  readonly #edits = new Map<string, { bucket: number; site: string; byTarget: Map<string, Edits> }>();

  constructor(store: DomainStore, bucket: number) {
    this.#store = store;
    this.#bucket = bucket;
  }

  async addPages(urls: string[]): Promise<void> {
    const { database } = this.#store;
    const createKeys = (table: string): string[] => urls.map((url) => createPageKey(table, url));
    const [records, documents, sources, outlinks] = await Promise.all([
      database.getMany<UrlRecord>(createKeys(URLS)),
      database.getBytes(createKeys(DOCUMENTS)),
      database.getMany<LinkSource>(createKeys(LINK_SOURCES)),
      database.getBytes(createKeys(OUTLINKS)),
    ]);
    for (const [index, url] of urls.entries()) {
      const [record, packed, previousSource, packedOutlinks] = [
        records[index],
        documents[index],
        sources[index],
        outlinks[index],
      ];
      const document = packed && !record?.isMap ? unpackDocument(packed) : undefined;
      const links: Outlinks = document?.links.filter(isPageLink).map(([target, anchor]) => [target, anchor]) ?? [];
      const site = getCachedSite(url);
      const internal = links.filter(([target]) => getCachedSite(target) === site).length;
      const collection = record?.collection;
      const source: LinkSource = {
        bucket: previousSource?.bucket ?? this.#bucket,
        internal,
        external: links.length - internal,
        collection,
      };
      if (!previousSource) this.newPageCount++;
      // A redirect is stored as a link with a null anchor.
      if (record?.location && !document) links.push([stripTrackingParameters(record.location), null]);
      const oldLinks = packedOutlinks ? unpack<Outlinks>(decompress(packedOutlinks)) : [];
      this.#replaceLinks(url, source, oldLinks, links, previousSource?.collection !== collection);

      if (previousSource?.newsKey) this.#batch.delete(previousSource.newsKey);
      const news = record && createNewsItem(url, record, document);
      if (news) {
        // The timestamp is inverted, so that a forward scan returns the newest item first.
        source.newsKey =
          createKeyPrefix(NEWS, getUrlDomain(url), encodeSortable(Number.MAX_SAFE_INTEGER - news.at)) + url;
        this.#batch.put(source.newsKey, news);
      }
      this.#batch.put(createPageKey(LINK_SOURCES, url), source);
    }
  }

  /** Returns the write batch. If `isBucketNew`, the current bucket's inlink lists cannot exist yet and are not read. */
  async finish(isBucketNew: boolean): Promise<WriteBatch> {
    const newLists = new Map<string, Edits>();
    const existingLists = new Map<string, Edits>();
    for (const { bucket, site, byTarget } of this.#edits.values()) {
      const lists = isBucketNew && bucket === this.#bucket ? newLists : existingLists;
      for (const [target, edits] of byTarget) {
        const table = getCachedSite(target) === site ? INTERNAL_INLINKS : EXTERNAL_INLINKS;
        const key = createKeyPrefix(table, getUrlDomain(target), target) + encodeSortable(bucket);
        lists.set(key, lists.get(key)?.concat(edits) ?? edits);
      }
    }
    for (const [key, inlinks] of newLists) this.#batch.put(key, inlinks);
    const stored = await this.#store.database.getMany<Inlinks>([...existingLists.keys()]);
    for (const [index, [key, edits]] of [...existingLists].entries()) {
      const latest = new Map([...(stored[index] ?? []), ...edits].map((inlink) => [inlink[0], inlink]));
      const inlinks = [...latest.values()].filter(([, anchor]) => anchor !== undefined);
      if (inlinks.length > 0) this.#batch.put(key, inlinks);
      else this.#batch.delete(key);
    }
    return this.#batch;
  }

  #replaceLinks(
    url: string,
    { bucket, collection }: LinkSource,
    before: Outlinks,
    after: Outlinks,
    hasChangedCollection: boolean,
  ): void {
    const site = getCachedSite(url);
    const group = this.#edits.get(`${bucket} ${site}`) ?? { bucket, site, byTarget: new Map<string, Edits>() };
    this.#edits.set(`${bucket} ${site}`, group);
    let hasChanged = false;
    const addEdit = (target: string, anchor: AnchorText | undefined): void => {
      hasChanged = true;
      group.byTarget.getOrInsertComputed(target, () => []).push(collection ? [url, anchor, collection] : [url, anchor]);
    };
    const unmatched = new Map(before);
    for (const [target, anchor] of after) {
      if (hasChangedCollection || unmatched.get(target) !== anchor) addEdit(target, anchor);
      unmatched.delete(target);
    }
    for (const target of unmatched.keys()) addEdit(target, undefined);
    if (hasChanged) this.#batch.putBytes(createPageKey(OUTLINKS, url), compress(pack(after)));
  }
}

/** A removal's item has no title or summary, since the operator may have removed the page because of its content. */
function createNewsItem(url: string, record: UrlRecord, document: Document | undefined): StoredNewsItem | undefined {
  const { digest, addedAt, changedAt = 0, withdrawnAt, collection } = record;
  if (!digest)
    return withdrawnAt ? { url, title: '', change: 'removed', at: withdrawnAt, summary: '', collection } : undefined;
  if (!document || addedAt === undefined) return undefined;
  const { title, description, text } = document;
  const summary = toSingleLine((description || text).slice(0, 4 * SUMMARY_LENGTH), SUMMARY_LENGTH);
  const change = changedAt > addedAt ? 'changed' : 'new';
  return { url, title, change, at: Math.max(addedAt, changedAt), summary, collection };
}

const siteCache = new LRUCache<string, string>({ max: 10_000, memoMethod: (origin) => getSite(`${origin}/`) });

function getCachedSite(url: string): string {
  return siteCache.memo(getOrigin(url));
}
