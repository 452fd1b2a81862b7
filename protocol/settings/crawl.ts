import { z } from 'zod';
import { formatMessage } from '../catalog/index.ts';
import { collectionName } from './collections.ts';
import { addressRange, duration, flag, hideValueInErrors, webUrl, wholeNumber } from './values.ts';

const patterns = z.preprocess(
  (value) => (typeof value === 'string' ? [value] : value),
  z.array(z.string().trim().min(1).max(1000)).max(1000),
);

const scope = z
  .string()
  .trim()
  .toLowerCase()
  .regex(/^(site|path|web|\*?\.?[^\s./:*]+(\.[^\s./:*]+)+|\*?\.[^\s./:*]+)$/, formatMessage('validation.scope'));

const headerText = z.coerce.string().regex(/^[\t -~]*$/, 'must be one line of ASCII');
const headers = z.record(
  z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/, 'must be a header name'),
  headerText,
  hideValueInErrors('a map of header names to values'),
);
const credential = z.string(hideValueInErrors('text, in quotes if it looks like a number'));

const encoding = z.string().refine((label) => {
  try {
    return Boolean(new TextDecoder(label));
  } catch {
    return false;
  }
}, 'must be an encoding that browsers know, such as euc-kr, shift_jis or windows-1252');

const proxy = z
  .string()
  .trim()
  .refine((url) => /^https?:\/\//i.test(url) && URL.canParse(url), 'must be a URL such as http://proxy.example:3128');

/**
 * Settings that apply to one site. Each can be given for the cluster, for a domain, or for one crawl. In the
 * descriptions, `crawl` and `domains` are the sections of cluster.yaml for the first two.
 *
 * To add a setting, declare it here, add its flag to actors/cli/crawl/commands.ts, and run `npm run docs`. If a recrawl
 * must keep its value, also list it in `getLastCrawl` in actors/domain/reports/last-crawl.ts.
 */
const siteShape = {
  delay: duration.prefault('1s').describe('The delay between two requests to one host. Crawl-delay can increase it.'),
  order: z.enum(['breadth', 'depth']).default('breadth').describe('Visit links breadth-first or depth-first.'),
  depth: wholeNumber(0).optional().describe('The maximum link depth from a seed. Unset: no limit.'),
  maxPages: wholeNumber(1).optional().describe('Stop after this many pages of a site. Unset: no limit.'),
  scope: scope
    .default('site')
    .describe(
      "Where links may lead: the seed's `site`, its `path`, any host under a suffix such as `ac.kr`, or the `web`.",
    ),
  include: patterns.default([]).describe('Follow only URLs that match one of these patterns. Empty: all.'),
  exclude: patterns.default([]).describe('Follow no URL that matches one of these patterns.'),
  budget: wholeNumber(1)
    .optional()
    .describe('Stop the whole crawl after this many URLs. Unset: 10,000 for the scope `web`, and else no limit.'),
  sitemaps: flag.default(true).describe('Find pages through sitemaps and feeds too.'),
  recrawl: duration
    .prefault('1d')
    .describe(
      'The initial interval at which `up` recrawls a page. It then adapts to how often the page changes. 0: never.',
    ),
  encoding: encoding.optional().describe('The encoding of pages that declare none and are not UTF-8.'),
  collection: collectionName
    .optional()
    .describe(
      "The collection of the site's pages. Unset: the site keeps its own, at first `private` for pages that are fetched with credentials and else `default`.",
    ),
  headers: headers
    .optional()
    .describe(
      "Request headers, sent to the seed's origin alone. Under `crawl`, credentials go only to the seeds in `domains`.",
    ),
  auth: z
    .strictObject(
      {
        user: credential.describe("The user for Basic authentication at the seed's origin."),
        password: credential.describe("That user's password."),
      },
      hideValueInErrors('a map with a user and a password'),
    )
    .optional()
    .describe(
      "Basic authentication, sent to the seed's origin alone. Under `crawl`, it goes only to the seeds in `domains`.",
    ),
  contact: z
    .string()
    .trim()
    .regex(/^[ -'*-~]{1,200}$/, 'must be a mail address or URL in ASCII, without brackets')
    .optional()
    .describe('A mail address or URL at which site owners can reach you. It goes in the User-Agent.'),
  proxy: proxy.optional().describe('An HTTP proxy for every page that is fetched. It may hold a user and password.'),
  ca: z
    .string()
    .min(1)
    .optional()
    .describe('A PEM file of certificate authorities to trust in addition to the public ones.'),
  allowAddresses: z
    .array(addressRange)
    .default([])
    .describe("Private ranges that links and redirects may lead to. A seed's own origin is always allowed."),
  dedicated: flag
    .default(false)
    .describe('Run the domain in a process of its own. It applies only when the domain is first crawled.'),
};

export const siteSettings = z.object(siteShape);
export type SiteSettings = z.output<typeof siteSettings>;

type Overrides = { [Key in keyof typeof siteShape]: z.ZodOptional<z.ZodType<SiteSettings[Key], unknown>> };

/** The same settings without their defaults, so that an absent one inherits the domain's or the cluster's value. */
export const siteOverrides = Object.fromEntries(
  Object.entries(siteShape).map(([key, setting]) => [
    key,
    setting
      .unwrap()
      .optional()
      .describe(setting.description ?? ''),
  ]),
) as unknown as Overrides;

export const crawlSettings = z.strictObject({
  ...siteShape,
  perAddress: wholeNumber(1)
    .prefault(8)
    .describe(
      'The maximum number of concurrent requests to one IP address, over all its hosts. It is divided among the domain processes.',
    ),
  processes: wholeNumber(1, 1024)
    .optional()
    .describe('Domain processes on a machine; further domains share them. Unset: its cores, and at least 4.'),
});

export const domainSettings = z.preprocess(
  (entry) => (typeof entry === 'string' ? { seed: entry } : entry),
  z.strictObject({ seed: webUrl.describe('Where the crawl of this site starts.'), ...siteOverrides }),
);
