import { getBackoffMs } from '../../../protocol/transport/retry.ts';
import { runPeriodically, Semaphore, sleep } from '../../common/async/concurrency.ts';
import { resolveHost } from '../../common/http/dns.ts';

interface HostState {
  semaphore: Semaphore;
  /** The end time and the duration of its last request. */
  endedAt: number;
  durationMs: number;
  /** The `delayMs` of its last request. */
  delayMs: number;
  retryAfter: number;
  /** The number of consecutive failed requests. */
  errorCount: number;
}

const REQUEST_CONCURRENCY = 512;
/** The delay after a slow response equals its duration, up to this limit. */
const MAX_ADAPTIVE_DELAY_MS = 30_000;
/**
 * Each consecutive error after the first doubles the delay, from at least this value and by at most
 * `MAX_BACKOFF_FACTOR`.
 */
const MIN_BACKOFF_MS = 25;
const MAX_BACKOFF_FACTOR = 32;
const IDLE_HOST_TTL_MS = 30_000;
const MAX_SLEEP_MS = 60_000;

/**
 * Enforces politeness: one request at a time per host, a delay between requests, and a concurrency limit per IP
 * address.
 */
export class HostRateLimiter {
  /** Called when a host's Retry-After is extended, or cleared with `ms` 0. */
  onRetryAfter: ((hostname: string, ms: number) => void) | undefined;
  readonly #hosts = new Map<string, HostState>();
  readonly #addresses = new Map<string, Semaphore>();
  readonly #requests = new Semaphore(REQUEST_CONCURRENCY);
  readonly #signal: AbortSignal;
  readonly #getAddressConcurrency: () => number;

  /** `getAddressConcurrency` returns this process's part of the `perAddress` limit. */
  constructor(signal: AbortSignal, getAddressConcurrency: () => number) {
    this.#signal = signal;
    this.#getAddressConcurrency = getAddressConcurrency;
    void runPeriodically(IDLE_HOST_TTL_MS / 4, signal, () => this.#evictIdleHosts());
  }

  /**
   * Runs `request` at least `delayMs` after the host's previous one. `request` must call `onSend` when it starts to
   * send.
   */
  schedule<T>(hostname: string, delayMs: number, request: (onSend: () => void) => Promise<T>): Promise<T> {
    const host = this.#getHostState(hostname);
    return host.semaphore.run(async () => {
      host.delayMs = delayMs;
      // A timer can fire early, and a Retry-After can be set during the sleep.
      while (getReadyTime(host) > performance.now() && !this.#signal.aborted) {
        await sleep(Math.min(getReadyTime(host) - performance.now(), MAX_SLEEP_MS));
      }
      return this.#limitByAddress(hostname, async () => {
        let startedAt: number | undefined;
        try {
          return await request(() => {
            startedAt = performance.now();
          });
        } finally {
          if (startedAt !== undefined)
            [host.endedAt, host.durationMs] = [performance.now(), performance.now() - startedAt];
        }
      });
    });
  }

  /** The minimum delay before the next request to `hostname`. */
  getDelayMs(hostname: string): number {
    const host = this.#hosts.get(hostname);
    return host ? getReadyTime(host) - performance.now() : 0;
  }

  /** Blocks requests to `hostname` for `ms`, unless they are already blocked for longer. */
  setRetryAfter(hostname: string, ms: number): void {
    const host = this.#getHostState(hostname);
    if (performance.now() + ms <= host.retryAfter) return;
    host.retryAfter = performance.now() + ms;
    this.onRetryAfter?.(hostname, ms);
  }

  clearRetryAfter(hostname: string): void {
    this.#getHostState(hostname).retryAfter = 0;
    this.onRetryAfter?.(hostname, 0);
  }

  /** The remaining Retry-After delay of `hostname`. */
  getRetryAfterMs(hostname: string): number {
    return Math.max(0, (this.#hosts.get(hostname)?.retryAfter ?? 0) - performance.now());
  }

  /** The `delayMs` of the last request to `hostname`, or 0 if its state has been evicted. */
  getLastDelayMs(hostname: string): number {
    return this.#hosts.get(hostname)?.delayMs ?? 0;
  }

  recordResponse(hostname: string, isError: boolean): void {
    const host = this.#getHostState(hostname);
    host.errorCount = isError ? host.errorCount + 1 : 0;
  }

  async #limitByAddress<T>(hostname: string, request: () => Promise<T>): Promise<T> {
    // If `hostname` does not resolve, the request itself fails, unless a proxy resolves it.
    const found = await resolveHost(hostname).catch(() => []);
    const address = found.map((answer) => answer.address).sort()[0] ?? hostname;
    const semaphore = this.#addresses.get(address) ?? new Semaphore(this.#getAddressConcurrency());
    this.#addresses.set(address, semaphore);
    try {
      return await semaphore.run(() => this.#requests.run(request));
    } finally {
      if (semaphore.load === 0 && this.#addresses.get(address) === semaphore) this.#addresses.delete(address);
    }
  }

  #getHostState(hostname: string): HostState {
    let host = this.#hosts.get(hostname);
    if (!host) {
      // `endedAt` 0 is the process start, at which the previous process may just have sent a request.
      host = { semaphore: new Semaphore(), endedAt: 0, durationMs: 0, delayMs: 0, retryAfter: 0, errorCount: 0 };
      this.#hosts.set(hostname, host);
    }
    return host;
  }

  #evictIdleHosts(): void {
    for (const [hostname, host] of this.#hosts) {
      if (host.semaphore.load === 0 && getReadyTime(host) + IDLE_HOST_TTL_MS < performance.now())
        this.#hosts.delete(hostname);
    }
  }
}

function getReadyTime({ endedAt, durationMs, delayMs, retryAfter, errorCount }: HostState): number {
  const adaptiveDelayMs = delayMs === 0 ? 0 : Math.max(delayMs, Math.min(durationMs, MAX_ADAPTIVE_DELAY_MS));
  const baseMs = Math.max(delayMs, MIN_BACKOFF_MS);
  const backoffMs = errorCount > 1 ? getBackoffMs(errorCount - 1, baseMs, baseMs * MAX_BACKOFF_FACTOR) : 0;
  return Math.max(endedAt + Math.max(adaptiveDelayMs, backoffMs), retryAfter);
}
