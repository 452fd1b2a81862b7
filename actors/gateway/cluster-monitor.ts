import type { Status } from '../../protocol/messages/status.ts';
import type { Membership } from '../runtime/membership.ts';
import { MetricsHistory } from './metrics-history.ts';

export const SAMPLE_INTERVAL_MS = 2000;
const CHART_MINUTES = 5;

/** Derives readiness and the metrics history from the actors' status messages. */
export class ClusterMonitor {
  readonly history = new MetricsHistory((CHART_MINUTES * 60_000) / SAMPLE_INTERVAL_MS);
  readonly #membership: Membership;

  constructor(membership: Membership) {
    this.#membership = membership;
    membership.onStatus((status) => this.history.recordStatus(status));
  }

  /** The latest status of each reachable actor. */
  listStatuses(): Status[] {
    return this.#membership.listAll().filter((status) => !this.#membership.isUnresponsive(status));
  }

  takeSample(): void {
    this.history.takeSample(this.listStatuses());
  }

  /** Whether a query would reach a broker and every shard. */
  isReady(): boolean {
    const shards = this.#membership.getReplicas();
    const isServed = (replicas: Status[]): boolean =>
      replicas.some((replica) => !this.#membership.isUnresponsive(replica));
    return this.#membership.listLive('broker').length > 0 && shards.length > 0 && shards.every(isServed);
  }
}
