import { type ActorKind, CLUSTER_VERSION, STATUS_INTERVAL_MS, type Status } from '../../protocol/messages/status.ts';
import type { Bus } from '../../protocol/transport/bus.ts';
import { subscribeToStatus } from '../../protocol/transport/status-subscription.ts';
import { sumBy } from '../common/arrays.ts';
import { Condition } from '../common/async/concurrency.ts';

/** An actor is unresponsive when its last status is older than this. */
export const UNRESPONSIVE_AFTER_MS = 3.5 * STATUS_INTERVAL_MS;
/**
 * How long a write waits for an unresponsive replica. Its last status may be a whole interval older than the start of
 * the partition, and by the end of this timeout it must have marked itself stale.
 */
export const REPLICA_TIMEOUT_MS = UNRESPONSIVE_AFTER_MS + 1.5 * STATUS_INTERVAL_MS;
/** The majority counts as interrupted if most machines have sent no status for this long. */
const MAX_MAJORITY_GAP_MS = 2 * STATUS_INTERVAL_MS;
const MEMBER_TTL_MS = 60_000;

/** The replicas that can serve each shard of one layout, by shard number. */
export type Replicas = Status<'shard'>[][];

/** The cluster's actors and their liveness, derived from their periodic status messages. */
export class Membership {
  readonly changed = new Condition();
  readonly #members = new Map<string, { status: Status; at: number }>();
  readonly #listeners: ((status: Status) => void)[] = [];
  readonly #machineSeenAt = new Map<string, number>();
  readonly #incompatibleSeenAt = new Map<string, number>();
  readonly #machineCount: number;
  #majoritySince = performance.now();
  #replicas: Replicas | undefined;

  /** `machineCount` is the length of the setting `machines`. */
  constructor(bus: Bus, machineCount: number) {
    this.#machineCount = machineCount;
    subscribeToStatus(bus, (status) => this.#handleStatus(status));
  }

  /** Calls `listener` with each known status, and with each later one. */
  onStatus(listener: (status: Status) => void): void {
    this.#listeners.push(listener);
    for (const status of this.listAll()) listener(status);
  }

  /** Lists the actors that have sent a status within `MEMBER_TTL_MS`, and have not stopped. */
  listAll(): Status[] {
    return [...this.#members.values()].map(({ status }) => status);
  }

  listKnown<Kind extends ActorKind>(kind: Kind): Status<Kind>[] {
    return this.listAll().filter((status) => status.kind === kind) as unknown as Status<Kind>[];
  }

  /** Lists the actors of `kind` that have sent a status within `withinMs`. */
  listLive<Kind extends ActorKind>(kind: Kind, withinMs = UNRESPONSIVE_AFTER_MS): Status<Kind>[] {
    return this.listKnown(kind).filter((status) => !this.isUnresponsive(status, withinMs));
  }

  isUnresponsive({ kind, id }: Pick<Status, 'kind' | 'id'>, afterMs = UNRESPONSIVE_AFTER_MS): boolean {
    return performance.now() - (this.#members.get(`${kind}.${id}`)?.at ?? Number.NEGATIVE_INFINITY) > afterMs;
  }

  /** Lists the machines from which a status arrived within `withinMs`. */
  listReachableMachines(withinMs = UNRESPONSIVE_AFTER_MS): string[] {
    const since = performance.now() - withinMs;
    return [...this.#machineSeenAt].flatMap(([machine, at]) => (at >= since ? machine : []));
  }

  /** The machines with a running actor of another cluster version. Such actors are not members. */
  listIncompatibleMachines(): string[] {
    const since = performance.now() - UNRESPONSIVE_AFTER_MS;
    return [...this.#incompatibleSeenAt].flatMap(([machine, at]) => (at >= since ? machine : []));
  }

  /** Whether most machines are reachable. With fewer than three machines, one is enough. */
  reachesMajority(withinMs = UNRESPONSIVE_AFTER_MS): boolean {
    return this.listReachableMachines(withinMs).length * 2 > (this.#machineCount < 3 ? 0 : this.#machineCount);
  }

  /**
   * Whether this process has run and reached a majority for the last `durationMs` without interruption. Only then does
   * a missing status show that its sender failed, and not that this process was stalled or partitioned.
   */
  hasStableMajority(durationMs: number): boolean {
    return this.reachesMajority(MAX_MAJORITY_GAP_MS) && performance.now() - this.#majoritySince >= durationMs;
  }

  /** Returns the replicas of the layout that queries should use: the newest complete one, or else the most complete. */
  getReplicas(): Replicas {
    this.#replicas ??= this.#selectLayout();
    return this.#replicas;
  }

  #selectLayout(): Replicas {
    const newestFirst = this.listKnown('shard').sort((a, b) => b.layout - a.layout);
    const scoreReplica = (replica: Status<'shard'>): number =>
      this.isUnresponsive(replica) ? 0 : replica.state === 'ready' ? 2 : 1;
    let best: Replicas = [];
    let bestScore = -1;
    for (const layout of Map.groupBy(newestFirst, (status) => status.layout).values()) {
      const usable = Map.groupBy(
        layout.filter(({ state }) => state !== 'rebuilding'),
        ({ shard }) => shard,
      );
      const replicas = Array.from({ length: layout[0].shards }, (_, shard) => usable.get(shard) ?? []);
      const score = sumBy(replicas, (shard) => Math.max(0, ...shard.map(scoreReplica))) / replicas.length;
      if (score > bestScore) [best, bestScore] = [replicas, score];
    }
    return best;
  }

  #handleStatus(status: Status): void {
    const now = performance.now();
    if (status.clusterVersion !== CLUSTER_VERSION) {
      this.#incompatibleSeenAt.set(status.machine, now);
      return;
    }
    const key = `${status.kind}.${status.id}`;
    if (!this.reachesMajority(MAX_MAJORITY_GAP_MS)) this.#majoritySince = now;
    this.#machineSeenAt.set(status.machine, now);
    if (status.state === 'stopped') this.#members.delete(key);
    else this.#members.set(key, { status, at: now });
    if (status.kind === 'shard') {
      for (const [other, { at }] of this.#members) if (now - at > MEMBER_TTL_MS) this.#members.delete(other);
      this.#replicas = undefined;
    }
    for (const listener of this.#listeners) listener(status);
    this.changed.notifyAll();
  }
}
