import { setMaxListeners } from 'node:events';
import { isAbsolute, relative } from 'node:path';
import type { Logger } from 'pino';
import { getErrorMessage } from '../../protocol/errors.ts';
import { ping, type Repair } from '../../protocol/messages/cluster.ts';
import {
  type ActorKind,
  CLUSTER_VERSION,
  STATUS_INTERVAL_MS,
  type StatusFields,
} from '../../protocol/messages/status.ts';
import type { Settings } from '../../protocol/settings/schema.ts';
import { Bus, type BusOptions } from '../../protocol/transport/bus.ts';
import {
  type Endpoint,
  type ParsedRequestOf,
  type ReplyOf,
  toOperatorEndpoint,
} from '../../protocol/transport/endpoint.ts';
import { retryTransient } from '../../protocol/transport/retry.ts';
import { getStatusRequestSubject, getStatusSubject } from '../../protocol/transport/subjects.ts';
import { runPeriodically } from '../common/async/concurrency.ts';
import { AccessControl, type Caller, OPERATOR } from './access-control.ts';
import { DiskMonitor } from './disk.ts';
import { createLogger } from './log.ts';
import { Mailbox, type MailboxOptions } from './mailbox.ts';
import { Membership } from './membership.ts';
import { releaseMemoryWhenIdle } from './memory.ts';
import { ClusterState, type Layout } from './state/cluster-state.ts';
import { Lease } from './state/lease.ts';

interface ActorSpecs {
  domain: {
    directory: string;
    dedicated: boolean;
    /** A domain to claim on starting. */
    domain?: string;
    /** Crawls that began before this time stay suspended, so that a one-off command resumes none. */
    crawlsSince: number;
  };
  shard: {
    id: string;
    directory: string;
    layout: Layout;
    shard: number;
    /** Started by `kachi actor`, in addition to the replicas in the settings. */
    isExtra?: boolean;
  };
  broker: { id: string };
  verifier: { id: string };
  /** `isScheduled` is false for a one-off command, whose actor serves requests but runs no scheduled jobs. */
  alerts: { id: string; isScheduled: boolean };
  gateway: { id: string };
}

/** The start parameters of an actor. */
export type ActorSpec<Kind extends keyof ActorSpecs = keyof ActorSpecs> = {
  [K in Kind]: { kind: K } & ActorSpecs[K];
}[Kind];

export interface ProcessSpec {
  name: string;
  machine: string;
  /** This machine's data directory. */
  dataDirectory: string;
  settings: Settings;
  connection: BusOptions;
  actors: ActorSpec[];
  /** The number of times that the supervisor has restarted this process. */
  restarts?: number;
}

export interface StatusPublisher {
  /** Publishes the status now if its state has changed. */
  publishIfChanged(): void;
  publish(): void;
}

/** The exit code of a process that must not be restarted. */
export const RETIRED_EXIT_CODE = 75;

/**
 * The window for the status field `hears`, the reachable machines. It is shorter than `UNRESPONSIVE_AFTER_MS`, so that
 * no status still lists a dead machine by the time that its actors count as unresponsive.
 */
const REACHABLE_WINDOW_MS = 1.5 * STATUS_INTERVAL_MS;
const DRAIN_TIMEOUT_MS = 1000;
/** Status requests (`rollcall`) within this time share one reply, since the unprivileged query user can send them. */
const STATUS_REQUEST_DEBOUNCE_MS = 20;
const REPAIR_REPORT_TIMEOUT_MS = 30_000;
const MAX_REPAIRS_PER_MACHINE = 50;

/** The services that the actors of one process share: the bus, the cluster state, one lease, and graceful shutdown. */
export class Runtime {
  readonly settings: Settings;
  readonly machine: string;
  readonly dataDirectory: string;
  readonly log: Logger;
  readonly bus: Bus;
  readonly state: ClusterState;
  readonly access: AccessControl;
  readonly membership: Membership;
  readonly disk: DiskMonitor;
  readonly lease = new Lease();
  /** `kind.id` of each actor that has announced itself. */
  readonly actors: string[] = [];
  readonly #restarts: number;
  readonly #stopping = new AbortController();
  readonly #mailboxes: { close(timeoutMs: number): Promise<void> }[] = [];
  readonly #cleanUps: (() => unknown)[] = [];
  readonly #idleCallbacks: (() => unknown)[] = [];
  readonly #publishers: (() => void)[] = [];
  #stopped: Promise<void> | undefined;
  #isStopping = false;

  static async connect(spec: ProcessSpec): Promise<Runtime> {
    const bus = await Bus.connect({ ...spec.connection, privateInbox: true });
    try {
      return new Runtime(spec, bus, await ClusterState.open(bus, spec.settings));
    } catch (error) {
      await bus.close();
      throw error;
    }
  }

  private constructor(
    { name, machine, dataDirectory, settings, restarts = 0 }: ProcessSpec,
    bus: Bus,
    state: ClusterState,
  ) {
    this.settings = settings;
    this.machine = machine;
    this.dataDirectory = dataDirectory;
    this.#restarts = restarts;
    this.log = createLogger(settings, name);
    this.bus = bus;
    this.state = state;
    this.access = new AccessControl(bus, state, settings);
    this.disk = new DiskMonitor(dataDirectory, settings.diskReserve);
    this.membership = new Membership(bus, settings.machines.length);
    setMaxListeners(0, this.signal);

    // Statuses are published until the last clean-up, which runs after `signal` aborts.
    const publishing = new AbortController();
    runPeriodically(STATUS_INTERVAL_MS, publishing.signal, () => this.#publishAll()).catch(this.fail);
    this.onStop(() => publishing.abort());
    releaseMemoryWhenIdle(this.signal, () => Promise.all(this.#idleCallbacks.map((release) => release()))).catch(
      this.fail,
    );
    let debounceTimer: NodeJS.Timeout | undefined;
    bus.nats.subscribe(getStatusRequestSubject(bus.prefix), {
      callback: () => {
        if (debounceTimer) return;
        debounceTimer = setTimeout(() => {
          debounceTimer = undefined;
          this.#publishAll();
        }, STATUS_REQUEST_DEBOUNCE_MS);
      },
    });
    void bus.nats.closed().then((error) => this.fail(error ?? new Error('The connection to NATS was closed.')));
  }

  /** Aborts when the process begins to stop. */
  get signal(): AbortSignal {
    return this.#stopping.signal;
  }

  /**
   * Opens a mailbox for `endpoint`. A public request is authenticated here, so `handler` never sees its `key`. Any
   * other request comes from the operator.
   */
  serve<E extends Endpoint>(
    endpoint: E,
    options: MailboxOptions<E>,
    handler: (
      request: ParsedRequestOf<E>,
      caller: Caller,
      isCancelled: () => boolean,
    ) => ReplyOf<E> | Promise<ReplyOf<E>>,
  ): void {
    const openMailbox = (served: E, defaultCaller: Caller): void => {
      const handle = (request: ParsedRequestOf<E>, isCancelled: () => boolean): ReplyOf<E> | Promise<ReplyOf<E>> => {
        const { key } = request as { key?: string };
        if (key === undefined) return handler(request, defaultCaller, isCancelled);
        return this.access
          .authenticate(key)
          .then((caller) =>
            handler({ ...(request as object), key: undefined } as ParsedRequestOf<E>, caller, isCancelled),
          );
      };
      this.#mailboxes.push(new Mailbox(this.bus, this.log, served, options, handle));
    };
    if (endpoint.access === 'public') openMailbox(endpoint, this.access.anonymous);
    openMailbox(endpoint.access === 'public' ? toOperatorEndpoint(endpoint) : endpoint, OPERATOR);
  }

  /** Publishes an actor's status every `STATUS_INTERVAL_MS`. Call it after the actor's handlers are registered. */
  announce<Kind extends ActorKind>(
    kind: Kind,
    id: string,
    getReport: () => StatusFields[Kind] & { problem?: string },
  ): StatusPublisher {
    let publishedState: string | undefined;
    const publish = (): void => {
      if (this.bus.nats.isClosed()) return;
      const status = {
        kind,
        id,
        machine: this.machine,
        pid: process.pid,
        startedAt: Math.floor(performance.timeOrigin),
        restarts: this.#restarts,
        clusterVersion: CLUSTER_VERSION,
        ...getReport(),
        memory: process.memoryUsage.rss(),
        hears:
          this.settings.machines.length > 2 ? this.membership.listReachableMachines(REACHABLE_WINDOW_MS) : undefined,
      };
      publishedState = status.state;
      const message = JSON.stringify(this.#isStopping ? { ...status, state: 'stopped' } : status);
      this.bus.nats.publish(getStatusSubject(this.bus.prefix, kind, id), message);
    };
    this.serve(ping, { actorId: `${kind}.${id}` }, () => ({}));
    this.actors.push(`${kind}.${id}`);
    this.#publishers.push(publish);
    publish();
    return { publish, publishIfChanged: () => (getReport().state === publishedState ? undefined : publish()) };
  }

  /** Acquires the process's lease under `name` and keeps renewing it. A second call has no effect. */
  holdLease(name: string, condition?: () => Promise<void>): void {
    void this.lease.keepAlive(
      this.state.leases,
      name,
      { machine: this.machine, pid: process.pid },
      this.signal,
      condition,
    );
  }

  /**
   * Logs a repair and records it for the overview. It never rejects. An absolute path in `report.subject` is made
   * relative to `dataDirectory`.
   */
  async reportRepair(report: Omit<Repair, 'at' | 'machine'>, cause?: unknown): Promise<void> {
    const { machine, dataDirectory, log, state } = this;
    const subject = isAbsolute(report.subject) ? relative(dataDirectory, report.subject) : report.subject;
    const repair: Repair = { at: Date.now(), machine, ...report, subject };
    log.warn({ repair, cause: cause && getErrorMessage(cause) }, 'repair');
    const append = (repairs: Repair[] = []): Repair[] =>
      repairs.some(({ at, kind }) => at === repair.at && kind === repair.kind)
        ? repairs
        : [...repairs, repair].slice(-MAX_REPAIRS_PER_MACHINE);
    await retryTransient(REPAIR_REPORT_TIMEOUT_MS, () => state.repairs.update(machine, append)).catch(() => undefined);
  }

  /** Registers `release`, which should drop caches. It runs when the process is idle after a burst of work. */
  onIdle(release: () => unknown): void {
    this.#idleCallbacks.push(release);
  }

  /** Registers `cleanUp` for shutdown. Clean-ups run in reverse order of registration. */
  onStop(cleanUp: () => unknown): void {
    this.#cleanUps.unshift(cleanUp);
  }

  /** Exits for the supervisor to restart the process: the state on disk is always consistent, and memory may not be. */
  readonly fail = (error: unknown): void => {
    if (this.signal.aborted) return;
    this.log.fatal({ err: error }, 'actor failed');
    process.exit(1);
  };

  /** Exits with `RETIRED_EXIT_CODE`, so that the process is not restarted. `finalize` runs after the clean-ups. */
  async retire(finalize: () => void): Promise<never> {
    await this.stop();
    finalize();
    process.exit(RETIRED_EXIT_CODE);
  }

  stop(): Promise<void> {
    this.#stopped ??= this.#stop();
    return this.#stopped;
  }

  async #stop(): Promise<void> {
    this.#isStopping = true;
    this.#publishAll();
    await Promise.all(this.#mailboxes.map((mailbox) => mailbox.close(DRAIN_TIMEOUT_MS)));
    this.#stopping.abort();
    for (const cleanUp of this.#cleanUps) await cleanUp();
    await this.lease.release();
    await this.bus.close();
  }

  #publishAll(): void {
    for (const publish of this.#publishers) publish();
  }
}
