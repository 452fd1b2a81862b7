import { LRUCache } from 'lru-cache';
import { ignoreTransientError } from '../../../protocol/errors.ts';
import type { Endpoint, ReplyOf, RequestOf } from '../../../protocol/transport/endpoint.ts';
import type { ClusterState } from '../../runtime/state/cluster-state.ts';
import type { DomainContext } from '../context.ts';

const STORE_LIST_TTL_MS = 1000;
/**
 * The registered store ids. Membership includes new stores sooner, but drops a store that stays down, which would make
 * a partial result appear complete.
 */
const storeIdCache = new LRUCache<ClusterState, Promise<string[]>>({
  max: 1,
  ttl: STORE_LIST_TTL_MS,
  memoMethod: (state) => state.stores.keys().catch(() => []),
});

/**
 * Sends `request` to every store, and returns the replies ordered by store id. `partial` is true if a store was
 * unreachable.
 */
export async function requestAllStores<E extends Endpoint>(
  { runtime: { bus, membership, state }, store }: DomainContext,
  endpoint: E,
  request: RequestOf<E>,
): Promise<{ replies: ReplyOf<E>[]; partial: boolean }> {
  const ids = [
    ...new Set([store.id, ...(await storeIdCache.memo(state)), ...membership.listKnown('domain').map(({ id }) => id)]),
  ].sort();
  const results = await Promise.all(ids.map((to) => ignoreTransientError(bus.request(endpoint, request, { to }))));
  const replies = results.filter((reply) => reply !== undefined);
  return { replies, partial: replies.length < ids.length };
}
