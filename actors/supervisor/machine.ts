import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import { formatMessage } from '../../protocol/catalog/index.ts';
import { getErrorMessage, isTransient, KachiError } from '../../protocol/errors.ts';
import { addStores, closeMachine, reindex } from '../../protocol/messages/cluster.ts';
import type { ActorKind } from '../../protocol/messages/status.ts';
import type { Settings } from '../../protocol/settings/schema.ts';
import type { BusOptions } from '../../protocol/transport/bus.ts';
import { retryTransient } from '../../protocol/transport/retry.ts';
import { runPeriodically } from '../common/async/concurrency.ts';
import { requireCompatibleCluster } from '../runtime/cluster-version.ts';
import { createLogger } from '../runtime/log.ts';
import { type ActorSpec, Runtime } from '../runtime/runtime.ts';
import type { Layout } from '../runtime/state/cluster-state.ts';
import { CURRENT_LAYOUT_KEY, createNextLayout, ensureLayout } from '../runtime/state/layouts.ts';
import { getConfiguredConnection } from '../runtime/topology.ts';
import { serveAccessRequests } from './access-handlers.ts';
import { ActorProcesses } from './actor-processes.ts';
import type { DataDirectory } from './data-directory.ts';
import { ExitLog } from './exit-log.ts';
import { LocalShards } from './local-shards.ts';
import { LocalStores } from './local-stores.ts';
import {
  createPrivateListener,
  getConnectionOptions,
  getSharedListener,
  prepareNatsServer,
} from './nats-server/server.ts';
import { FullDiskWatchdog } from './nats-server/watchdog.ts';
import { serveOverview } from './overview.ts';
import { StateAuditor } from './state/auditor.ts';
import { applyRestoredState } from './state/restore.ts';
import { type Child, Supervisor } from './supervisor.ts';

export interface MachineOptions {
  name: string;
  settings: Settings;
  directory: DataDirectory;
  kinds: ActorKind[];
  /** False for a one-off command, which resumes no crawl and runs no scheduled jobs. */
  isDaemon: boolean;
  /** The connection to external or clustered NATS servers. Without it, the machine runs a private server. */
  connection: BusOptions | undefined;
  /** Called with the reason when the start is slow. */
  onWait(reason: string): void;
}

const RECONCILE_INTERVAL_MS = 1000;
const WAIT_MESSAGE_DELAY_MS = 5000;
/** How long one machine of several waits for every shard before its start completes. */
const OTHER_MACHINES_TIMEOUT_MS = 10_000;

/** Decides which processes one machine runs, and runs them under a `Supervisor`. */
export class Machine {
  /** Set by `start`. */
  runtime!: Runtime;
  operatorConnection!: BusOptions;
  /** The connection options of the query user, for clients that only search. */
  queryConnection!: BusOptions;
  readonly #options: MachineOptions;
  readonly #log: Logger;
  readonly #exitLog: ExitLog;
  readonly #supervisor: Supervisor;
  readonly #stopping = new AbortController();
  readonly #watchdog = new FullDiskWatchdog();
  #nats: Child<void> | undefined;
  #processes: ActorProcesses | undefined;
  #auditor: StateAuditor | undefined;

  constructor(options: MachineOptions) {
    this.#options = options;
    this.#log = createLogger(options.settings, 'supervisor');
    this.#exitLog = new ExitLog(options.name);
    this.#supervisor = new Supervisor(this.#log, this.#exitLog);
  }

  /** Resolves when every actor is ready. Call `stop` afterwards, even if this fails. */
  async start(): Promise<void> {
    const { name, settings, directory, kinds, isDaemon } = this.#options;
    await this.#checkVersions();
    await this.#startNats();
    // No failover from the local server: an actor on another machine's server would be lost with that machine.
    const connection: BusOptions = { ...this.operatorConnection, staysPut: this.#nats !== undefined };
    const sharedSpec = { machine: name, dataDirectory: directory.path, settings, connection };
    const runtime = await this.#retryUntilReady(() =>
      Runtime.connect({ ...sharedSpec, name: 'supervisor', actors: [] }),
    );
    this.runtime = runtime;
    if (this.#nats) void this.#watchdog.run(runtime, this.#nats.restart);
    const auditor = new StateAuditor(runtime, isDaemon);
    this.#auditor = auditor;
    await this.#retryUntilReady(() => auditor.audit().then(() => auditor.migrateBucket()));
    void auditor.auditContinuously(this.#stopping.signal);
    const processes = new ActorProcesses(this.#supervisor, sharedSpec);
    this.#processes = processes;
    const stores = new LocalStores(runtime, directory, processes, isDaemon ? 0 : Date.now());
    const shards = new LocalShards(runtime, directory, processes);
    const layout = await this.#retryUntilReady(async () => {
      await applyRestoredState(runtime.state, directory);
      await stores.reportMissing();
      return ensureLayout(runtime.state, settings, shards.newestLayout);
    });
    for (const subject of directory.damagedFiles) await runtime.reportRepair({ kind: 'file-rebuilt', subject });

    const runsDomains = kinds.includes('domain');
    this.#registerHandlers(stores);
    await Promise.all([
      shards.reconcile(layout),
      runsDomains && stores.ensureAllRunning(),
      ...this.#startFrontProcesses(processes),
      runsDomains && this.#acquireMachineLease(),
    ]);
    // Even a search needs the stores when a shard has to be built from them.
    const isRebuilding = (): boolean =>
      runtime.membership.listKnown('shard').some(({ state }) => state === 'rebuilding');
    await this.#retryUntilReady(() => runtime.bus.flush());
    if (!isDaemon && isRebuilding() && stores.names.length > 0) await stores.ensureAllRunning();
    await this.#waitUntilSearchable(shards, layout);
    void this.#reconcileContinuously(shards, stores, processes);
    if (isDaemon) void auditor.compactPeriodically(this.#stopping.signal);
    // A round trip, so that the broker has been sent the shards' last status before any query.
    await this.#retryUntilReady(() => runtime.bus.flush());
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#processes?.stopAll();
    await this.#auditor?.close();
    await this.runtime?.stop();
    await this.#nats?.stop();
    await this.#supervisor.close();
  }

  async #checkVersions(): Promise<void> {
    const { connection, isDaemon } = this.#options;
    if (connection && isDaemon) await requireCompatibleCluster(connection);
  }

  async #startNats(): Promise<void> {
    const { name: machine, settings, directory, connection } = this.#options;
    const listener = connection ? getSharedListener(settings, machine) : await createPrivateListener(directory);
    if (connection) {
      this.operatorConnection = connection;
      this.queryConnection = getConfiguredConnection(settings, machine, 'query') ?? {
        nats: connection.nats,
        prefix: connection.prefix,
      };
    } else if (listener) {
      this.operatorConnection = getConnectionOptions(listener, settings, 'operator');
      this.queryConnection = getConnectionOptions(listener, settings, 'query');
    }
    if (!listener) return;
    const launch = await prepareNatsServer({
      listener,
      settings,
      machine,
      directory,
      log: this.#log,
      onDiskFull: this.#watchdog.recordFullDisk,
    });
    this.#stopping.signal.throwIfAborted();
    this.#nats = this.#supervisor.supervise('nats-server', launch);
    await this.#nats.ready;
  }

  /**
   * Retries transient errors. Machines may start in any order, so a daemon waits for NATS and its quorum indefinitely.
   */
  async #retryUntilReady<T>(attempt: () => Promise<T>): Promise<T> {
    const { isDaemon, onWait } = this.#options;
    for (let isFirst = true; ; isFirst = false) {
      try {
        return await retryTransient(WAIT_MESSAGE_DELAY_MS, () => {
          this.#stopping.signal.throwIfAborted();
          return attempt();
        });
      } catch (error) {
        if (!isDaemon || !isTransient(error)) throw error;
        // The machines that are missing may have started with another version meanwhile.
        await this.#checkVersions();
        if (isFirst) onWait(formatMessage('cluster.waitingForMachines', { cause: getErrorMessage(error) }));
      }
    }
  }

  #registerHandlers(stores: LocalStores): void {
    const { runtime } = this;
    const actorId = runtime.machine;
    serveOverview(runtime, this.#exitLog);
    serveAccessRequests(runtime);
    runtime.serve(addStores, { actorId }, async ({ count, dedicated }) => ({
      stores: await stores.add(count, dedicated),
    }));
    runtime.serve(closeMachine, { actorId }, () => {
      stores.isClosed = true;
      return {};
    });
    runtime.serve(reindex, {}, async (request) => {
      const { id, shards } = await createNextLayout(runtime.state, request);
      return { layout: id, shards };
    });
  }

  /** Domain actors ask only the machines that hold this lease to start more stores. */
  #acquireMachineLease(): Promise<unknown> {
    const { lease, state, machine, signal } = this.runtime;
    void lease.keepAlive(state.machines, machine, { machine, pid: process.pid }, signal);
    return lease.waitUntilHeld();
  }

  /** Starts the verifiers, and the process `front`, which the broker, the gateway and the alerts actor share. */
  #startFrontProcesses(processes: ActorProcesses): Promise<unknown>[] {
    const { name: id, settings, kinds, isDaemon } = this.#options;
    const all: ActorSpec[] = [
      { kind: 'broker', id },
      { kind: 'gateway', id },
      { kind: 'alerts', id, isScheduled: isDaemon },
    ];
    const front = all.filter(({ kind }) => kinds.includes(kind));
    const verifiers = Array.from({ length: kinds.includes('verifier') ? settings.verify.processes : 0 }, (_, index) =>
      processes.ensureRunning(`verifier ${index + 1}`, [{ kind: 'verifier', id: `${id}-${index + 1}` }]),
    );
    return front.length > 0 ? [processes.ensureRunning('front', front), ...verifiers] : verifiers;
  }

  /** A daemon can serve from its old layout while a new one is built. A one-off command waits for the new one. */
  async #waitUntilSearchable(shards: LocalShards, layout: Layout): Promise<void> {
    const { settings, isDaemon, onWait } = this.#options;
    const { membership, disk } = this.runtime;
    const isSearchable = (): boolean =>
      membership.getReplicas().length > 0 && membership.getReplicas().every((replicas) => replicas.length > 0);
    const isReplacing = (): boolean => membership.listKnown('shard').some((shard) => shard.layout !== layout.id);
    const isReady = (): boolean =>
      shards.isReady(layout) || (isSearchable() && (!disk.hasSpace() || (isDaemon && isReplacing())));
    if (settings.machines.length > 0) {
      await membership.changed.waitUntil(isReady, OTHER_MACHINES_TIMEOUT_MS);
    } else if (!(await membership.changed.waitUntil(isReady, WAIT_MESSAGE_DELAY_MS))) {
      if (disk.problem) throw new KachiError('failed', `The index cannot be built. ${disk.problem}`);
      onWait(formatMessage('cluster.buildingIndex'));
      await membership.changed.waitUntil(isReady);
    }
    await shards.reconcile(layout);
  }

  /** Applies layout changes, replaces retired stores, and records process exits and the expected actors. */
  async #reconcileContinuously(shards: LocalShards, stores: LocalStores, processes: ActorProcesses): Promise<void> {
    const { state, membership, machine } = this.runtime;
    const { signal } = this.#stopping;
    let recorded: string[] = [];
    const reconcile = async (): Promise<void> => {
      try {
        await this.#exitLog.save(state.exits);
        const layout = await state.layouts.get(CURRENT_LAYOUT_KEY);
        if (layout) await shards.reconcile(layout);
        if (this.#options.kinds.includes('domain')) await stores.ensureAllRunning();
        const { actors } = processes;
        const statuses = membership.listAll().filter(({ kind, id }) => actors.includes(`${kind}.${id}`));
        if (statuses.length < actors.length || isDeepStrictEqual(actors, recorded)) return;
        await state.expectedActors.put(machine, statuses);
        recorded = actors;
      } catch (error) {
        if (!isTransient(error) && !signal.aborted)
          this.#log.error({ err: error }, "cannot reconcile the machine's processes");
      }
    };
    if (!signal.aborted) await reconcile();
    await runPeriodically(RECONCILE_INTERVAL_MS, signal, reconcile);
  }
}
