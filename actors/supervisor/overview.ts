import { setTimeout as sleep } from 'node:timers/promises';
import { formatMessage } from '../../protocol/catalog/index.ts';
import { KachiError } from '../../protocol/errors.ts';
import {
  type ActorHealth,
  type Health,
  overview,
  type ProcessExit,
  ping,
  type Repair,
} from '../../protocol/messages/cluster.ts';
import type { Status } from '../../protocol/messages/status.ts';
import { describeIncompatibleMachines } from '../runtime/cluster-version.ts';
import type { Runtime } from '../runtime/runtime.ts';
import { NO_LEADER_MESSAGE, type StoreRecord } from '../runtime/state/cluster-state.ts';
import type { ExitLog } from './exit-log.ts';

const JETSTREAM_TIMEOUT_MS = 500;
const DOMAIN_REPAIR_KINDS: Repair['kind'][] = ['claim-restored', 'double-claim'];
const EVENT_TTL_MS = 7 * 86_400_000;

/** Serves `kachi.overview`, from each supervisor's expected actors and the latest status messages. */
export function serveOverview(runtime: Runtime, exitLog: ExitLog): void {
  const { membership, settings, state } = runtime;
  let expectedActors = new Map<string, Status[]>();
  let repairs = new Map<string, Repair[]>();
  let exits = new Map<string, ProcessExit[]>();
  runtime.serve(overview, { concurrency: 8, capacity: 64 }, async (_request, { isOperator }) => {
    // The overview matters most when JetStream is failing, so each read falls back to its previous result.
    const replicationProblem = withFallback(state.getReplicationProblem(), NO_LEADER_MESSAGE);
    const stores = withFallback(state.stores.entries(), new Map<string, StoreRecord>());
    const retired = withFallback(state.retired.listKeysWithTombstones(), []);
    [expectedActors, repairs, exits] = await Promise.all([
      withFallback(state.expectedActors.entries(), expectedActors),
      withFallback(state.repairs.entries(), repairs),
      withFallback(state.exits.entries(), exits),
    ]);
    const isConfigured = (machine: string): boolean =>
      settings.machines.some(({ name }) => name === machine) || machine === runtime.machine;
    const recorded = [...expectedActors].flatMap(([machine, statuses]) => (isConfigured(machine) ? statuses : []));
    const latest = new Map(
      [...recorded, ...membership.listAll()].map((status) => [`${status.kind}.${status.id}`, status]),
    );
    // A lost store never publishes the state `stopped`.
    for (const id of await retired) latest.delete(`domain.${id}`);
    const actors = [...latest]
      .sort(([a], [b]) => a.localeCompare(b))
      .map(
        async ([name, status]): Promise<ActorHealth> => ({ ...status, health: await getHealth(runtime, name, status) }),
      );
    const incompatible = membership.listIncompatibleMachines();
    const versionProblem = incompatible.length > 0 ? describeIncompatibleMachines(incompatible) : undefined;
    return {
      actors: await Promise.all(actors),
      problem: versionProblem ?? (await replicationProblem) ?? describeMigrations(await stores),
      repairs: [...repairs.values()]
        .flat()
        .filter(isUnexpired)
        // The subject may be a private domain.
        .map((repair) =>
          isOperator || !DOMAIN_REPAIR_KINDS.includes(repair.kind) ? repair : { ...repair, subject: '' },
        )
        .sort((a, b) => a.at - b.at),
      exits: exitLog
        .mergeWith([...exits.values()].flat())
        .filter(isUnexpired)
        // The error may name a private page.
        .map((exit) => (isOperator ? exit : { ...exit, cause: undefined })),
    };
  });
}

function isUnexpired({ at }: { at: number }): boolean {
  return at > Date.now() - EVENT_TTL_MS;
}

/** Reads the store records, since a store whose disk was wiped has no actor to report its migration. */
function describeMigrations(stores: Map<string, StoreRecord>): string | undefined {
  const machines = new Set([...stores.values()].flatMap(({ machine, leaving }) => (leaving ? machine : [])));
  return machines.size > 0
    ? formatMessage('cluster.domainsMoving', { machines: [...machines].join(' and ') })
    : undefined;
}

function withFallback<T>(read: Promise<T>, fallback: T): Promise<T> {
  return Promise.race([read.catch(() => fallback), sleep(JETSTREAM_TIMEOUT_MS, fallback, { ref: false })]);
}

/** NATS reports "no responders" at once, which distinguishes a dead actor from a stalled one. */
async function getHealth({ bus, membership }: Runtime, name: string, status: Status): Promise<Health> {
  // An actor that has just resumed answers the ping, but its last status may be stale.
  const health = membership.isUnresponsive(status) ? 'slow' : 'up';
  try {
    await bus.request(ping, {}, { to: name });
    return health;
  } catch (error) {
    return error instanceof KachiError && error.code === 'unavailable' ? 'down' : health;
  }
}
