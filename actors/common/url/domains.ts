import { LRUCache } from 'lru-cache';
import { getDomain } from 'tldts';
import { formatMessage } from '../../../protocol/catalog/index.ts';
import { type ErrorCode, KachiError } from '../../../protocol/errors.ts';
import { formatValue } from '../../../protocol/validation.ts';
import { getOrigin, listHostSuffixes, normaliseUrl } from './urls.ts';

const domainCache = new LRUCache<string, string>({ max: 10_000 });
/** Most calls have the same origin as the previous call. */
let lastLookup = { root: '\0', domain: '' };

/** The unit of ownership for a normalised URL: its registrable domain, or else its host. */
export function getUrlDomain(url: string): string {
  if (url.startsWith(lastLookup.root)) return lastLookup.domain;
  const origin = getOrigin(url);
  let domain = domainCache.get(origin);
  if (domain === undefined) {
    const { hostname } = new URL(origin);
    domain = getDomain(hostname, { allowPrivateDomains: true, validateHostname: false }) ?? hostname;
    domainCache.set(origin, domain);
  }
  lastLookup = { root: `${origin}/`, domain };
  return domain;
}

/** Parses `name`, which is a host name or a URL. `hostPattern` is the argument for `matchesHostPattern`. */
export function parseSite(
  name: string,
  code: ErrorCode = 'bad_request',
): { url: string; domain: string; host: string; hostPattern: string; hasScheme: boolean } {
  const hasScheme = /^[a-z][a-z\d+.-]*:\/\//i.test(name);
  const url = normaliseUrl(hasScheme ? name : `http://${name}`);
  if (!url) throw new KachiError(code, formatMessage('crawl.invalidSite', { name: formatValue(name) }));
  const { host, port } = new URL(url);
  const namesDefaultPort = port === '' && (hasScheme || /^[^/]*:\d+(?:\/|$)/.test(name));
  return { url, domain: getUrlDomain(url), host, hostPattern: namesDefaultPort ? `${host}:` : host, hasScheme };
}

/** The site of a `seed` URL: its host without `www.`, with its port unless that is the default. */
export function getSite(seed: string): string {
  const { host, hostname } = new URL(seed);
  return hostname.startsWith('www.') && hostname !== getUrlDomain(seed) ? host.slice('www.'.length) : host;
}

/**
 * Whether `url` is on `host` or a subdomain. `HOST` matches every port, `HOST:PORT` one, and `HOST:` the default port.
 */
export function matchesHostPattern(host: string, url: string): boolean {
  return listEnclosingSites(url).some(
    (site) => site === host || `${site}:` === host || site.replace(/:\d+$/, '') === host,
  );
}

/**
 * Every site that contains `url`, most specific first. A site includes its subdomains within one registrable domain.
 */
export function listEnclosingSites(url: string): string[] {
  const { hostname, port } = new URL(url);
  const { length } = getUrlDomain(url);
  const hosts = listHostSuffixes(hostname).filter((host) => host.length >= Math.min(length, hostname.length));
  return port ? hosts.map((host) => `${host}:${port}`) : hosts;
}
