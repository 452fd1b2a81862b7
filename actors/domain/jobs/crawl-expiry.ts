import { ignoreTransientError } from '../../../protocol/errors.ts';
import { storeCrawls } from '../../../protocol/messages/internal/store-crawl.ts';
import type { ReplyOf } from '../../../protocol/transport/endpoint.ts';
import { runPeriodically } from '../../common/async/concurrency.ts';
import type { DomainContext } from '../context.ts';
import { listPassCrawlIds } from '../frontier/sites.ts';

const CRAWL_TTL_MS = 7 * 86_400_000;
const INITIAL_DELAY_MS = 5000;
const EXPIRY_INTERVAL_MS = 3_600_000;

/** The crawls that this store's sites or outbox still refer to. */
export function listCrawlsInUse({ sites, outbox, owners }: DomainContext): ReplyOf<typeof storeCrawls> {
  const siteCrawlIds = sites.list().flatMap((site) => (site.removedAt === undefined ? listPassCrawlIds(site) : []));
  return { crawls: [...new Set([...siteCrawlIds, ...outbox.crawlIds])], isMigrating: owners.isMigrating };
}

/**
 * Periodically deletes expired crawls that no store uses, with their seeds and credentials. The live store with the
 * lowest id does it.
 */
export function runCrawlExpiry(context: DomainContext): Promise<void> {
  const { membership, signal } = context.runtime;
  let intervalMs = INITIAL_DELAY_MS;
  return runPeriodically(
    () => intervalMs,
    signal,
    async () => {
      intervalMs = EXPIRY_INTERVAL_MS;
      if (membership.listLive('domain').every(({ id }) => id >= context.store.id))
        await ignoreTransientError(deleteUnusedCrawls(context));
    },
  );
}

/** It requires a reply from every store, and deletes nothing during a migration. */
async function deleteUnusedCrawls({ runtime: { bus, state }, crawls, budgets }: DomainContext): Promise<void> {
  const expiredIds = await crawls.listIdsStartedBefore(Date.now() - CRAWL_TTL_MS);
  if (expiredIds.length === 0) return;
  const stores = await state.stores.keys();
  const replies = await Promise.all(stores.map((to) => bus.request(storeCrawls, {}, { to })));
  if (replies.some(({ isMigrating }) => isMigrating)) return;
  const used = new Set(replies.flatMap((reply) => reply.crawls));
  const unused = new Set(expiredIds.filter((id) => !used.has(id)));
  await budgets.deleteBudgets(unused);
  for (const id of unused) await crawls.delete(id);
}
