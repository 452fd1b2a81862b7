import { formatMessage } from '../../protocol/catalog/index.ts';
import { KachiError } from '../../protocol/errors.ts';
import { listIndexedPages, shardCursors } from '../../protocol/messages/internal/migration.ts';
import {
  findPage,
  listTopTerms,
  type ReplicaStaleness,
  scoreHits,
  searchShard,
  shardAnalysis,
  shardCompletions,
  shardCorrections,
  shardHasPages,
  summariseHits,
  termStatistics,
  waitForHeads,
} from '../../protocol/messages/internal/shard.ts';
import type { Endpoint, ParsedRequestOf, ReplyOf } from '../../protocol/transport/endpoint.ts';
import type { Analyser } from '../common/analysis/analyser.ts';
import { mapInSteps, packChunks, type Scheduler, type Task } from '../common/async/scheduler.ts';
import { selectSnippetTerms } from '../common/matching/snippet.ts';
import type { Runtime } from '../runtime/runtime.ts';
import type { ShardIndex } from './index/shard-index.ts';
import { readIndexedPages } from './replication/indexed-pages.ts';
import type { Indexer } from './replication/indexer.ts';
import type { ReplicaSyncState } from './replication/sync-state.ts';
import { weighTerms } from './search/bm25.ts';
import { findTopTerms, hasPage, readStoredPage, scoreDocuments } from './search/pages.ts';
import { computeStatistics, searchSegments } from './search/search.ts';
import { findCompletions, findSpellings } from './search/suggestions.ts';
import { createSummary } from './search/summary.ts';
import { locateDocument, type Segment } from './segment/segment.ts';

const CATCH_UP_TIMEOUT_MS = 1000;
const STALE_REPLY_FIELDS: ReplicaStaleness = { mayBeStale: true };

/** What the handlers of one replica share. */
export interface ShardContext {
  id: string;
  shard: number;
  index: ShardIndex;
  analyser: Analyser;
  scheduler: Scheduler;
  indexer: Indexer;
  syncState: ReplicaSyncState;
  counters: { queries: number };
  /** Runs `read`, and fails the actor if it finds the index corrupt. */
  checkCorruption<T>(read: () => T | Promise<T>): Promise<T>;
}

/** The part of the context that a query needs. */
type SearchContext = Pick<ShardContext, 'index' | 'analyser'>;

interface Handler {
  endpoint: Endpoint;
  serve(runtime: Runtime, context: ShardContext): void;
}

/** Every request that a shard answers: the broker's queries, then those of replication. */
export const HANDLERS: Handler[] = [
  defineSyncQuery(shardAnalysis, (_, { analyser }) => analyser.analysis),
  defineSyncQuery(findPage, (request, { index }) => ({ found: readStoredPage(index, request) })),
  defineSyncQuery(shardHasPages, ({ urls, collections }, { index }) => ({
    exists: urls.map((url) => hasPage(index, url, collections)),
  })),
  defineQuery(termStatistics, ({ terms }, segments) => computeStatistics(segments, terms)),
  defineQuery(searchShard, function* (request, segments) {
    const { hits, fingerprints, sites, ...rest } = yield* searchSegments(segments, request);
    return {
      hits: yield* packChunks(hits),
      fingerprints: yield* packChunks(fingerprints),
      sites: yield* packChunks(sites),
      ...rest,
    };
  }),
  defineQuery(summariseHits, function* ({ plan, statistics, ids }, segments, { analyser }) {
    analyser.trimCache();
    const terms = selectSnippetTerms(weighTerms(plan, statistics));
    const summaries = [];
    for (const id of ids) {
      const address = locateDocument(segments, id);
      summaries.push(address ? yield* createSummary(address.segment, address.document, terms, analyser) : null);
      yield;
    }
    return { summaries };
  }),
  defineQuery(scoreHits, function* (request, segments) {
    return { hits: yield* scoreDocuments(segments, request) };
  }),
  defineQuery(listTopTerms, function* ({ ids }, segments, { analyser }) {
    analyser.trimCache();
    const findTerms = (id: number): [string, number][] | null => {
      const address = locateDocument(segments, id);
      return address ? findTopTerms(address.segment, address.document, analyser) : null;
    };
    return { hits: yield* mapInSteps(ids, findTerms, 1) };
  }),
  defineQuery(shardCompletions, function* (request, segments) {
    return { words: yield* findCompletions(segments, request) };
  }),
  defineQuery(shardCorrections, function* ({ words, collections }, segments) {
    const candidates = [];
    for (const word of words) candidates.push(yield* findSpellings(segments, word, collections));
    return { candidates };
  }),

  defineHandler(waitForHeads, async ({ heads }, { index, indexer }) => {
    const requiresConfirmation = true;
    return {
      reached: (await indexer.waitUntilIndexed(heads, CATCH_UP_TIMEOUT_MS, requiresConfirmation)) && index.isComplete,
      isFenced: index.listFences().some(({ store }) => store in heads && !indexer.isRetired(store)),
    };
  }),
  defineHandler(shardCursors, (_, { index }) => ({
    cursors: Object.fromEntries(Object.keys(index.cursors).map((store) => [store, index.getIndexedSequence(store)])),
    fencedStores: [...new Set(index.listFences().map(({ store }) => store))],
  })),
  defineHandler(
    listIndexedPages,
    (request, { index, checkCorruption }) => checkCorruption(() => readIndexedPages(index, request)),
    { concurrency: 1 },
  ),
];

function defineHandler<E extends Endpoint>(
  endpoint: E,
  handle: (
    request: ParsedRequestOf<E>,
    context: ShardContext,
    isCancelled: () => boolean,
  ) => ReplyOf<E> | Promise<ReplyOf<E>>,
  options: { concurrency?: number } = {},
): Handler {
  return {
    endpoint,
    serve: (runtime, context) =>
      runtime.serve(endpoint, { actorId: context.id, ...options }, (request, _, isCancelled) =>
        handle(request, context, isCancelled),
      ),
  };
}

/**
 * A request that reads the index as a time-sliced task. `segments` are those at the task's start, and stay open until
 * it ends, even if a merge replaces them. The reply has `mayBeStale` unless the replica was in sync before and after.
 */
function defineQuery<E extends Endpoint>(
  endpoint: E,
  read: (request: ParsedRequestOf<E>, segments: readonly Segment[], context: SearchContext) => Task<ReplyOf<E>>,
): Handler & { createTask(request: ParsedRequestOf<E>, context: SearchContext): Task<ReplyOf<E>> } {
  function* createTask(request: ParsedRequestOf<E>, context: SearchContext): Task<ReplyOf<E>> {
    const { segments } = context.index;
    for (const { file } of segments) file.retain();
    try {
      return yield* read(request, segments, context);
    } finally {
      for (const { file } of segments) file.close();
    }
  }

  const handler = defineHandler(endpoint, async (request, context, isCancelled): Promise<ReplyOf<E>> => {
    const { shard, scheduler, syncState, counters, checkCorruption } = context;
    if (!syncState.isSearchable) throw new KachiError('unavailable', formatMessage('query.shardRebuilding', { shard }));
    if (endpoint.subject === searchShard.subject) counters.queries++;
    const wasInSync = syncState.state === 'ready';
    const reply = await checkCorruption(() => scheduler.run(createTask(request, context), isCancelled));
    return wasInSync && syncState.state === 'ready' ? reply : Object.assign({}, reply, STALE_REPLY_FIELDS);
  });
  return { ...handler, createTask };
}

/** Defines a request that reads the index in one step, with the same checks as `defineQuery`. */
function defineSyncQuery<E extends Endpoint>(
  endpoint: E,
  read: (request: ParsedRequestOf<E>, context: SearchContext) => ReplyOf<E>,
): Handler {
  return defineQuery(endpoint, function* (request, _, context) {
    yield;
    return read(request, context);
  });
}
