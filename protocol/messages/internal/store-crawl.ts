import { z } from 'zod';
import { defineEndpoint } from '../../transport/endpoint.ts';
import { MIB } from '../../units.ts';
import {
  backoffSite,
  crawlCounters,
  crawlId,
  crawlProblem,
  explain,
  failedSite,
  listSites,
  pauseSite,
  recrawlSite,
  siteSummary,
} from '../crawl.ts';

/** Inbound links to one URL that its owner has yet to count. `domain` is set if they come from another domain. */
const inlinkCounts = z.object({ pages: z.int(), anchors: z.array(z.string()), domain: z.string().optional() });
export type InlinkCounts = z.output<typeof inlinkCounts>;

export const foundLink = z.object({
  url: z.string(),
  depth: z.int(),
  /** A seed, or where a seed redirected to. */
  isSeed: z.boolean().optional(),
  /** The number of consecutive redirects that led to `url`. */
  hops: z.int().optional(),
  /** The cookies that those redirects set. `address` is the last redirect's URL, if it had a session id. */
  cookies: z
    .array(z.object({ name: z.string(), value: z.string(), host: z.string(), isSecure: z.boolean() }))
    .optional(),
  address: z.string().optional(),
  /** Temporary redirect: the chain has only temporary redirects, and began at an indexed page. The name is stored. */
  isDetour: z.boolean().optional(),
  /** Whether `url` is expected to be a sitemap or a feed. The name is stored. */
  isMap: z.boolean().optional(),
  /** The number of consecutive links between pages of the same URL pattern that led to `url`. */
  chain: z.int().optional(),
  /** Inbound-link counts. The name is stored. */
  votes: inlinkCounts.optional(),
});
export type FoundLink = z.output<typeof foundLink>;

export const deliverLinks = defineEndpoint({
  subject: 'store.*.links',
  summary: "Delivers links to their domain's owner, which replies after committing them.",
  access: 'internal',
  maxRequestBytes: 64 * MIB,
  timeoutMs: 30_000,
  request: z.object({ crawl: crawlId, restartedAt: z.number().default(0), links: z.array(foundLink) }),
  reply: z.object({}),
});

export const storeProgress = defineEndpoint({
  subject: 'store.*.progress',
  summary: "Returns one store's progress in a crawl.",
  access: 'internal',
  timeoutMs: 3000,
  maxRequestBytes: MIB,
  /** The store reports itself busy until it has started each of `sites`. */
  request: z.object({ crawl: crawlId, sites: z.array(z.string()) }),
  reply: z.object({
    ...crawlCounters.shape,
    isBusy: z.boolean(),
    head: z.int(),
    problems: z.array(crawlProblem),
    emptySites: z.array(z.string()),
    failedSites: z.array(failedSite),
    pausedSites: z.array(z.string()),
    heldSites: z.array(backoffSite),
  }),
});
export type StoreProgress = z.output<typeof storeProgress.reply>;

export const storeCrawls = defineEndpoint({
  subject: 'store.*.crawls',
  summary: "Lists the crawls that this store's sites and outbox still reference.",
  access: 'internal',
  request: z.object({}),
  reply: z.object({ crawls: z.array(z.string()), isMigrating: z.boolean() }),
});

export const storeExplain = defineEndpoint({
  subject: 'store.*.explain',
  summary: 'Explains a normalised URL whose domain this store owns.',
  access: 'internal',
  request: z.object({ url: z.string() }),
  /** An indexed page has `content`, with which to look for its duplicates. */
  reply: explain.reply.extend({
    content: z
      .object({ title: z.string(), words: z.array(z.string()), fingerprint: z.tuple([z.number(), z.number()]) })
      .optional(),
  }),
});

export const storePause = defineEndpoint({
  subject: 'store.*.pause',
  summary: "Pauses or resumes this store's sites that match a host.",
  access: 'internal',
  request: z.object({ domain: z.string(), host: z.string(), isPaused: z.boolean() }),
  reply: pauseSite.reply,
});

export const storeRecrawl = defineEndpoint({
  subject: 'store.*.again',
  summary: "Starts a crawl of this store's sites that match a host.",
  access: 'internal',
  timeoutMs: 60_000,
  request: z.object({ domain: z.string(), host: z.string(), id: crawlId }),
  reply: recrawlSite.reply,
});

export const storeSites = defineEndpoint({
  subject: 'store.*.sites',
  summary: "Lists one page of this store's sites.",
  access: 'internal',
  timeoutMs: 3000,
  request: listSites.request,
  reply: z.object({ sites: z.array(siteSummary), total: z.int(), hasMore: z.boolean() }),
});
