import { z } from 'zod';
import { formatMessage } from '../catalog/index.ts';
import { siteOverrides } from '../settings/crawl.ts';
import { webUrl } from '../settings/values.ts';
import { defineEndpoint } from '../transport/endpoint.ts';
import { MIB } from '../units.ts';

export const crawlId = z.string().regex(/^[\w-]{1,64}$/, formatMessage('validation.identifier'));

/** `ca` is a local file path, which a message must not set. */
const { ca: _file, ...crawlOverrides } = siteOverrides;

export const startCrawl = defineEndpoint({
  subject: 'crawl.start',
  summary: 'Starts a crawl. A site with queued URLs resumes; a finished one is recrawled.',
  access: 'operator',
  maxRequestBytes: 64 * MIB,
  timeoutMs: 60_000,
  request: z.strictObject({
    id: crawlId.optional().describe('An idempotency key of your choice, which makes the request safe to retry.'),
    sites: z
      .array(z.strictObject({ seed: webUrl.describe('The URL at which the crawl starts.'), ...crawlOverrides }))
      .min(1)
      .describe("Each site's seed, and the settings that differ from cluster.yaml's."),
  }),
  reply: z.object({ id: z.string() }),
});

export const crawlCounters = z.object({
  queued: z.int().describe('URLs in the frontier.'),
  fetched: z.int().describe('URLs that the server answered without an error.'),
  indexed: z.int().describe('Pages of this crawl that are in the index, changed or not.'),
  failed: z.int().describe('URLs that failed permanently or exhausted their retries.'),
  skipped: z.int().describe('URLs not fetched because of robots.txt, the address guard or a limit.'),
});
export type CrawlCounters = z.output<typeof crawlCounters>;

export const crawlProblem = z.object({ url: z.string(), reason: z.string() });
export type CrawlProblem = z.output<typeof crawlProblem>;

const time = z.number().describe('In milliseconds since 1970.');

export const backoffSite = z.object({ site: z.string(), until: time });

export const failedSite = z.object({ site: z.string(), reason: z.string() });

export const crawlProgress = defineEndpoint({
  subject: 'crawl.progress',
  summary: "Returns a crawl's progress, and whether it has ended.",
  access: 'operator',
  request: z.strictObject({ id: crawlId }),
  reply: z.object({
    state: z
      .enum(['crawling', 'indexing', 'done'])
      .describe('`done`: nothing is left to fetch, and all is searchable.'),
    ...crawlCounters.shape,
    problems: z.array(crawlProblem).describe('A few URLs that failed, and any seed that was not indexed.'),
    pausedSites: z.array(z.string()).describe('Sites, up to 20, that are paused.'),
    heldSites: z.array(backoffSite).describe('Some of the sites that are waiting for a Retry-After to expire.'),
    emptySites: z.array(z.string()).describe('Sites, up to 20, that have no indexed page so far.'),
    failedSites: z
      .array(failedSite)
      .describe('Sites, up to 20, whose stored pages could not be rechecked because of an outage or a lost session.'),
  }),
});
export type CrawlProgress = z.output<typeof crawlProgress.reply>;

export const explain = defineEndpoint({
  subject: 'crawl.explain',
  summary: 'Explains why a URL is or is not in the index, and when it is next due. It fetches nothing.',
  access: 'operator',
  request: z.strictObject({
    url: z.string().trim().min(1).describe('Its scheme and a trailing slash may be left out.'),
  }),
  reply: z.object({
    url: z.string().describe('The normalised URL.'),
    indexed: z.boolean(),
    reason: z.string().describe('A human-readable explanation.'),
    state: z.enum(['unknown', 'queued', 'fetched', 'redirected', 'skipped', 'failed', 'imported']),
    site: z.string().optional().describe('The crawled site that it belongs to.'),
    collection: z.string().optional(),
    duplicateOf: z.string().optional().describe('The duplicate that search results show instead of this page.'),
    depth: z.int().optional().describe('The number of links from a seed.'),
    location: z.string().optional().describe('Where it redirects to.'),
    canonical: z.string().optional().describe('The URL of its canonical link.'),
    robots: z.string().optional().describe("Why its origin's robots.txt was unavailable or ignored, if it was."),
    visitedAt: time.optional(),
    changedAt: time.optional(),
    dueAt: time.optional(),
  }),
});
export type Explanation = z.output<typeof explain.reply>;

export const siteName = z
  .string()
  .trim()
  .min(1)
  .describe('A host name, which includes its subdomains and every port, or a URL, which includes only its own port.');
const siteRequest = z.strictObject({ site: siteName });
const changedSites = z.object({ sites: z.array(z.string()).describe('The sites that it applied to.') });

export const pauseSite = defineEndpoint({
  subject: 'crawl.pause',
  summary: 'Stops fetching from a site until it is resumed, across restarts. Its pages stay searchable.',
  access: 'operator',
  request: siteRequest,
  reply: changedSites,
});

export const resumeSite = defineEndpoint({
  subject: 'crawl.resume',
  summary: "Resumes a paused site, and cancels any wait for its server's Retry-After.",
  access: 'operator',
  request: siteRequest,
  reply: changedSites,
});

export const recrawlSite = defineEndpoint({
  subject: 'crawl.again',
  summary:
    'Starts a crawl of a known site, with the seeds and settings of its last one. It fails for a site that is paused or being crawled.',
  access: 'operator',
  timeoutMs: 60_000,
  request: z.strictObject({ site: siteName, id: startCrawl.request.shape.id }),
  reply: z.object({ id: z.string().describe('For `crawlProgress`.') }),
});

export const siteSummary = z.object({
  site: z.string(),
  heldUntil: z.number().optional().describe("When its server's Retry-After expires."),
  domain: z.string(),
  seeds: z.array(z.string()).describe('The first few. Empty for a site that a wider scope led to.'),
  state: z.enum(['crawling', 'idle', 'paused', 'failed', 'imported']).describe('`imported`: it was never crawled.'),
  failure: z.string().optional().describe('Why the site as a whole cannot be fetched.'),
  collection: z.string().describe('The collection of most of its pages, or of its first page if it has none yet.'),
  ...crawlCounters.shape,
  indexed: z.int().describe('All its pages that are in the index, from any crawl or import.'),
  problems: z.array(crawlProblem).describe('Its latest errors.'),
  startedAt: time.describe('When its latest crawl started, in milliseconds since 1970. 0 if it was only imported.'),
  dueAt: time.optional(),
});
export type SiteSummary = z.output<typeof siteSummary>;

export const listSites = defineEndpoint({
  subject: 'crawl.sites',
  summary: 'Lists the crawled and imported sites in the order of their names.',
  access: 'operator',
  request: z.strictObject({
    after: z.string().default('').describe('The `next` of the previous reply.'),
    contains: z.string().default('').describe('Only sites whose name contains this text.'),
    limit: z.int().min(1).max(1000).default(100),
  }),
  reply: z.object({
    sites: z.array(siteSummary),
    total: z.int(),
    next: z.string().optional().describe('Set if there are more.'),
    partial: z.boolean().describe('A domain process did not answer, so its sites are missing.'),
  }),
});

export const CRAWL_API = { startCrawl, crawlProgress, explain, pauseSite, resumeSite, recrawlSite, listSites };

/** The crawl fields of a domain actor's status. */
export interface CrawlStatusFields {
  state: 'idle' | 'crawling' | 'paused';
  queued: number;
  /** `fetched` and `failed` are monotonic counters of this process since it started. */
  fetched: number;
  failed: number;
}
