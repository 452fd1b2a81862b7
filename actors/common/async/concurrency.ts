import { setTimeout as delay } from 'node:timers/promises';

/** Runs at most `concurrency` tasks at once, in arrival order. */
export class Semaphore {
  readonly #concurrency: number;
  readonly #waiters = new Set<() => void>();
  #runningCount = 0;

  constructor(concurrency = 1) {
    this.#concurrency = concurrency;
  }

  /** The number of tasks that run or wait. */
  get load(): number {
    return this.#runningCount + this.#waiters.size;
  }

  async run<T>(task: () => Promise<T> | T): Promise<T> {
    if (this.#runningCount < this.#concurrency) this.#runningCount++;
    else await new Promise<void>((resolve) => this.#waiters.add(resolve));
    try {
      return await task();
    } finally {
      const [next] = this.#waiters;
      if (next && this.#waiters.delete(next)) next();
      else this.#runningCount--;
    }
  }
}

/** One semaphore per key, which exists only while it has tasks. */
export class KeyedSemaphore {
  readonly #concurrency: number;
  readonly #semaphores = new Map<string, Semaphore>();

  constructor(concurrency = 1) {
    this.#concurrency = concurrency;
  }

  async run<T>(key: string, task: () => Promise<T>): Promise<T> {
    const semaphore = this.#semaphores.getOrInsertComputed(key, () => new Semaphore(this.#concurrency));
    try {
      return await semaphore.run(task);
    } finally {
      if (semaphore.load === 0 && this.#semaphores.get(key) === semaphore) this.#semaphores.delete(key);
    }
  }
}

/** Maps `items` with at most `concurrency` tasks in flight, so that a long list does not time out in a server's queue. */
export function mapConcurrent<Item, Result>(
  items: Item[],
  task: (item: Item) => Promise<Result>,
  concurrency = 32,
): Promise<Result[]> {
  const semaphore = new Semaphore(concurrency);
  return Promise.all(items.map((item) => semaphore.run(() => task(item))));
}

/** Returns a function whose concurrent callers share one run of `task`. That run always starts after their call. */
export function coalesceCalls<T>(task: () => Promise<T>): () => Promise<T> {
  const semaphore = new Semaphore();
  let pending: Promise<T> | undefined;
  return () => {
    pending ??= Promise.resolve().then(() =>
      semaphore.run(() => {
        pending = undefined;
        return task();
      }),
    );
    return pending;
  };
}

/** A condition variable. A notification without a waiter is lost. */
export class Condition {
  readonly #waiters = new Set<() => void>();

  notifyAll(): void {
    for (const waiter of this.#waiters) waiter();
  }

  /** Resolves at the next notification, or after `timeoutMs`. */
  wait(timeoutMs?: number): Promise<void> {
    const { promise, resolve } = Promise.withResolvers<void>();
    const wake = (): void => {
      clearTimeout(timer);
      this.#waiters.delete(wake);
      resolve();
    };
    const timer = timeoutMs === undefined ? undefined : setTimeout(wake, timeoutMs);
    this.#waiters.add(wake);
    return promise;
  }

  /** Tests `predicate` now and at each notification, and returns whether it held within `timeoutMs`. */
  async waitUntil(predicate: () => boolean, timeoutMs = Number.POSITIVE_INFINITY): Promise<boolean> {
    const deadline = performance.now() + timeoutMs;
    while (!predicate()) {
      const remainingMs = deadline - performance.now();
      if (remainingMs <= 0) return false;
      await this.wait(Number.isFinite(remainingMs) ? remainingMs : undefined);
    }
    return true;
  }
}

/** Resolves after `ms`, or early and without an error when `signal` aborts. */
export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  if (ms > 0) await delay(Math.ceil(ms), undefined, { signal }).catch(() => undefined);
}

/**
 * Waits `intervalMs` and runs `task`, repeatedly, until `signal` aborts. Runs never overlap. It rejects with the first
 * error of `task`. A function as `intervalMs` gives each delay.
 */
export async function runPeriodically(
  intervalMs: number | (() => number),
  signal: AbortSignal,
  task: () => unknown,
): Promise<void> {
  for (;;) {
    await sleep(typeof intervalMs === 'number' ? intervalMs : intervalMs(), signal);
    if (signal.aborted) return;
    await task();
  }
}

/** A timeout that several operations share. Call `cancel` when they have finished, to clear its timer. */
export class Deadline {
  /** The error message for an operation that exceeded the timeout. */
  readonly timeoutMessage: string;
  readonly #expiresAt: number;
  readonly #expired: Promise<undefined>;
  readonly #timer: NodeJS.Timeout;

  constructor(timeoutMs: number) {
    this.timeoutMessage = `No answer within ${timeoutMs / 1000} s.`;
    this.#expiresAt = performance.now() + timeoutMs;
    const { promise, resolve } = Promise.withResolvers<undefined>();
    this.#expired = promise;
    this.#timer = setTimeout(() => resolve(undefined), timeoutMs);
  }

  get remainingMs(): number {
    return Math.max(0, this.#expiresAt - performance.now());
  }

  /** Resolves to the result of `work`, or to undefined if the deadline expires first. */
  race<T>(work: Promise<T>): Promise<T | undefined> {
    return Promise.race([work, this.#expired]);
  }

  cancel(): void {
    clearTimeout(this.#timer);
  }
}
