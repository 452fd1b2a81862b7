import type { Status } from '../../protocol/messages/status.ts';
import { sumBy } from '../common/arrays.ts';

/**
 * Cluster-wide counters since a `MetricsHistory` was created. They are monotonic, whereas an actor's reset on restart.
 */
export interface CounterTotals {
  fetched: number;
  failed: number;
  queries: number;
  queryErrors: number;
  queryMs: number;
}

export interface MetricsSample {
  /** Pages fetched per second. */
  crawlRate: number;
  queued: number;
  lag: number;
  /** Mean query latency in milliseconds, or undefined if the interval had no query. */
  latency: number | undefined;
}

export const CHART_METRICS = ['crawlRate', 'queued', 'lag', 'latency'] as const satisfies (keyof MetricsSample)[];

function readCounters(status: Status): Partial<CounterTotals> {
  if (status.kind === 'domain') return { fetched: status.fetched, failed: status.failed };
  if (status.kind === 'broker') return { queries: status.queries, queryErrors: status.errors, queryMs: status.queryMs };
  return {};
}

/** Aggregates status messages into counter totals and a bounded time series. */
export class MetricsHistory {
  readonly totals: CounterTotals = { fetched: 0, failed: 0, queries: 0, queryErrors: 0, queryMs: 0 };
  readonly samples: MetricsSample[] = [];
  readonly #capacity: number;
  readonly #startedAt: number;
  /** By actor: the start time of its latest process, and the highest counter values that this process has reported. */
  readonly #countersByActor = new Map<string, { startedAt: number; counters: Partial<CounterTotals> }>();
  #totalsAtLastSample: CounterTotals & { at: number } = { ...this.totals, at: performance.now() };

  /**
   * `capacity` is the maximum sample count. `startedAt` defaults to this process's start time, as in its status
   * messages.
   */
  constructor(capacity: number, startedAt = Math.floor(performance.timeOrigin)) {
    this.#capacity = capacity;
    this.#startedAt = startedAt;
  }

  /**
   * Adds the counter increments in `status`. The first status of a process older than `startedAt` is only a baseline:
   * otherwise Prometheus would count its totals again after each gateway restart.
   */
  recordStatus(status: Status): void {
    const { kind, id, startedAt } = status;
    const reported = readCounters(status);
    const previous = this.#countersByActor.get(`${kind}.${id}`);
    const isBaseline = !previous && startedAt < this.#startedAt;
    const counters = previous?.startedAt === startedAt ? previous.counters : isBaseline ? reported : {};
    for (const [name, value] of Object.entries(reported) as [keyof CounterTotals, number][]) {
      const highest = counters[name] ?? 0;
      counters[name] = Math.max(highest, value);
      this.totals[name] += counters[name] - highest;
    }
    this.#countersByActor.set(`${kind}.${id}`, { startedAt, counters });
  }

  takeSample(statuses: Status[], now = performance.now()): void {
    const getDelta = (name: keyof CounterTotals): number => this.totals[name] - this.#totalsAtLastSample[name];
    this.samples.push({
      crawlRate: (getDelta('fetched') * 1000) / (now - this.#totalsAtLastSample.at) || 0,
      ...getBacklog(statuses),
      latency: getDelta('queries') > 0 ? getDelta('queryMs') / getDelta('queries') : undefined,
    });
    if (this.samples.length > this.#capacity) this.samples.shift();
    this.#totalsAtLastSample = { ...this.totals, at: now };
  }

  /** The most recent defined value of `metric`. */
  getLatestValue(metric: keyof MetricsSample): number | undefined {
    return this.samples.findLast((sample) => sample[metric] !== undefined)?.[metric];
  }
}

/** The total frontier size, and the maximum replication lag of any replica. */
export function getBacklog(statuses: Status[]): Pick<MetricsSample, 'queued' | 'lag'> {
  return {
    queued: sumBy(statuses, (status) => (status.kind === 'domain' ? status.queued : 0)),
    lag: Math.max(0, ...statuses.map((status) => (status.kind === 'shard' ? status.lag : 0))),
  };
}

/** Counts each document once, although several replicas and index layouts hold it. */
export function countDocuments(statuses: Status[]): number {
  const layouts = Map.groupBy(
    statuses.filter((status) => status.kind === 'shard'),
    ({ layout }) => layout,
  );
  const documentCounts = [...layouts.values()].map((replicas) =>
    sumBy(Map.groupBy(replicas, ({ shard }) => shard).values(), (shardReplicas) =>
      Math.max(...shardReplicas.map(({ documents }) => documents)),
    ),
  );
  return Math.max(0, ...documentCounts);
}
