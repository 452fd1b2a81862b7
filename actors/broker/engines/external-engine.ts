import { LRUCache } from 'lru-cache';
import type { Logger } from 'pino';
import { formatMessage } from '../../../protocol/catalog/index.ts';
import { getErrorMessage } from '../../../protocol/errors.ts';
import type { EngineSettings } from '../../../protocol/settings/engines.ts';
import { MIB } from '../../../protocol/units.ts';
import { sumBy } from '../../common/arrays.ts';
import { Deadline } from '../../common/async/concurrency.ts';
import { MAX_TITLE_LENGTH } from '../../common/document/document.ts';
import { toSingleLine } from '../../common/matching/snippet.ts';
import { getMergeKey } from '../../common/url/urls.ts';
import {
  type EngineAdapter,
  EngineError,
  type EngineResult,
  type PageRequest,
  type ResultPage,
  type SendRequest,
} from './adapter.ts';
import { createAdapter } from './adapters/index.ts';
import { CircuitBreaker } from './circuit-breaker.ts';
import { createRedactor, createSender, type NetworkOptions } from './http-client.ts';
import { SYNTAXES } from './query-translation.ts';
import { findRateLimit, RateLimiter } from './rate-limiter.ts';

/** A result with its merge key, from `getMergeKey`. */
export type KeyedResult = EngineResult & { key: string };

export interface EnginePage extends Omit<ResultPage, 'results'> {
  /** The results that have an HTTP(S) URL. */
  results: KeyedResult[];
  /** The number of results that the engine returned, before filtering. */
  length: number;
}

export interface EngineOptions extends NetworkOptions {
  cacheMs: number;
  log: Pick<Logger, 'warn'>;
}

const MAX_CACHED_CHARACTERS = 4 * MIB;
const RESULT_OVERHEAD_CHARACTERS = 100;
const MAX_RESULTS_PER_PAGE = 1000;
const MAX_SNIPPET_LENGTH = 1000;
const MAX_REASON_LENGTH = 200;

/** One external engine: its adapter behind a cache, a rate limiter and a circuit breaker. */
export class ExternalEngine {
  readonly settings: EngineSettings;
  readonly adapter: EngineAdapter;
  readonly circuitBreaker = new CircuitBreaker();
  readonly #options: EngineOptions;
  readonly #send: SendRequest;
  readonly #redact: (text: string) => string;
  readonly #rateLimiter: RateLimiter | undefined;
  readonly #rateLimitAdvice: string | undefined;
  readonly #cache: LRUCache<string, EnginePage> | undefined;
  readonly #inFlight = new Map<string, Promise<EnginePage>>();

  static async create(settings: EngineSettings, options: EngineOptions): Promise<ExternalEngine> {
    const adapter = await createAdapter(settings);
    const syntax = settings.syntax ? SYNTAXES[settings.syntax] : adapter.syntax;
    return new ExternalEngine(settings, { ...adapter, syntax }, options);
  }

  private constructor(settings: EngineSettings, adapter: EngineAdapter, options: EngineOptions) {
    this.settings = settings;
    this.adapter = adapter;
    this.#options = options;
    this.#send = createSender(settings, options);
    this.#redact = createRedactor(settings);
    const rateLimit = findRateLimit(settings, options.route.contact);
    this.#rateLimiter = rateLimit && new RateLimiter(rateLimit, options.timeoutMs);
    this.#rateLimitAdvice = rateLimit?.advice;
    if (rateLimit?.advice) {
      const { requestsPerMinute, advice } = rateLimit;
      options.log.warn(
        { engine: settings.name },
        `${formatMessage('engine.quota', { limit: requestsPerMinute })} ${advice}`,
      );
    }
    const ttl = Math.ceil(options.cacheMs);
    this.#cache =
      ttl > 0 ? new LRUCache({ maxSize: MAX_CACHED_CHARACTERS, sizeCalculation: estimatePageSize, ttl }) : undefined;
  }

  /** Rejects with an `EngineError` whose message is safe to show. */
  async getPage(pageRequest: PageRequest, isFresh: boolean): Promise<EnginePage> {
    const { text, excluded, site, tree } = pageRequest.branch;
    const { or, isNative } = this.adapter.syntax;
    // Most engines get the same request for the match modes `all` and `any`, which then share a cache entry.
    const isAnyWord = !tree && (or === 'groups' || isNative);
    const key = JSON.stringify([text, excluded, site, isAnyWord || null, pageRequest.page, pageRequest.offset]);
    const cached = (isFresh ? undefined : this.#cache?.get(key)) ?? this.#inFlight.get(key);
    if (cached) return cached;
    this.#requireAvailable();
    const fetchPage = (): Promise<EnginePage> => this.#fetchPage(pageRequest);
    const fetching = (this.#rateLimiter?.run(fetchPage) ?? fetchPage()).finally(() => this.#inFlight.delete(key));
    this.#inFlight.set(key, fetching);
    const page = await fetching;
    if (!page.warning) this.#cache?.set(key, page);
    return page;
  }

  #requireAvailable(): void {
    if (this.circuitBreaker.openReason) throw new EngineError(this.circuitBreaker.openReason, 'queryRejected');
  }

  async #fetchPage(pageRequest: PageRequest): Promise<EnginePage> {
    // Another request may have failed while this one was queued.
    this.#requireAvailable();
    const deadline = new Deadline(this.#options.timeoutMs);
    try {
      const page = await deadline.race(this.adapter.fetchPage(pageRequest, this.#send));
      if (!page) throw new EngineError(deadline.timeoutMessage);
      this.circuitBreaker.recordSuccess();
      return {
        ...page,
        results: page.results.slice(0, MAX_RESULTS_PER_PAGE).flatMap(normaliseResult),
        length: page.results.length,
      };
    } catch (cause) {
      const failure =
        cause instanceof EngineError
          ? cause
          : new EngineError(formatMessage('engine.requestFailed', { cause: getErrorMessage(cause) }));
      // Some engines answer 404 for a page past the last.
      if (failure.kind === 'notFound' && pageRequest.page > 0) return { results: [], length: 0 };
      const advice = (failure.kind === 'rateLimited' && this.#rateLimitAdvice) || '';
      const message = toSingleLine(`${this.#redact(failure.message)} ${advice}`.trim(), MAX_REASON_LENGTH).replace(
        /\.*$/,
        '.',
      );
      const error = new EngineError(message, failure.kind, failure.retryAfterMs);
      if (this.circuitBreaker.recordFailure(error))
        this.#options.log.warn({ engine: this.settings.name, reason: message }, 'engine circuit breaker opened');
      throw error;
    } finally {
      deadline.cancel();
    }
  }
}

function normaliseResult(result: EngineResult): KeyedResult[] {
  const key = getMergeKey(result.url);
  if (key === undefined) return [];
  const title = toSingleLine(result.title.slice(0, 2 * MAX_TITLE_LENGTH), MAX_TITLE_LENGTH);
  return [
    {
      ...result,
      key,
      title,
      snippet: toSingleLine(result.snippet.slice(0, 2 * MAX_SNIPPET_LENGTH), MAX_SNIPPET_LENGTH),
    },
  ];
}

function estimatePageSize({ results }: EnginePage, key: string): number {
  const getResultSize = ({ url, title, snippet }: KeyedResult): number =>
    2 * url.length + title.length + snippet.length;
  return key.length + RESULT_OVERHEAD_CHARACTERS * (results.length + 1) + sumBy(results, getResultSize);
}
