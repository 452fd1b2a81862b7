import type { findPage, ScoreBreakdown, scoreHits } from '../../../protocol/messages/internal/shard.ts';
import { isReadable } from '../../../protocol/settings/collections.ts';
import type { ReplyOf, RequestOf } from '../../../protocol/transport/endpoint.ts';
import type { Analyser } from '../../common/analysis/analyser.ts';
import { isStopTerm } from '../../common/analysis/token-filters.ts';
import type { Task } from '../../common/async/scheduler.ts';
import { hashUrl } from '../../common/document/document.ts';
import { floorToCodePoint } from '../../common/matching/snippet.ts';
import type { ShardIndex } from '../index/shard-index.ts';
import { locateDocument, type Segment } from '../segment/segment.ts';
import { QueryCursors } from './query-cursors.ts';
import { createScoring, Scorer } from './scorer.ts';

/** `findTopTerms` analyses only this many words from the start of the body. */
const SAMPLE_WORDS = 2000;
const MAX_TOP_TERMS = 100;
/** Added to every page's word count, so that the few words of a page with only a title are not overweighted. */
const SMOOTHING_WORDS = 100;

export function hasPage(index: ShardIndex, url: string, collections: string[] | undefined): boolean {
  const address = index.findByUrl(url, hashUrl(url));
  return address !== undefined && isReadable(collections, address.segment.getCollection(address.document));
}

export function readStoredPage(
  index: ShardIndex,
  { url, offset, length, collections }: RequestOf<typeof findPage>,
): ReplyOf<typeof findPage>['found'] {
  const address = index.findByUrl(url, hashUrl(url));
  if (!address) return undefined;
  const { segment, document } = address;
  const collection = segment.getCollection(document);
  if (!isReadable(collections, collection)) return undefined;
  const storedPage = segment.readPage(document);
  const { text } = storedPage.readText();
  const end = floorToCodePoint(text, offset + length);
  const page = {
    url,
    title: storedPage.title,
    ...storedPage.metadata,
    collection,
    text: text.slice(offset, end),
    length: text.length,
  };
  const nextOffset = end < text.length ? end : undefined;
  return {
    id: segment.columns.ids[document],
    fingerprint: segment.getFingerprint(document),
    page: { ...page, nextOffset },
  };
}

/** The scores of the documents `ids`. Null for one that a merge has dropped. */
export function* scoreDocuments(
  segments: readonly Segment[],
  { plan, statistics, ids, inParts }: RequestOf<typeof scoreHits>,
): Task<(ScoreBreakdown | null)[]> {
  const scoring = createScoring(plan, statistics);
  const scorers = new Map<Segment, Scorer>();
  const scores = new Map<number, ScoreBreakdown>();
  for (const id of ids.toSorted((a, b) => a - b)) {
    const address = locateDocument(segments, id);
    if (!address) continue;
    let scorer = scorers.get(address.segment);
    if (!scorer) {
      const cursors = new QueryCursors(address.segment);
      yield* cursors.openRankingTerms(scoring.terms);
      scorer = new Scorer(scoring, address.segment, cursors);
      scorers.set(address.segment, scorer);
    }
    yield;
    scores.set(
      id,
      inParts
        ? scorer.explain(address.document)
        : { score: scorer.score(address.document, 0), terms: [], pairs: [], prior: 1, factor: 1 },
    );
  }
  return ids.map((id) => scores.get(id) ?? null);
}

/** A document's most frequent terms other than stop words, each with its relative frequency. */
export function findTopTerms(segment: Segment, document: number, analyser: Analyser): [string, number][] {
  const page = segment.readPage(document);
  const { count, terms } = analyser.analyse(`${page.title}\n${page.readText(0, SAMPLE_WORDS).text}`);
  const counts = new Map<number, number>();
  for (let token = 0; token < count; token++) counts.set(terms[token], (counts.get(terms[token]) ?? 0) + 1);
  return [...counts]
    .map(([id, frequency]): [string, number] => [
      analyser.vocabulary.getTerm(id),
      frequency / (count + SMOOTHING_WORDS),
    ])
    .filter(([term]) => !isStopTerm(term))
    .sort((a, b) => b[1] - a[1])
    .slice(0, MAX_TOP_TERMS);
}
