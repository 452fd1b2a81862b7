import { compareHits, type SiteFingerprint } from '../../../protocol/messages/internal/shard.ts';
import { sortInSteps, type Task } from '../../common/async/scheduler.ts';
import type { Segment } from '../segment/segment.ts';
import { isBitSet } from '../segment/segment-reader.ts';
import type { Matcher } from './matcher.ts';
import { MaxScoreScorer, SUSPENDED } from './max-score-scorer.ts';
import { NOT_COMPETITIVE, type Scorer } from './scorer.ts';
import { type ScoreDoc, TopHits } from './top-hits.ts';

/**
 * After this many matches on a shard, no more fingerprints are returned, so further duplicates count as distinct pages.
 */
const MAX_FINGERPRINTS = 100_000;

/** `MaxScoreScorer` reads about this many postings in the time that `Scorer` takes for one term of one document. */
const POSTINGS_PER_SCORED_TERM = 8;

/** A scan yields after about this many cursor moves. */
const MOVES_PER_STEP = 2048;

/** One query's state for one segment. */
export interface SegmentScan {
  segment: Segment;
  /** A snapshot from the query's start, so that a page that is replaced meanwhile is still found exactly once. */
  deletions: Uint8Array;
  matcher: Matcher;
  scorer: Scorer;
  /** The number of terms and ranges in `matcher`. */
  leafCount: number;
}

interface SiteHits {
  /** The site's index in `getCounts()`. */
  index: number;
  count: number;
  /** The site's own heap if `maxHitsPerSite` is set, or else the shared heap. */
  topHits: TopHits;
}

/** Counts the matches on each host, and keeps at most `maxHitsPerSite` hits of each. */
export class SiteCollector {
  readonly #sites = new Map<string, SiteHits>();
  readonly #limit: number;
  readonly #maxHitsPerSite: number | undefined;
  readonly #sharedTopHits: TopHits;

  constructor(limit: number, maxHitsPerSite: number | undefined) {
    this.#limit = limit;
    this.#maxHitsPerSite = maxHitsPerSite;
    this.#sharedTopHits = new TopHits(limit);
  }

  getSite(segment: Segment, document: number): SiteHits {
    const name = segment.sites[segment.columns.sites[document]];
    let site = this.#sites.get(name);
    if (!site) {
      site = {
        index: this.#sites.size,
        count: 0,
        topHits: this.#maxHitsPerSite ? new TopHits(Math.min(this.#maxHitsPerSite, this.#limit)) : this.#sharedTopHits,
      };
      this.#sites.set(name, site);
    }
    return site;
  }

  getCounts(): [site: string, count: number][] {
    return [...this.#sites].map(([name, { count }]) => [name, count]);
  }

  *getSortedHits(): Task<ScoreDoc[]> {
    if (!this.#maxHitsPerSite) return yield* this.#sharedTopHits.getSortedHits();
    const hits: ScoreDoc[] = [];
    for (const { topHits } of this.#sites.values()) {
      for (const hit of yield* topHits.getSortedHits()) hits.push(hit);
      yield;
    }
    return (yield* sortInSteps(hits, compareHits)).slice(0, this.#limit);
  }
}

/** Collects the top hits of each segment. After `totalHitsThreshold` matches it skips non-competitive documents. */
export class Collector {
  total = 0;
  hasSkipped = false;
  readonly fingerprints: SiteFingerprint[] = [];
  readonly #topHits: TopHits;
  readonly #totalHitsThreshold: number;
  /** Terms that every match has. */
  readonly #requiredTerms: Set<string>;
  readonly #siteCollector: SiteCollector | undefined;

  constructor(limit: number, totalHitsThreshold: number, requiredTerms: string[], siteCollector?: SiteCollector) {
    this.#requiredTerms = new Set(requiredTerms);
    this.#topHits = new TopHits(limit);
    this.#totalHitsThreshold = totalHitsThreshold;
    this.#siteCollector = siteCollector;
  }

  getSortedHits(): Task<ScoreDoc[]> {
    return (this.#siteCollector ?? this.#topHits).getSortedHits();
  }

  *collect(scan: SegmentScan): Task<void> {
    const { segment, matcher, scorer } = scan;
    const stepLength = Math.ceil(MOVES_PER_STEP / (scan.leafCount + scorer.terms.length + 1));
    let document = 0;
    while (document < segment.documentCount && !this.hasSkipped) {
      document = this.#countMatches(scan, document, stepLength);
      if (document < segment.documentCount && !this.hasSkipped) yield;
    }
    if (document >= segment.documentCount) return;
    const maxScoreScorer = new MaxScoreScorer(scorer.terms, this.#requiredTerms, segment);
    const usesMaxScore = maxScoreScorer.cost < matcher.cost * scorer.terms.length * POSTINGS_PER_SCORED_TERM;
    try {
      while (document < segment.documentCount) {
        document = this.#scoreCandidates(scan, usesMaxScore ? maxScoreScorer : undefined, document, stepLength);
        if (document < segment.documentCount) yield;
      }
    } finally {
      maxScoreScorer.close();
    }
  }

  /** Visits up to `stepLength` candidates from `start` on, and returns the document to continue at. */
  #countMatches({ segment, deletions, matcher, scorer }: SegmentScan, start: number, stepLength: number): number {
    let document = start;
    for (let step = 0; step < stepLength && document < segment.documentCount; step++) {
      const next = matcher.nextCandidate(document);
      if (next === document && !isBitSet(deletions, document) && matcher.matches(document)) {
        this.hasSkipped = this.#canSkip;
        if (this.hasSkipped) break;
        this.#collectMatch(segment, document, scorer);
      }
      document = Math.max(next, document + 1);
    }
    return document;
  }

  /** Scores up to `stepLength` competitive candidates from `start` on, and returns the document to continue at. */
  #scoreCandidates(
    { segment, deletions, matcher, scorer }: SegmentScan,
    maxScoreScorer: MaxScoreScorer | undefined,
    start: number,
    stepLength: number,
  ): number {
    let document = start;
    for (let step = 0; step < stepLength && document < segment.documentCount; step++) {
      const next = maxScoreScorer
        ? maxScoreScorer.nextCandidate(document, this.#topHits.minCompetitiveScore)
        : document;
      if (next === SUSPENDED) return document;
      if (next >= segment.documentCount) return next;
      document = matcher.nextCandidate(next);
      if (document !== next) continue;
      if (!isBitSet(deletions, document))
        this.#collectIfCompetitive(
          segment,
          document,
          matcher,
          scorer.score(document, this.#topHits.minCompetitiveScore),
        );
      document++;
    }
    return document;
  }

  get #canSkip(): boolean {
    return this.total >= this.#totalHitsThreshold && this.#topHits.minCompetitiveScore > 0;
  }

  /** The score is tested before the match, since that is cheaper than checking a phrase. */
  #collectIfCompetitive(segment: Segment, document: number, matcher: Matcher, score: number): void {
    if (score < this.#topHits.minCompetitiveScore || !matcher.matches(document)) return;
    this.total++;
    this.#topHits.insertHit(segment, document, score);
  }

  #collectMatch(segment: Segment, document: number, scorer: Scorer): void {
    const site = this.#siteCollector?.getSite(segment, document);
    if (site) site.count++;
    const fingerprint = this.total++ < MAX_FINGERPRINTS && segment.getFingerprint(document);
    if (fingerprint) this.fingerprints.push([fingerprint[0], fingerprint[1], site?.index ?? 0]);
    const topHits = site?.topHits ?? this.#topHits;
    const score = scorer.score(document, topHits.minCompetitiveScore);
    if (score !== NOT_COMPETITIVE) topHits.insertHit(segment, document, score);
  }
}
