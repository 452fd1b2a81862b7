import { formatMessage } from '../../../protocol/catalog/index.ts';
import {
  type ShardHit,
  type ShardHits,
  type ShardSearch,
  type Statistics,
  searchShard,
  termStatistics,
} from '../../../protocol/messages/internal/shard.ts';
import { LOCAL_ENGINE, type QueryReply } from '../../../protocol/messages/query.ts';
import type { Endpoint, ReplyOf, RequestOf } from '../../../protocol/transport/endpoint.ts';
import { Scheduler, type Task } from '../../common/async/scheduler.ts';
import type { ReplicaClient, ReplicaResponse, ReplicaSet } from './replica-set.ts';
import { areStatisticsEqual, type StatisticsCache, sumStatistics } from './statistics-cache.ts';

export type Shard = Pick<ReplicaSet, 'shard' | 'failure' | 'request'>;

/** A hit, with the replica that its `id` is local to. */
export interface ReplicaHit extends ShardHit {
  replica: ReplicaClient;
}

export interface SearchRound {
  statistics: Statistics;
  responses: ReplicaResponse<ShardHits>[];
}

/** One scheduler per process, since all its queries share one thread. */
export const scheduler = new Scheduler();

/** Scatter-gather over the shards of one layout, limited to one caller's collections. Failed shards are omitted. */
export class ShardSet {
  readonly replicaSets: Shard[];
  /** The collections that the caller may read, or undefined for all. They are sent with every request. */
  readonly collections: string[] | undefined;
  readonly #cache: StatisticsCache;
  readonly #isCancelled: (() => boolean) | undefined;

  constructor(
    replicaSets: Shard[],
    cache: StatisticsCache,
    collections: string[] | undefined,
    isCancelled?: () => boolean,
  ) {
    this.#isCancelled = isCancelled;
    this.collections = collections;
    this.replicaSets = replicaSets;
    this.#cache = cache;
  }

  get missing(): QueryReply['missing'] {
    if (this.replicaSets.length === 0) return [{ name: LOCAL_ENGINE, reason: formatMessage('query.noShard') }];
    return this.replicaSets.flatMap(({ shard, failure }) =>
      failure ? [{ name: `shard ${shard}`, reason: failure }] : [],
    );
  }

  /** Runs CPU-bound work of the request on the broker, in time slices. */
  schedule<T>(task: Task<T>): Promise<T> {
    return scheduler.run(task, this.#isCancelled);
  }

  async requestAll<E extends Endpoint>(endpoint: E, request: RequestOf<E>): Promise<ReplyOf<E>[]> {
    return (await this.#scatter(endpoint, request)).map(({ reply }) => reply);
  }

  async fetchStatistics(terms: string[]): Promise<Statistics> {
    return sumStatistics(await this.requestAll(termStatistics, { terms }), terms.length);
  }

  /** Searches with the cached statistics, and again if the shards' replies show that those were stale. */
  async search(request: Omit<ShardSearch, 'statistics'>): Promise<SearchRound> {
    const terms = request.plan.rank.map(({ term }) => term);
    const runRound = async (statistics: Statistics): Promise<SearchRound> => ({
      statistics,
      responses: await this.#scatter(searchShard, { statistics, ...request }),
    });
    const first = await runRound(this.#cache.get(terms) ?? (await this.fetchStatistics(terms)));
    const actual = sumStatistics(
      first.responses.map(({ reply }) => reply.statistics),
      terms.length,
    );
    this.#cache.update(terms, actual);
    return areStatisticsEqual(first.statistics, actual) ? first : runRound(actual);
  }

  async #scatter<E extends Endpoint>(endpoint: E, request: RequestOf<E>): Promise<ReplicaResponse<ReplyOf<E>>[]> {
    const scoped = { ...(request as object), collections: this.collections } as RequestOf<E>;
    const responses = await Promise.all(this.replicaSets.map((shard) => shard.request(endpoint, scoped)));
    return responses.filter((response) => response !== undefined);
  }
}

/**
 * Requests data for each hit from its replica. The result is undefined if a merge dropped the hit or the replica
 * failed.
 */
export async function requestHitData<T>(
  hits: ReplicaHit[],
  request: (replica: ReplicaClient, ids: number[]) => Promise<(T | null)[] | undefined>,
): Promise<(T | undefined)[]> {
  const responses = new Map<ReplicaHit, T | null>();
  await Promise.all(
    [...Map.groupBy(hits, ({ replica }) => replica)].map(async ([replica, replicaHits]) => {
      const ids = replicaHits.map(({ id }) => id);
      for (const [index, response] of (await request(replica, ids))?.entries() ?? [])
        responses.set(replicaHits[index], response);
    }),
  );
  return hits.map((hit) => responses.get(hit) ?? undefined);
}
