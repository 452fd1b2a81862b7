import type { dropPages, movePages, putPages } from '../../../protocol/messages/internal/store.ts';
import type { ParsedRequestOf, ReplyOf } from '../../../protocol/transport/endpoint.ts';
import { runPeriodically } from '../../common/async/concurrency.ts';
import { getUrlDomain } from '../../common/url/domains.ts';
import type { DomainContext } from '../context.ts';
import type { SiteControls } from '../jobs/site-controls.ts';
import { IdempotencyRecords } from '../store/idempotency.ts';
import { removeUrls, storePages } from '../store/pages.ts';
import { createPageKey, URLS, type UrlRecord } from '../store/schema.ts';

const EXPIRY_INTERVAL_MS = 3_600_000;

/** Applies imports, removals and moves to this store's domains, each `requestId` at most once. */
export class PageWriter {
  readonly #context: DomainContext;
  readonly #controls: SiteControls;
  readonly #idempotencyRecords: IdempotencyRecords;

  constructor(context: DomainContext, controls: SiteControls) {
    const { runtime, store } = context;
    this.#context = context;
    this.#controls = controls;
    this.#idempotencyRecords = new IdempotencyRecords(store);
    runPeriodically(EXPIRY_INTERVAL_MS, runtime.signal, () => this.#idempotencyRecords.deleteExpired()).catch(
      runtime.fail,
    );
  }

  async putPages({ requestId, pages }: ParsedRequestOf<typeof putPages>): Promise<ReplyOf<typeof putPages>> {
    const { runtime, store, owners } = this.#context;
    const partitions = [...Map.groupBy(pages, ([url]) => getUrlDomain(url))];
    const domains = partitions.map(([domain]) => domain);
    await store.tail.waitForCapacity();
    // Not `serveAtOwner`: ownership may be lost during the wait above.
    await owners.requireOwnership(domains);
    runtime.disk.requireSpace();
    const recordedCounts = await this.#idempotencyRecords.find(requestId, domains);
    const unapplied = partitions.filter((_, index) => recordedCounts[index] === undefined);
    const counts = new Map(unapplied.map(([domain, domainPages]) => [domain, domainPages.length]));
    await storePages(
      this.#idempotencyRecords.bindRequest(requestId, counts),
      unapplied.flatMap(([, domainPages]) => domainPages),
    );
    return { head: await store.sync() };
  }

  async dropPages({
    requestId,
    domain,
    site,
    url = '',
    dryRun,
  }: ParsedRequestOf<typeof dropPages>): Promise<ReplyOf<typeof dropPages>> {
    const { store } = this.#context;
    const preview = site ? await this.#controls.previewRemoval(domain, site) : undefined;
    const remove = () => (site ? this.#controls.removeSites(domain, site) : removeUrls(store, [url], true));
    const removed = dryRun
      ? (preview?.pageCount ??
        Number((await store.database.get<UrlRecord>(createPageKey(URLS, url)))?.digest !== undefined))
      : await this.#applyOnce(requestId, domain, remove);
    return { removed, sites: preview?.sites, heads: { [store.id]: await store.sync() } };
  }

  async movePages({
    requestId,
    domain,
    site,
    url = '',
    collection,
  }: ParsedRequestOf<typeof movePages>): Promise<ReplyOf<typeof movePages>> {
    const { store, collections } = this.#context;
    const plan = site ? await this.#controls.planMove(domain, site) : undefined;
    const moved = await this.#applyOnce(requestId, domain, async () => {
      if (!plan) return collections.movePage(domain, url, collection);
      let count = 0;
      for (const key of plan.ruleKeys) count += await collections.moveSite({ key, domain }, collection);
      return count;
    });
    return { moved, sites: plan?.sites, heads: { [store.id]: await store.sync() } };
  }

  /** Runs `write` unless `requestId` has been applied, and returns its page count. */
  async #applyOnce(requestId: string, domain: string, write: () => Promise<number>): Promise<number> {
    const [recordedCount] = await this.#idempotencyRecords.find(requestId, [domain]);
    if (recordedCount !== undefined) return recordedCount;
    const count = await write();
    await this.#context.owners.requireOwnership([domain]);
    await this.#idempotencyRecords.bindRequest(requestId, new Map([[domain, count]])).transact(() => undefined);
    return count;
  }
}
