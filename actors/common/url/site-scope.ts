import { LRUCache } from 'lru-cache';
import { formatMessage } from '../../../protocol/catalog/index.ts';
import { KachiError } from '../../../protocol/errors.ts';
import { getSite, matchesHostPattern, parseSite } from './domains.ts';
import { getOrigin, stripTrackingParameters } from './urls.ts';

/** The URLs that a user's site argument covers: a host and its subdomains, on every port unless one is specified. */
export class SiteScope {
  readonly name: string;
  readonly domain: string;
  /** The URL in `hostOrUrl`, or the host's root URL. */
  readonly url: string;
  readonly hasScheme: boolean;
  readonly #coverageCache = new LRUCache<string, boolean>({ max: 1000 });

  constructor(hostOrUrl: string) {
    const { url, domain, hasScheme } = parseSite(hostOrUrl.trim());
    this.hasScheme = hasScheme;
    this.url = stripTrackingParameters(url);
    this.name = getSite(url);
    this.domain = domain;
  }

  covers(url: string): boolean {
    const origin = getOrigin(url);
    let isCovered = this.#coverageCache.get(origin);
    if (isCovered === undefined) {
      isCovered = matchesHostPattern(this.name, url);
      this.#coverageCache.set(origin, isCovered);
    }
    return isCovered;
  }

  createNotStoredError(): KachiError {
    return new KachiError('not_found', formatMessage('crawl.uncrawledSite', { site: this.name, url: this.url }));
  }
}
