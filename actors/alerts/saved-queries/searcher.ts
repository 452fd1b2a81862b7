import { formatMessage } from '../../../protocol/catalog/index.ts';
import { createClient, type KachiClient } from '../../../protocol/client.ts';
import { getErrorMessage, isTransient, KachiError } from '../../../protocol/errors.ts';
import type { StoredHit } from '../../../protocol/messages/alerts.ts';
import { LOCAL_ENGINE, MAX_LIMIT } from '../../../protocol/messages/query.ts';
import { Semaphore } from '../../common/async/concurrency.ts';
import type { Caller } from '../../runtime/access-control.ts';
import { type AlertsContext, RETRY_TIMEOUT_MS } from '../context.ts';
import type { QueryResults, QuerySpec } from '../schema.ts';

/** Low, since saved queries share the shards with interactive queries. */
const SEARCH_CONCURRENCY = 2;

/** Runs saved queries through the broker. */
export class QuerySearcher {
  readonly #client: KachiClient;
  readonly #operatorClient: KachiClient;
  readonly #semaphore = new Semaphore(SEARCH_CONCURRENCY);

  constructor({ runtime }: AlertsContext) {
    this.#client = createClient(runtime.bus, { retryTimeoutMs: RETRY_TIMEOUT_MS });
    this.#operatorClient = createClient(runtime.bus, { retryTimeoutMs: RETRY_TIMEOUT_MS, asOperator: true });
  }

  /** Throws if the query could never run, as when its syntax or an engine's name is wrong. */
  async validate({ query, engines = [] }: QuerySpec): Promise<void> {
    await this.#client.query({ query, match: 'all', limit: 0, engines: [LOCAL_ENGINE] });
    const known = engines.length > 0 ? (await this.#client.listEngines({})).engines.map(({ name }) => name) : [];
    const unknown = engines.find((name) => !known.includes(name));
    if (unknown)
      throw new KachiError(
        'bad_request',
        formatMessage('alerts.unknownEngine', { name: unknown, engines: known.join(', ') }),
      );
  }

  /** Returns the top `depth` hits that `caller` may read, or the message of a permanent error. */
  search(spec: QuerySpec, depth: number, caller: Caller): Promise<QueryResults | string> {
    return this.#semaphore
      .run(() => this.#fetchPages(spec, depth, caller))
      .catch((error: unknown) => {
        if (isTransient(error)) throw error;
        return getErrorMessage(error);
      });
  }

  async #fetchPages({ query, engines }: QuerySpec, depth: number, caller: Caller): Promise<QueryResults> {
    // Only a key's hash is stored, so its query is sent as the operator's, limited to the key's collections.
    const client = caller.isOperator || caller.key ? this.#operatorClient : this.#client;
    const collections = caller.key && caller.collections;
    const hits: StoredHit[] = [];
    const reasons = new Map<string, string>();
    const limit = Math.min(depth, MAX_LIMIT);
    for (let offset = 0; offset < depth && hits.length === offset; offset += limit) {
      // Duplicates are included. Otherwise a page would appear as new whenever another duplicate ranked first.
      const options = { match: 'all', engines, limit, offset, duplicates: true, fresh: offset === 0 } as const;
      const reply = await client.search(query, { ...options, collections });
      for (const { url, title, snippet, highlights, engines: hitEngines } of reply.hits) {
        hits.push({ url, title, snippet, highlights, engines: hitEngines });
      }
      for (const { name, reason } of reply.missing) {
        reasons.set(
          name.startsWith('shard ') ? LOCAL_ENGINE : name,
          formatMessage('alerts.engineFailed', { engine: name, cause: reason }),
        );
      }
    }
    return { hits, lacking: [...reasons.keys()], problem: [...reasons.values()].join(' ') || undefined };
  }
}
