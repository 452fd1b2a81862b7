import { createHash } from 'node:crypto';
import { getErrorMessage, isTransient } from '../../protocol/errors.ts';
import { KeyedSemaphore, runPeriodically, Semaphore, sleep } from '../common/async/concurrency.ts';
import type { Table } from '../runtime/state/table.ts';
import type { AlertsContext } from './context.ts';
import type { Job } from './schema.ts';

/** Longer than a JetStream leader election. */
const CLAIM_TTL_MS = 20_000;
const CLAIM_RENEWAL_INTERVAL_MS = 4000;
const POLL_INTERVAL_MS = 200;
const RETRY_DELAY_MS = 2000;
/** The interval at which a scheduler discovers the jobs that other actors have added. */
const DISCOVERY_INTERVAL_MS = 20_000;
/** The interval at which it reads a record again, to find a due time that another actor has changed. */
const REREAD_INTERVAL_MS = 600_000;
const READ_CONCURRENCY = 16;

/** The maximum delay before the next run of a job whose site or engine failed. */
export const FAILED_JOB_RETRY_DELAY_MS = 15 * 60_000;

/** A run's update of its record, which others may have changed meanwhile. `null` deletes the record. */
export type RecordUpdate<Stored> = ((current: Stored) => Stored) | null;

type JobHandler<Stored, Result> = (key: string, record: Stored) => Promise<[RecordUpdate<Stored>, Result]>;

export interface SchedulerOptions<Stored, Result> {
  /** Calls `run` when the concurrency limits allow it. The job is not claimed until then. */
  limitConcurrency<T>(record: Stored, run: () => Promise<T>): Promise<T>;
  runJob: JobHandler<Stored, Result>;
  /** Called whenever the scheduler reads or writes a record. `record` is undefined once it is deleted. */
  onRecord?(key: string, record: Stored | undefined): void;
}

const isDue = ({ dueAt }: Job): boolean => dueAt <= Date.now();

/**
 * Returns the first time later than `after` in a fixed series with period `intervalMs`. The phase is a hash of
 * `phaseKey`, which spreads the load, never drifts, and makes the jobs with one `phaseKey` due together.
 */
export function getNextDueTime(phaseKey: string, intervalMs: number, after = Date.now()): number {
  const phase = createHash('sha256').update(phaseKey).digest().readUIntBE(0, 6) % intervalMs;
  return (Math.floor((after - phase) / intervalMs) + 1) * intervalMs + phase;
}

/**
 * Runs each record of a table at its `dueAt`. Every alerts actor tracks every due time, and a run begins by writing a
 * claim into its record, so there is no leader to elect and no two actors run one job.
 */
export class JobScheduler<Stored extends Job, Result> {
  readonly table: Table<Stored>;
  readonly #context: AlertsContext;
  readonly #options: SchedulerOptions<Stored, Result>;
  readonly #dueTimes = new Map<string, number>();
  /** When each deleted key is next read. Tombstones are listed for a day or more. */
  readonly #tombstones = new Map<string, number>();
  readonly #activeKeys = new Set<string>();
  readonly #jobLocks = new KeyedSemaphore();
  readonly #readSemaphore = new Semaphore(READ_CONCURRENCY);

  constructor(context: AlertsContext, table: Table<Stored>, options: SchedulerOptions<Stored, Result>) {
    this.table = table;
    this.#context = context;
    this.#options = options;
  }

  get jobCount(): number {
    return this.#dueTimes.size;
  }

  /** Updates a record as `Table.update` does, and reschedules it. */
  async update<Next extends Stored | undefined>(key: string, change: (current?: Stored) => Next): Promise<Next> {
    const record = await this.table.update(key, change);
    this.#trackRecord(key, record);
    return record;
  }

  async delete(key: string): Promise<void> {
    await this.table.delete(key);
    this.#trackRecord(key, undefined);
  }

  /** Runs a job even if it is not due, after any run in progress. Returns undefined if `key` has no record. */
  async runNow(key: string, runJob: JobHandler<Stored, Result> = this.#options.runJob): Promise<Result | undefined> {
    const record = await this.#read(key);
    return record && this.#options.limitConcurrency(record, () => this.#run(key, () => true, runJob));
  }

  /** Runs a job if it is still due once it can be claimed. */
  async runIfDue(key: string): Promise<void> {
    const record = await this.#read(key);
    if (record) await this.#options.limitConcurrency(record, () => this.#run(key, isDue, this.#options.runJob));
  }

  /** Runs the jobs as they become due, until the process stops. */
  async runSchedule(): Promise<void> {
    let discoverAt = 0;
    const dispatchDueJobs = async (): Promise<void> => {
      if (Date.now() >= discoverAt)
        discoverAt = Date.now() + ((await this.#discoverKeys()) ? DISCOVERY_INTERVAL_MS : RETRY_DELAY_MS);
      const now = Date.now();
      for (const [key, dueAt] of this.#dueTimes)
        if (dueAt <= now && !this.#activeKeys.has(key)) void this.#dispatch(key);
    };
    await dispatchDueJobs();
    await runPeriodically(POLL_INTERVAL_MS, this.#context.runtime.signal, dispatchDueJobs);
  }

  async #discoverKeys(): Promise<boolean> {
    const keys = await this.table.listKeysWithTombstones().catch(() => undefined);
    for (const [key, readAt] of this.#tombstones) if (readAt <= Date.now()) this.#tombstones.delete(key);
    for (const key of keys ?? [])
      if (!this.#dueTimes.has(key) && !this.#tombstones.has(key)) this.#dueTimes.set(key, 0);
    return keys !== undefined;
  }

  async #dispatch(key: string): Promise<void> {
    const { log, signal } = this.#context.runtime;
    this.#activeKeys.add(key);
    try {
      const record = await this.#read(key);
      this.#trackRecord(key, record);
      if (!record || !isDue(record)) return;
      if (this.#isClaimedByOther(record)) this.#dueTimes.set(key, Date.now() + RETRY_DELAY_MS);
      else await this.#options.limitConcurrency(record, () => this.#run(key, isDue, this.#options.runJob));
    } catch (error) {
      this.#dueTimes.set(key, Date.now() + RETRY_DELAY_MS);
      if (!signal.aborted)
        log[isTransient(error) ? 'info' : 'error']({ key, reason: getErrorMessage(error) }, 'job failed');
    } finally {
      this.#activeKeys.delete(key);
    }
  }

  #run(
    key: string,
    shouldRun: (record: Stored) => boolean,
    runJob: JobHandler<Stored, Result>,
  ): Promise<Result | undefined> {
    return this.#jobLocks.run(key, async () => {
      const record = await this.#claim(key, shouldRun);
      if (!record) return undefined;
      const renew = (): unknown =>
        this.#updateIfClaimed(key, (current) => ({ ...current, claim: this.#createClaim() })).catch(() => undefined);
      const renewal = setInterval(renew, CLAIM_RENEWAL_INTERVAL_MS);
      try {
        const [change, result] = await runJob(key, record).finally(() => clearInterval(renewal));
        if (change) await this.#updateIfClaimed(key, (current) => ({ ...change(current), claim: undefined }));
        else await this.delete(key);
        return result;
      } catch (error) {
        // If this fails too, the claim expires.
        await this.#updateIfClaimed(key, (current) => ({ ...current, claim: undefined })).catch(() => undefined);
        throw error;
      }
    });
  }

  async #claim(key: string, shouldRun: (record: Stored) => boolean): Promise<Stored | undefined> {
    const { signal } = this.#context.runtime;
    for (; ; await sleep(POLL_INTERVAL_MS, signal)) {
      signal.throwIfAborted();
      let step = 'skip' as 'skip' | 'wait' | 'run';
      const record = await this.update(key, (current) => {
        if (!current || !shouldRun(current)) step = 'skip';
        else step = this.#isClaimedByOther(current) ? 'wait' : 'run';
        return current && step === 'run' ? { ...current, claim: this.#createClaim() } : current;
      });
      if (step !== 'wait') return step === 'run' ? record : undefined;
    }
  }

  /** A claim with this actor's `claimantId` is left from before a restart, since `#jobLocks` serializes its runs. */
  #isClaimedByOther({ claim }: Stored): boolean {
    return claim !== undefined && claim.by !== this.#context.claimantId && claim.until > Date.now();
  }

  #createClaim(): Job['claim'] {
    return { by: this.#context.claimantId, until: Date.now() + CLAIM_TTL_MS };
  }

  #updateIfClaimed(key: string, change: (current: Stored) => Stored): Promise<unknown> {
    return this.update(key, (current) => (current?.claim?.by === this.#context.claimantId ? change(current) : current));
  }

  #read(key: string): Promise<Stored | undefined> {
    return this.#readSemaphore.run(() => this.table.get(key));
  }

  #trackRecord(key: string, record: Stored | undefined): void {
    this.#options.onRecord?.(key, record);
    if (record) this.#dueTimes.set(key, Math.min(record.dueAt, Date.now() + REREAD_INTERVAL_MS));
    else {
      this.#dueTimes.delete(key);
      this.#tombstones.set(key, Date.now() + REREAD_INTERVAL_MS);
    }
  }
}
