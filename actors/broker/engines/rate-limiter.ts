import { formatMessage } from '../../../protocol/catalog/index.ts';
import type { EngineSettings } from '../../../protocol/settings/engines.ts';
import { Semaphore } from '../../common/async/concurrency.ts';
import { EngineError } from './adapter.ts';

const WINDOW_MS = 60_000;
const WIKIMEDIA_URL =
  /^https?:\/\/[^/]*\.(?:wik(?:ipedia|imedia|ibooks|idata|inews|iquote|isource|iversity|ivoyage|tionary)|mediawiki)\.org(?:[/?]|$)/i;

/** The limits that a service publishes for one client. */
export interface RateLimit {
  requestsPerMinute: number;
  concurrency: number;
  /** A sentence that tells the operator how to get a higher limit. */
  advice?: string;
}

/** Wikimedia's limit depends on whether the User-Agent has the operator's contact. Other services get no limit. */
export function findRateLimit({ type, url = '', headers }: EngineSettings, contact?: string): RateLimit | undefined {
  if (type !== 'wikipedia' && !WIKIMEDIA_URL.test(url)) return undefined;
  const isIdentified = contact !== undefined || Object.keys(headers).some((name) => /^user-agent$/i.test(name));
  return isIdentified
    ? { requestsPerMinute: 200, concurrency: 3 }
    : {
        requestsPerMinute: 10,
        concurrency: 3,
        advice: formatMessage('engine.contactAdvice'),
      };
}

/** Keeps one engine's requests within a `RateLimit`, over a sliding window. */
export class RateLimiter {
  readonly #limit: RateLimit;
  readonly #maxWaitMs: number;
  readonly #semaphore: Semaphore;
  #startTimes: number[] = [];

  /** A request that has queued for over `maxWaitMs` is not sent, since its query has passed its deadline. */
  constructor(limit: RateLimit, maxWaitMs: number) {
    this.#limit = limit;
    this.#maxWaitMs = maxWaitMs;
    this.#semaphore = new Semaphore(limit.concurrency);
  }

  run<T>(send: () => Promise<T>): Promise<T> {
    const { requestsPerMinute, concurrency, advice = '' } = this.#limit;
    const queuedAt = performance.now();
    return this.#semaphore.run(() => {
      const now = performance.now();
      if (now - queuedAt > this.#maxWaitMs) {
        throw new EngineError(formatMessage('engine.queueFull', { concurrency }), 'queryRejected');
      }
      this.#startTimes = this.#startTimes.filter((time) => now - time < WINDOW_MS);
      if (this.#startTimes.length >= requestsPerMinute) {
        throw new EngineError(
          `${formatMessage('engine.quotaExhausted', { limit: requestsPerMinute })} ${advice}`.trim(),
          'queryRejected',
        );
      }
      this.#startTimes.push(now);
      return send();
    });
  }
}
