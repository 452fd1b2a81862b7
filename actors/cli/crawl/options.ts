import type { startCrawl } from '../../../protocol/messages/crawl.ts';
import { siteOverrides } from '../../../protocol/settings/crawl.ts';
import type { Settings } from '../../../protocol/settings/schema.ts';
import { webUrl } from '../../../protocol/settings/values.ts';
import type { RequestOf } from '../../../protocol/transport/endpoint.ts';
import { hasCredentials } from '../../common/http/credentials.ts';
import { ConfiguredSites } from '../../common/http/site-settings.ts';
import { readOption } from '../context.ts';
import { formatCount, printStderr } from '../terminal.ts';
import { readSeeds } from './seeds.ts';

export type CrawlSites = RequestOf<typeof startCrawl>['sites'];
export type CrawlOptions = Partial<Record<keyof typeof siteOverrides, unknown>> & { seeds?: string };

/**
 * Validates the seed URLs and crawl options, and returns the `sites` of a crawl request. Options are named as their
 * settings.
 */
export function readCrawlSites(urls: string[], options: CrawlOptions): CrawlSites {
  const overrides = Object.entries(options).filter(([name]) => name in siteOverrides);
  for (const [name, value] of overrides) {
    readOption(
      `--${name.replace(/[A-Z]/g, '-$&').toLowerCase()}`,
      siteOverrides[name as keyof typeof siteOverrides],
      value,
    );
  }
  const seeds = [
    ...urls.map((url) => readOption('The URL', webUrl, url)),
    ...(options.seeds ? readSeeds(options.seeds) : []),
  ];
  const settings = Object.fromEntries(overrides);
  return seeds.map((seed) => ({ seed, ...settings }));
}

/** Prints a warning for the seeds in `sites` that do not receive the credentials under `crawl:`. */
export function warnWithheldCredentials(settings: Settings, sites: CrawlSites): void {
  if (!hasCredentials(settings.crawl)) return;
  const configured = new ConfiguredSites(settings);
  const origins = [...new Set(sites.map(({ seed }) => new URL(seed).origin))].filter(
    (origin) => !configured.findCredentials(origin),
  );
  if (origins.length === 0) return;
  const originsLabel =
    origins.length === 1 ? origins[0] : `${origins[0]} and ${formatCount(origins.length - 1, 'other origin')}`;
  printStderr(
    `The credentials under "crawl" go only to the seeds in "domains", so they are not sent to ${originsLabel}. To send them, add the seed to "domains" and restart Kachi.`,
  );
}

/** Prints a hint if `target` is a root URL, which selects one page although the user may have meant the site. */
export function warnRootPageTarget(target: string): void {
  const origin = /^(https?:\/\/[^/]+)\/$/i.exec(target)?.[1];
  if (origin)
    printStderr(
      `That URL is only the site's root page. For the whole site, give ${origin} without the trailing slash.`,
    );
}
