import { z } from 'zod';
import { defineEndpoint, definePublicEndpoint } from '../transport/endpoint.ts';
import { MAX_URL_LENGTH, MIB } from '../units.ts';
import { importCollection, logHeads } from './pages.ts';
import { bytes, checkUrl } from './url-check.ts';

const name = z.string().trim().min(1).max(MAX_URL_LENGTH);
export const siteName = name.describe('A host name, which includes its subdomains, or any URL on the site.');
/** The first report after a large crawl waits for the link index, and a scan of a large site takes a while. */
export const REPORT_TIMEOUT_MS = 600_000;

export const backlink = z.object({
  from: z.string().describe('The page that has the link.'),
  anchor: z.string().describe("The link's text."),
  to: z
    .string()
    .optional()
    .describe('Where the link points, if not at the target itself: a redirect, or a page of the site.'),
});
export type Backlink = z.output<typeof backlink>;

export const backlinks = definePublicEndpoint({
  subject: 'backlinks',
  summary: 'Lists the stored pages that link to a page, directly or through redirects, or to a site from outside it.',
  scope: 'collections',
  timeoutMs: REPORT_TIMEOUT_MS,
  request: z.strictObject({
    target: name.describe('The URL of a page, or a host name for a whole site.'),
    limit: z.int().min(1).max(1_000_000).default(1000).describe('The maximum number of links to return.'),
    offset: z.int().min(0).max(100_000_000).default(0).describe('How many links to skip.'),
  }),
  reply: z.object({
    links: z.array(backlink),
    total: z.int().describe('The total number of links, ignoring `limit` and `offset`.'),
    partial: z.boolean().describe('A domain process did not answer, so links from its pages are missing.'),
  }),
});

export const MAX_NEWS_ITEMS = 500;
export const NEWS_CHANGES = ['new', 'changed', 'removed'] as const;

export const newsItem = z.object({
  url: z.string(),
  title: z.string().describe('Empty for a removed page.'),
  change: z.enum(NEWS_CHANGES).describe('`removed` only if `changes` asks for it.'),
  at: z.number().describe('When Kachi saw the change, in milliseconds since 1970.'),
  summary: z.string().describe("The page's description, or the start of its text. Empty for a removed page."),
});
export type NewsItem = z.output<typeof newsItem>;

export const whatsNew = definePublicEndpoint({
  subject: 'whatsnew',
  summary: "Lists a site's new, changed or removed pages, the latest first, each page once.",
  scope: 'collections',
  timeoutMs: REPORT_TIMEOUT_MS,
  request: z.strictObject({
    site: siteName,
    since: z.number().default(0).describe('Only changes after this time, in milliseconds since 1970.'),
    changes: z.array(z.enum(NEWS_CHANGES)).min(1).default(['new', 'changed']).describe('The kinds of change to list.'),
    limit: z.int().min(1).max(MAX_NEWS_ITEMS).default(50).describe('The maximum number of pages to return.'),
    after: z.string().optional().describe('The `next` of the previous reply.'),
  }),
  reply: z.object({
    site: z.string(),
    pages: z.array(newsItem),
    next: z.string().optional().describe('Set if there are more.'),
  }),
});

const histogram = z.record(z.string(), z.int());

export const crawlStatistics = z.object({
  urls: z.int().describe('URLs that are known, visited or not.'),
  pages: z.int().describe('Pages in the index.'),
  bytes: z.int().describe('The size of the fetched pages, uncompressed.'),
  links: z
    .object({ internal: z.int(), external: z.int() })
    .describe("Links that stay on their page's site, and links that leave it."),
  servers: z
    .array(z.object({ origin: z.string(), software: z.string(), pages: z.int() }))
    .describe('The servers with the most pages, up to 1,000.'),
  serverCount: z.int(),
  software: histogram.describe('Servers, by the product in their Server header.'),
  types: histogram.describe('URLs, by media type.'),
  sizes: histogram.describe('Pages, by size class.'),
  statuses: histogram.describe('URLs, by their last HTTP status.'),
  depths: histogram.describe('Crawled pages, by link depth from a seed.'),
});
export type CrawlStatistics = z.output<typeof crawlStatistics>;

export const stats = defineEndpoint({
  subject: 'stats',
  summary: 'Counts what is stored, overall and for each domain.',
  access: 'operator',
  timeoutMs: REPORT_TIMEOUT_MS,
  request: z.strictObject({ site: siteName.optional() }),
  reply: z.object({
    ...crawlStatistics.shape,
    domains: z
      .array(z.object({ domain: z.string(), ...crawlStatistics.shape }))
      .describe('The domains with the most pages, up to 1,000.'),
    domainCount: z.int(),
    partial: z.boolean().describe('A domain process did not answer, so its domains are missing.'),
  }),
});
export type Stats = z.output<typeof stats.reply>;

const headers = z.record(z.string(), z.string().optional());

export const storedPage = z.object({
  url: z.string(),
  status: z.int(),
  mediaType: z.string().optional(),
  location: z.string().optional().describe('Where it redirects to.'),
  fetchedAt: z.number().optional(),
  isStored: z.boolean().describe('The response body is stored.'),
  hasFailed: z.boolean().describe('The last visit failed, so any body is from an earlier one.'),
  headers: headers.optional().describe('Lower-case names. Newlines separate the values of a repeated header.'),
  body: bytes.optional().describe('Decompressed. Imported text comes as a plain HTML page.'),
});
export type StoredPage = z.output<typeof storedPage>;

export const storedPages = defineEndpoint({
  subject: 'pages',
  summary: "Lists a site's visited URLs in order and in batches, with their stored responses.",
  access: 'operator',
  timeoutMs: 60_000,
  request: z.strictObject({
    site: siteName,
    after: z.string().optional().describe('The `next` of the previous reply.'),
    bodies: z.boolean().default(false).describe('Include `headers` and `body`.'),
  }),
  reply: z.object({ pages: z.array(storedPage), next: z.string().optional().describe('Absent after the last page.') }),
});

export const lastCrawl = defineEndpoint({
  subject: 'crawl.last',
  summary: "Returns the seeds and settings of a site's last crawl.",
  access: 'operator',
  request: z.strictObject({ site: siteName }),
  reply: z.object({
    sites: z
      .array(z.looseObject({ seed: z.string() }))
      .describe('The `sites` with which `startCrawl` recrawls the site. Empty if it was never crawled.'),
    encoding: z.string().optional().describe("The site's `encoding` setting."),
  }),
});

export const archivedResponse = z.object({
  url: z.string(),
  status: z.int(),
  headers,
  body: bytes,
  fetchedAt: z.number().optional(),
});
export type ArchivedResponse = z.output<typeof archivedResponse>;

export const importResponses = defineEndpoint({
  subject: 'import.responses',
  summary: 'Stores HTTP responses from an archive as if they had been fetched. No link is followed.',
  access: 'operator',
  maxRequestBytes: 64 * MIB,
  timeoutMs: 120_000,
  request: z.strictObject({
    responses: z.array(archivedResponse).describe('Their bodies are decompressed.'),
    collection: importCollection,
  }),
  reply: z.object({
    indexed: z.int().describe('Responses that are pages. Errors, redirects and images are not.'),
    rejected: z.array(z.object({ index: z.int(), reason: z.string() })).describe('By position in `responses`.'),
    // Pass `heads` to the `searchable` endpoint to wait until every shard has indexed these pages.
    heads: logHeads.describe('For `searchable`.'),
  }),
});

export const REPORTS_API = {
  backlinks,
  whatsNew,
  stats,
  storedPages,
  lastCrawl,
  importResponses,
  checkUrl,
};
