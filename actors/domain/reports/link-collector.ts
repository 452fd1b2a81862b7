import { unescape as unescapePercents } from 'node:querystring';
import type { LinkReport } from '../../../protocol/messages/link-checks.ts';
import { isObfuscatedMailLink } from '../../common/document/html/links.ts';
import { readReferences, type WebResource } from '../../common/document/references.ts';

/** Fragments that need no matching element: the top of the page, text fragments and client-side routes. */
const IMPLICIT_FRAGMENT = /^(?:top$|[!/]|$)|:~:/i;
/** Collects the links in a site's pages and style sheets, with the referrers of each target. */
export class LinkCollector {
  pageCount = 0;
  /** Maps each target URL to the URLs of the resources that reference it. */
  readonly referrersByTarget = new Map<string, string[]>();
  readonly styleSheets = new Set<string>();
  /** Maps `target#fragment` to its referrers, for links within the site. */
  readonly #referrersByFragmentUrl = new Map<string, string[]>();
  /**
   * Each page's fragment names, joined into a new string, since V8's sliced strings would retain the page's whole text.
   */
  readonly #fragments = new Map<string, string>();
  readonly #isOnSite: (url: string) => boolean;
  readonly #encoding: string | undefined;

  constructor(isOnSite: (url: string) => boolean, encoding?: string) {
    this.#isOnSite = isOnSite;
    this.#encoding = encoding;
  }

  /** Records the references of a page or a style sheet. */
  addResource(content: WebResource): void {
    const references = readReferences(content, this.#encoding);
    if (!references) return;
    if (references.fragments) {
      this.pageCount++;
      // The empty strings make `join` allocate a new string even for a single fragment.
      this.#fragments.set(content.url, ['', '', ...references.fragments].join('\0'));
    }
    for (const { url, fragment, role } of references.targets) {
      if (role === 'template-subresource' || isObfuscatedMailLink(url)) continue;
      addReferrer(this.referrersByTarget, url, content.url);
      if (!this.#isOnSite(url)) continue;
      if (role === 'style') this.styleSheets.add(url);
      if (role !== 'link' || IMPLICIT_FRAGMENT.test(fragment)) continue;
      addReferrer(this.#referrersByFragmentUrl, [url, fragment].join('#'), content.url);
    }
  }

  /**
   * Returns the links whose fragment does not exist on the target page. `resolveTarget` follows redirects, which
   * preserve the fragment.
   */
  findMissingFragments(resolveTarget: (url: string) => string): LinkReport['warnings'] {
    const warnings: LinkReport['warnings'] = [];
    for (const [page, links] of Map.groupBy(this.#referrersByFragmentUrl, ([url]) => url.slice(0, url.indexOf('#')))) {
      const joined = this.#fragments.get(resolveTarget(page));
      if (joined === undefined) continue;
      const names = new Set(joined.split('\0'));
      for (const [url, from] of links) {
        const fragment = url.slice(page.length + 1);
        if (!names.has(fragment) && !names.has(unescapePercents(fragment))) warnings.push({ url, from });
      }
    }
    return warnings;
  }
}

/** Resources are added one at a time, so a duplicate referrer can only be the last element. */
function addReferrer(referrersByTarget: Map<string, string[]>, target: string, from: string): void {
  const referrers = referrersByTarget.get(target);
  if (!referrers) referrersByTarget.set(target, [from]);
  else if (referrers.at(-1) !== from) referrers.push(from);
}
