import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { API } from './messages/api.ts';
import type { CrawlProgress } from './messages/crawl.ts';
import type { QueryReply, QueryRequest } from './messages/query.ts';
import type { Status } from './messages/status.ts';
import { Bus, type BusOptions } from './transport/bus.ts';
import {
  createRequestId,
  type Endpoint,
  type ReplyOf,
  type RequestOf,
  toOperatorEndpoint,
} from './transport/endpoint.ts';
import { type RetryListener, retryTransient } from './transport/retry.ts';
import { subscribeToStatus } from './transport/status-subscription.ts';

export interface ClientOptions extends BusOptions, Pick<CallOptions, 'key' | 'asOperator' | 'onRetry'> {
  /** The retry timeout: how long a request is retried while the cluster restarts or is overloaded. Default: 30,000. */
  patienceMs?: number;
}

export interface CallOptions {
  /** An API key, which is sent with every public request that has no `key` of its own. */
  key?: string;
  /** Read every collection without a key. It needs the operator's NATS user. */
  asOperator?: boolean;
  /** How long a request is repeated after transient errors. Default: 30,000. */
  retryTimeoutMs?: number;
  /** Called with the transient error before each retry. If it throws, the request fails with that error. */
  onRetry?: RetryListener;
}

type Methods = {
  [Name in keyof typeof API]: (request: RequestOf<(typeof API)[Name]>) => Promise<ReplyOf<(typeof API)[Name]>>;
};

/** One method for each request in the protocol reference, and a few that take several requests. */
export interface KachiClient extends Methods {
  /** Like `query`, but takes the text first, and fetches any hits that did not fit in one NATS message. */
  search(query: string, options?: Omit<QueryRequest, 'query'>): Promise<QueryReply>;
  /** Starts a crawl, and resolves when its pages are searchable. */
  crawl(
    request: RequestOf<typeof API.startCrawl>,
    onProgress?: (progress: CrawlProgress) => void,
  ): Promise<CrawlProgress>;
  /** The status of each actor that answers within `waitMs`. */
  status(waitMs?: number): Promise<Status[]>;
  /** Calls back with every status message, until the returned function is called. */
  onStatus(listener: (status: Status) => void): () => void;
  close(): Promise<void>;
}

const PROGRESS_INTERVAL_MS = 100;
/** A crawl survives the loss of a machine, whose domains migrate after some minutes. */
const CRAWL_PROGRESS_TIMEOUT_MS = 15 * 60_000;

/** Connects to a cluster. The contents of its `cluster.json` are valid options. */
export async function connect(options: ClientOptions): Promise<KachiClient> {
  return createClient(await Bus.connect(options), { ...options, retryTimeoutMs: options.patienceMs });
}

export function createClient(bus: Bus, options: CallOptions = {}): KachiClient {
  const { key, asOperator = false, retryTimeoutMs = 30_000, onRetry } = options;
  const createMethod = (declaredEndpoint: Endpoint) => (input: { key?: string }) => {
    const isPublic = declaredEndpoint.access === 'public';
    const endpoint = isPublic && asOperator ? toOperatorEndpoint(declaredEndpoint) : declaredEndpoint;
    const hasRequestId = endpoint.request instanceof z.ZodObject && 'requestId' in endpoint.request.shape;
    let request: { key?: string; requestId?: string } = input;
    if (hasRequestId) request = { requestId: createRequestId(), ...input };
    if (isPublic && key !== undefined) request = { ...input, key: input.key ?? key };
    const isConfidential = !isPublic || asOperator || request.key !== undefined;
    return retryTransient(retryTimeoutMs, () => bus.request(endpoint, request, { isConfidential }), onRetry);
  };
  const methods = Object.fromEntries(
    Object.entries(API).map(([name, endpoint]) => [name, createMethod(endpoint)]),
  ) as unknown as Methods;

  return {
    ...methods,

    async search(query, options = {}) {
      const reply = await methods.query({ ...options, query });
      while (reply.nextOffset !== undefined) {
        const limit = (options.limit ?? 10) - reply.hits.length;
        const rest = await methods.query({
          ...options,
          query,
          offset: reply.nextOffset,
          limit,
          searchId: reply.searchId,
        });
        reply.hits.push(...rest.hits);
        reply.nextOffset = rest.nextOffset;
        reply.hasMore = rest.hasMore;
        if (rest.partial) Object.assign(reply, { partial: true, missing: rest.missing });
      }
      return reply;
    },

    async crawl(request, onProgress) {
      const { id } = await methods.startCrawl({ id: randomUUID(), ...request });
      const timeoutMs = Math.max(retryTimeoutMs, CRAWL_PROGRESS_TIMEOUT_MS);
      for (;;) {
        const progress = await retryTransient(
          timeoutMs,
          () => bus.request(API.crawlProgress, { id }, { isConfidential: true }),
          onRetry,
        );
        onProgress?.(progress);
        if (progress.state === 'done') return progress;
        await sleep(PROGRESS_INTERVAL_MS);
      }
    },

    async status(waitMs = 300) {
      const latest = new Map<string, Status>();
      const stop = subscribeToStatus(bus, (status) => latest.set(`${status.kind}.${status.id}`, status));
      await sleep(waitMs);
      stop();
      return [...latest].sort(([a], [b]) => a.localeCompare(b)).map(([, status]) => status);
    },

    onStatus: (listener) => subscribeToStatus(bus, listener),
    close: () => bus.close(),
  };
}
