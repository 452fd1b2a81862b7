import { ignoreTransientError } from '../../../protocol/errors.ts';
import { startMigration } from '../../../protocol/messages/internal/migration.ts';
import { runPeriodically } from '../../common/async/concurrency.ts';
import type { StoreRecord } from '../../runtime/state/cluster-state.ts';
import type { DomainContext } from '../context.ts';

const CHECK_INTERVAL_MS = 1000;

/**
 * Detects lost stores, assigns a target to each store that is being decommissioned, and repeats `startMigration` until
 * that is done. The live store with the lowest id coordinates. Two coordinators are harmless, as every step is a
 * compare-and-set.
 */
export class MigrationCoordinator {
  readonly #context: DomainContext;
  readonly #detectsLoss: boolean;
  /** When each store's lease was first found missing. */
  readonly #absentSince = new Map<string, number>();

  /** A short command runs too briefly to detect a lost store, so it passes `detectsLoss` false. */
  constructor(context: DomainContext, detectsLoss: boolean) {
    this.#context = context;
    this.#detectsLoss = detectsLoss;
  }

  async run(): Promise<void> {
    const { runtime, store } = this.#context;
    const coordinateMigrations = async (): Promise<void> => {
      const isCoordinator =
        runtime.lease.isHeld && runtime.membership.listLive('domain').every(({ id }) => id >= store.id);
      // A lease counts as missing only during an uninterrupted series of checks.
      if (!isCoordinator || !(await ignoreTransientError(this.#checkStores()))) this.#absentSince.clear();
    };
    if (!runtime.signal.aborted) await coordinateMigrations();
    await runPeriodically(CHECK_INTERVAL_MS, runtime.signal, coordinateMigrations);
  }

  async #checkStores(): Promise<true> {
    const { state, bus, log } = this.#context.runtime;
    const [records, leases] = await Promise.all([state.stores.entries(), state.leases.keys()]);
    for (const [id, record] of records) {
      if (this.#isLost(id, leases.includes(`domain.${id}`)) && record.leaving !== 'lost') {
        log.warn(
          { store: id, machine: record.machine },
          'store is lost; its domains will be recovered from the shards',
        );
        await state.stores.update(id, (current) => current && { ...current, leaving: 'lost' });
      } else if (record.leaving) {
        const to = await this.#assignTarget(id, record, records);
        if (to) await ignoreTransientError(bus.request(startMigration, { from: id }, { to }));
      }
    }
    return true;
  }

  #isLost(id: string, hasLease: boolean): boolean {
    if (hasLease) this.#absentSince.delete(id);
    const absentMs = hasLease ? -1 : performance.now() - this.#absentSince.getOrInsert(id, performance.now());
    return this.#detectsLoss && absentMs > this.#context.runtime.settings.adoptAfter;
  }

  /** A target keeps the migration unless it is itself gone or being decommissioned. */
  async #assignTarget(id: string, record: StoreRecord, records: Map<string, StoreRecord>): Promise<string | undefined> {
    const { router, runtime } = this.#context;
    const isActive = (store: string | undefined): boolean =>
      !!store && records.has(store) && !records.get(store)?.leaving;
    if (isActive(record.heir)) return record.heir;
    const busy = new Set([...records.values()].flatMap((other) => other.heir ?? []));
    const target = await router.selectMigrationTarget(record.dedicated, isActive, busy);
    if (!target) return undefined;
    const assign = (current?: StoreRecord): StoreRecord | undefined =>
      current && current.heir === record.heir ? { ...current, heir: target } : current;
    record.heir = (await runtime.state.stores.update(id, assign))?.heir;
    return record.heir;
  }
}
