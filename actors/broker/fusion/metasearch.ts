import { hash, randomUUID } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { ParsedQueryRequest } from '../../../protocol/messages/query.ts';
import { parseFilter } from '../../../protocol/query/parser.ts';
import type { ParsedQuery } from '../../../protocol/query/tree.ts';
import type { EngineSettings } from '../../../protocol/settings/engines.ts';
import { Analyser } from '../../common/analysis/analyser.ts';
import { createAnalysisConfig } from '../../common/analysis/config.ts';
import { Fetcher } from '../../common/http/fetcher.ts';
import { QueryMatcher } from '../../common/matching/query-matcher.ts';
import { createSnippet } from '../../common/matching/snippet.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { ExternalEngine } from '../engines/external-engine.ts';
import { translateQuery } from '../engines/query-translation.ts';
import type { EngineSelection } from '../engines/selection.ts';
import type { SearcherManager } from '../index/searcher-manager.ts';
import { scheduler } from '../index/shard-set.ts';
import { createDispatcher } from '../verification/dispatcher.ts';
import { VerifiedHits } from '../verification/verified-hits.ts';
import type { DomainRules } from './domain-rules.ts';
import { ExternalList } from './external-list.ts';
import { FusedRanking } from './fused-ranking.ts';
import { FusedSearch, type SearchResults } from './fused-search.ts';
import { LocalList } from './local-list.ts';

/** A user may read one page of hits for some minutes before requesting the next. */
const SEARCH_TTL_MS = 15 * 60_000;
const MAX_CACHED_HITS = 30_000;
const MAX_CACHED_SEARCHES = 500;
const URLS_PER_CHECK = 1000;
const MAX_SEARCH_ID_KEYS = 10_000;

/** Answers the queries that need external engines or verification. */
export class Metasearch {
  readonly #runtime: Runtime;
  readonly #searchers: SearcherManager;
  readonly #rules: DomainRules;
  readonly #analyser: Analyser;
  readonly #fetcher = new Fetcher();
  readonly #engines = new Map<string, ExternalEngine>();
  readonly #searches = new LRUCache<string, FusedSearch>({
    max: MAX_CACHED_SEARCHES,
    maxSize: MAX_CACHED_HITS,
    ttl: SEARCH_TTL_MS,
  });
  /** For callers that send no `searchId`: the latest search id by request key, and by request key and next offset. */
  readonly #searchIds = new LRUCache<string, string>({ max: MAX_SEARCH_ID_KEYS, ttl: SEARCH_TTL_MS });

  constructor(runtime: Runtime, searchers: SearcherManager, rules: DomainRules) {
    this.#runtime = runtime;
    this.#searchers = searchers;
    this.#rules = rules;
    this.#analyser = new Analyser(createAnalysisConfig(runtime.settings));
    runtime.onStop(() => this.#fetcher.close());
  }

  /** Why requests to the engine `name` are suspended, if its circuit is open. */
  getBackoffReason(name: string): string | undefined {
    return this.#engines.get(name)?.circuitBreaker.openReason;
  }

  async getEngine(settings: EngineSettings): Promise<ExternalEngine> {
    if (!this.#engines.has(settings.name)) {
      const { crawl, fusion } = this.#runtime.settings;
      const engine = await ExternalEngine.create(settings, {
        fetcher: this.#fetcher,
        route: crawl,
        ranges: crawl.allowAddresses,
        timeoutMs: fusion.deadline,
        cacheMs: fusion.cache,
        log: this.#runtime.log,
      });
      if (!this.#engines.has(settings.name)) this.#engines.set(settings.name, engine);
    }
    return this.#engines.get(settings.name) as ExternalEngine;
  }

  /**
   * Returns a function that finds the request's page for one interpretation of its query. A first page without a
   * `searchId` starts a new search, so that it shows the index and the live pages as they are now.
   */
  openSearch(
    request: ParsedQueryRequest,
    selection: EngineSelection,
    isCancelled?: () => boolean,
  ): (query: ParsedQuery) => Promise<SearchResults> {
    const { offset, limit, count, fresh, searchId: requestedId, ...identity } = request;
    // The key includes the caller's collections, so no `searchId` exposes pages that the caller may not read.
    const requestKey = hash('sha256', JSON.stringify(identity));
    const latestId =
      offset > 0 ? (this.#searchIds.get(`${requestKey} ${offset}`) ?? this.#searchIds.get(requestKey)) : undefined;
    const searchId = requestedId ?? latestId ?? randomUUID();
    return async (query) => {
      const key = `${requestKey} ${hash('sha256', JSON.stringify(query))} ${searchId}`;
      const cached = this.#searches.get(key);
      const search = cached ?? (await this.#createSearch(query, request, selection));
      const results = await search.getPage(offset, limit, isCancelled);
      // LRUCache updates an entry's size only if its value is new.
      this.#searches.delete(key);
      this.#searches.set(key, search, { size: search.size });
      if (requestedId === undefined)
        this.#searchIds.set(requestKey, searchId).set(`${requestKey} ${offset + limit}`, searchId);
      return { ...(cached ? await this.#omitUnreadable(results, cached, request.collections) : results), searchId };
    };
  }

  /** Omits local pages that were removed, or moved out of `collections`, since `search` ranked them. */
  async #omitUnreadable(
    results: SearchResults,
    search: FusedSearch,
    collections: string[] | undefined,
  ): Promise<SearchResults> {
    const localUrls = search.getLocalUrls();
    const urls = [...results.hits, ...results.dropped].flatMap(({ url }) => (localUrls.has(url) ? url : []));
    const unreadable = new Set<string>();
    for (let start = 0; start < urls.length; start += URLS_PER_CHECK) {
      const batch = urls.slice(start, start + URLS_PER_CHECK);
      const exists = await (await this.#searchers.openSearcher(collections)).hasPages(batch);
      for (const [index, url] of batch.entries()) if (!exists[index]) unreadable.add(url);
    }
    const hits = results.hits.filter(({ url }) => !unreadable.has(url));
    const dropped = results.dropped.filter(({ url }) => !unreadable.has(url));
    return { ...results, hits, dropped, total: results.total - (results.hits.length - hits.length) };
  }

  async #createSearch(
    query: ParsedQuery,
    request: ParsedQueryRequest,
    selection: EngineSelection,
  ): Promise<FusedSearch> {
    const { bus, membership, settings } = this.#runtime;
    const [analyser, rules] = [this.#analyser, this.#rules];
    const engines = await Promise.all(selection.external.map((engine) => this.getEngine(engine)));
    analyser.trimCache();
    await scheduler.run(analyser.cacheWords(`${request.query} ${request.filter ?? ''}`));
    const filter = parseFilter(request.filter ?? '');
    const matcher = new QueryMatcher(query, analyser, filter);
    const options = { matcher, isFresh: request.fresh === true, requiresDate: !request.verify };
    const externalLists = engines.map(
      (engine) => new ExternalList(engine, translateQuery(query, engine.adapter.syntax, filter), options),
    );
    const { method: defaultMethod, depth, localWeight, deadline } = settings.fusion;
    const localList = selection.hasLocal ? new LocalList(this.#searchers, query, request, localWeight) : undefined;
    const method = request.fusion ?? defaultMethod;
    const verificationQuery = { query, filter: request.filter, collections: request.collections };
    return new FusedSearch({
      ranking: new FusedRanking(localList ? [localList, ...externalLists] : externalLists, {
        method,
        depth,
        perSite: request.perSite,
        rules,
      }),
      method,
      localList,
      verifiedHits: request.verify
        ? new VerifiedHits(verificationQuery, createDispatcher(bus, membership), rules)
        : undefined,
      highlight: (text) => createSnippet(analyser, text, matcher.terms),
      engineDeadlineMs: deadline,
      verifyDeadlineMs: settings.verify.deadline,
    });
  }
}
