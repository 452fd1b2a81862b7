import { availableParallelism } from 'node:os';
import type { Status } from '../../../protocol/messages/status.ts';
import { Semaphore, sleep } from '../../common/async/concurrency.ts';
import type { Runtime } from '../../runtime/runtime.ts';

/** The fraction of the cores for all crawling processes while queries run. Indexing their pages takes about as much again. */
const CRAWL_CPU_FRACTION = 0.25;
/** How long the limit lasts after a query counter rose. Counters arrive once a second, and may be late. */
const THROTTLE_DURATION_MS = 2500;
const SAMPLE_INTERVAL_MS = 250;
/** The process's CPU time includes imports and reports, which must not stop its crawl altogether. */
const MAX_FETCH_INTERVAL_MS = 250;

/**
 * Limits the crawl's CPU use while this machine's shards or brokers serve queries, by spacing the starts of fetches.
 *
 * Niceness cannot do this. It also yields to every other program on the machine, applies to imports too, and cannot
 * be lowered again without privileges.
 */
export class CpuThrottle {
  readonly #runtime: Pick<Runtime, 'machine' | 'membership' | 'signal'>;
  readonly #coreCount = availableParallelism();
  readonly #queue = new Semaphore();
  readonly #queryCounts = new Map<string, number>();
  #throttledUntil = 0;
  #nextFetchAt = 0;
  #fetchIntervalMs = 0;
  #sample = startSample();

  constructor(runtime: Pick<Runtime, 'machine' | 'membership' | 'signal'>) {
    this.#runtime = runtime;
    runtime.membership.onStatus((status) => this.#detectQueries(status));
  }

  /** Resolves when the next fetch may start: at once, unless queries are being served. */
  async acquire(): Promise<void> {
    if (!this.#isThrottled) return;
    await this.#queue.run(async () => {
      if (!this.#isThrottled) return;
      this.#updateFetchInterval();
      const now = performance.now();
      // Timers have a resolution of 1 ms, so the next fetch makes up for that much delay.
      this.#nextFetchAt = Math.max(this.#nextFetchAt, now - 1) + this.#fetchIntervalMs;
      await sleep(this.#nextFetchAt - this.#fetchIntervalMs - now, this.#runtime.signal);
      this.#sample.fetchCount++;
    });
  }

  get #isThrottled(): boolean {
    return performance.now() < this.#throttledUntil;
  }

  #detectQueries(status: Status): void {
    if (status.machine !== this.#runtime.machine || (status.kind !== 'shard' && status.kind !== 'broker')) return;
    const key = `${status.kind}.${status.id}`;
    if (status.queries > (this.#queryCounts.get(key) ?? status.queries)) {
      if (!this.#isThrottled) this.#sample = startSample();
      this.#throttledUntil = performance.now() + THROTTLE_DURATION_MS;
    }
    if (status.state === 'stopped') this.#queryCounts.delete(key);
    else this.#queryCounts.set(key, status.queries);
  }

  /** Interval = CPU time per fetch / cores that this process may use. */
  #updateFetchInterval(): void {
    const { startedAt, cpuUsage, fetchCount } = this.#sample;
    if (fetchCount === 0 || performance.now() - startedAt < SAMPLE_INTERVAL_MS) return;
    const { machine, membership } = this.#runtime;
    const crawlers = membership
      .listLive('domain')
      .filter((peer) => peer.machine === machine && peer.state === 'crawling');
    const coreLimit = (CRAWL_CPU_FRACTION * this.#coreCount) / Math.max(1, crawlers.length);
    const { user, system } = process.cpuUsage(cpuUsage);
    const cpuMsPerFetch = (user + system) / 1000 / fetchCount;
    this.#fetchIntervalMs = Math.min(cpuMsPerFetch / coreLimit, MAX_FETCH_INTERVAL_MS);
    this.#sample = startSample();
  }
}

function startSample(): { startedAt: number; cpuUsage: NodeJS.CpuUsage; fetchCount: number } {
  return { startedAt: performance.now(), cpuUsage: process.cpuUsage(), fetchCount: 0 };
}
