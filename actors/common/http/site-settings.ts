import { isDeepStrictEqual } from 'node:util';
import { type ErrorCode, KachiError } from '../../../protocol/errors.ts';
import type { SiteSettings } from '../../../protocol/settings/crawl.ts';
import type { Settings } from '../../../protocol/settings/schema.ts';
import { getSite } from '../url/domains.ts';
import { type Credentials, hasCredentials } from './credentials.ts';

type SettingName = keyof SiteSettings;
type Seed = [url: string, settings: SiteSettings];

const CREDENTIAL_SETTINGS: SettingName[] = ['headers', 'auth'];

/** Throws if two seeds of one site differ in a setting, or two of one origin in their credentials. */
export function validateSeedSettings(seeds: Iterable<Seed>, code: ErrorCode): void {
  const firstSeeds = new Map<string, Seed>();
  const compare = (key: string, seed: Seed, isCompared: (name: SettingName) => boolean): void => {
    const [url, settings] = firstSeeds.get(key) ?? seed;
    if (!firstSeeds.has(key)) firstSeeds.set(key, seed);
    if (settings === seed[1]) return;
    const names = Object.keys({ ...settings, ...seed[1] }) as SettingName[];
    const differing = names.filter((name) => isCompared(name) && !isDeepStrictEqual(settings[name], seed[1][name]));
    if (differing.length === 0) return;
    throw new KachiError(
      code,
      `The seeds ${url} and ${seed[0]} differ in ${differing.join(', ')}, but a site has one set of settings. Use the same values for both.`,
    );
  };
  for (const seed of seeds) {
    compare(getSite(seed[0]), seed, (name) => !CREDENTIAL_SETTINGS.includes(name));
    compare(new URL(seed[0]).origin, seed, (name) => CREDENTIAL_SETTINGS.includes(name));
  }
}

export type DomainEntry = Omit<Settings['domains'][number], 'seed'>;

/** The entries of `domains` in cluster.yaml, by site and by origin. */
export class ConfiguredSites {
  /** The settings under `crawl:` that apply to every site, which excludes `headers` and `auth`. */
  readonly general: SiteSettings;
  readonly #generalCredentials: Credentials;
  readonly #bySite = new Map<string, DomainEntry>();
  readonly #byOrigin = new Map<string, DomainEntry>();

  constructor({ crawl, domains }: Pick<Settings, 'crawl' | 'domains'>) {
    const { processes: _processes, perAddress: _perAddress, headers, auth, ...general } = crawl;
    this.general = general;
    this.#generalCredentials = { headers, auth };
    for (const { seed, ...entry } of domains) {
      this.#bySite.set(getSite(seed), entry);
      this.#byOrigin.set(new URL(seed).origin, entry);
    }
  }

  findBySite(site: string): DomainEntry | undefined {
    return this.#bySite.get(site);
  }

  /** The `headers` and `auth` for `origin`. It is undefined unless a seed in `domains` has that origin. */
  findCredentials(origin: string): Credentials | undefined {
    const entry = this.#byOrigin.get(origin);
    const { headers, auth } = this.#generalCredentials;
    return entry && { headers: entry.headers ?? headers, auth: entry.auth ?? auth };
  }

  listCredentialOrigins(): string[] {
    return [...this.#byOrigin.keys()].filter((origin) => hasCredentials(this.findCredentials(origin)));
  }

  /** `credentials` without the fields whose values cluster.yaml has. */
  omitConfiguredCredentials({ headers, auth }: Credentials): Credentials {
    const sources = [this.#generalCredentials, ...this.#byOrigin.values()];
    const hasHeaders =
      hasCredentials({ headers }) && sources.some((source) => isDeepStrictEqual(source.headers, headers));
    const hasAuth = sources.some((source) => isDeepStrictEqual(source.auth, auth));
    return { headers: hasHeaders ? undefined : headers, auth: hasAuth ? undefined : auth };
  }
}
