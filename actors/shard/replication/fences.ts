import { ignoreTransientError } from '../../../protocol/errors.ts';
import { resolveFences } from '../../../protocol/messages/internal/store.ts';
import { runPeriodically } from '../../common/async/concurrency.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import type { Fence } from '../index/schema.ts';
import type { ShardIndex } from '../index/shard-index.ts';
import type { Indexer } from './indexer.ts';

const REPORT_INTERVAL_MS = 250;
const MAX_FENCES_PER_REPORT = 1024;
const CATCH_UP_TIMEOUT_MS = 60_000;

/** Reports each fence to its store, and clears it once the skipped changes are indexed from newer log entries. */
export async function reportFences({ bus, signal }: Runtime, index: ShardIndex, indexer: Indexer): Promise<void> {
  const reportToStore = async ([to, storeFences]: [string, Fence[]]): Promise<void> => {
    const fences = storeFences.slice(0, MAX_FENCES_PER_REPORT);
    const epochs = fences.map(({ domain, epoch }): [string, number] => [domain, epoch]);
    const reply = await ignoreTransientError(bus.request(resolveFences, { epochs }, { to }));
    if (!reply || !(await indexer.waitUntilIndexed(reply.heads, CATCH_UP_TIMEOUT_MS)) || signal.aborted) return;
    // The entries of a domain's new owner may have been fenced too.
    const otherFences = index.listFences().filter(({ store }) => store !== to && store in reply.heads);
    const unresolvedDomains = new Set(otherFences.map(({ domain }) => domain));
    await index.clearFences(fences.filter(({ domain }) => !unresolvedDomains.has(domain)));
  };
  await runPeriodically(REPORT_INTERVAL_MS, signal, () =>
    Promise.all([...Map.groupBy(index.listFences(), ({ store }) => store)].map(reportToStore)),
  );
}
