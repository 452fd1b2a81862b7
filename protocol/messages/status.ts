import type { AlertsStatusFields } from './alerts.ts';
import type { CrawlStatusFields } from './crawl.ts';
import type { VerifierStatusFields } from './internal/verifier.ts';
import type { BrokerStatusFields } from './query.ts';

export const ACTOR_KINDS = ['domain', 'shard', 'broker', 'verifier', 'alerts', 'gateway'] as const;
export type ActorKind = (typeof ACTOR_KINDS)[number];

export const STATUS_INTERVAL_MS = 1000;

/** Increment it when internal messages or shared state change so that two versions cannot run in one cluster. */
export const CLUSTER_VERSION = 3;

/** The status fields of each kind of actor. Every actor's last status has the state `stopped`. */
export interface StatusFields {
  domain: Omit<CrawlStatusFields, 'state'> & {
    state: CrawlStatusFields['state'] | 'paused' | 'draining';
    /** The first few of its domains. */
    domains: string[];
    domainCount: number;
    dedicated: boolean;
    pages: number;
    /** The sequence number of the last entry in its change log. */
    head: number;
    /** Incremented each time its store is opened. */
    run: number;
  };
  shard: {
    /**
     * A `rebuilding` replica serves no requests. One that is `catching-up` or `paused` may be stale, so it is tried
     * last, and its replies are marked partial.
     */
    state: 'rebuilding' | 'catching-up' | 'paused' | 'ready';
    /** Identifies one build of the index. Only replicas of the same layout form a complete index. */
    layout: number;
    shard: number;
    shards: number;
    documents: number;
    segments: number;
    bytes: number;
    /** The number of change log entries that it has yet to apply. */
    lag: number;
    queries: number;
  };
  broker: BrokerStatusFields;
  verifier: VerifierStatusFields;
  alerts: AlertsStatusFields;
  gateway: { state: 'ready'; url: string; requests: number };
}

/** Published as JSON on `kachi.status.<kind>.<id>`, every second and on a change of state. */
export type Status<Kind extends ActorKind = ActorKind> = {
  [K in Kind]: Omit<StatusFields[K], 'state'> & {
    kind: K;
    id: string;
    machine: string;
    pid: number;
    /** When its process started, in milliseconds since 1970. The actor's counters start from 0 then. */
    startedAt: number;
    /** How often its supervisor has restarted the process. */
    restarts: number;
    /** Actors refuse to work with those of another cluster version. */
    clusterVersion: number;
    state: StatusFields[K]['state'] | 'stopped';
    /** Resident memory of the whole process, in bytes. */
    memory: number;
    /** Why the actor cannot work, if it cannot. */
    problem?: string;
    /** The reachable machines: those whose status this process received recently. Set with three machines or more. */
    hears?: string[];
  };
}[Kind];
