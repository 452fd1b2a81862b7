import { type Change, HANDED_OVER_EPOCH } from '../../../protocol/messages/internal/store.ts';
import { DEFAULT_COLLECTION } from '../../../protocol/settings/collections.ts';
import { hashUrl, type PackedDocument, readHeader, updateHeader } from '../../common/document/document.ts';
import { type Database, WriteBatch } from '../../common/storage/database.ts';
import { getUrlDomain } from '../../common/url/domains.ts';
import type { CollectionRules } from './collection-rules.ts';
import { PageCountChanges } from './page-counts.ts';
import {
  createLogKey,
  createPageKey,
  DOCUMENTS,
  DOMAINS,
  type DomainRecord,
  type LogEntry,
  META,
  RESPONSES,
  type StoreMeta,
  URLS,
  type UrlRecord,
} from './schema.ts';

/** Changes to a store that are committed together: a page, its frontier changes and its log entry. */
export class Transaction {
  readonly batch = new WriteBatch();
  /** Callbacks that run after the batch is committed. */
  readonly afterCommit: (() => void)[] = [];
  readonly loggedChanges: Change[] = [];
  /** The time that is recorded with each log entry. */
  writtenAt: number;
  /** If set, a new log entry keeps the page's `writtenAt`, as an upgrade requires. */
  keepsWriteTimes = false;
  readonly pageCounts = new PageCountChanges();
  readonly collectionRules: CollectionRules;
  readonly #database: Database;
  readonly #meta: StoreMeta;
  readonly #findDomain: (domain: string) => DomainRecord | undefined;
  readonly #records = new Map<string, UrlRecord | undefined>();
  readonly #updated = new Set<string>();
  /** URLs whose collection has changed since their last log entry. */
  readonly #moved = new Set<string>();
  readonly #clearedInbound = new Set<string>();
  readonly #deferredPuts = new Map<string, object>();

  constructor(
    { database, meta, collectionRules }: { database: Database; meta: StoreMeta; collectionRules: CollectionRules },
    findDomain: (domain: string) => DomainRecord | undefined,
    writtenAt: number,
  ) {
    this.#database = database;
    this.#meta = meta;
    this.collectionRules = collectionRules;
    this.#findDomain = findDomain;
    this.writtenAt = writtenAt;
  }

  /** Loads the records of `urls` in one multi-get. `getRecord` requires it. */
  async loadRecords(urls: Iterable<string>): Promise<void> {
    const unread = [...new Set(urls)].filter((url) => !this.#records.has(url));
    if (unread.length === 0) return;
    const records = await this.#database.getMany<UrlRecord>(unread.map((url) => createPageKey(URLS, url)));
    for (const [index, url] of unread.entries()) this.#records.set(url, records[index]);
  }

  getRecord(url: string): UrlRecord | undefined {
    if (!this.#records.has(url)) throw new Error(`The record of ${url} was not loaded.`);
    return this.#records.get(url);
  }

  /** The packed document of an indexed page, including one that this transaction has indexed. */
  async readDocument(url: string): Promise<Uint8Array | null> {
    const [, , , , , , bytes] = this.loggedChanges.findLast(([other]) => other === url) ?? [];
    return bytes ?? (await this.#database.getBytes([createPageKey(DOCUMENTS, url)]))[0];
  }

  /** Assigns `fields` to the record of `url`, which is created if it is absent. */
  updateRecord(url: string, fields: Partial<UrlRecord>): UrlRecord {
    this.#markUpdated(url);
    const record = Object.assign(this.getRecord(url) ?? { pass: 0, depth: 0, state: 'imported' as const }, fields);
    this.#records.set(url, record);
    return record;
  }

  replaceRecord(url: string, record: UrlRecord): void {
    this.#markUpdated(url);
    this.#records.set(url, record);
  }

  /** Serialises `value` once, at commit, so later mutations in this transaction are included. */
  putOnCommit(key: string, value: object): void {
    this.#deferredPuts.set(key, value);
  }

  allocateSerial(): number {
    return ++this.#meta.serial;
  }

  /** Sets the collection of `url`, and returns whether it changed. If so, the page is logged again at commit. */
  setCollection(url: string, name: string): boolean {
    const collection = name === DEFAULT_COLLECTION ? undefined : name;
    if (this.getRecord(url)?.collection === collection) return false;
    this.updateRecord(url, { collection, withdrawnAt: undefined });
    this.#moved.add(url);
    return true;
  }

  /** Deletes the inlink counts and anchors of a page whose collection this transaction has changed. */
  clearInbound(url: string): void {
    this.updateRecord(url, { inbound: undefined });
    this.#clearedInbound.add(url);
  }

  /** Indexes a page unless its digest is unchanged, in which case no log entry is written. */
  indexPageIfChanged(url: string, document: PackedDocument, isImported = false): void {
    if (this.getRecord(url)?.digest !== document.digest) this.indexPage(url, document, isImported);
  }

  indexPage(url: string, document: PackedDocument, isImported = false): void {
    const collection = this.getRecord(url)?.collection;
    const isCurrent = readHeader(document.bytes).collection === collection;
    const bytes = isCurrent ? document.bytes : updateHeader(document.bytes, { collection });
    this.batch.putBytes(createPageKey(DOCUMENTS, url), bytes);
    this.#appendLogEntry(url, { bytes, digest: document.digest }, isImported);
  }

  /**
   * Logs a tombstone for an indexed page, and returns whether it was indexed. With `mustLog`, it logs one in any case,
   * so that the link index sees the change to the URL's links or redirect.
   */
  removeFromIndex(url: string, mustLog = false): boolean {
    const wasIndexed = this.getRecord(url)?.digest !== undefined;
    if (wasIndexed || mustLog) this.#appendLogEntry(url, undefined, /* isImported */ false);
    return wasIndexed;
  }

  /** Like `removeFromIndex`, and also deletes the stored document and response. */
  deletePage(url: string, mustLog = false): boolean {
    const { stored, digest } = this.getRecord(url) ?? {};
    if (stored ?? digest) {
      this.batch.delete(createPageKey(DOCUMENTS, url));
      this.batch.delete(createPageKey(RESPONSES, url));
      this.updateRecord(url, { stored: undefined, validators: undefined, canonical: undefined });
    }
    return this.removeFromIndex(url, mustLog || stored !== undefined);
  }

  /** Appends a page's log entry again, with its domain's current epoch. Shards then read its document from disk. */
  repeatLogEntry(url: string): void {
    const { digest, pass } = this.getRecord(url) as UrlRecord;
    const sequence = this.#moveLogEntry(url, this.#getDomain(url).epoch, digest === undefined, pass === 0);
    this.updateRecord(url, { sequence });
  }

  /** Deletes a page whose merge the domain's new owner has confirmed, and logs that with a special epoch. */
  deleteMergedPage(url: string): void {
    this.pageCounts.add(url, this.getRecord(url), -1);
    this.#moveLogEntry(url, HANDED_OVER_EPOCH, /* isTombstone */ true, /* isImported */ false);
    for (const table of [URLS, DOCUMENTS, RESPONSES]) this.batch.delete(createPageKey(table, url));
  }

  async finish(): Promise<WriteBatch> {
    if (this.#moved.size > 0) await this.#logMovedPages();
    for (const url of this.#updated) {
      const record = this.#records.get(url);
      this.batch.put(createPageKey(URLS, url), record);
      this.pageCounts.add(url, record, 1);
      if (record?.collection && addCollection(this.#getDomain(url), record.collection))
        this.putOnCommit(DOMAINS + getUrlDomain(url), this.#getDomain(url));
    }
    await this.pageCounts.write(this.#database, this.batch);
    for (const [key, value] of this.#deferredPuts) this.batch.put(key, value);
    if (this.batch.operations.length > 0) this.batch.put(META, this.#meta);
    return this.batch;
  }

  /** Subtracts a record from the page counts before its first change. `finish` adds it again. */
  #markUpdated(url: string): void {
    if (!this.#updated.has(url)) this.pageCounts.add(url, this.getRecord(url), -1);
    this.#updated.add(url);
  }

  /** A URL that is not in the index gets a log entry too, since the link index may have its links or its redirect. */
  async #logMovedPages(): Promise<void> {
    const urls = [...this.#moved].filter((url) => this.getRecord(url)?.sequence !== undefined);
    const storedDocuments = await this.#database.getBytes(urls.map((url) => createPageKey(DOCUMENTS, url)));
    const loggedDocuments = new Map(this.loggedChanges.map(([url, , , , , , bytes]) => [url, bytes]));
    for (const [index, url] of urls.entries()) {
      const { digest, pass } = this.getRecord(url) as UrlRecord;
      const bytes = loggedDocuments.get(url) ?? storedDocuments[index];
      if (digest && bytes)
        this.indexPage(
          url,
          { bytes: this.#clearedInbound.has(url) ? updateHeader(bytes, { inbound: undefined }) : bytes, digest },
          /* isImported */ pass === 0,
        );
      else this.removeFromIndex(url, /* mustLog */ true);
    }
  }

  #appendLogEntry(url: string, document: PackedDocument | undefined, isImported: boolean): void {
    const hasMoved = this.#moved.delete(url);
    const digest = document?.digest;
    const wasIndexed = this.getRecord(url)?.digest !== undefined;
    const key = hashUrl(url);
    const domain = getUrlDomain(url);
    const domainRecord = this.#getDomain(url);
    const sequence = this.#moveLogEntry(url, domainRecord.epoch, digest === undefined, isImported, key);
    this.loggedChanges.push([url, key, domain, domainRecord.epoch, sequence, isImported, document?.bytes ?? null]);
    domainRecord.pages += Number(digest !== undefined) - Number(wasIndexed);
    this.putOnCommit(DOMAINS + domain, domainRecord);
    this.updateRecord(url, {
      digest,
      sequence,
      writtenAt: this.keepsWriteTimes ? this.getRecord(url)?.writtenAt : this.writtenAt,
    });
    if (wasIndexed !== (digest !== undefined))
      this.updateRecord(url, { withdrawnAt: wasIndexed && !hasMoved ? this.writtenAt : undefined });
  }

  /** Compacts the log: it keeps only the latest entry for each URL, so its size is bounded by the URL count. */
  #moveLogEntry(url: string, epoch: number, isTombstone: boolean, isImported: boolean, key = hashUrl(url)): number {
    const previous = this.getRecord(url)?.sequence;
    if (previous !== undefined) this.batch.delete(createLogKey(previous));
    const sequence = ++this.#meta.head;
    this.batch.put(createLogKey(sequence), [
      url,
      getUrlDomain(url),
      key,
      epoch,
      isTombstone,
      isImported,
    ] satisfies LogEntry);
    return sequence;
  }

  #getDomain(url: string): DomainRecord {
    const record = this.#findDomain(getUrlDomain(url));
    if (!record) throw new Error(`The store does not own the domain of ${url}.`);
    return record;
  }
}

/** Returns whether `collection` is new to the domain. */
export function addCollection(domain: DomainRecord, collection: string): boolean {
  if (domain.collections?.includes(collection)) return false;
  domain.collections = [...(domain.collections ?? []), collection];
  return true;
}
