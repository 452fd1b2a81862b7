import { ignoreTransientError } from '../../../protocol/errors.ts';
import { shardCursors, storeHead } from '../../../protocol/messages/internal/migration.ts';
import type { LogHeads } from '../../../protocol/messages/pages.ts';
import type { Status, StatusFields } from '../../../protocol/messages/status.ts';
import { hasCurrentAnalyser } from '../../common/analysis/config.ts';
import { runPeriodically } from '../../common/async/concurrency.ts';
import { UNRESPONSIVE_AFTER_MS } from '../../runtime/membership.ts';
import type { ActorSpec, Runtime, StatusPublisher } from '../../runtime/runtime.ts';
import type { ShardIndex } from '../index/shard-index.ts';
import type { Indexer } from './indexer.ts';

/** A replica marks itself stale well before other actors would consider it unresponsive and stop waiting for it. */
const STALE_AFTER_MS = UNRESPONSIVE_AFTER_MS - 500;
/** Maximum age of a peer's status. It is shorter when in sync, as peers lose a dead machine at slightly different times. */
const MAX_STATUS_AGE_MS = { inSync: 300, stale: 1200 };
const CATCH_UP_TIMEOUT_MS = 1000;
const CHECK_INTERVAL_MS = 200;
const RETIRED_CHECK_INTERVAL_MS = 2000;

/**
 * Tracks whether a replica has every write that was acknowledged as searchable. Writers wait only for reachable
 * replicas, so one that is new, or was unreachable while a peer served, is stale until it verifies that it is in sync.
 */
export class ReplicaSyncState {
  readonly #runtime: Runtime;
  readonly #spec: ActorSpec<'shard'>;
  readonly #index: ShardIndex;
  readonly #indexer: Indexer;
  #isInSync = false;
  /** Incremented by `#markStale`, so that a verification that began earlier is discarded. */
  #staleCount = 0;
  #ownStatusReceivedAt = performance.now();
  #retiredCheckedAt = Number.NEGATIVE_INFINITY;

  constructor(runtime: Runtime, spec: ActorSpec<'shard'>, index: ShardIndex, indexer: Indexer) {
    this.#runtime = runtime;
    this.#spec = spec;
    this.#index = index;
    this.#indexer = indexer;
    runtime.membership.onStatus(({ kind, id }) => {
      if (kind !== 'shard' || id !== spec.id) return;
      this.#checkConnectivity();
      this.#ownStatusReceivedAt = performance.now();
    });
  }

  /** An index built by another analyser version answers no query. It is kept for the recovery of a lost store. */
  get isSearchable(): boolean {
    return this.#index.isComplete && hasCurrentAnalyser(this.#spec.layout.analysis);
  }

  get state(): StatusFields['shard']['state'] {
    this.#checkConnectivity();
    if (!this.#runtime.disk.hasSpace() && this.lag > 0) {
      this.#markStale();
      return this.isSearchable ? 'paused' : 'rebuilding';
    }
    if (!this.isSearchable) return 'rebuilding';
    return this.#isInSync || !this.#hasPeerReplicas ? 'ready' : 'catching-up';
  }

  /** The number of log entries that the stores have announced and that are not indexed yet. */
  get lag(): number {
    return this.#runtime.membership
      .listKnown('domain')
      .reduce((sum, { id, head }) => sum + Math.max(0, head - this.#index.getIndexedSequence(id)), 0);
  }

  /** Runs until the actor stops. */
  async runChecks(statusPublisher: StatusPublisher): Promise<void> {
    await this.#checkState(statusPublisher);
    await runPeriodically(CHECK_INTERVAL_MS, this.#runtime.signal, () => this.#checkState(statusPublisher));
  }

  async #checkState(statusPublisher: StatusPublisher): Promise<void> {
    await ignoreTransientError(this.#dropRetiredStores());
    if (
      !this.#index.isComplete &&
      (await ignoreTransientError(this.#catchUpWithStores())) &&
      this.#index.listFences().length === 0
    )
      await this.#index.markComplete();
    if (this.state === 'catching-up') {
      // Writers that receive this status wait for this replica. `#verifySync` covers the earlier writes.
      statusPublisher.publish();
      await ignoreTransientError(this.#verifySync());
    }
    statusPublisher.publishIfChanged();
  }

  get #peerReplicas(): Status<'shard'>[] {
    const { id, layout, shard } = this.#spec;
    return this.#runtime.membership
      .listKnown('shard')
      .filter((other) => other.layout === layout.id && other.shard === shard && other.id !== id);
  }

  get #hasPeerReplicas(): boolean {
    return this.#runtime.settings.index.replicas > 1 || this.#spec.isExtra === true;
  }

  #markStale(): void {
    this.#isInSync = false;
    this.#staleCount++;
  }

  #checkConnectivity(): void {
    if (performance.now() - this.#ownStatusReceivedAt > STALE_AFTER_MS || this.#isPartitioned()) this.#markStale();
  }

  /**
   * Whether writes may be acknowledged without this replica: it is in a minority, or cannot reach a machine that
   * another actor can.
   */
  #isPartitioned(): boolean {
    const { membership, settings } = this.#runtime;
    if (settings.machines.length < 3) return false;
    // A status's `hears` lists the machines that its sender can reach.
    const reachableMachines = membership.listReachableMachines(STALE_AFTER_MS);
    const recentStatuses = membership
      .listAll()
      .filter((status) => !membership.isUnresponsive(status, MAX_STATUS_AGE_MS[this.#isInSync ? 'inSync' : 'stale']));
    return (
      !membership.reachesMajority(STALE_AFTER_MS) ||
      recentStatuses.some(({ hears = [] }) => hears.some((machine) => !reachableMachines.includes(machine)))
    );
  }

  /**
   * A partition may heal in one direction first. A store that cannot reach this machine still acknowledges writes
   * without it.
   */
  #isReachableFromAllStores(): boolean {
    const { membership, machine } = this.#runtime;
    return membership.listLive('domain').every(({ hears }) => hears?.includes(machine) ?? true);
  }

  /** The log head of each known store, or undefined for a store that does not reply. */
  async #getHeads(): Promise<[store: string, head: number | undefined][]> {
    const { bus, state, membership } = this.#runtime;
    // A running store counts even if JetStream has lost its record.
    const running = membership.listLive('domain').flatMap(({ id }) => (this.#indexer.isRetired(id) ? [] : id));
    const stores = [...new Set([...(await state.stores.keys()), ...running])];
    return Promise.all(
      stores.map(async (to) => [to, (await ignoreTransientError(bus.request(storeHead, {}, { to })))?.head]),
    );
  }

  /** Waits for the stores' current log heads, and returns whether all stores replied and the index reached them. */
  async #catchUpWithStores(): Promise<boolean> {
    const heads = await this.#getHeads();
    return (
      heads.every(([, head]) => head !== undefined) &&
      this.#indexer.waitUntilIndexed(Object.fromEntries(heads) as LogHeads, CATCH_UP_TIMEOUT_MS)
    );
  }

  async #verifySync(): Promise<void> {
    if (!this.#isReachableFromAllStores()) return;
    const staleCount = this.#staleCount;
    const heads = await this.#getHeads();
    // The index may lack a retired store's last removals.
    if ((await this.#findRetiredStores()).length > 0) return;
    const peerCursors = heads.some(([, head]) => head === undefined) ? await this.#getPeerCursors() : [];
    if (!peerCursors) return;
    const targets = heads.map(([store, head]) => [
      store,
      head ?? Math.max(0, ...peerCursors.map((cursors) => cursors[store] ?? 0)),
    ]);
    const isCaughtUp = await this.#indexer.waitUntilIndexed(Object.fromEntries(targets), CATCH_UP_TIMEOUT_MS);
    // A peer may have indexed the fenced changes before it saw the higher epoch.
    const isFenced = heads.some(([store, head]) => head !== undefined && this.#index.listFences(store).length > 0);
    this.#isInSync = isCaughtUp && !isFenced && staleCount === this.#staleCount;
  }

  /** Substitutes for the head of an unreachable store. It needs the cursors of one ready peer, or else of all peers. */
  async #getPeerCursors(): Promise<LogHeads[] | undefined> {
    const { bus, settings } = this.#runtime;
    const peers = this.#peerReplicas;
    const replies = await Promise.all(
      peers.map(({ id }) => ignoreTransientError(bus.request(shardCursors, {}, { to: id }))),
    );
    const cursors = replies.flatMap((reply) => (reply ? [reply.cursors] : []));
    const isSufficient =
      cursors.length >= settings.index.replicas - 1 ||
      peers.some(({ state }, index) => state === 'ready' && replies[index]);
    return isSufficient ? cursors : undefined;
  }

  /** Retired stores that the index still has pages from. */
  async #findRetiredStores(): Promise<string[]> {
    const retired = await this.#runtime.state.retired.listKeysWithTombstones();
    for (const store of retired) this.#indexer.retireStore(store);
    return retired.filter((store) => this.#index.getIndexedSequence(store) > 0);
  }

  /** A retired store's pages have all been logged again by their new owners, so its remaining documents are stale. */
  async #dropRetiredStores(): Promise<void> {
    if (performance.now() - this.#retiredCheckedAt < RETIRED_CHECK_INTERVAL_MS) return;
    this.#retiredCheckedAt = performance.now();
    const retiredStores = await this.#findRetiredStores();
    if (retiredStores.length === 0 || !(await this.#catchUpWithStores())) return;
    // A page that its new owner logged under a fenced epoch is still indexed only under the retired store.
    if (this.#index.listFences().some(({ store }) => !this.#indexer.isRetired(store))) return;
    for (const store of retiredStores) await this.#indexer.dropStore(store);
  }
}
