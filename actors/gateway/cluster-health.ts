import { formatMessage } from '../../protocol/catalog/index.ts';
import type { KachiClient } from '../../protocol/client.ts';
import { getErrorMessage } from '../../protocol/errors.ts';
import type { ActorHealth, Overview, ProcessExit, Repair } from '../../protocol/messages/cluster.ts';
import type { Status } from '../../protocol/messages/status.ts';
import { getDisplayHost } from './i18n/format.ts';
import type { Messages } from './i18n/messages.ts';

const MAX_LISTED_DOMAINS = 3;

export function describeRepair({ kind, subject, count = 0 }: Repair, messages: Messages): string {
  return messages.repair[kind](subject, count);
}

export function describeExit({ process, actors, signal, status = 0 }: ProcessExit, { cluster }: Messages): string {
  const name = actors.length > 0 ? actors.map((actor) => actor.replace('.', ' ')).join(', ') : process;
  return signal ? cluster.events.killed(name, signal) : cluster.events.exited(name, status);
}

/** A one-line summary of `status`, for the cluster page and `kachi status`. */
export function describeActor(status: Status, { actor, count }: Messages): string {
  switch (status.kind) {
    case 'domain': {
      const names = actor.domains(
        status.domains.slice(0, MAX_LISTED_DOMAINS).map(getDisplayHost),
        status.domainCount - MAX_LISTED_DOMAINS,
      );
      return `${count.pages(status.pages)}, ${actor.queued(status.queued)}: ${names}`;
    }
    case 'shard':
      return `${actor.shard(status.shard, status.shards)}: ${count.pages(status.documents)}, ${actor.lag(status.lag)}`;
    case 'broker':
      return count.queries(status.queries);
    case 'gateway':
      return status.url;
    default:
      return '';
  }
}

/** For this many minutes after a crash, the health summary is a warning. */
const RECENT_CRASH_MINUTES = 10;

export interface ClusterEvent {
  at: number;
  machine: string;
  description: string;
  /** An error message, in English. */
  cause?: string;
}

/** If no supervisor responds, the overview has a `problem`, and its actors come from `listStatuses`. */
export function fetchOverview(
  client: KachiClient,
  listStatuses: () => Status[] | Promise<Status[]>,
): Promise<Overview> {
  return client.overview({}).catch(async (error) => ({
    actors: (await listStatuses()).map((status) => ({ ...status, health: 'up' })),
    problem: formatMessage('cluster.noSupervisor', { cause: getErrorMessage(error) }),
    repairs: [],
    exits: [],
  }));
}

export function isUnhealthy({ health, problem }: ActorHealth): boolean {
  return health !== 'up' || problem !== undefined;
}

export function hasRestartedRecently({ restarts, startedAt }: Status): boolean {
  return restarts > 0 && isRecent(startedAt);
}

function isRecent(time: number): boolean {
  return Date.now() - time < RECENT_CRASH_MINUTES * 60_000;
}

/** A one-line health summary, for the cluster page and `kachi status`. */
export function summarizeHealth(
  { actors, problem, exits }: Overview,
  { cluster }: Messages,
): { severity: 'success' | 'warning' | 'error'; text: string } {
  const unhealthyCount = actors.filter(isUnhealthy).length;
  if (unhealthyCount > 0) return { severity: 'error', text: cluster.unhealthy(unhealthyCount) };
  if (problem) return { severity: 'error', text: cluster.degraded };
  // Another machine's restarted actor may report before its supervisor has stored the exit.
  const crashCount = Math.max(exits.filter(({ at }) => isRecent(at)).length, Number(actors.some(hasRestartedRecently)));
  return crashCount > 0
    ? { severity: 'warning', text: cluster.crashed(crashCount, RECENT_CRASH_MINUTES) }
    : { severity: 'success', text: cluster.healthy };
}

/** Process exits and repairs, oldest first. */
export function listEvents({ exits, repairs }: Overview, messages: Messages): ClusterEvent[] {
  return [
    ...exits.map((exit) => ({ ...exit, description: describeExit(exit, messages) })),
    ...repairs.map((repair) => ({ ...repair, description: describeRepair(repair, messages) })),
  ].sort((a, b) => a.at - b.at);
}
