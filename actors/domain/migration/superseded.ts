import { ignoreTransientError } from '../../../protocol/errors.ts';
import { unpack } from '../../../protocol/transport/codec.ts';
import { runPeriodically } from '../../common/async/concurrency.ts';
import type { DomainContext } from '../context.ts';
import type { CrawlService } from '../crawl-service.ts';
import type { UrlRecord } from '../store/schema.ts';
import { readMergedPages, sendToOwners } from './merge.ts';

const RETRY_INTERVAL_MS = 500;

/** Sends the pages of each superseded domain to its owner, and deletes them once that has confirmed them. */
export async function mergeSupersededDomains(context: DomainContext, crawlService: CrawlService): Promise<void> {
  const { runtime, store } = context;
  const { lease, signal } = runtime;
  const mergeAllDomains = async (): Promise<void> => {
    await store.committed.waitUntil(() => store.superseded.size > 0);
    const domains = [...store.superseded.keys()];
    await crawlService.reload(domains);
    for (const domain of domains)
      if (lease.isHeld && !signal.aborted) await ignoreTransientError(mergeDomain(context, crawlService, domain));
  };
  if (!signal.aborted) await mergeAllDomains();
  await runPeriodically(RETRY_INTERVAL_MS, signal, mergeAllDomains);
}

async function mergeDomain(context: DomainContext, crawlService: CrawlService, domain: string): Promise<void> {
  const { runtime, store, router } = context;
  const owner = await runtime.state.owners.get(domain);
  const isUnclaimed = !owner && (await router.queryHolders([domain])).holderCounts.get(domain) === 1;
  if (isUnclaimed || owner?.store === store.id) {
    await store.updateDomains([[domain, { isSuperseded: undefined }]]);
    await crawlService.reload([domain]);
    return;
  }

  // A write that passed its ownership check before the domain was superseded may commit during a scan.
  for (let isEmpty = false; !isEmpty;) {
    isEmpty = true;
    for await (const pages of readMergedPages(store.database, domain)) {
      isEmpty = false;
      await sendToOwners(context, pages);
      await store.transact(async (transaction) => {
        await transaction.loadRecords(pages.map(([url]) => url));
        for (const [url, record] of pages)
          if (transaction.getRecord(url)?.sequence === unpack<UrlRecord>(record).sequence)
            transaction.deleteMergedPage(url);
      });
    }
  }
  await store.deleteSuperseded(domain);
}
