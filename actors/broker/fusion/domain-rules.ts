import { formatMessage } from '../../../protocol/catalog/index.ts';
import { parseFilter } from '../../../protocol/query/parser.ts';
import { printQuery } from '../../../protocol/query/tree.ts';
import type { FusionSettings } from '../../../protocol/settings/engines.ts';
import { listHostSuffixes } from '../../common/url/urls.ts';

/** The domains that the operator blocks and boosts. Each rule includes subdomains. */
export class DomainRules {
  readonly #blocked: Set<string>;
  readonly #boosts: Map<string, number>;
  readonly #exclusions: string;

  constructor({ block, boost }: Pick<FusionSettings, 'block' | 'boost'>) {
    this.#blocked = new Set(block);
    this.#boosts = new Map(Object.entries(boost));
    this.#exclusions = block.map((domain) => `-site:${domain}`).join(' ');
  }

  /** The reason why `url` is blocked, or undefined. */
  getBlockReason(url: string): string | undefined {
    const domain = this.#blocked.size > 0 ? listDomains(url).find((name) => this.#blocked.has(name)) : undefined;
    return domain && formatMessage('query.blockedDomain', { domain });
  }

  /** The boost of the most specific matching domain, or 1. */
  getBoost(url: string): number {
    const domain = this.#boosts.size > 0 ? listDomains(url).find((name) => this.#boosts.has(name)) : undefined;
    return this.#boosts.get(domain ?? '') ?? 1;
  }

  /** Adds a `-site:` clause for each blocked domain to `filter`, so that the shards exclude those pages. */
  addExclusions(filter: string | undefined): string | undefined {
    if (this.#exclusions === '') return filter;
    const tree = parseFilter(filter ?? '');
    return tree ? `(${printQuery(tree)}) ${this.#exclusions}` : this.#exclusions;
  }
}

function listDomains(url: string): string[] {
  return listHostSuffixes(new URL(url).hostname.replace(/\.$/, ''));
}
