import { formatMessage } from '../../../protocol/catalog/index.ts';
import { KachiError } from '../../../protocol/errors.ts';
import type { Chunks } from '../../../protocol/messages/internal/shard.ts';
import { pack, unpack } from '../../../protocol/transport/codec.ts';

/** A computation that yields wherever it may be suspended, which should be at least every millisecond or so. */
export type Task<T> = Generator<void, T, void>;

export interface SchedulerLimits {
  /** The CPU time that one task may use. */
  budgetMs: number;
  /** The number of heavy tasks that may be suspended at once, which bounds their memory. */
  maxHeavyTasks: number;
}

interface SuspendedTask {
  task: Task<unknown>;
  cpuMs: number;
  isCancelled(): boolean;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

const DEFAULT_LIMITS: SchedulerLimits = { budgetMs: 3000, maxHeavyTasks: 16 };
const TIME_SLICE_MS = 1;
/** An ordinary task ends within its first slice, and so costs no turn of the event loop and no CPU accounting. */
const FIRST_TIME_SLICE_MS = 4;
/** A task that has used this much CPU time is heavy. */
const HEAVY_CPU_MS = 50;
/**
 * For this long after a task arrives, heavy tasks pause between slices, which leaves CPU time to the other processes on
 * the query path.
 */
const THROTTLE_PERIOD_MS = 100;
/** Arrays up to this long are sorted, and longer ones merged, between two yields. */
const SORT_STEP_LENGTH = 1024;

/**
 * Shares one thread among tasks by least attained service: each turn of the event loop gives one time slice to the
 * task that has used the least CPU time. So a light task waits for one slice, however many heavy ones there are.
 */
export class Scheduler {
  readonly #limits: SchedulerLimits;
  readonly #suspended = new Set<SuspendedTask>();
  #lastArrivalAt = Number.NEGATIVE_INFINITY;
  #isTurnPending = false;
  #throttleTimer: NodeJS.Timeout | undefined;

  constructor(limits: Partial<SchedulerLimits> = {}) {
    this.#limits = { ...DEFAULT_LIMITS, ...limits };
  }

  /** The first time slice runs before this returns. */
  run<T>(task: Task<T>, isCancelled: () => boolean = () => false): Promise<T> {
    return new Promise((resolve, reject) => {
      this.#lastArrivalAt = performance.now();
      const step = runTimeSlice(task, FIRST_TIME_SLICE_MS);
      if (step.done) return resolve(step.value);
      this.#suspended.add({ task, cpuMs: 0, isCancelled, resolve: resolve as SuspendedTask['resolve'], reject });
      this.#scheduleTurn();
    });
  }

  #scheduleTurn(): void {
    if (this.#isTurnPending || this.#suspended.size === 0) return;
    clearTimeout(this.#throttleTimer);
    const isThrottled =
      performance.now() - this.#lastArrivalAt < THROTTLE_PERIOD_MS &&
      this.#suspended.values().every(({ cpuMs }) => cpuMs >= HEAVY_CPU_MS);
    this.#isTurnPending = !isThrottled;
    if (isThrottled) this.#throttleTimer = setTimeout(this.#runTurn, TIME_SLICE_MS);
    else setImmediate(this.#runTurn);
  }

  readonly #runTurn = (): void => {
    this.#isTurnPending = false;
    const { budgetMs, maxHeavyTasks } = this.#limits;
    const tasks = [...this.#suspended].sort((a, b) => a.cpuMs - b.cpuMs);
    for (const [index, entry] of tasks.filter(({ cpuMs }) => cpuMs >= HEAVY_CPU_MS).entries()) {
      if (index < maxHeavyTasks) continue;
      this.#abort(
        entry,
        new KachiError('overloaded', formatMessage('query.tooManyHeavyQueries', { limit: maxHeavyTasks })),
      );
    }
    for (const entry of tasks) {
      if (entry.isCancelled()) this.#abort(entry, new KachiError('timeout', formatMessage('query.abandoned')));
      else if (entry.cpuMs > budgetMs) {
        const message = formatMessage('query.workBudget', { budgetMs });
        this.#abort(entry, new KachiError('too_large', message));
      }
    }
    const next = tasks.find((entry) => this.#suspended.has(entry));
    if (next) this.#resume(next);
    this.#scheduleTurn();
  };

  #resume(entry: SuspendedTask): void {
    const before = process.threadCpuUsage();
    try {
      const step = runTimeSlice(entry.task, TIME_SLICE_MS);
      const { user, system } = process.threadCpuUsage(before);
      entry.cpuMs += (user + system) / 1000;
      if (!step.done) return;
      entry.resolve(step.value);
    } catch (error) {
      entry.reject(error);
    }
    this.#suspended.delete(entry);
  }

  /** Runs the task's `finally` blocks. */
  #abort(entry: SuspendedTask, error: KachiError): void {
    if (!this.#suspended.delete(entry)) return;
    entry.task.return(undefined);
    entry.reject(error);
  }
}

function runTimeSlice<T>(task: Task<T>, durationMs: number): IteratorResult<void, T> {
  const endsAt = performance.now() + durationMs;
  let step = task.next();
  while (!step.done && performance.now() < endsAt) step = task.next();
  return step;
}

/** Runs `task` without suspending it. */
export function runToCompletion<T>(task: Task<T>): T {
  let step = task.next();
  while (!step.done) step = task.next();
  return step.value;
}

/** Maps `items`, and yields after every `stepLength` of them. */
export function* mapInSteps<Item, Result>(
  items: readonly Item[],
  transform: (item: Item, index: number) => Result,
  stepLength = 256,
): Task<Result[]> {
  const results: Result[] = [];
  for (const item of items) if (results.push(transform(item, results.length)) % stepLength === 0) yield;
  return results;
}

export function* filterInSteps<Item>(items: readonly Item[], predicate: (item: Item) => boolean): Task<Item[]> {
  const isKept = yield* mapInSteps(items, predicate);
  return items.filter((_, index) => isKept[index]);
}

/** A stable merge sort into a new array. */
export function* sortInSteps<Item>(items: readonly Item[], compare: (a: Item, b: Item) => number): Task<Item[]> {
  if (items.length <= SORT_STEP_LENGTH) return items.toSorted(compare);
  const left = yield* sortInSteps(items.slice(0, items.length >> 1), compare);
  yield;
  const right = yield* sortInSteps(items.slice(left.length), compare);
  return yield* mergeInSteps(left, right, compare);
}

/** Merges two sorted arrays. Of equal items, those of `left` come first. */
export function* mergeInSteps<Item>(left: Item[], right: Item[], compare: (a: Item, b: Item) => number): Task<Item[]> {
  const merged: Item[] = [];
  for (let l = 0, r = 0; l < left.length || r < right.length;) {
    const isLeft = r === right.length || (l < left.length && compare(left[l], right[r]) <= 0);
    if (merged.push(isLeft ? left[l++] : right[r++]) % SORT_STEP_LENGTH === 0) yield;
  }
  return merged;
}

const CHUNK_LENGTH = 512;

export function* packChunks<Item>(items: Item[]): Task<Chunks<Item>> {
  const chunks: Uint8Array[] = [];
  for (let start = 0; start < items.length; start += CHUNK_LENGTH) {
    if (start > 0) yield;
    chunks.push(pack(items.slice(start, start + CHUNK_LENGTH)));
  }
  return chunks;
}

export function* unpackChunks<Item>(chunks: Chunks<Item>): Task<Item[]> {
  const items: Item[] = [];
  for (const chunk of chunks) {
    if (items.length > 0) yield;
    items.push(...unpack<Item[]>(chunk));
  }
  return items;
}
