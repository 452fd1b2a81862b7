import { PRIVATE_COLLECTION } from '../../../protocol/settings/collections.ts';
import { GenerationalCache } from '../../common/generational-cache.ts';
import { listEnclosingSites } from '../../common/url/domains.ts';
import { getOrigin } from '../../common/url/urls.ts';
import type { CollectionRule } from './schema.ts';

const CACHED_ORIGINS = 8192;

/** Collection rules by site. A subdomain without a rule of its own inherits that of the enclosing site. */
export class CollectionRules {
  readonly #bySite = new Map<string, CollectionRule>();
  readonly #byOrigin = new GenerationalCache<string, CollectionRule | null>(CACHED_ORIGINS);

  constructor(rules: Iterable<CollectionRule>) {
    for (const rule of rules) this.set(rule);
  }

  get(site: string): CollectionRule | undefined {
    return this.#bySite.get(site);
  }

  set(rule: CollectionRule): void {
    this.#bySite.set(rule.site, rule);
    this.#byOrigin.clear();
  }

  list(): CollectionRule[] {
    return [...this.#bySite.values()];
  }

  /** The rule of the narrowest site that decides the collection of `url`. */
  findRule(url: string): CollectionRule | undefined {
    if (this.#bySite.size === 0) return undefined;
    const origin = getOrigin(url);
    let found = this.#byOrigin.get(origin);
    if (found === undefined) {
      const rules = listEnclosingSites(url).flatMap((site) => this.#bySite.get(site) ?? []);
      found = rules.find((rule) => rule.collection || rule.credentialOrigins.length > 0) ?? null;
      this.#byOrigin.set(origin, found);
    }
    return found ?? undefined;
  }

  findCollection(url: string): string | undefined {
    const rule = this.findRule(url);
    return rule && (rule.collection ?? PRIVATE_COLLECTION);
  }
}
