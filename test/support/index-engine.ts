import { IndexSearcher } from '../../actors/broker/index/index-searcher.ts';
import { planQuery } from '../../actors/broker/index/planner.ts';
import { ShardSet } from '../../actors/broker/index/shard-set.ts';
import { StatisticsCache } from '../../actors/broker/index/statistics-cache.ts';
import { answerQuery } from '../../actors/broker/query-handler.ts';
import { Analyser } from '../../actors/common/analysis/analyser.ts';
import { runToCompletion, Scheduler } from '../../actors/common/async/scheduler.ts';
import { hashUrl, packDocument } from '../../actors/common/document/document.ts';
import { HANDLERS } from '../../actors/shard/handlers.ts';
import { buildSegment } from '../../actors/shard/index/segment-builder.ts';
import { mergeSegments } from '../../actors/shard/index/segment-merger.ts';
import { ShardIndex } from '../../actors/shard/index/shard-index.ts';
import { computeStatistics, searchSegments } from '../../actors/shard/search/search.ts';
import { query as queryEndpoint } from '../../protocol/messages/query.ts';
import { parseQuery } from '../../protocol/query/parser.ts';
import { pack, unpack } from '../../protocol/transport/codec.ts';
import { createTempDirectory, registerCleanup } from './temporary.ts';

export const analyser = new Analyser();
export const inProcessWriter = { build: (job) => buildSegment(job, analyser), merge: mergeSegments };

/** A real shard index, without its actor. The cache is small, so that pages are evicted. */
export function openIndex(directory = createTempDirectory(), writer = inProcessWriter) {
  return ShardIndex.open(directory, 0, writer);
}

/** A batch of one change, which stores `{url, title, text}` and any other document `fields`. Without `text` it is a removal. */
export function createChange({ url, title = '', text, fields, epoch = 1, store = 'store' }) {
  const document = text === undefined ? null : packDocument({ title, text, links: [], ...fields }).bytes;
  return { store, changes: [[url, hashUrl(url), new URL(url).hostname, epoch, 1, false, document]] };
}

/** The task by which a shard answers the query `request` on `endpoint`. */
export function createShardTask(endpoint, request, index, shardAnalyser = analyser) {
  return HANDLERS.find((handler) => handler.endpoint === endpoint).createTask(request, {
    index,
    analyser: shardAnalyser,
  });
}

export function searchIndex(index, query, { limit = 100_000, count = true } = {}) {
  const plan = planQuery(parseQuery(query), analyser);
  const statistics = runToCompletion(
    computeStatistics(
      index.segments,
      plan.rank.map(({ term }) => term),
    ),
  );
  const reply = runToCompletion(searchSegments(index.segments, { plan, statistics, limit, count }));
  const getUrl = ({ segment, document }) => segment.readPage(document).url;
  return {
    ...reply,
    plan,
    get urls() {
      return reply.hits.map(({ id }) => getUrl(index.findById(id)));
    },
  };
}

/** The broker's searcher over `shardCount` real shard indexes that contain `pages`, called in-process without NATS. */
export async function createIndexEngine(pages, shardCount = 1, analysis = undefined, collections = undefined) {
  const engineAnalyser = analysis ? new Analyser(analysis) : analyser;
  const indexes = [];
  const replicaSets = [];
  for (let shard = 0; shard < shardCount; shard++) {
    const index = await openIndex(undefined, { ...inProcessWriter, build: (job) => buildSegment(job, engineAnalyser) });
    registerCleanup(() => index.close());
    const scheduler = new Scheduler();
    const replica = async (endpoint, request) =>
      unpack(
        Buffer.from(
          pack(await scheduler.run(createShardTask(endpoint, endpoint.request.parse(request), index, engineAnalyser))),
        ),
      );
    indexes.push(index);
    replicaSets.push({ shard, request: async (...message) => ({ reply: await replica(...message), replica }) });
  }
  const searcher = new IndexSearcher(new ShardSet(replicaSets, new StatisticsCache(), collections), engineAnalyser);
  const apply = async (changed) => {
    for (const [shard, index] of indexes.entries()) {
      await index.apply(changed.filter(({ url }) => hashUrl(url) % shardCount === shard).map(createChange), {});
    }
  };
  await apply(pages);
  const run = (parsedQuery, options) =>
    searcher.search(parsedQuery, { offset: 0, limit: 10, count: false, ...options });
  return {
    indexes,
    searcher,
    apply,
    search: async (query, options) => run({ tree: parseQuery(query) }, { query, ...options }),
    rank: (text, options) => run({ text }, { query: text, ...options }),
    /** The complete query reply, in any match mode. */
    answer(query, options) {
      const request = queryEndpoint.request.parse({ query, ...options });
      const searchParsed = async (parsed) => ({ ...(await run(parsed, request)), dropped: [] });
      return answerQuery(request, searchParsed, (text) => searcher.hasPhrase(text));
    },
    complete: (query, limit = 8) => searcher.completeQuery(query, limit),
  };
}
