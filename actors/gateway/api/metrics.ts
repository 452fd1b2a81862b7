import { Counter, Gauge, Histogram, Registry } from '@prometheus-io/client';
import { ACTOR_KINDS, type Status } from '../../../protocol/messages/status.ts';
import { sumBy } from '../../common/arrays.ts';
import { hasRestartedRecently } from '../cluster-health.ts';
import { getIdentity } from '../http/authentication.ts';
import type { GatewayContext, RequestContext } from '../http/context.ts';
import { sendResponse } from '../http/response.ts';
import { countDocuments, getBacklog } from '../metrics-history.ts';

const BUCKET_SECONDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10];

let httpRegistry: Registry | undefined;

/**
 * Cluster-wide metrics contain no names. Only the operator also gets per-actor metrics, which are labelled by id and
 * machine.
 */
export async function sendMetrics(context: RequestContext): Promise<Response> {
  const { gateway } = context.env;
  httpRegistry ??= createHttpRegistry(gateway);
  const statuses = gateway.monitor.listStatuses();
  const registries = [httpRegistry, createClusterRegistry(gateway, statuses)];
  if (getIdentity(context).caller.isOperator) registries.push(createActorRegistry(statuses));
  return sendResponse(context, Registry.PROMETHEUS_CONTENT_TYPE, await Registry.merge(registries).metrics());
}

function createHttpRegistry({ requestMetrics }: GatewayContext): Registry {
  const registry = new Registry();
  const durations = new Histogram({
    name: 'kachi_http_request_duration_seconds',
    help: 'Time until this gateway began its response, since it was first scraped.',
    labelNames: ['route', 'status'],
    buckets: BUCKET_SECONDS,
    registers: [registry],
  });
  requestMetrics.observer = (route, status, seconds) => durations.observe({ route, status }, seconds);
  return registry;
}

function createClusterRegistry({ monitor, requestMetrics }: GatewayContext, statuses: Status[]): Registry {
  const registers = [new Registry()];
  const { totals } = monitor.history;
  const { queued, lag } = getBacklog(statuses);
  const processes = Map.groupBy(statuses, ({ machine, pid }) => `${machine} ${pid}`).values();
  const counters: [string, string, number][] = [
    ['kachi_fetched_total', 'URLs that were fetched.', totals.fetched],
    ['kachi_fetch_failures_total', 'URLs whose fetch failed.', totals.failed],
    ['kachi_queries_total', 'Queries that the brokers received.', totals.queries],
    ['kachi_query_errors_total', 'Queries that ended in an error.', totals.queryErrors],
    ['kachi_query_seconds_total', 'Time that the brokers spent on queries.', totals.queryMs / 1000],
    ['kachi_http_requests_total', 'Requests to this gateway.', requestMetrics.requestCount],
  ];
  const gauges: [string, string, number][] = [
    ['kachi_ready', '1 if a query would reach a broker and every shard.', Number(monitor.isReady())],
    ['kachi_documents', 'Pages in the index.', countDocuments(statuses)],
    ['kachi_queued_urls', 'URLs in the frontiers.', queued],
    ['kachi_index_lag_changes', 'Maximum replication lag of any replica, in changes.', lag],
    [
      'kachi_index_bytes',
      'The size of all replicas on disk.',
      sumBy(statuses, (status) => (status.kind === 'shard' ? status.bytes : 0)),
    ],
    ['kachi_memory_bytes', "Resident memory of the actors' processes.", sumBy(processes, ([{ memory }]) => memory)],
    // The documented name for the count of unhealthy actors.
    [
      'kachi_troubled_actors',
      'Actors that report a problem, such as a full disk.',
      statuses.filter(({ problem }) => problem).length,
    ],
    [
      'kachi_restarted_actors',
      'Actors whose process was restarted after a crash in the last 10 minutes.',
      statuses.filter(hasRestartedRecently).length,
    ],
  ];
  for (const [name, help, value] of counters) new Counter({ name, help, registers }).inc(value);
  for (const [name, help, value] of gauges) new Gauge({ name, help, registers }).set(value);
  const actors = new Gauge({
    name: 'kachi_actors',
    help: 'Actors that are reporting.',
    labelNames: ['kind'],
    registers,
  });
  for (const kind of ACTOR_KINDS) actors.set({ kind }, statuses.filter((status) => status.kind === kind).length);
  return registers[0];
}

const ACTOR_GAUGES = [
  ['memory', 'kachi_actor_memory_bytes', "Resident memory of the actor's process."],
  ['queued', 'kachi_actor_queued_urls', 'URLs in the frontiers of a domain process.'],
  ['pages', 'kachi_actor_pages', 'Pages that a domain process holds, or that a verifier has read.'],
  ['documents', 'kachi_actor_documents', 'Pages in a shard replica.'],
  ['lag', 'kachi_actor_lag_changes', 'Replication lag of a shard replica, in changes.'],
];

function createActorRegistry(statuses: Status[]): Registry {
  const registers = [new Registry()];
  const options = { labelNames: ['kind', 'id', 'machine'], registers };
  const gauges = ACTOR_GAUGES.map(([field, name, help]) => ({ field, gauge: new Gauge({ name, help, ...options }) }));
  const startTimes = new Gauge({
    name: 'kachi_actor_start_time_seconds',
    help: "When the actor's process started, in seconds since 1970.",
    ...options,
  });
  const restarts = new Counter({
    name: 'kachi_actor_restarts_total',
    help: "Restarts of the actor's process since its supervisor started.",
    ...options,
  });
  for (const status of statuses) {
    const labels = { kind: status.kind, id: status.id, machine: status.machine };
    startTimes.set(labels, status.startedAt / 1000);
    restarts.inc(labels, status.restarts);
    for (const { field, gauge } of gauges) {
      const value = (status as Record<string, unknown>)[field];
      if (typeof value === 'number') gauge.set(labels, value);
    }
  }
  return registers[0];
}
