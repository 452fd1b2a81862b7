import { hash } from 'node:crypto';
import type { StoredHit } from '../../../protocol/messages/alerts.ts';
import { getMergeKey } from '../../common/url/urls.ts';
import type { QueryResults, SeenHits } from '../schema.ts';

/** A list of this many hashes takes 450 KB. */
const MAX_URL_HASHES = 50_000;

const urlHashCache = new WeakMap<StoredHit, number>();

/** Returns a 48-bit hash of the hit's canonical URL, which is the same for every engine's spelling of it. */
export function hashHitUrl(hit: StoredHit): number {
  const urlHash =
    urlHashCache.get(hit) ?? Number.parseInt(hash('sha256', getMergeKey(hit.url) ?? hit.url).slice(0, 12), 16);
  urlHashCache.set(hit, urlHash);
  return urlHash;
}

/** Returns `urlHashes` with `newHashes` at the end. The oldest are evicted beyond `MAX_URL_HASHES`. */
export function appendHashes(urlHashes: number[], newHashes: number[]): number[] {
  const added = new Set(newHashes);
  return [...urlHashes.filter((urlHash) => !added.has(urlHash)), ...added].slice(-MAX_URL_HASHES);
}

/** Returns the hits that are not in `seen`. An engine's first reply is its baseline, and has no new hits. */
export function findNewHits({ hits }: QueryResults, seen: SeenHits | undefined): StoredHit[] {
  if (!seen) return [];
  const known = new Set(seen.marks);
  return hits.filter((hit) => !known.has(hashHitUrl(hit)) && hit.engines.some((name) => !seen.lacking.includes(name)));
}

/** Adds the hits of `results` to `seen`, except those in `postponed`. Returns `seen` itself if nothing changes. */
export function updateSeenHits(
  results: QueryResults,
  seen: SeenHits | undefined,
  postponed: ReadonlySet<number>,
): SeenHits {
  const found = results.hits.map(hashHitUrl).filter((urlHash) => !postponed.has(urlHash));
  const missingEngines = results.lacking.filter((name) => seen?.lacking.includes(name) ?? true);
  const known = new Set(seen?.marks);
  if (seen && missingEngines.length === seen.lacking.length && found.every((urlHash) => known.has(urlHash)))
    return seen;
  return { marks: appendHashes(seen?.marks ?? [], found), lacking: missingEngines };
}
