import { formatMessage } from '../../../protocol/catalog/index.ts';
import { ignoreTransientError, KachiError } from '../../../protocol/errors.ts';
import { storeHead } from '../../../protocol/messages/internal/migration.ts';
import type { auditClaims, resolveFences } from '../../../protocol/messages/internal/store.ts';
import type { ParsedRequestOf, ReplyOf } from '../../../protocol/transport/endpoint.ts';
import { mapConcurrent, sleep } from '../../common/async/concurrency.ts';
import type { DomainContext } from '../context.ts';
import { scanUrlRecords } from '../store/pages.ts';
import type { DomainStore } from '../store/store.ts';

export const AUDIT_BATCH_DOMAINS = 256;
const AUDIT_INTERVAL_MS = 10_000;

/** Audits those of `domains` that the store has data for, and returns them. A router requests it before it trusts a row. */
export async function auditHeldDomains(
  { store, owners }: DomainContext,
  domains: string[],
): Promise<ReplyOf<typeof auditClaims>> {
  const heldDomains = domains.filter((domain) => store.hasData(domain));
  if (heldDomains.length > 0) {
    await owners.requireLease();
    await owners.audit(heldDomains);
  }
  return { heldDomains };
}

/** A shard requests it after it has skipped this store's changes for a higher epoch. Returns the owners' log heads. */
export async function resolveFencedDomains(
  { runtime, store, owners }: DomainContext,
  { epochs }: ParsedRequestOf<typeof resolveFences>,
): Promise<ReplyOf<typeof resolveFences>> {
  await owners.requireLease();
  await owners.audit(epochs.map(([domain]) => domain));
  for (const [domain, epoch] of epochs.filter(([name]) => store.hasData(name))) {
    // The higher epoch has no ownership row. If its store returns, it sees the raised epoch and merges into this
    // store.
    if (store.domains.has(domain) && (await owners.raiseEpoch(domain, epoch))) await repeatLog(store, domain);
    else throw new KachiError('unavailable', formatMessage('cluster.pagesMoving', { domain }));
  }
  const ownerIds = await mapConcurrent(epochs, ([domain]) => {
    owners.invalidate(domain);
    return owners.findOwner(domain);
  });
  const getHead = async (to: string): Promise<[string, number]> => [
    to,
    (await runtime.bus.request(storeHead, {}, { to })).head,
  ];
  return {
    heads: Object.fromEntries(await Promise.all([...new Set(ownerIds)].filter((id) => id !== undefined).map(getHead))),
  };
}

/** Audits all claims of the store in a slow rolling pass. After a repair, the next batch follows without a delay. */
export async function runRollingAudit({ runtime: { lease, signal }, store, owners }: DomainContext): Promise<void> {
  while (!signal.aborted) {
    const domains = [...store.domains.keys(), ...store.incoming.keys()];
    let isRepairing = false;
    for (let start = 0; start === 0 || start < domains.length; start += AUDIT_BATCH_DOMAINS) {
      if (!isRepairing) await sleep(AUDIT_INTERVAL_MS, signal);
      if (signal.aborted) return;
      const batch = domains.slice(start, start + AUDIT_BATCH_DOMAINS);
      const result = lease.isHeld ? await ignoreTransientError(owners.audit(batch)) : undefined;
      isRepairing = (result?.repairCount ?? 0) > 0;
    }
  }
}

async function repeatLog(store: DomainStore, domain: string): Promise<void> {
  for await (const records of scanUrlRecords(store, domain)) {
    const urls = records.map(([url]) => url);
    await store.transact(async (transaction) => {
      if (!store.domains.has(domain)) return;
      await transaction.loadRecords(urls);
      for (const url of urls) if (transaction.getRecord(url)?.sequence !== undefined) transaction.repeatLogEntry(url);
    });
  }
}
