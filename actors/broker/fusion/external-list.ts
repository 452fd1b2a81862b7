import { getErrorMessage } from '../../../protocol/errors.ts';
import type { QueryReply } from '../../../protocol/messages/query.ts';
import { MAX_DEPTH } from '../../../protocol/settings/engines.ts';
import { sumBy } from '../../common/arrays.ts';
import type { Deadline } from '../../common/async/concurrency.ts';
import type { QueryMatcher } from '../../common/matching/query-matcher.ts';
import type { EnginePage, ExternalEngine, KeyedResult } from '../engines/external-engine.ts';
import type { Branch, Translation } from '../engines/query-translation.ts';
import type { RankedHit, RankedList } from './ranked-list.ts';

/** If the engine's page size is unknown, a first page shorter than this is assumed to be the last. */
const MIN_FULL_PAGE_LENGTH = 5;
/** Pages are fetched in parallel batches that grow by this factor, so few requests go past the end of a short list. */
const PREFETCH_GROWTH_FACTOR = 3;
const MAX_PREFETCH_REQUESTS = 10;

export interface ExternalListOptions {
  matcher: QueryMatcher;
  /** Whether to bypass the engine's response cache. */
  isFresh: boolean;
  /**
   * Whether a date filter rejects a hit without a date. False if verification will read the date from the live page.
   */
  requiresDate: boolean;
}

interface BranchCursor {
  branch: Branch;
  isOpen: boolean;
  /** The length of the branch's first page, which may be less than the requested page size. */
  pageSize: number;
  total: number | undefined;
  seenKeys: Set<string>;
}

/** An external engine's hits for one query: the union of the query's branches, fetched page by page. */
export class ExternalList implements RankedList {
  readonly name: string;
  readonly weight: number;
  readonly hits: RankedHit[] = [];
  readonly missing: QueryReply['missing'] = [];
  firstPageLength = 0;
  readonly #engine: ExternalEngine;
  readonly #options: ExternalListOptions;
  readonly #cursors: BranchCursor[];
  readonly #hitsByKey = new Map<string, RankedHit>();
  #pageCount = 0;
  #isTruncated = false;

  constructor(engine: ExternalEngine, { branches, warning }: Translation, options: ExternalListOptions) {
    this.name = engine.settings.name;
    this.weight = engine.settings.weight;
    this.#engine = engine;
    this.#options = options;
    this.#cursors = branches.map((branch) => ({
      branch,
      isOpen: true,
      pageSize: 0,
      total: undefined,
      seenKeys: new Set(),
    }));
    if (warning) this.#recordFailure(warning);
  }

  get state(): RankedList['state'] {
    if (this.#cursors.some(({ isOpen }) => isOpen)) return 'open';
    return this.#isTruncated ? 'truncated' : 'exhausted';
  }

  async extend(length: number, deadline: Deadline): Promise<void> {
    while (this.state === 'open' && this.hits.length < length) {
      const openCursors = this.#cursors.filter(({ isOpen }) => isOpen);
      const batch = Array.from({ length: this.#getPrefetchPageCount(openCursors, length) }, (_, index) =>
        Promise.all(openCursors.map((cursor) => this.#fetchPage(cursor, this.#pageCount + index, deadline))),
      );
      for (const pages of batch) {
        if (this.state === 'open') this.#interleavePages(openCursors, await pages);
      }
    }
  }

  #getPrefetchPageCount(openCursors: BranchCursor[], length: number): number {
    if (this.#pageCount === 0) return 1;
    const neededPages = Math.ceil((length - this.hits.length) / sumBy(openCursors, ({ pageSize }) => pageSize));
    const estimatedPages = openCursors.map(({ total, pageSize }) =>
      total ? Math.ceil(total / pageSize) - this.#pageCount : PREFETCH_GROWTH_FACTOR * this.#pageCount,
    );
    const maxPages = Math.min(
      MAX_PREFETCH_REQUESTS / openCursors.length,
      this.#engine.adapter.maxPages - this.#pageCount,
    );
    return Math.max(1, Math.floor(Math.min(neededPages, Math.max(...estimatedPages), maxPages)));
  }

  /** Returns the page, or the error message. */
  async #fetchPage({ branch, pageSize }: BranchCursor, page: number, deadline: Deadline): Promise<EnginePage | string> {
    const fetching = this.#engine
      .getPage({ branch, page, offset: page * pageSize }, this.#options.isFresh)
      .catch(getErrorMessage);
    return (await deadline.race(fetching)) ?? deadline.timeoutMessage;
  }

  /** Appends the hits of one page per branch, round-robin. */
  #interleavePages(cursors: BranchCursor[], pages: (EnginePage | string)[]): void {
    const columns = cursors.map((cursor, index) => (cursor.isOpen ? this.#advanceCursor(cursor, pages[index]) : []));
    for (let row = 0; columns.some((column) => row < column.length); row++) {
      for (const [index, column] of columns.entries()) {
        if (row < column.length) this.#addHit(column[row], cursors[index].branch);
      }
    }
    if (this.#pageCount++ === 0) this.firstPageLength = this.hits.length;
    if (this.state !== 'open' || (this.#pageCount < this.#engine.adapter.maxPages && this.hits.length < MAX_DEPTH))
      return;
    this.#isTruncated = true;
    for (const cursor of this.#cursors) cursor.isOpen = false;
  }

  #advanceCursor(cursor: BranchCursor, page: EnginePage | string): KeyedResult[] {
    if (typeof page === 'string') {
      this.#recordFailure(page);
      cursor.isOpen = false;
      return [];
    }
    if (page.warning) this.#recordFailure(page.warning);
    cursor.pageSize ||= page.length;
    cursor.total = page.total;
    const results = page.results.filter(({ key }) => !cursor.seenKeys.has(key) && cursor.seenKeys.add(key));
    // An engine that ignores the page number repeats its first page, so a page without new hits ends the branch.
    cursor.isOpen = results.length > 0 && this.#hasNextPage(page, cursor.pageSize);
    return results;
  }

  #hasNextPage({ hasMore, total, length }: EnginePage, pageSize: number): boolean {
    if (hasMore !== undefined) return hasMore;
    if (total !== undefined) return this.#pageCount * pageSize + length < total;
    return (
      length >=
      (this.#engine.adapter.pageSize ?? Math.min(MIN_FULL_PAGE_LENGTH, this.#pageCount > 0 ? pageSize : Infinity))
    );
  }

  #addHit(result: KeyedResult, { tree }: Branch): void {
    const { matcher, requiresDate } = this.#options;
    const mismatch = matcher.findPreviewMismatch(result, tree, requiresDate);
    const violatesQuery = mismatch !== undefined && matcher.findPreviewMismatch(result) !== undefined;
    const isUndated = mismatch !== undefined && result.date === undefined && !matcher.findPreviewMismatch(result, tree);
    const existing = this.#hitsByKey.get(result.key);
    if (existing) {
      if (violatesQuery || (!mismatch && !existing.violatesQuery))
        Object.assign(existing, { mismatch, violatesQuery, isUndated });
      return;
    }
    // Scores of different queries cannot be compared.
    const hit = {
      ...result,
      score: this.#cursors.length > 1 ? undefined : result.score,
      mismatch,
      violatesQuery,
      isUndated,
    };
    this.#hitsByKey.set(result.key, hit);
    this.hits.push(hit);
  }

  #recordFailure(reason: string): void {
    this.#isTruncated = true;
    if (this.missing.length === 0) this.missing.push({ name: this.name, reason });
  }
}
