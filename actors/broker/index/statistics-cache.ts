import { LRUCache } from 'lru-cache';
import type { Statistics } from '../../../protocol/messages/internal/shard.ts';
import { sumBy } from '../../common/arrays.ts';

const MAX_TERMS = 100_000;

/** The last known cluster-wide statistics. Every search validates them against the shards' replies. */
export class StatisticsCache {
  readonly #frequencies = new LRUCache<string, number>({ max: MAX_TERMS });
  #documentCount = -1;
  #totalLength = -1;

  get(terms: string[]): Statistics | undefined {
    const frequencies = terms.flatMap((term) => this.#frequencies.get(term) ?? []);
    if (frequencies.length < terms.length || this.#documentCount < 0) return undefined;
    return { documents: this.#documentCount, totalLength: this.#totalLength, frequencies };
  }

  update(terms: string[], { documents, totalLength, frequencies }: Statistics): void {
    if (documents !== this.#documentCount || totalLength !== this.#totalLength) {
      // Clearing walks the cache's whole capacity, and an index under a crawl changes every second.
      for (const term of [...this.#frequencies.keys()]) this.#frequencies.delete(term);
    }
    this.#documentCount = documents;
    this.#totalLength = totalLength;
    for (const [index, term] of terms.entries()) this.#frequencies.set(term, frequencies[index]);
  }
}

export function sumStatistics(shardStatistics: Statistics[], termCount: number): Statistics {
  return {
    documents: sumBy(shardStatistics, ({ documents }) => documents),
    totalLength: sumBy(shardStatistics, ({ totalLength }) => totalLength),
    frequencies: Array.from({ length: termCount }, (_, term) =>
      sumBy(shardStatistics, ({ frequencies }) => frequencies[term]),
    ),
  };
}

export function areStatisticsEqual(a: Statistics, b: Statistics): boolean {
  return (
    a.documents === b.documents &&
    a.totalLength === b.totalLength &&
    a.frequencies.every((frequency, term) => frequency === b.frequencies[term])
  );
}
