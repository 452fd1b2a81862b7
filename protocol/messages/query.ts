import { z } from 'zod';
import { defineEndpoint, definePublicEndpoint } from '../transport/endpoint.ts';
import { highlight, localHitFields, localReplyFields, localRequestFields } from './search.ts';

export const MAX_QUERY_LENGTH = 8192;
export const MAX_LIMIT = 1000;
export const MAX_OFFSET = 100_000;
export const MAX_VERIFIED = 2000;
export const LOCAL_ENGINE = 'local';

export { highlight };
export type Highlight = z.output<typeof highlight>;

export const FUSION_METHODS = ['combsum', 'combmnz', 'rrf'] as const;
export type FusionMethod = (typeof FUSION_METHODS)[number];

const source = z.object({
  engine: z.string(),
  rank: z.int().describe("The hit's rank in that engine's list, from 1."),
  score: z.number().optional().describe("The engine's own score, if it returns one."),
  normalised: z.number().describe('After MinMax, from 0 to 1. Under `rrf`, 1 / (rank + 60).'),
  weight: z.number().describe("The engine's weight, which multiplies `normalised`."),
});
export type Source = z.output<typeof source>;

export const hit = z.object({
  url: z.string(),
  title: z.string(),
  snippet: z.string().describe('Plain text.'),
  highlights: z.array(highlight).describe('`[start, end)` of each match in `snippet`, in UTF-16 code units.'),
  score: z.number(),
  engines: z.array(z.string()).describe('The engines that found it.'),
  sources: z.array(source).optional().describe('What each engine added to `score`. Unset if the index alone answered.'),
  explanation: z.string().optional().describe('The calculation of `score`, as one line of arithmetic.'),
  verified: z.boolean().optional().describe('With `verify`: whether the live page was read, and passed.'),
  unverifiedReason: z.string().optional().describe('Why the live page could not be verified.'),
  ...localHitFields,
});
export type Hit = z.output<typeof hit>;

/** Exceeds the sum of the maximum `fusion.deadline` and `verify.deadline`. */
const QUERY_TIMEOUT_MS = 120_000;

export const query = definePublicEndpoint({
  subject: 'query',
  summary: 'Searches the index and the external engines.',
  scope: 'collections',
  timeoutMs: QUERY_TIMEOUT_MS,
  request: z.strictObject({
    query: z.string().max(MAX_QUERY_LENGTH).describe('The text, in the query language.'),
    match: z
      .enum(['auto', 'all', 'any'])
      .default('auto')
      .describe(
        '`all`: a Boolean query with an implicit AND. `any`: plain text without operators, ranked. ' +
          '`auto`: as `all`, but bare words are optional in a sentence, or when nothing has them all.',
      ),
    limit: z.int().min(0).max(MAX_LIMIT).default(10).describe('How many hits to return.'),
    offset: z.int().min(0).max(MAX_OFFSET).default(0).describe('How many hits to skip.'),
    searchId: z
      .string()
      .max(64)
      .optional()
      .describe('The `searchId` of an earlier page of the same search, whose ranking this page continues.'),
    engines: z
      .array(z.string())
      .min(1)
      .optional()
      .describe("The engines to search; `local` is the cluster's index. Unset: all."),
    verify: z.boolean().default(false).describe("Fetch each hit's live page and check it against the query."),
    fusion: z
      .enum(FUSION_METHODS)
      .optional()
      .describe("How engines' lists are merged: `combsum`, `combmnz` or `rrf`. Unset: the `fusion.method` setting."),
    fresh: z.boolean().optional().describe("Bypass the cache of the external engines' replies."),
    count: z.boolean().default(false).describe('Make `total` exact.'),
    ...localRequestFields,
  }),
  reply: z.object({
    hits: z.array(hit),
    total: z.int().describe('How many pages match.'),
    totalExact: z.boolean().describe('False when `total` is only a lower bound.'),
    partial: z.boolean().describe('True when a shard or an engine did not answer.'),
    missing: z
      .array(z.object({ name: z.string(), reason: z.string() }))
      .describe('The shards and engines that did not answer, with the reasons.'),
    relaxed: z.boolean().describe('True when `auto` interpreted the query less strictly than `all` does.'),
    syntaxError: z
      .object({ message: z.string(), position: z.int() })
      .optional()
      .describe('Set when `auto` could not parse the query, and searched it as plain text.'),
    hasMore: z.boolean().optional().describe('True when more hits may follow from `offset + limit`.'),
    searchId: z
      .string()
      .optional()
      .describe('Set with external engines or `verify`. Send it when requesting other pages of this search.'),
    undated: z
      .array(z.object({ engine: z.string(), count: z.int() }))
      .optional()
      .describe('How many matches of each engine `after:` or `before:` left out because they have no date.'),
    dropped: z.array(z.object({ url: z.string(), reason: z.string() })).describe('Hits that were left out, and why.'),
    fusion: z.enum(FUSION_METHODS).optional().describe('The method that merged the lists, if any were merged.'),
    ...localReplyFields,
    nextOffset: z
      .int()
      .optional()
      .describe("Set when the hits exceeded the NATS server's message limit. Request the rest from this offset."),
  }),
});

export type QueryRequest = z.input<typeof query.request>;
export type ParsedQueryRequest = z.output<typeof query.request>;
export type QueryReply = z.output<typeof query.reply>;

export const queryAsOperator = defineEndpoint({
  subject: 'operator.query',
  summary: 'The same as `query`, but `engines` may also name presets and disabled engines.',
  access: 'operator',
  timeoutMs: QUERY_TIMEOUT_MS,
  request: z.custom<QueryRequest>().pipe(query.request),
  reply: z.custom<QueryReply>(),
});

export const listEngines = definePublicEndpoint({
  subject: 'engines',
  summary: 'Lists the engines that a query may name, with `local` first.',
  scope: 'cluster',
  request: z.strictObject({}),
  reply: z.object({
    engines: z.array(
      z.object({
        name: z.string(),
        type: z.string().describe('The kind of service, such as `searxng`.'),
        weight: z.number(),
        resting: z
          .string()
          .optional()
          .describe("Set while the engine's circuit breaker is open: the last error and the remaining backoff."),
      }),
    ),
  }),
});
export type EngineSummary = z.output<typeof listEngines.reply>['engines'][number];

export const QUERY_API = { query, queryAsOperator, listEngines };

/** Splits a hit's snippet at the boundaries of its highlights. */
export function splitSnippet({
  snippet,
  highlights,
}: Pick<Hit, 'snippet' | 'highlights'>): { text: string; isMatch: boolean }[] {
  const boundaries = [0, ...highlights.flat(), snippet.length];
  return boundaries
    .slice(1)
    .map((end, index) => ({ text: snippet.slice(boundaries[index], end), isMatch: index % 2 === 1 }));
}

export interface BrokerStatusFields {
  state: 'ready';
  queries: number;
  errors: number;
  /** Queries rejected as `overloaded`. */
  refused: number;
  /** Queries with `verify`. */
  verified: number;
  /** The total duration of all queries. */
  queryMs: number;
  /** The external engines whose circuit breaker is open. */
  resting: string[];
}
