import { z } from 'zod';
import { defineEndpoint } from '../../transport/endpoint.ts';
import { MIB } from '../../units.ts';
import { readableCollections } from '../access.ts';
import { logHeads } from '../pages.ts';
import { highlight, pageMetadataFields, readPage } from '../search.ts';

/** Which documents match, in index terms. */
export type Clause =
  | { type: 'term'; term: string }
  | { type: 'phrase'; terms: string[] }
  /** Any term from `from` up to, but not including, `to`. */
  | { type: 'range'; from: string; to: string }
  | { type: 'and' | 'or'; clauses: Clause[] }
  | { type: 'not'; clause: Clause };

/** A query as shards run it. `match` decides which documents are hits; the rest decides their order. */
export interface Plan {
  match: Clause;
  rank: { term: string; weight: number }[];
  /** Indexes in `rank` of terms that are adjacent in the query. They get a proximity bonus. */
  pairs: [number, number][];
  /** The weight of matches in a page's title, URL and anchor text, which identify it in a navigational query. */
  navigationalBoost: number;
  /** The query's language, if its script identifies one. Pages that are known to be in another score less. */
  language?: string;
}

/** Only a broker writes a plan, and validating thousands of clauses would block the shard. */
const plan = z.custom<Plan>();

/** A list of any length as MessagePack arrays of bounded length, so that neither side blocks while coding it. */
export type Chunks<Item> = Uint8Array[] & { readonly itemType?: Item };

/** Deleted documents count until a merge drops them. `frequencies` follows the order of the terms asked for. */
export const statistics = z.object({
  documents: z.number(),
  totalLength: z.number(),
  frequencies: z.array(z.number()),
});
export type Statistics = z.output<typeof statistics>;

/** Any reply from a shard may have this field. It is not in the status message, which may arrive late. */
export interface ReplicaStaleness {
  /** The replica may lack changes that were acknowledged as searchable. */
  mayBeStale?: true;
}

const SHARD_LIMITS = { access: 'internal', isTrusted: true, maxRequestBytes: 4 * MIB, timeoutMs: 3000 } as const;

export const termStatistics = defineEndpoint({
  ...SHARD_LIMITS,
  subject: 'shard.*.statistics',
  summary: "Returns this shard's BM25 statistics for the given terms.",
  request: z.object({ terms: z.array(z.string()) }),
  reply: statistics,
});

const fingerprint = z.tuple([z.number(), z.number()]);

/** `key` is a hash of the URL, which breaks ties in the same way on any shard. */
export interface ShardHit {
  id: number;
  key: number;
  score: number;
  fingerprint?: z.output<typeof fingerprint>;
  /** With `perSite`. */
  site?: string;
}

/** `siteIndex` refers to the reply's `sites`, if it has any. */
export type SiteFingerprint = [high: number, low: number, siteIndex: number];

export const searchShard = defineEndpoint({
  ...SHARD_LIMITS,
  subject: 'shard.*.search',
  summary: "This shard's best hits for a plan, scored with cluster-wide statistics.",
  request: z.object({
    plan,
    statistics,
    limit: z.int().min(0),
    count: z.boolean(),
    countSites: z.boolean().optional(),
    perSite: z.int().optional(),
    collections: readableCollections,
  }),
  reply: z.object({
    /** Best first. */
    hits: z.custom<Chunks<ShardHit>>(),
    total: z.int(),
    totalExact: z.boolean(),
    /** The fingerprints of all matches, if `total` is exact, so that the broker can count duplicates once. */
    fingerprints: z.custom<Chunks<SiteFingerprint>>(),
    /** With `countSites` or `perSite`. */
    sites: z.custom<Chunks<[site: string, count: number]>>(),
    /** For each term of the plan's ranking, whether a page of `collections` has it. */
    hasTerms: z.array(z.boolean()),
    /** This shard's current statistics, with which the broker detects that its cache is stale. */
    statistics,
  }),
});
export type ShardSearch = z.output<typeof searchShard.request>;
export type ShardHits = z.output<typeof searchShard.reply>;

const summary = z.object({
  url: z.string(),
  title: z.string(),
  snippet: z.string(),
  highlights: z.array(highlight),
  ...pageMetadataFields,
});
export type Summary = z.output<typeof summary>;

export const summariseHits = defineEndpoint({
  ...SHARD_LIMITS,
  subject: 'shard.*.summaries',
  summary: 'The URL, title and snippet of each hit, or null for one that has since been merged away.',
  request: z.object({ plan, statistics, ids: z.array(z.number()) }),
  reply: z.object({ summaries: z.array(summary.nullable()) }),
});

const scoreBreakdown = z.object({
  score: z.number(),
  /**
   * The score of each of the plan's terms and pairs, if `inParts` was set. `inBody` is the term frequency in the text,
   * and `elsewhere` the weighted frequency in the other fields.
   */
  terms: z.array(z.object({ score: z.number(), inBody: z.int(), elsewhere: z.number() })),
  pairs: z.array(z.number()),
  prior: z.number(),
  /** The language factor, by which every part was multiplied. */
  factor: z.number(),
});
export type ScoreBreakdown = z.output<typeof scoreBreakdown>;

export const scoreHits = defineEndpoint({
  ...SHARD_LIMITS,
  subject: 'shard.*.scores',
  summary: 'Scores the given hits under a plan, optionally per term and pair.',
  request: z.object({ plan, statistics, ids: z.array(z.number()), inParts: z.boolean() }),
  reply: z.object({ hits: z.array(scoreBreakdown.nullable()) }),
});

export const listTopTerms = defineEndpoint({
  ...SHARD_LIMITS,
  subject: 'shard.*.terms',
  summary: "Returns each hit's most frequent terms, with their relative frequencies.",
  request: z.object({ ids: z.array(z.number()) }),
  reply: z.object({ hits: z.array(z.array(z.tuple([z.string(), z.number()])).nullable()) }),
});

export const findPage = defineEndpoint({
  ...SHARD_LIMITS,
  subject: 'shard.*.page',
  summary: 'The page with this URL, if this shard has it.',
  request: z.object({ url: z.string(), offset: z.int(), length: z.int(), collections: readableCollections }),
  reply: z.object({
    found: z.object({ id: z.number(), fingerprint: fingerprint.optional(), page: readPage.reply }).optional(),
  }),
});

const pageExistence = {
  request: z.object({ urls: z.array(z.string()), collections: readableCollections }),
  reply: z.object({ exists: z.array(z.boolean()) }),
};

export const shardHasPages = defineEndpoint({
  ...SHARD_LIMITS,
  ...pageExistence,
  subject: 'shard.*.exist',
  summary: 'Whether this shard has each URL in one of `collections`.',
});

export const hasPages = defineEndpoint({
  ...SHARD_LIMITS,
  ...pageExistence,
  timeoutMs: 10_000,
  subject: 'pages.exist',
  summary: 'Whether the index has each normalised URL in one of `collections`. A broker answers it.',
});

const wordCounts = z.array(z.tuple([z.string(), z.int()]));
export type WordCounts = z.output<typeof wordCounts>;

export const shardCompletions = defineEndpoint({
  ...SHARD_LIMITS,
  subject: 'shard.*.completions',
  summary:
    'Returns the most frequent words in the given ranges, each with the number of pages that also have the `context` terms.',
  request: z.object({
    ranges: z.array(z.object({ from: z.string(), to: z.string() })),
    context: z.array(z.string()),
    collections: readableCollections,
    limit: z.int(),
  }),
  reply: z.object({ words: wordCounts }),
});

export const shardCorrections = defineEndpoint({
  ...SHARD_LIMITS,
  subject: 'shard.*.spellings',
  summary: 'Returns the spelling candidates of each word, with their document frequencies.',
  request: z.object({ words: z.array(z.string()), collections: readableCollections }),
  reply: z.object({ candidates: z.array(wordCounts) }),
});

export const shardAnalysis = defineEndpoint({
  ...SHARD_LIMITS,
  subject: 'shard.*.analysis',
  summary: 'Returns the analyser configuration of this index, which its queries must use too.',
  request: z.object({}),
  reply: z.object({ version: z.int(), dictionary: z.array(z.string()) }),
});

export const waitForHeads = defineEndpoint({
  ...SHARD_LIMITS,
  subject: 'shard.*.reach',
  summary: 'Waits up to a second for this replica to make the given changes searchable.',
  request: z.object({ heads: logHeads }),
  reply: z.object({
    reached: z.boolean(),
    /** The replica skipped a change from one of these stores, as another store had a later claim to its domain. */
    isFenced: z.boolean(),
  }),
});

/** Orders hits best first, whichever shards they come from. */
export function compareHits(a: ShardHit, b: ShardHit): number {
  return b.score - a.score || a.key - b.key;
}
