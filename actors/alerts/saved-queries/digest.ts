import type { StoredHit } from '../../../protocol/messages/alerts.ts';
import { toSingleLine } from '../../common/matching/snippet.ts';
import type { DigestSection } from '../schema.ts';
import { hashHitUrl } from './seen-hits.ts';

/** In characters. It keeps a digest within one NATS message, and its mail readable. */
const MAX_DIGEST_LENGTH = 150_000;
const HIT_MARKUP_LENGTH = 50;
const MAX_SNIPPETS_PER_SECTION = 50;
const MAX_TITLE_LENGTH = 200;
const MAX_SNIPPET_LENGTH = 400;

export interface Digest {
  sections: DigestSection[];
  /** The URL hashes of the hits in `sections`. */
  included: Set<number>;
  /** The URL hashes of the hits that did not fit, and go in the next digest. */
  postponed: Set<number>;
}

/** Combines the new hits of one audience's saved queries, without duplicates or the hits in `sentHashes`. */
export function buildDigest(newHits: { key: string; name: string; hits: StoredHit[] }[], sentHashes: number[]): Digest {
  const [alreadySent, included, postponed] = [new Set(sentHashes), new Set<number>(), new Set<number>()];
  const sections: DigestSection[] = [];
  let remainingLength = MAX_DIGEST_LENGTH;
  // Fewest hits first, so that one broad query cannot starve the others.
  for (const { key, name, hits } of newHits.toSorted((a, b) => a.hits.length - b.hits.length)) {
    const section: DigestSection = { key, name, hits: [] };
    for (const hit of hits) {
      const urlHash = hashHitUrl(hit);
      if (alreadySent.has(urlHash) || included.has(urlHash)) continue;
      (remainingLength > 0 ? included : postponed).add(urlHash);
      if (remainingLength <= 0) continue;
      const title = toSingleLine(hit.title, MAX_TITLE_LENGTH);
      const snippet =
        section.hits.length < MAX_SNIPPETS_PER_SECTION ? toSingleLine(hit.snippet, MAX_SNIPPET_LENGTH) : '';
      if (section.hits.push({ url: hit.url, title, snippet }) === 1) remainingLength -= name.length + key.length;
      remainingLength -= hit.url.length + title.length + snippet.length + HIT_MARKUP_LENGTH;
    }
    if (section.hits.length > 0) sections.push(section);
  }
  return { sections, included, postponed };
}
