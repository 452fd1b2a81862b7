import { LRUCache } from 'lru-cache';
import { MIB } from '../../../protocol/units.ts';
import { type FetchFile, fetchRobots, type Robots, RobotsUnavailableError } from './robots.ts';

/** RFC 9309 lets robots.txt be cached for a day. */
const ROBOTS_TTL_MS = 86_400_000;
const FAILURE_TTL_MS = 60_000;
const ENTRY_BYTES = 2048;
/** Parsed rules take several times the memory of their text. */
const BYTES_PER_CHARACTER = 8;

interface Entry {
  robots: Promise<Robots>;
  requestedAt: number;
}

/** Caches robots.txt by origin. Concurrent callers share one fetch. */
export class RobotsCache {
  readonly #entries = new LRUCache<string, Entry>({ maxSize: 24 * MIB, ttl: ROBOTS_TTL_MS });

  /** Rejects as `fetchRobots` does. An entry that was requested before the timestamp `since` is fetched again. */
  get(origin: string, fetch: FetchFile, since = 0): Promise<Robots> {
    const cached = this.#entries.get(origin);
    if (cached && cached.requestedAt >= since) {
      return cached.robots.catch((error: unknown) => {
        if (error instanceof RobotsUnavailableError) throw error;
        return this.get(origin, fetch, since);
      });
    }
    const entry = { robots: fetchRobots(origin, fetch), requestedAt: Math.max(since, Date.now()) };
    this.#entries.set(origin, entry, { size: ENTRY_BYTES });
    entry.robots.then(
      ({ length }) => this.#entries.set(origin, { ...entry }, { size: ENTRY_BYTES + length * BYTES_PER_CHARACTER }),
      (error: unknown) => {
        // Any other error is specific to the caller, such as an address that its policy forbids, so it is not cached.
        if (!(error instanceof RobotsUnavailableError)) this.#entries.delete(origin);
        else this.#entries.set(origin, { ...entry }, { size: ENTRY_BYTES, ttl: FAILURE_TTL_MS });
      },
    );
    return entry.robots;
  }

  /** The cached rules of `origin` if their fetch has already succeeded. It never fetches or waits. */
  async peek(origin: string): Promise<Robots | undefined> {
    const pending = Promise.resolve(undefined);
    return Promise.race([this.#entries.peek(origin)?.robots, pending]).catch(() => undefined);
  }
}
