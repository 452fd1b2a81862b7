import { formatMessage } from '../../../protocol/catalog/index.ts';
import { type FusionMethod, LOCAL_ENGINE, type QueryReply, type Source } from '../../../protocol/messages/query.ts';
import type { Deadline } from '../../common/async/concurrency.ts';
import type { DomainRules } from './domain-rules.ts';
import { MAX_DEFAULT_DEPTH } from './local-list.ts';
import type { RankedHit, RankedList } from './ranked-list.ts';
import { explainFusedScore, fuseRuns } from './score-fusion.ts';

/** One page in the fused ranking. */
export interface FusedEntry {
  /** The hit whose URL, title and snippet are shown. */
  representative: RankedHit;
  score: number;
  boost: number;
  explanation: string;
  /** The engines that counted towards its score. */
  scoredSources: Source[];
}

export interface FusedRankingOptions {
  method: FusionMethod;
  /** The number of hits per list to fuse. Undefined: derived from the lengths of the engines' first pages. */
  depth: number | undefined;
  perSite: number | undefined;
  rules: DomainRules;
}

interface Occurrence {
  list: RankedList;
  rank: number;
  hit: RankedHit;
}

const DEFAULT_PAGE_SIZE = 10;
/** Lists are read to at most this multiple of the requested length, in case all their hits violate the query. */
const MAX_DEPTH_FACTOR = 5;

/**
 * The fused ranking of one query. The top hits of each list are normalised and fused, to a depth that is independent of
 * `limit` and `offset`. Deeper hits score 0 and are appended by rank. The ranking is therefore append-only.
 */
export class FusedRanking {
  readonly entries: FusedEntry[] = [];
  readonly lists: RankedList[];
  readonly #options: FusedRankingOptions;
  readonly #occurrences = new Map<string, Occurrence[]>();
  readonly #consumedCounts = new Map<RankedList, number>();
  /** The keys that are in `entries`, or that `perSite` excluded. */
  readonly #rankedKeys = new Set<string>();
  readonly #dropped = new Map<string, QueryReply['dropped'][number]>();
  readonly #hostCounts = new Map<string, number>();
  /** The rank up to which every list has been merged. Undefined until the top hits are fused. */
  #mergedRank: number | undefined;

  constructor(lists: RankedList[], options: FusedRankingOptions) {
    this.lists = lists;
    this.#options = options;
  }

  /** Reads the lists until there are `length` entries or the lists end. Calls must not overlap. */
  async extend(length: number, deadline: Deadline): Promise<void> {
    if (this.#mergedRank === undefined) {
      await this.#readLists(Math.max(1, this.#options.depth ?? 0, Math.ceil(length / this.lists.length)), deadline);
      this.#mergedRank = this.#fuseTopHits();
    }
    while (this.entries.length < length) {
      const rank: number = this.#mergedRank;
      const activeLists = this.lists.filter((list) => list.state === 'open' || list.hits.length > rank);
      if (activeLists.length === 0) break;
      if (activeLists.some((list) => list.hits.length <= rank)) {
        if (rank >= MAX_DEPTH_FACTOR * Math.max(length, DEFAULT_PAGE_SIZE)) break;
        await this.#readLists(rank + Math.ceil((length - this.entries.length) / activeLists.length), deadline);
      }
      this.#mergedRank = rank + 1;
      this.#appendRank(this.#mergedRank, activeLists);
    }
  }

  /** The number of known matches, including those that are not yet in `entries`. */
  get matchCount(): number {
    let unrankedCount = 0;
    for (const key of this.#occurrences.keys())
      if (!this.#rankedKeys.has(key) && !this.#dropped.has(key)) unrankedCount++;
    return this.entries.length + unrankedCount;
  }

  get dropped(): QueryReply['dropped'] {
    return [...this.#dropped.values()];
  }

  /** For each external engine, the number of hits that were dropped for having no date. */
  countUndated(): NonNullable<QueryReply['undated']> {
    return this.lists
      .map(({ name, hits }) => ({
        engine: name,
        count: hits.filter(({ key, isUndated }) => isUndated && this.#dropped.has(key)).length,
      }))
      .filter(({ count }) => count > 0);
  }

  /** Whether there may be entries past the first `length`. */
  hasMoreThan(length: number): boolean {
    return this.matchCount > length || this.lists.some(({ state }) => state === 'open');
  }

  /** Every engine that has returned the page so far. An occurrence past the fusion depth contributes 0. */
  getSources({ representative, scoredSources }: FusedEntry): Source[] {
    return this.#getValidOccurrences(representative.key).map(
      ({ list: { name, weight }, rank, hit }) =>
        scoredSources.find(({ engine }) => engine === name) ?? {
          engine: name,
          rank,
          score: hit.score,
          normalised: 0,
          weight,
        },
    );
  }

  async #readLists(length: number, deadline: Deadline): Promise<void> {
    await Promise.all(this.lists.map((list) => list.extend(length, deadline)));
    const updatedKeys = new Set<string>();
    for (const list of this.lists) {
      for (let index = this.#consumedCounts.get(list) ?? 0; index < list.hits.length; index++) {
        const hit = list.hits[index];
        this.#occurrences.set(hit.key, [...(this.#occurrences.get(hit.key) ?? []), { list, rank: index + 1, hit }]);
        updatedKeys.add(hit.key);
      }
      this.#consumedCounts.set(list, list.hits.length);
    }
    for (const key of updatedKeys) if (!this.#rankedKeys.has(key)) this.#updateDropReason(key);
  }

  /** A violation in one engine's snippet drops the page for all engines, unless the index matched its full text. */
  #updateDropReason(key: string): void {
    const hits = (this.#occurrences.get(key) ?? []).map(({ hit }) => hit);
    const violatingHit = hits.some(({ localHit }) => localHit)
      ? undefined
      : hits.find(({ violatesQuery }) => violatesQuery);
    const mismatch = hits.every((hit) => hit.mismatch) ? hits[0].mismatch : violatingHit?.mismatch;
    const reason =
      this.#options.rules.getBlockReason(hits[0].url) ??
      (mismatch &&
        (hits[0].isUndated && !violatingHit
          ? formatMessage('query.undated')
          : formatMessage('query.mismatch', { mismatch: `${mismatch}` })));
    if (reason) this.#dropped.set(key, { url: hits[0].url, reason });
    else this.#dropped.delete(key);
  }

  #getValidOccurrences(key: string): Occurrence[] {
    const occurrences = this.#occurrences.get(key) ?? [];
    const valid = occurrences.filter(({ hit }) => !hit.mismatch);
    return valid.length > 0 ? valid : [...occurrences];
  }

  #isValid({ key, mismatch }: RankedHit): boolean {
    return !mismatch && !this.#dropped.has(key);
  }

  /** Returns the rank up to which every list is then merged. */
  #fuseTopHits(): number {
    const { method, rules } = this.#options;
    const depth = getDefaultDepth(this.lists);
    const getFusionDepth = (list: RankedList): number => this.#options.depth ?? Math.min(list.firstPageLength, depth);
    const runs = this.lists.map((list) => ({
      name: list.name,
      weight: list.weight,
      hits: list.hits
        .slice(0, getFusionDepth(list))
        .flatMap((hit, index) => (this.#isValid(hit) ? { key: hit.key, rank: index + 1, score: hit.score } : [])),
    }));
    const getBoost = (key: string): number => rules.getBoost(this.#getValidOccurrences(key)[0].hit.url);
    for (const fused of fuseRuns(runs, method, getBoost)) {
      const { key, score, sources: scoredSources } = fused;
      const boost = getBoost(key);
      this.#appendEntry({
        representative: this.#selectRepresentative(key),
        score,
        boost,
        explanation: explainFusedScore(fused, method, boost),
        scoredSources,
      });
    }
    return Math.min(...this.lists.map(getFusionDepth));
  }

  #appendRank(rank: number, lists: RankedList[]): void {
    for (const list of lists.toSorted((a, b) => b.weight - a.weight)) {
      const hit: RankedHit | undefined = list.hits[rank - 1];
      if (!hit || this.#rankedKeys.has(hit.key) || !this.#isValid(hit)) continue;
      const explanation = `0, as rank ${rank} of ${list.name} is past the fused depth`;
      const representative = this.#selectRepresentative(hit.key);
      this.#appendEntry({
        representative,
        score: 0,
        boost: this.#options.rules.getBoost(representative.url),
        explanation,
        scoredSources: [],
      });
    }
  }

  #appendEntry(entry: FusedEntry): void {
    const { key } = entry.representative;
    this.#rankedKeys.add(key);
    const [host] = key.split(/[/?]/, 1);
    const count = (this.#hostCounts.get(host) ?? 0) + 1;
    this.#hostCounts.set(host, count);
    if (count <= (this.#options.perSite ?? count)) this.entries.push(entry);
  }

  /** The index's hit, or else the best-ranked hit with its missing fields filled in from the others. */
  #selectRepresentative(key: string): RankedHit {
    const hits = this.#getValidOccurrences(key)
      .sort((a, b) => a.rank - b.rank)
      .map(({ hit }) => hit);
    const local = hits.find((hit) => hit.localHit);
    if (local || hits.length === 1) return local ?? hits[0];
    return {
      ...hits[0],
      url: (hits.find(({ url }) => url.startsWith('https:')) ?? hits[0]).url,
      title: hits.find(({ title }) => title)?.title ?? '',
      snippet: hits.find(({ snippet }) => snippet)?.snippet ?? '',
    };
  }
}

/**
 * The length of the external engines' first pages, so that the first hits cost one request per engine. MinMax favours
 * longer lists, so the depth is at most twice the shortest full page.
 */
function getDefaultDepth(lists: RankedList[]): number {
  const externalLists = lists.filter(({ name }) => name !== LOCAL_ENGINE);
  if (externalLists.length === 0) return MAX_DEFAULT_DEPTH;
  const pageLengths = externalLists.map(({ firstPageLength }) => firstPageLength);
  const minFullPageLength = Math.min(...pageLengths.filter((length) => length >= DEFAULT_PAGE_SIZE));
  return Math.max(DEFAULT_PAGE_SIZE, Math.min(Math.max(...pageLengths), 2 * minFullPageLength, MAX_DEFAULT_DEPTH));
}
