import { LRUCache } from 'lru-cache';
import { shardAnalysis } from '../../../protocol/messages/internal/shard.ts';
import type { Bus } from '../../../protocol/transport/bus.ts';
import { Analyser } from '../../common/analysis/analyser.ts';
import type { Membership } from '../../runtime/membership.ts';
import { IndexSearcher } from './index-searcher.ts';
import { createQueryContext, ReplicaSet } from './replica-set.ts';
import { ShardSet } from './shard-set.ts';
import { StatisticsCache } from './statistics-cache.ts';

/** One analyser for the current layout, and one for the layout that is replacing it. */
const MAX_CACHED_ANALYSERS = 2;

/** Opens an `IndexSearcher` for each search, and holds the caches that all searchers share. */
export class SearcherManager {
  readonly #bus: Bus;
  readonly #membership: Membership;
  readonly #statisticsCache = new StatisticsCache();
  readonly #analysersByLayout = new LRUCache<number, Analyser>({ max: MAX_CACHED_ANALYSERS });

  constructor(bus: Bus, membership: Membership) {
    this.#bus = bus;
    this.#membership = membership;
  }

  /**
   * Opens a searcher over the current replicas, limited to `collections` (all, if undefined). It uses the analyser that
   * their index was built with, which differs from the settings during a reindex.
   */
  async openSearcher(collections: string[] | undefined, context = createQueryContext()): Promise<IndexSearcher> {
    const replicasByShard = this.#membership.getReplicas();
    const replicaSets = replicasByShard.map(
      (replicas, shard) => new ReplicaSet(this.#bus, this.#membership, shard, replicas, context),
    );
    const shards = new ShardSet(replicaSets, this.#statisticsCache, collections, context.isCancelled);
    const layout = replicasByShard.find((replicas) => replicas.length > 0)?.[0].layout;
    if (layout !== undefined && !this.#analysersByLayout.has(layout)) {
      const [config] = await shards.requestAll(shardAnalysis, {});
      if (config) this.#analysersByLayout.set(layout, new Analyser(config));
    }
    // If every shard failed, `shards` sends no further request, so the default analyser only validates the query.
    return new IndexSearcher(shards, (layout !== undefined && this.#analysersByLayout.get(layout)) || new Analyser());
  }
}
