import { z } from 'zod';
import { defineEndpoint } from '../transport/endpoint.ts';
import { crawlProgress, startCrawl } from './crawl.ts';
import { toStoreEndpoint } from './internal/store-reports.ts';
import { siteName } from './reports.ts';

export const deadLink = z.object({
  url: z.string(),
  state: z
    .enum(['dead', 'blocked', 'unknown'])
    .describe('`dead`: the target is gone. `blocked`: the server rejects bots. `unknown`: the check was inconclusive.'),
  status: z.int().nullable().describe('The HTTP status at the end of any redirects, or null if none came.'),
  reason: z.string(),
  from: z.array(z.string()).describe('The pages and style sheets that contain the link.'),
});
export type DeadLink = z.output<typeof deadLink>;

/** The order in which links are shown: dead, blocked, unknown. */
export function sortByState(links: DeadLink[]): DeadLink[] {
  return deadLink.shape.state.options.flatMap((state) => links.filter((link) => link.state === state));
}

export const linkReport = z.object({
  checkedAt: z.number().describe('When the check ended, in milliseconds since 1970.'),
  pages: z.int().describe('Pages whose links were read.'),
  checked: z.int().describe('Distinct URLs that they link to.'),
  links: z.array(deadLink),
  warnings: z
    .array(z.object({ url: z.string(), from: z.array(z.string()) }))
    .describe('Links to a page of the site that exists, but lacks the #fragment.'),
  crawl: crawlProgress.reply
    .pick({ problems: true, pausedSites: true })
    .optional()
    .describe('What the crawl before the check could not fetch. Absent without a crawl.'),
});
export type LinkReport = z.output<typeof linkReport>;

const linkCheckProgress = z.object({
  state: z.enum(['checking', 'done']),
  checked: z.int(),
  total: z.int(),
  crawl: crawlProgress.reply.optional().describe("The progress of the check's crawl, once it has started."),
});
export type LinkCheckProgress = z.output<typeof linkCheckProgress>;

export const checkLinks = defineEndpoint({
  subject: 'deadlinks.check',
  summary:
    "Starts checking a site's links, optionally after a crawl. Repeat the request with the same `id` to poll its progress.",
  access: 'operator',
  timeoutMs: startCrawl.timeoutMs,
  request: z.strictObject({
    site: siteName,
    id: z.string().min(1).max(64).describe('An id of your choice for this check.'),
    outside: z.boolean().default(true).describe('Check links to other sites too.'),
    crawl: startCrawl.request.shape.sites.element
      .omit({ seed: true })
      .optional()
      .describe(
        "Crawl the site first, with these settings over its last crawl's; `{}` changes none. Unset: use the stored pages.",
      ),
  }),
  reply: linkCheckProgress,
});

export const deadLinks = defineEndpoint({
  subject: 'deadlinks',
  summary: "Returns the report of a site's last link check. It fetches nothing.",
  access: 'operator',
  timeoutMs: 60_000,
  request: z.strictObject({ site: siteName }),
  reply: z.object({
    site: z.string(),
    report: linkReport.nullable().describe('Null if no check has ended yet.'),
    isChecking: z.boolean().describe('A newer check is under way.'),
    progress: linkCheckProgress.optional().describe('The progress of that check.'),
    lastError: z
      .object({ code: z.string(), message: z.string() })
      .optional()
      .describe('Why the last check failed. `report` is then from an earlier one.'),
  }),
});

export const storeCheckLinks = toStoreEndpoint(checkLinks);
export const storeDeadLinks = toStoreEndpoint(deadLinks);

export const LINK_CHECKS_API = { checkLinks, deadLinks };
