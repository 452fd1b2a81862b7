import { createClient } from '../../../protocol/client.ts';
import {
  type storeBacklinks,
  storeStats,
  type storeWhatsNew,
} from '../../../protocol/messages/internal/store-reports.ts';
import { storeCheckLinks } from '../../../protocol/messages/link-checks.ts';
import type { stats } from '../../../protocol/messages/reports.ts';
import type { ParsedRequestOf, ReplyOf } from '../../../protocol/transport/endpoint.ts';
import { retryTransient } from '../../../protocol/transport/retry.ts';
import { SiteScope } from '../../common/url/site-scope.ts';
import type { DomainContext } from '../context.ts';
import { findLocalBacklinks } from './backlinks.ts';
import { LinkCheckJobs } from './link-check-jobs.ts';
import { LinkIndex } from './link-index.ts';
import { listNews } from './news.ts';
import { requestAllStores } from './scatter-gather.ts';
import { computeLocalStats, mergeStats } from './statistics.ts';
import { routeUrlCheck } from './url-checks.ts';

/** Retry timeout of a link check's requests. It covers the restart of the process that serves them. */
const CHECK_RETRY_TIMEOUT_MS = 60_000;

/** Owns one store's `LinkIndex` and `LinkCheckJobs`, and answers the report requests that need them. */
export class ReportService {
  readonly linkChecks: LinkCheckJobs;
  readonly #context: DomainContext;
  readonly #linkIndex: LinkIndex;

  /** Opens the link index, and starts its background indexing. */
  static async open(context: DomainContext): Promise<ReportService> {
    const { runtime, store } = context;
    const linkIndex = await LinkIndex.open(store);
    linkIndex.catchUpWhenIdle(runtime.signal).catch(runtime.fail);
    return new ReportService(context, linkIndex);
  }

  private constructor(context: DomainContext, linkIndex: LinkIndex) {
    this.#context = context;
    this.#linkIndex = linkIndex;
    this.linkChecks = new LinkCheckJobs(
      context.store,
      createClient(context.runtime.bus, { retryTimeoutMs: CHECK_RETRY_TIMEOUT_MS }),
      (request) => retryTransient(CHECK_RETRY_TIMEOUT_MS, () => routeUrlCheck(context, request)),
    );
  }

  async findLocalBacklinks(request: ParsedRequestOf<typeof storeBacklinks>): Promise<ReplyOf<typeof storeBacklinks>> {
    await this.#linkIndex.catchUp();
    return findLocalBacklinks(this.#context.store, request);
  }

  async listNews(request: ParsedRequestOf<typeof storeWhatsNew>): Promise<ReplyOf<typeof storeWhatsNew>> {
    const site = new SiteScope(request.site);
    await this.#linkIndex.catchUp();
    return { site: site.name, ...(await listNews(this.#context.store, site, request)) };
  }

  /** Requests the statistics of `request.site` from its owner, or without a site, merges those of every store. */
  async collectStats(request: ParsedRequestOf<typeof stats>): Promise<ReplyOf<typeof stats>> {
    if (request.site === undefined) {
      const { replies, partial } = await requestAllStores(this.#context, storeStats, request);
      return { ...mergeStats(replies), partial };
    }
    const site = new SiteScope(request.site);
    const reply = await this.#context.router.requestOwner(site.domain, storeStats, request);
    if (!reply?.urls) throw site.createNotStoredError();
    return reply;
  }

  /** Ownership is checked only for a single site, so a store without its lease still contributes to the cluster's totals. */
  async computeLocalStats(request: ParsedRequestOf<typeof storeStats>): Promise<ReplyOf<typeof storeStats>> {
    const { store, owners } = this.#context;
    const site = request.site === undefined ? undefined : new SiteScope(request.site);
    if (site) await owners.requireOwnership([site.domain]);
    await this.#linkIndex.catchUp();
    return { ...(await computeLocalStats(store, site)), partial: false };
  }

  /** Handles `checkLinks` for a domain without an owner: starts its first crawl, then polls the owner that this assigns. */
  async checkUnownedSite(request: ParsedRequestOf<typeof storeCheckLinks>): Promise<ReplyOf<typeof storeCheckLinks>> {
    const site = new SiteScope(request.site);
    await this.linkChecks.startFirstCrawl(site, request);
    const progress = await this.#context.router.requestOwner(site.domain, storeCheckLinks, request);
    if (!progress) throw site.createNotStoredError();
    return progress;
  }
}
