import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { formatMessage } from '../../../protocol/catalog/index.ts';
import type { KachiClient } from '../../../protocol/client.ts';
import { type ErrorBody, KachiError } from '../../../protocol/errors.ts';
import type { CrawlProgress } from '../../../protocol/messages/crawl.ts';
import type { checkLinks, deadLinks, LinkCheckProgress, LinkReport } from '../../../protocol/messages/link-checks.ts';
import type { ParsedRequestOf, ReplyOf } from '../../../protocol/transport/endpoint.ts';
import { hasStoredPages, planRecrawl } from '../../common/stored-site.ts';
import type { SiteScope } from '../../common/url/site-scope.ts';
import { createLinkCheckErrorKey, LINK_REPORTS } from '../store/schema.ts';
import type { DomainStore } from '../store/store.ts';
import { LinkChecker, type UrlChecker } from './link-checker.ts';

type CheckRequest = ParsedRequestOf<typeof checkLinks>;

interface Job {
  site: string;
  isRunning: boolean;
  crawl?: CrawlProgress;
  /** Released when the job ends, since it holds every link of the site in memory. */
  checker?: LinkChecker;
  checkedCount: number;
  error?: KachiError;
}

const MAX_JOBS = 1000;

/**
 * Runs link checks, each after its recrawl, and stores each site's last report and error. A job that was lost in a
 * process restart is started again by the next poll.
 */
export class LinkCheckJobs {
  readonly #store: DomainStore;
  readonly #client: KachiClient;
  readonly #checkUrl: UrlChecker;
  readonly #jobs = new LRUCache<string, Job>({ max: MAX_JOBS });

  constructor(store: DomainStore, client: KachiClient, checkUrl: UrlChecker) {
    this.#store = store;
    this.#client = client;
    this.#checkUrl = checkUrl;
  }

  /** Starts the check that `request.id` names unless it exists, and returns its progress. */
  pollCheck(site: SiteScope, request: CheckRequest): LinkCheckProgress {
    const jobId = getJobId(site, request);
    const job = this.#jobs.get(jobId) ?? this.#startJob(site, request);
    this.#jobs.set(jobId, job);
    if (job.error) {
      this.#jobs.delete(jobId);
      throw job.error;
    }
    return getProgress(job);
  }

  /** Starts the crawl of a domain without an owner. That assigns an owner, whose job then joins the crawl by its id. */
  async startFirstCrawl(site: SiteScope, request: CheckRequest): Promise<void> {
    if (!request.crawl) throw site.createNotStoredError();
    await this.#client.startCrawl({ id: getJobId(site, request), sites: [{ ...request.crawl, seed: site.url }] });
  }

  async getLastResult(site: SiteScope): Promise<ReplyOf<typeof deadLinks>> {
    const findRunningJob = () => this.#jobs.find((job) => job.site === site.name && job.isRunning);
    const { database } = this.#store;
    // The stored error is provisional while a job runs, and a job may start or end during the reads.
    const earlierJob = findRunningJob();
    const report = (await database.get<LinkReport>(LINK_REPORTS + site.name)) ?? null;
    const error = await database.get<ErrorBody>(createLinkCheckErrorKey(site.name));
    const job = earlierJob ?? findRunningJob();
    return job
      ? { site: site.name, report, isChecking: true, progress: getProgress(job) }
      : { site: site.name, report, isChecking: false, lastError: error ?? undefined };
  }

  #startJob(site: SiteScope, request: CheckRequest): Job {
    const job: Job = { site: site.name, isRunning: true, checkedCount: 0 };
    void this.#runJob(job, site, request)
      .catch(async (cause: unknown) => {
        const error = KachiError.from(cause);
        // If this write fails, the provisional error stays.
        await this.#store.database.put(createLinkCheckErrorKey(site.name), error.toJSON()).catch(() => undefined);
        job.error = error;
      })
      .finally(() => {
        job.isRunning = false;
        job.checker = undefined;
      });
    return job;
  }

  async #runJob(job: Job, site: SiteScope, request: CheckRequest): Promise<void> {
    const { database } = this.#store;
    // Provisional: it is read only if this process stops before the job ends.
    const interruption = new KachiError('failed', formatMessage('crawl.linkCheckInterrupted', { site: site.name }));
    await database.put(createLinkCheckErrorKey(site.name), interruption.toJSON());
    await this.#recrawl(job, site, request);
    const { encoding } = await this.#client.lastCrawl({ site: site.name });
    job.checker = new LinkChecker(this.#store, site, this.#checkUrl, encoding);
    const report = await job.checker.run(request.outside);
    if (job.crawl) report.crawl = { problems: job.crawl.problems, pausedSites: job.crawl.pausedSites };
    await database.put(LINK_REPORTS + site.name, report);
    await database.put(createLinkCheckErrorKey(site.name), null);
    job.checkedCount = report.checked;
  }

  /** Rejects if the site cannot be crawled, since a report on its stale stored pages would be misleading. */
  async #recrawl(job: Job, site: SiteScope, request: CheckRequest): Promise<void> {
    const sites = request.crawl ? await planRecrawl(this.#client, site, request.crawl) : [];
    if (sites.length === 0) return;
    const { failedSites, problems } = await this.#client.crawl({ id: getJobId(site, request), sites }, (progress) => {
      job.crawl = progress;
    });
    const [failedSite] = failedSites;
    if (failedSite)
      throw new KachiError(
        'failed',
        formatMessage('crawl.failed', { site: failedSite.site, cause: failedSite.reason }),
      );
    const [problem] = problems;
    if (problem && !(await hasStoredPages(this.#client, site))) {
      throw new KachiError(
        'not_found',
        formatMessage('crawl.empty', { site: site.name, url: problem.url, cause: problem.reason }),
      );
    }
  }
}

/** The job id is also the crawl id. It is a hash, since crawl ids allow fewer characters than the request's `id`. */
function getJobId(site: SiteScope, { id }: CheckRequest): string {
  return hash('sha1', `${site.name} ${id}`);
}

function getProgress({ isRunning, crawl, checker, checkedCount }: Job): LinkCheckProgress {
  return isRunning
    ? { state: 'checking', checked: 0, total: 0, ...checker?.getProgress(), crawl }
    : { state: 'done', checked: checkedCount, total: checkedCount, crawl };
}
