import { hasPages } from '../../protocol/messages/internal/shard.ts';
import { LOCAL_ENGINE, listEngines, query } from '../../protocol/messages/query.ts';
import { complete, readPage, similar } from '../../protocol/messages/search.ts';
import { sumBy } from '../common/arrays.ts';
import { selectCollections } from '../runtime/access-control.ts';
import type { ActorSpec, Runtime } from '../runtime/runtime.ts';
import { BrokerContext } from './context.ts';
import { createQueryContext } from './index/replica-set.ts';
import { handleQuery, truncateReply } from './query-handler.ts';

/** How long a new broker waits for the status of every shard before it joins the queue group. */
const SHARD_DISCOVERY_TIMEOUT_MS = 500;
/** The query mailbox holds this multiple of what the queues do, so a flood of one class of query blocks no other. */
const MAILBOX_CAPACITY_FACTOR = 16;

/** The broker answers queries. Its only state is caches, so any number may run. */
export async function start(runtime: Runtime, { id }: ActorSpec<'broker'>): Promise<void> {
  const { membership } = runtime;
  const context = new BrokerContext(runtime);
  const { counters, enabledEngines } = context;

  const hasAllShards = (): boolean => {
    const replicasByShard = membership.getReplicas();
    return replicasByShard.length > 0 && replicasByShard.every((replicas) => replicas.length > 0);
  };
  await Promise.all([
    membership.changed.waitUntil(hasAllShards, SHARD_DISCOVERY_TIMEOUT_MS),
    ...enabledEngines.map(async (engine) => (await context.loadMetasearch()).getEngine(engine)),
  ]);

  registerHandlers(context);
  runtime.announce('broker', id, () => ({
    state: 'ready',
    ...counters,
    queryMs: Math.round(counters.queryMs),
    // `resting` lists the engines whose circuit breaker is open.
    resting: enabledEngines.flatMap(({ name }) => (context.getBackoffReason(name) ? name : [])),
  }));
}

/** Every request that the broker serves. */
function registerHandlers(context: BrokerContext): void {
  const { runtime, searchers, queues, enabledEngines } = context;
  const capacity = MAILBOX_CAPACITY_FACTOR * sumBy(Object.values(queues), (queue) => queue.capacity);

  runtime.serve(query, { concurrency: capacity, capacity, truncateReply }, (request, caller, isCancelled) => {
    const collections = selectCollections(caller, request.collections);
    return handleQuery(context, { ...request, collections }, caller.isOperator, isCancelled);
  });
  runtime.serve(complete, {}, async (request, caller, isCancelled) => {
    const collections = selectCollections(caller, request.collections);
    const searcher = await searchers.openSearcher(collections, createQueryContext(isCancelled));
    return { completions: await searcher.completeQuery(request.query, request.limit) };
  });
  runtime.serve(similar, {}, async (request, caller, isCancelled) => {
    const collections = selectCollections(caller, request.collections);
    const searcher = await searchers.openSearcher(collections, createQueryContext(isCancelled));
    return searcher.findSimilar(request.url, request.limit);
  });
  runtime.serve(readPage, {}, async ({ url, offset, length }, caller) => {
    const searcher = await searchers.openSearcher(caller.collections);
    return searcher.readPage(url, offset, length);
  });
  runtime.serve(hasPages, {}, async ({ urls, collections }) => {
    const searcher = await searchers.openSearcher(collections);
    return { exists: await searcher.hasPages(urls) };
  });
  runtime.serve(listEngines, {}, () => ({
    engines: [
      { name: LOCAL_ENGINE, type: LOCAL_ENGINE, weight: runtime.settings.fusion.localWeight },
      ...enabledEngines.map(({ name, type, weight }) => ({
        name,
        type,
        weight,
        resting: context.getBackoffReason(name),
      })),
    ],
  }));
}
