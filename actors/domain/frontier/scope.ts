import { formatMessage } from '../../../protocol/catalog/index.ts';
import type { FoundLink } from '../../../protocol/messages/internal/store-crawl.ts';
import type { SiteSettings } from '../../../protocol/settings/crawl.ts';
import { GenerationalCache } from '../../common/generational-cache.ts';
import { hasCredentials } from '../../common/http/credentials.ts';
import type { ConfiguredSites } from '../../common/http/site-settings.ts';
import { getSite, getUrlDomain, listEnclosingSites } from '../../common/url/domains.ts';
import { normalisePatternEscapes, normaliseUrlEscapes, WildcardPattern } from '../../common/url/patterns.ts';
import { getOrigin } from '../../common/url/urls.ts';
import type { CrawlSite, Seed, SeedOverrides } from '../store/schema.ts';

export const SEED_REMOVED_REASON = formatMessage('crawl.seedRemoved');

/** A link, and the crawl and site whose scope it falls in. */
export interface ScopedLink {
  link: FoundLink;
  crawl: Crawl;
  site: CrawlSite;
}

interface SeededSite extends CrawlSite {
  profile: number;
  /** Empty for a site that was reached through a suffix or `web` scope. */
  seeds: string[];
  /** The origins of the seeds that the operator gave. */
  seedOrigins: [origin: string, profile: number][];
}

interface SettingsProfile {
  overrides: SeedOverrides;
  settingsWithCredentials: SiteSettings;
  settings: SiteSettings;
  include: WildcardPattern[];
  exclude: WildcardPattern[];
}

const ORIGIN_CACHE_CAPACITY = 8192;
/** Marks a seed that the operator gave, or one that was derived from a redirect or an earlier crawl. */
const [EXPLICIT, DERIVED] = ['+', '-'];

/** One crawl's scope: its seeds, and the settings for each of its sites. */
export class Crawl {
  readonly id: string;
  readonly startedAt: number;
  /** When the crawl was last restarted, or 0. */
  restartedAt = 0;
  isDone = false;
  /**
   * Each site's seeds as lines of `MARK PROFILE URL`. Every process holds them all, and objects use five times the
   * memory.
   */
  readonly #seeds = new Map<string, string>();
  readonly #profiles: SettingsProfile[];
  readonly #configured: ConfiguredSites;
  /** The profiles that have a seed whose site is in `domains` now. */
  readonly #configuredProfiles = new Set<number>();
  /** The profiles whose scope goes beyond their sites. */
  readonly #wideProfiles: number[];
  readonly #byOrigin = new GenerationalCache<string, SeededSite | null>(ORIGIN_CACHE_CAPACITY);

  constructor(id: string, startedAt: number, configured: ConfiguredSites, profiles: SeedOverrides[], seeds: Seed[]) {
    this.#configured = configured;
    this.id = id;
    this.startedAt = startedAt;
    this.#profiles = profiles.map((overrides) => {
      const { isConfigured: _isConfigured, hadCredentials: _hadCredentials, ...siteSettings } = overrides;
      const settingsWithCredentials = { ...configured.general, ...siteSettings };
      const [include, exclude] = [
        settingsWithCredentials.include.map(compilePattern),
        settingsWithCredentials.exclude.map(compilePattern),
      ];
      return {
        overrides,
        settingsWithCredentials,
        settings: { ...settingsWithCredentials, headers: undefined, auth: undefined },
        include,
        exclude,
      };
    });
    this.#wideProfiles = this.#profiles.flatMap(({ settingsWithCredentials: { scope } }, index) =>
      scope === 'site' || scope === 'path' ? [] : [index],
    );
    for (const seed of seeds) this.addSeed(seed, EXPLICIT);
  }

  /** Whether any scope is a suffix or `web`, so that the crawl can reach sites without seeds. */
  get isWide(): boolean {
    return this.#wideProfiles.length > 0;
  }

  /** How many sites have seeds. */
  get siteCount(): number {
    return this.#seeds.size;
  }

  /** Adds a seed's site, or its path, to the scope. */
  addSeed([url, profile]: Seed, mark = DERIVED): void {
    // `join` creates flat strings, which do not retain the parsed URL as V8's sliced strings would.
    const key = [...getSite(url)].join('');
    this.#seeds.set(key, [this.#seeds.get(key) ?? '', mark, ' ', profile, ' ', url, '\n'].join(''));
    if (mark === DERIVED) this.#byOrigin.clear();
    else if (this.#configured.findBySite(key)) this.#configuredProfiles.add(profile);
  }

  /** The site `key`, if it has seeds. */
  findSeededSite(key: string): SeededSite | undefined {
    const lines = this.#seeds
      .get(key)
      ?.trimEnd()
      .split('\n')
      .map((line) => line.split(' '));
    if (!lines) return undefined;
    const seededSite = this.#createSite(lines[0][2], Number(lines[0][1]));
    for (const [mark, profile, url] of lines) {
      seededSite.seeds.push(url);
      if (mark === EXPLICIT) seededSite.seedOrigins.push([getOrigin(url), Number(profile)]);
    }
    return seededSite;
  }

  /** The sites that have seeds, or those of them in one domain. */
  *listSites(domain = ''): Generator<SeededSite> {
    for (const key of this.#seeds.keys()) {
      const seededSite = key.includes(domain) ? (this.findSeededSite(key) as SeededSite) : undefined;
      if (seededSite && (domain === '' || seededSite.domain === domain)) yield seededSite;
    }
  }

  /**
   * The settings, with credentials, of an origin that the operator gave as a seed. Such an origin may have a private
   * address. A redirect never adds one.
   */
  findSeedSettings(origin: string): SiteSettings | undefined {
    const settingsWithCredentials = this.#findSeedProfile(origin)?.settingsWithCredentials;
    // Credentials from cluster.yaml are never stored with a crawl, so they end when their seed is removed from
    // `domains`.
    const configured = settingsWithCredentials && this.#configured.findCredentials(origin);
    return configured
      ? {
          ...settingsWithCredentials,
          headers: settingsWithCredentials.headers ?? configured.headers,
          auth: settingsWithCredentials.auth ?? configured.auth,
        }
      : settingsWithCredentials;
  }

  /** The origins of the site `key` to which this crawl sends credentials, or has sent them. */
  listCredentialOrigins(key: string): string[] {
    return [...new Map(this.findSeededSite(key)?.seedOrigins)].flatMap(([origin, profile]) =>
      this.#profiles[profile].overrides.hadCredentials || hasCredentials(this.findSeedSettings(origin)) ? origin : [],
    );
  }

  /** Whether the seed for which a site was crawled has been removed from `domains`. */
  isSeedRemoved({ key, profile, seedOrigins }: SeededSite): boolean {
    if (!this.#profiles[profile].overrides.isConfigured || this.#configured.findBySite(key)) return false;
    return seedOrigins.length > 0 || !this.#configuredProfiles.has(profile);
  }

  /** The overrides that apply to `url`. They include credentials only if the operator gave its origin as a seed. */
  findOverrides(url: string): SeedOverrides | undefined {
    const seededSite = this.findSite(url);
    if (!seededSite) return undefined;
    const { headers: _headers, auth: _auth, ...others } = this.#profiles[seededSite.profile].overrides;
    return this.#findSeedProfile(getOrigin(url))?.overrides ?? others;
  }

  /** The narrowest of the crawl's sites that contains the host of `url`. */
  findSite(url: string): SeededSite | undefined {
    const origin = getOrigin(url);
    let seededSite = this.#byOrigin.get(origin);
    if (seededSite === undefined) {
      seededSite =
        this.findSeededSite(listEnclosingSites(url).find((key) => this.#seeds.has(key)) ?? '') ??
        this.#findWideScopeSite(url);
      this.#byOrigin.set(origin, seededSite);
    }
    return seededSite ?? undefined;
  }

  /** Why a link is not followed though it leads to one of the sites, or undefined if it is followed. */
  getSkipReason(link: FoundLink, { settings, profile, seeds }: SeededSite): string | undefined {
    const { url, depth, isSeed, isMap } = link;
    if (isSeed) return undefined;
    if (depth > (settings.depth ?? depth)) return formatMessage('crawl.tooDeep', { depth: settings.depth });
    if (isMap && !settings.sitemaps) return formatMessage('crawl.sitemapsDisabled');
    if (settings.scope === 'path' && !isMap && !seeds.some((seed) => isInSeedDirectory(url, seed)))
      return formatMessage('crawl.outsidePath');
    const { include } = this.#profiles[profile];
    const isIncluded = isMap || include.length === 0 || findFirstMatch(include, url) >= 0;
    return this.getExclusionReason(link) ?? (isIncluded ? undefined : formatMessage('crawl.notIncluded'));
  }

  /** Why a URL may not be fetched, though it was queued or indexed under other settings. */
  getExclusionReason({ url, isSeed }: FoundLink): string | undefined {
    const seededSite = isSeed ? undefined : this.findSite(url);
    const excluded = seededSite ? findFirstMatch(this.#profiles[seededSite.profile].exclude, url) : -1;
    return excluded < 0
      ? undefined
      : formatMessage('crawl.excluded', { pattern: seededSite?.settings.exclude[excluded] });
  }

  #findSeedProfile(origin: string): SettingsProfile | undefined {
    const seedOrigin = this.findSite(`${origin}/`)?.seedOrigins.findLast(([other]) => other === origin);
    return seedOrigin && this.#profiles[seedOrigin[1]];
  }

  #createSite(url: string, profile: number): SeededSite {
    return {
      key: getSite(url),
      domain: getUrlDomain(url),
      settings: this.#profiles[profile].settings,
      profile,
      seeds: [],
      seedOrigins: [],
    };
  }

  #findWideScopeSite(url: string): SeededSite | null {
    const host = `.${new URL(url).hostname}`;
    const profile = this.#wideProfiles.find((index) => {
      const { scope } = this.#profiles[index].settings;
      return scope === 'web' || host.endsWith(`.${new URL(`http://${scope.replace(/^\*?\./, '')}`).hostname}`);
    });
    return profile === undefined ? null : this.#createSite(url, profile);
  }
}

/** Resolves `link` against the first of `crawls` that contains its host. Returns undefined if it is out of scope. */
export function resolveScope(crawls: Crawl[], link: FoundLink): ScopedLink | undefined {
  for (const crawl of crawls) {
    const site = crawl.findSite(link.url);
    if (site) return crawl.getSkipReason(link, site) ? undefined : { link, crawl, site };
  }
  return undefined;
}

/** A pattern that starts with `/` matches the start of the path. Any other matches any part of the URL. */
function compilePattern(text: string): WildcardPattern {
  return new WildcardPattern(normalisePatternEscapes(text.startsWith('/') ? text : `*${text}`));
}

function findFirstMatch(patterns: WildcardPattern[], url: string): number {
  if (patterns.length === 0) return -1;
  const fullUrl = normaliseUrlEscapes(url);
  const path = normaliseUrlEscapes(getPathAndQuery(url));
  return patterns.findIndex((pattern) => pattern.matches(pattern.parts[0].startsWith('/') ? path : fullUrl));
}

export function getPathAndQuery(url: string): string {
  return url.slice(getOrigin(url).length);
}

/**
 * The seed's directory, without a trailing slash. Its last segment counts as a directory unless it has an extension.
 */
export function getSeedDirectory(seed: string): string {
  return getPathAndQuery(seed)
    .split('?')[0]
    .replace(/\/([^/]*\.[a-z][^/.]*)?$/i, '');
}

function isInSeedDirectory(url: string, seed: string): boolean {
  const directory = getSeedDirectory(seed);
  const path = getPathAndQuery(url);
  return path.startsWith(directory) && /^($|[/?])/.test(path.slice(directory.length));
}

/** A crawl's seeds, or those in one domain. */
export function* listSeedLinks(crawl: Crawl, domain?: string): Generator<ScopedLink> {
  for (const site of crawl.listSites(domain)) {
    for (const url of site.seeds) yield { link: { url, depth: 0, isSeed: true }, crawl, site };
  }
}
