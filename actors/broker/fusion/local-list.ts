import { LOCAL_ENGINE, MAX_LIMIT, type ParsedQueryRequest, type QueryReply } from '../../../protocol/messages/query.ts';
import type { ParsedQuery } from '../../../protocol/query/tree.ts';
import { getMergeKey } from '../../common/url/urls.ts';
import type { IndexResults } from '../index/index-searcher.ts';
import { createQueryContext } from '../index/replica-set.ts';
import type { SearcherManager } from '../index/searcher-manager.ts';
import type { RankedHit, RankedList } from './ranked-list.ts';

/** The maximum fusion depth, unless `fusion.depth` is set. */
export const MAX_DEFAULT_DEPTH = 100;
const MAX_LOCAL_DEPTH = 10_000;

/** The local index's hits for one query, as a `RankedList`. */
export class LocalList implements RankedList {
  readonly name = LOCAL_ENGINE;
  readonly weight: number;
  readonly hits: RankedHit[] = [];
  readonly missing: QueryReply['missing'] = [];
  state: RankedList['state'] = 'open';
  /** The index's first reply, which provides the total, the site counts and the spelling suggestion. */
  firstResults: IndexResults | undefined;
  /** Whether the request for the current page was cancelled. */
  isCancelled: (() => boolean) | undefined;
  readonly #search: (offset: number, limit: number) => Promise<IndexResults>;
  readonly #seenKeys = new Set<string>();
  #offset = 0;

  constructor(searchers: SearcherManager, query: ParsedQuery, request: ParsedQueryRequest, weight: number) {
    this.weight = weight;
    this.#search = async (offset, limit) => {
      const searcher = await searchers.openSearcher(request.collections, createQueryContext(this.isCancelled));
      return searcher.search(query, { ...request, offset, limit });
    };
  }

  get firstPageLength(): number {
    return Math.min(this.hits.length, MAX_DEFAULT_DEPTH);
  }

  async extend(length: number): Promise<void> {
    while (this.state === 'open' && this.hits.length < length) {
      const limit = Math.min(Math.max(length - this.hits.length, MAX_DEFAULT_DEPTH), MAX_LIMIT);
      const results = await this.#search(this.#offset, limit);
      this.firstResults ??= results;
      this.#offset += limit;
      for (const localHit of results.hits) {
        const { url, title, snippet, score } = localHit;
        const key = getMergeKey(url) ?? url;
        if (!this.#seenKeys.has(key)) this.hits.push({ key, url, title, snippet, score, localHit });
        this.#seenKeys.add(key);
      }
      if (this.missing.length === 0) this.missing.push(...results.missing);
      if (results.hits.length < limit) this.state = this.missing.length > 0 ? 'truncated' : 'exhausted';
      else if (this.#offset >= MAX_LOCAL_DEPTH) this.state = 'truncated';
    }
  }
}
