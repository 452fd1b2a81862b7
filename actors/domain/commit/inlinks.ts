import type { InlinkCounts } from '../../../protocol/messages/internal/store-crawl.ts';
import type { Inbound } from '../../common/document/document.ts';
import { detachString } from '../../common/document/text-builder.ts';
import type { InboundRecord, UrlRecord } from '../store/schema.ts';

const MAX_ANCHORS = 8;
/** Anchors from the page's own domain are limited, to leave capacity for external ones, which are a better signal. */
const MAX_INTERNAL_ANCHORS = 4;
const MAX_DOMAINS = 32;
const MIN_GROWTH_FACTOR = 4;
/**
 * Reindexing a page for its inlinks requires one inlink per this many bytes of the page, which bounds the extra work.
 */
const BYTES_PER_LINK = 256;

/** Counts the inlinks of one URL in memory, and batches the writes of those counts. */
export class InlinkCounter {
  #totalCount = 0;
  #sentCount = 0;
  #anchors: string[] = [];
  #lastDomain: string | undefined;
  #domainCount = 0;

  /**
   * Counts one inlink. Returns the unsent counts for the first two, for a new `sourceDomain`, and whenever the total
   * has grown by `MIN_GROWTH_FACTOR`. `sourceDomain` is the linking page's domain, or undefined for an internal link.
   */
  addInlink(anchor: string, sourceDomain: string | undefined): InlinkCounts | undefined {
    this.#totalCount++;
    const isNewDomain =
      sourceDomain !== undefined && sourceDomain !== this.#lastDomain && this.#domainCount < MAX_DOMAINS;
    if (isNewDomain) [this.#lastDomain, this.#domainCount, this.#anchors] = [sourceDomain, this.#domainCount + 1, []];
    if (anchor && this.#anchors.length < MAX_INTERNAL_ANCHORS && !this.#anchors.includes(anchor))
      this.#anchors.push(detachString(anchor));
    if (!isNewDomain && this.#totalCount > 2 && this.#totalCount < MIN_GROWTH_FACTOR * this.#sentCount)
      return undefined;
    const inlinks = { pages: this.#totalCount - this.#sentCount, anchors: this.#anchors, domain: sourceDomain };
    [this.#sentCount, this.#anchors] = [this.#totalCount, []];
    return inlinks;
  }
}

export function mergeInlinks(
  existing: InboundRecord | undefined,
  { pages, anchors, domain: sourceDomain }: InlinkCounts,
): InboundRecord {
  const inbound = existing ?? { pages: 0, domains: [], anchors: [] };
  inbound.pages += pages;
  if (sourceDomain && inbound.domains.length < MAX_DOMAINS && !inbound.domains.includes(sourceDomain))
    inbound.domains.push(sourceDomain);
  for (const anchor of anchors) {
    const hasCapacity = inbound.anchors.length < (sourceDomain ? MAX_ANCHORS : MAX_INTERNAL_ANCHORS);
    if (hasCapacity && !inbound.anchors.includes(anchor)) inbound.anchors.push(anchor);
  }
  return inbound;
}

/** Whether an indexed page's inlink counts have grown enough to send it to the shards again. */
export function shouldReindexInlinks({ inbound, digest, bytes = 0 }: UrlRecord): boolean {
  if (!inbound || digest === undefined) return false;
  const { pages, domains, sentPages = 0, sentDomains = 0 } = inbound;
  if (domains.length >= Math.max(1, 2 * sentDomains)) return true;
  return pages >= Math.max(MIN_GROWTH_FACTOR * Math.max(1, sentPages), bytes / BYTES_PER_LINK);
}

/** Marks the current counts as sent, and returns them for the document's header. `domains` excludes the page's own. */
export function markInlinksSent(inbound: InboundRecord): Inbound {
  const { pages, domains, anchors } = inbound;
  Object.assign(inbound, { sentPages: pages, sentDomains: domains.length });
  return { pages, domains: domains.length, anchors };
}
