import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { createClient, type KachiClient } from '../../protocol/client.ts';
import { ignoreTransientError, isTransient, KachiError } from '../../protocol/errors.ts';
import { ping } from '../../protocol/messages/cluster.ts';
import type { ActorKind } from '../../protocol/messages/status.ts';
import { Bus, type BusOptions } from '../../protocol/transport/bus.ts';
import type { RetryListener } from '../../protocol/transport/retry.ts';
import { sleep } from '../common/async/concurrency.ts';
import { HOST_FILE, type HostInfo, type Unlock } from '../supervisor/data-directory.ts';
import type { Machine } from '../supervisor/machine.ts';
import { type CommandContext, createCommandContext, type GlobalOptions } from './context.ts';
import { requireRocksDb } from './native-addon.ts';
import { printStderr, waitForStopSignal } from './terminal.ts';
import { WaitReporter } from './wait-reporter.ts';

const POLL_INTERVAL_MS = 50;
/** A shorter wait for the data directory's lock is not reported. */
const LOCK_NOTICE_DELAY_MS = 1000;
/**
 * Exceeds the interval at which every actor publishes its status unrequested, so no status within it means no cluster.
 */
const STATUS_PROBE_TIMEOUT_MS = 1200;
/** Retry timeouts. Requests to stores outlast a process restart; interactive searches fail sooner. */
const STORE_RETRY_TIMEOUT_MS = 60_000;
const SEARCH_RETRY_TIMEOUT_MS = 10_000;

type ClusterTask<T> = (client: KachiClient, bus: Bus, context: CommandContext) => Promise<T>;

/**
 * Runs `task` against the running cluster. If none is running, starts a temporary one with shards, a broker and the
 * actors in `kinds`, and stops it when `task` ends. The process that runs a data directory's cluster is its host, and
 * each other command that connects to it is a guest.
 */
export async function withCluster<T>(options: GlobalOptions, kinds: ActorKind[], task: ClusterTask<T>): Promise<T> {
  const context = await createCommandContext(options);
  const runOnBus = (bus: Bus, isStopped?: () => boolean): Promise<T> => runTask(task, bus, context, kinds, isStopped);
  const runAndClose = (bus: Bus, isStopped?: () => boolean): Promise<T> =>
    runOnBus(bus, isStopped).finally(() => bus.close());
  // A temporary local cluster cannot replace a remote or multi-machine one.
  if (options.server || context.settings.machines.length > 0)
    return runAndClose(await Bus.connect(resolveRunningCluster(context)));
  const remoteBus =
    context.connection && !findRunningHost(context) && (await connectIfClusterRunning(context.connection));
  if (remoteBus) return runAndClose(remoteBus);

  const noticeAt = performance.now() + LOCK_NOTICE_DELAY_MS;
  for (let isReported = false; ; await sleep(POLL_INTERVAL_MS)) {
    const unlock = context.directory.tryLockAsHost();
    if (unlock) return withTemporaryCluster(context, ['shard', 'broker', ...kinds], unlock, runOnBus);
    const host = context.directory.readJson<HostInfo>(HOST_FILE);
    const releaseGuestLock =
      host && kinds.every((kind) => host.kinds.includes(kind)) && context.directory.tryLockAsGuest();
    if (releaseGuestLock) {
      const bus = await ignoreTransientError(Bus.connect({ ...host.connection, privateInbox: true }));
      if (bus) return runAndClose(bus, () => !findRunningHost(context)).finally(releaseGuestLock);
      releaseGuestLock();
    }
    if (isReported || performance.now() < noticeAt) continue;
    isReported = true;
    printStderr(`Waiting: ${describeLockHolder(context, host, Boolean(releaseGuestLock))}`);
  }
}

function describeLockHolder({ directory }: CommandContext, host: HostInfo | undefined, isUnreachable: boolean): string {
  if (!host) return `Another kachi is using ${directory.path}, and is starting, stopping or restoring a backup.`;
  const holder = `Another kachi (process ${host.pid}) is using ${directory.path}`;
  return isUnreachable
    ? `${holder}, but its nats-server does not answer. Resume or stop that process.`
    : `${holder}. This command starts when that one ends. With "kachi up", commands run at the same time.`;
}

/**
 * Runs `task` with a client that prints the cause of each delay. `isStopped` returns whether the local cluster has
 * stopped.
 */
async function runTask<T>(
  task: ClusterTask<T>,
  bus: Bus,
  context: CommandContext,
  kinds: ActorKind[],
  isStopped?: () => boolean,
): Promise<T> {
  const findOutage = (): string | undefined => {
    if (isStopped?.()) return `The cluster for ${context.directory.path} has stopped. Start it again with "kachi up".`;
    return bus.isConnected
      ? undefined
      : 'The connection to NATS is down. Check that its server and "kachi up" are running.';
  };
  const reporter = new WaitReporter(findOutage);
  const usesStores = kinds.includes('domain');
  const timeoutMs = usesStores ? STORE_RETRY_TIMEOUT_MS : SEARCH_RETRY_TIMEOUT_MS;
  const onRetry: RetryListener = (error, elapsedMs) => {
    // A crawl retries beyond `timeoutMs`, until a lost machine's domains have migrated. That cannot happen during an
    // outage.
    if (elapsedMs > timeoutMs && findOutage()) throw error;
    reporter.onRetry(error, elapsedMs);
  };
  const { key } = context;
  const asOperator = key === undefined && (!context.hasExplicitCredentials || (await hasOperatorRights(bus)));
  const client = createClient(bus, { key, asOperator, retryTimeoutMs: timeoutMs, onRetry });
  using _statusWatch = usesStores ? reporter.watchStatus(bus) : undefined;
  try {
    return await task(client, bus, context);
  } catch (error) {
    if (!(error instanceof KachiError && isTransient(error))) throw error;
    throw new KachiError(error.code, reporter.describeError(error), { cause: error });
  }
}

/** Probes an operator subject without responders. NATS denies the query user every subject except the public ones. */
function hasOperatorRights(bus: Bus): Promise<boolean> {
  return bus.request(ping, {}, { to: 'nobody' }).then(
    () => true,
    (error: unknown) => KachiError.from(error).code !== 'denied',
  );
}

/** Returns the connection options of a cluster that must already be running. Throws `unavailable` if there is none. */
export function resolveRunningCluster(context: CommandContext): BusOptions {
  const { directory, connection } = context;
  const localConnection = findRunningHost(context)?.connection;
  const hasCredentials = connection?.user ?? connection?.token ?? connection?.credentials;
  if (connection && (hasCredentials || connection.nats !== localConnection?.nats)) return connection;
  if (localConnection) return { ...localConnection, privateInbox: true };
  throw new KachiError('unavailable', `No cluster is running for ${directory.path}. Start one with "kachi up".`);
}

export async function createMachine(context: CommandContext, kinds: ActorKind[], isDaemon: boolean): Promise<Machine> {
  await requireRocksDb();
  const { Machine } = await import('../supervisor/machine.ts');
  return new Machine({ ...context, name: context.machine, kinds, isDaemon, onWait: printStderr });
}

export function writeHostFile({ directory }: CommandContext, machine: Machine, kinds: ActorKind[]): void {
  directory.writeJson(HOST_FILE, {
    pid: process.pid,
    kinds,
    connection: machine.operatorConnection,
  } satisfies HostInfo);
}

function findRunningHost({ directory }: CommandContext): HostInfo | undefined {
  if (!existsSync(join(directory.path, HOST_FILE))) return undefined;
  // A killed cluster leaves a stale `HOST_FILE`, but releases the host lock.
  const unlock = directory.tryLockAsHost();
  unlock?.();
  return unlock ? undefined : directory.readJson<HostInfo>(HOST_FILE);
}

/**
 * Connects to `connection`, and returns the bus only if an actor publishes a status within `STATUS_PROBE_TIMEOUT_MS`.
 */
async function connectIfClusterRunning(connection: BusOptions): Promise<Bus | undefined> {
  const bus = await Bus.connect(connection);
  const hasStatus = await new Promise<boolean>((resolve) => {
    const unsubscribe = createClient(bus).onStatus(() => {
      unsubscribe();
      resolve(true);
    });
    setTimeout(resolve, STATUS_PROBE_TIMEOUT_MS, false);
  });
  if (!hasStatus) await bus.close();
  return hasStatus ? bus : undefined;
}

/** Starts the actors in `kinds`, runs `task`, stops them and releases the host lock with `unlock`. */
async function withTemporaryCluster<T>(
  context: CommandContext,
  kinds: ActorKind[],
  unlock: Unlock,
  task: (bus: Bus) => Promise<T>,
): Promise<T> {
  const isDaemon = false;
  const machine = await createMachine(context, kinds, isDaemon).catch((error: unknown) => {
    // Release the lock explicitly, since a process such as `kachi mcp` keeps running after the failure.
    unlock();
    throw error;
  });
  const interrupted = waitForStopSignal().then(() => {
    throw new KachiError('failed', 'Interrupted. Data that was already stored is kept.');
  });
  // Exclusive lock that keeps other commands from connecting while the actors stop.
  let allowGuests: Unlock | undefined;
  const startAndRun = async (): Promise<T> => {
    await machine.start();
    writeHostFile(context, machine, kinds);
    try {
      return await task(machine.runtime.bus);
    } finally {
      allowGuests = await lockOutGuests(context);
    }
  };
  try {
    return await Promise.race([startAndRun(), interrupted]);
  } finally {
    context.directory.removeConnectionFiles();
    await machine.stop();
    allowGuests?.();
    unlock();
  }
}

/** Waits until the other commands that use this temporary cluster have ended, and keeps new ones from connecting. */
async function lockOutGuests({ directory }: CommandContext): Promise<Unlock> {
  for (; ; await sleep(POLL_INTERVAL_MS)) {
    const unlock = directory.tryLockOutGuests();
    if (unlock) return unlock;
  }
}
