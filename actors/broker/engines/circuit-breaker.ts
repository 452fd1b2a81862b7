import { formatMessage } from '../../../protocol/catalog/index.ts';
import { getBackoffMs } from '../../../protocol/transport/retry.ts';
import type { EngineError } from './adapter.ts';

const SECOND_MS = 1000;
const MINUTE_MS = 60 * SECOND_MS;

/** The initial and maximum backoff for each kind of failure. Each consecutive failure doubles the backoff. */
const BACKOFF_RANGES = {
  failed: [2 * SECOND_MS, 2 * MINUTE_MS],
  notFound: [2 * SECOND_MS, 2 * MINUTE_MS],
  rateLimited: [30 * SECOND_MS, 15 * MINUTE_MS],
  denied: [MINUTE_MS, 15 * MINUTE_MS],
};
const MAX_RETRY_AFTER_MS = 60 * MINUTE_MS;

/** Suspends requests to a failing engine, with exponential backoff. */
export class CircuitBreaker {
  readonly #now: () => number;
  #failureCount = 0;
  #openUntil = 0;
  #cause = '';

  constructor(now = (): number => performance.now()) {
    this.#now = now;
  }

  /** The last error and the remaining backoff while the circuit is open; otherwise undefined. */
  get openReason(): string | undefined {
    const remainingMs = this.#openUntil - this.#now();
    return remainingMs > 0
      ? `${this.#cause} ${formatMessage('engine.backoff', { seconds: Math.ceil(remainingMs / SECOND_MS) })}`
      : undefined;
  }

  recordSuccess(): void {
    if (!this.openReason) this.#failureCount = 0;
  }

  /** Returns whether the circuit opened. Failures of concurrent requests count as one. */
  recordFailure({ kind, message, retryAfterMs }: EngineError): boolean {
    if (kind === 'queryRejected' || this.openReason) return false;
    const [initialMs, maxMs] = BACKOFF_RANGES[kind];
    const requestedMs =
      retryAfterMs === undefined ? undefined : Math.min(Math.max(retryAfterMs, SECOND_MS), MAX_RETRY_AFTER_MS);
    this.#openUntil = this.#now() + (requestedMs ?? getBackoffMs(this.#failureCount, initialMs, maxMs));
    this.#failureCount++;
    this.#cause = message;
    return true;
  }
}
