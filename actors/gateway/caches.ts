import { LRUCache } from 'lru-cache';
import type { KachiClient } from '../../protocol/client.ts';
import { LOCAL_ENGINE } from '../../protocol/messages/query.ts';
import type { Identity } from './http/authenticator.ts';

const ENGINE_NAMES_TTL_MS = 10_000;

/** Caches the broker's engine names, which saves each search a round trip. */
export class EngineNameCache {
  readonly #client: KachiClient;
  #names: Promise<string[]> | undefined;
  #fetchedAt = 0;

  constructor(client: KachiClient) {
    this.#client = client;
  }

  listNames(): Promise<string[]> {
    if (this.#names && performance.now() - this.#fetchedAt < ENGINE_NAMES_TTL_MS) return this.#names;
    this.#fetchedAt = performance.now();
    this.#names = this.#client.listEngines({}).then(({ engines }) => engines.map(({ name }) => name));
    this.#names.catch(() => {
      this.#names = undefined;
    });
    return this.#names;
  }

  async hasExternalEngines(): Promise<boolean> {
    return (await this.listNames()).some((name) => name !== LOCAL_ENGINE);
  }
}

/** Matches every page, since a query cannot be empty. */
export const MATCH_ALL_QUERY = 'type:html | -type:html';
const COUNT_TTL_MS = 2000;
const MAX_CACHED_COUNTS = 1000;

/** Caches the number of pages that a caller may read, keyed by the caller's collections. */
export class PageCountCache {
  readonly #counts = new LRUCache<string, Promise<number | undefined>>({ max: MAX_CACHED_COUNTS, ttl: COUNT_TTL_MS });

  /** Resolves to undefined if the query fails or its reply is partial. */
  getCount({ caller, client }: Identity): Promise<number | undefined> {
    const cacheKey = JSON.stringify(caller.collections ?? null);
    let count = this.#counts.get(cacheKey);
    if (!count) {
      count = client
        .query({ query: MATCH_ALL_QUERY, engines: [LOCAL_ENGINE], limit: 0, count: true, duplicates: true })
        .then(
          ({ total, partial }) => (partial ? undefined : total),
          () => undefined,
        );
      this.#counts.set(cacheKey, count);
    }
    return count;
  }
}
