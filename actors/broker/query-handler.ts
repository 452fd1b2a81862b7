import { formatMessage } from '../../protocol/catalog/index.ts';
import { KachiError } from '../../protocol/errors.ts';
import { type Hit, MAX_VERIFIED, type ParsedQueryRequest, type QueryReply } from '../../protocol/messages/query.ts';
import { type Interpretation, interpretQuery, type PhraseLookup } from '../../protocol/query/interpretation.ts';
import { parseQuery } from '../../protocol/query/parser.ts';
import type { ParsedQuery } from '../../protocol/query/tree.ts';
import type { BrokerContext } from './context.ts';
import { type EngineSelection, selectEngines } from './engines/selection.ts';
import type { SearchResults } from './fusion/fused-search.ts';
import { createQueryContext } from './index/replica-set.ts';

/** The hits of each verified reply in fused order, before rescoring. `offset` counts in that order. */
const fusedOrders = new WeakMap<QueryReply, Hit[]>();

/** Answers and counts a query. `request.collections` must already be limited to what the caller may read. */
export async function handleQuery(
  context: BrokerContext,
  request: ParsedQueryRequest,
  isOperator: boolean,
  isCancelled: () => boolean,
): Promise<QueryReply> {
  const { counters } = context;
  const startedAt = performance.now();
  try {
    const selection = selectEngines(request.engines, context.runtime.settings.engines, isOperator);
    return await (selection.external.length === 0 && !request.verify
      ? runIndexQuery(context, request, isCancelled)
      : runMetasearchQuery(context, request, selection, isCancelled));
  } catch (error) {
    counters[error instanceof KachiError && error.code === 'overloaded' ? 'refused' : 'errors']++;
    throw error;
  } finally {
    counters.queries++;
    counters.queryMs += performance.now() - startedAt;
  }
}

/** A query of the index alone is not fused, so it keeps the index's scores and can page to any depth. */
function runIndexQuery(
  { searchers, domainRules, queues }: BrokerContext,
  request: ParsedQueryRequest,
  isCancelled: () => boolean,
): Promise<QueryReply> {
  // The queue wait and all interpretations share one deadline.
  const queryContext = createQueryContext(isCancelled);
  const openSearcher = () => searchers.openSearcher(request.collections, queryContext);
  const search = async (query: ParsedQuery): Promise<SearchResults> => {
    const { filter, ...options } = request;
    const searchOptions = { filter: domainRules.addExclusions(filter), ...options };
    return Object.assign(await (await openSearcher()).search(query, searchOptions), { dropped: [] });
  };
  return queues.plain.run(() => answerQuery(request, search, async (text) => (await openSearcher()).hasPhrase(text)));
}

function runMetasearchQuery(
  context: BrokerContext,
  request: ParsedQueryRequest,
  selection: EngineSelection,
  isCancelled: () => boolean,
): Promise<QueryReply> {
  const { searchers, queues, counters } = context;
  if (request.verify && request.offset + request.limit > MAX_VERIFIED) {
    throw new KachiError('bad_request', formatMessage('query.verifyLimit', { limit: MAX_VERIFIED }));
  }
  if (request.verify) counters.verified++;
  return (request.verify ? queues.verified : queues.metasearch).run(async () => {
    const search = (await context.loadMetasearch()).openSearch(request, selection, isCancelled);
    return answerQuery(request, search, async (text) =>
      (await searchers.openSearcher(request.collections)).hasPhrase(text),
    );
  });
}

/** Runs `search` for each interpretation of the query under its match mode, until one has matches. */
export async function answerQuery(
  request: ParsedQueryRequest,
  search: (query: ParsedQuery) => Promise<SearchResults>,
  hasPhrase: PhraseLookup,
): Promise<QueryReply> {
  const { query, match } = request;
  const interpretations: AsyncIterable<Interpretation> | Interpretation[] =
    match === 'auto'
      ? interpretQuery(query, hasPhrase)
      : [{ parsed: match === 'any' ? { text: query } : { tree: parseQuery(query) }, relaxed: false }];
  let reply!: QueryReply;
  for await (const { parsed, relaxed, syntaxError } of interpretations) {
    const results = await search(parsed);
    reply = Object.assign(results, { partial: results.missing.length > 0, relaxed }, syntaxError && { syntaxError });
    if (reply.total > 0 || reply.dropped.length > 0 || reply.undated) break;
  }
  return sortVerifiedHits(reply, request);
}

function sortVerifiedHits(reply: QueryReply, { verify }: ParsedQueryRequest): QueryReply {
  if (!verify) return reply;
  const ranked = { ...reply, hits: reply.hits.toSorted((a, b) => b.score - a.score) };
  fusedOrders.set(ranked, reply.hits);
  return ranked;
}

/** Keeps the first three quarters of the hits and sets `nextOffset`, for a reply that exceeds NATS's size limit. */
export function truncateReply(reply: QueryReply, request: ParsedQueryRequest): QueryReply {
  const keptCount = Math.floor(reply.hits.length * 0.75);
  if (keptCount === 0) throw new KachiError('too_large', formatMessage('query.hitTooLarge'));
  const hits = (fusedOrders.get(reply) ?? reply.hits).slice(0, keptCount);
  return sortVerifiedHits({ ...reply, hits, nextOffset: request.offset + keptCount }, request);
}
