import { renameSync, rmSync } from 'node:fs';
import { KachiError } from '../../../protocol/errors.ts';
import { Condition, sleep } from '../../common/async/concurrency.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import type { CrawlService } from '../crawl-service.ts';
import type { DomainOwnership } from '../routing/ownership.ts';
import type { Router } from '../routing/router.ts';
import type { DomainStore } from '../store/store.ts';
import { createUnmergedPath } from './set-aside.ts';

/** Long enough for a write that passed its ownership check just before the store closed to start its transaction. */
const WRITE_GRACE_PERIOD_MS = 500;

/** The source side of a migration: a store that is being drained, or finds that it was declared lost. */
export class MigrationSource {
  readonly #runtime: Runtime;
  readonly #store: DomainStore;
  readonly #owners: DomainOwnership;
  readonly #directory: string;
  readonly #released = new Condition();
  #release: Promise<void> | undefined;

  constructor(runtime: Runtime, store: DomainStore, owners: DomainOwnership, directory: string) {
    this.#runtime = runtime;
    this.#store = store;
    this.#owners = owners;
    this.#directory = directory;
  }

  /** Reads the store's decommission state, and ends the process if the store is retired or lost. */
  async checkState(): Promise<{ isRegistered: boolean }> {
    const runtime = this.#runtime;
    const { id } = this.#store;
    const [{ reason, isRegistered }] = await runtime.state.getDecommissionStates([id]);
    if (reason) this.#owners.isDecommissioning = true;
    if (!reason || (reason === 'drained' && isRegistered)) return { isRegistered };
    if (reason === 'drained' && (await runtime.state.migrations.get(id)))
      return runtime.retire(() => rmSync(this.#directory, { recursive: true }));
    this.#owners.isClosed = true;
    const path = createUnmergedPath(this.#directory, id);
    await runtime.reportRepair({ kind: 'store-set-aside', subject: path });
    return runtime.retire(() => renameSync(this.#directory, path));
  }

  /** Resolves while this process may send a request for a domain, and rejects once the store has closed. */
  async waitUntilPermitted(): Promise<void> {
    const { lease, disk, signal } = this.#runtime;
    while (!lease.isHeld || !disk.hasSpace() || this.#owners.isDecommissioning) {
      if (this.#owners.isClosed || signal.aborted)
        throw new KachiError('not_owner', 'The domain is moving to another store.');
      await Promise.all([
        lease.waitUntilHeld(),
        disk.waitForSpace(signal),
        this.#owners.isDecommissioning && this.#released.wait(WRITE_GRACE_PERIOD_MS),
      ]);
    }
  }

  /**
   * Stops fetching, empties the outbox, and then stops writing, so that the store does not change while the target
   * copies it.
   */
  async release(router: Router, crawlService: CrawlService, waitForIncoming: () => Promise<void>): Promise<void> {
    await this.checkState();
    if (!this.#owners.isDecommissioning) throw new KachiError('unavailable', 'This store is not being drained.');
    if (!this.#release && !this.#store.meta.isReleased) await this.#requireSoleOwnership(router);
    this.#release ??= (async () => {
      await waitForIncoming();
      await crawlService.drain();
      this.#owners.isClosed = true;
      await sleep(WRITE_GRACE_PERIOD_MS);
      await this.#store.release();
      await crawlService.reload([...this.#store.released.keys()]);
      this.#released.notifyAll();
    })();
    await this.#release;
  }

  /** A closed store can neither send nor receive a merge, so double claims are resolved first. */
  async #requireSoleOwnership(router: Router): Promise<void> {
    const { confirmed } = await this.#owners.audit([...this.#store.domains.keys()]);
    const { holderCounts } = await router.queryHolders(confirmed);
    if (this.#store.superseded.size > 0 || holderCounts.values().some((count) => count > 1))
      throw new KachiError('unavailable', 'A domain of this store has two owners, which are being merged.');
  }
}
