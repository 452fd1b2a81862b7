import { formatMessage } from '../../../protocol/catalog/index.ts';
import { ignoreTransientError, KachiError } from '../../../protocol/errors.ts';
import { waitForHeads } from '../../../protocol/messages/internal/shard.ts';
import type { LogHeads } from '../../../protocol/messages/pages.ts';
import { sleep } from '../../common/async/concurrency.ts';
import { REPLICA_TIMEOUT_MS } from '../../runtime/membership.ts';
import type { Runtime } from '../../runtime/runtime.ts';

const RETRY_DELAY_MS = 50;
const STORE_LOST_MESSAGE =
  'A domain process was lost, and some of these pages may have gone with it. Import them again.';
const FENCED_MESSAGE = 'Another store has a later claim to the domain. The two are being merged.';

/** `fenced`: a replica skipped one of the changes. `lost`: their store was declared lost, perhaps before they were read. */
type Visibility = 'searchable' | 'pending' | 'fenced' | 'lost';

export async function getVisibility(runtime: Runtime, heads: LogHeads): Promise<Visibility> {
  const visibility = await queryReplicas(runtime, heads);
  if (visibility !== 'searchable') return visibility;
  // Recovery reads from the replicas, so a change is safe only if it reached them before its store was declared lost.
  const states = await ignoreTransientError(runtime.state.getDecommissionStates(Object.keys(heads)));
  if (!states) return 'pending';
  return states.some(({ reason }) => reason === 'lost') ? 'lost' : 'searchable';
}

/** Whether queries see these changes from now on. It throws `not_owner` if the caller must repeat them at a new owner. */
export async function isSearchable(runtime: Runtime, heads: LogHeads): Promise<boolean> {
  const visibility = await getVisibility(runtime, heads);
  if (visibility === 'lost') throw new KachiError('not_owner', STORE_LOST_MESSAGE);
  if (visibility === 'fenced') throw new KachiError('not_owner', FENCED_MESSAGE);
  return visibility === 'searchable';
}

/**
 * Like `isSearchable`, for a caller that cannot repeat the write. A fenced change becomes searchable after its store
 * merges.
 */
export async function checkSearchable(runtime: Runtime, heads: LogHeads): Promise<boolean> {
  const visibility = await getVisibility(runtime, heads);
  if (visibility === 'lost') throw new KachiError('failed', STORE_LOST_MESSAGE);
  return visibility === 'searchable';
}

/**
 * Requires `heads` of every replica that may serve a complete result. Any other replica must catch up before it serves
 * one.
 */
async function queryReplicas({ bus, membership, settings }: Runtime, heads: LogHeads): Promise<Visibility> {
  const live = membership.listLive('shard', REPLICA_TIMEOUT_MS);
  const serving = live.filter(({ state }) => state === 'ready' || state === 'catching-up');
  const counts = membership
    .getReplicas()
    .map((replicas) => replicas.filter((replica) => serving.includes(replica)).length);
  if (counts.length === 0 || counts.includes(0)) return 'pending';
  // An unreachable replica marks itself stale only after a timeout, and only if it is on the minority side of a
  // partition.
  const isAnyMissing =
    Math.min(...counts) < settings.index.replicas || live.length < membership.listKnown('shard').length;
  if (isAnyMissing && !membership.hasStableMajority(REPLICA_TIMEOUT_MS)) return 'pending';
  const replies = await Promise.all(
    serving.map(({ id }) => ignoreTransientError(bus.request(waitForHeads, { heads }, { to: id }))),
  );
  if (!replies.every((reply) => reply?.reached)) return 'pending';
  return replies.some((reply) => reply?.isFenced) ? 'fenced' : 'searchable';
}

export async function waitUntilSearchable(runtime: Runtime, heads: LogHeads, timeoutMs: number): Promise<void> {
  const deadline = performance.now() + timeoutMs;
  while (!(await isSearchable(runtime, heads))) {
    if (runtime.signal.aborted) throw new KachiError('unavailable', formatMessage('cluster.domainStopping'));
    // The store may be declared lost meanwhile, and then only a retry of the request restores the change.
    if (runtime.lease.hasExpired) throw new KachiError('unavailable', formatMessage('cluster.leaseLost'));
    if (performance.now() > deadline) {
      throw new KachiError('failed', formatMessage('cluster.shardBehind'));
    }
    await sleep(RETRY_DELAY_MS);
  }
}
