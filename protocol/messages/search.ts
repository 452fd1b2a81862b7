import { z } from 'zod';
import { collectionName } from '../settings/collections.ts';
import { webUrl } from '../settings/values.ts';
import { definePublicEndpoint } from '../transport/endpoint.ts';
import { MAX_NAMED_COLLECTIONS } from './access.ts';

export const MAX_COMPLETION_LENGTH = 512;
export const MAX_FILTER_LENGTH = 8192;
export const MAX_PAGE_TEXT = 100_000;

export const highlight = z.tuple([z.int(), z.int()]);

const collections = z
  .array(collectionName)
  .min(1)
  .max(MAX_NAMED_COLLECTIONS)
  .optional()
  .describe('The collections to search, among those that the caller may read. Unset: all readable ones.');

/** The fields of a query request that apply only to the local index. */
export const localRequestFields = {
  collections,
  filter: z
    .string()
    .max(MAX_FILTER_LENGTH)
    .optional()
    .describe('A query that the index’s hits must match too, such as `site:example.org`. It changes no score.'),
  sites: z.int().min(0).max(1000).optional().describe('Count the matches on each host, and return this many hosts.'),
  perSite: z.int().min(1).optional().describe('The maximum number of hits from one host. Unset: no limit.'),
  duplicates: z.boolean().optional().describe('Return every duplicate of a page, not only the best one.'),
  explain: z.boolean().optional().describe('Explain each hit’s score in `scoreParts`.'),
};

export const localReplyFields = {
  sites: z
    .array(z.object({ site: z.string(), count: z.int() }))
    .optional()
    .describe('If requested: the hosts with the most matching pages, in descending order. `site:=HOST` finds them.'),
  didYouMean: z.string().optional().describe('A spelling correction, when the query has a word that no page has.'),
};

export const pageMetadataFields = {
  date: z.string().optional().describe('When the page was published or last changed, in ISO 8601.'),
  language: z.string().optional().describe('A primary language tag, such as `ko`.'),
  type: z.string().optional().describe('`html`, `text` or `pdf`.'),
  collection: z.string().optional().describe('The collection of a page in the index.'),
};
export type PageMetadataFields = z.output<z.ZodObject<typeof pageMetadataFields>>;

const scorePart = z.object({ part: z.string(), score: z.number(), detail: z.string() });
export type ScorePart = z.output<typeof scorePart>;

export const localHitFields = {
  ...pageMetadataFields,
  scoreParts: z.array(scorePart).optional().describe("With `explain`: the parts that sum to the index's score."),
};

export const complete = definePublicEndpoint({
  subject: 'complete',
  summary: "Completes the last word of a query from the index's vocabulary.",
  scope: 'collections',
  request: z.strictObject({
    query: z.string().max(MAX_COMPLETION_LENGTH).describe('The partial query.'),
    limit: z.int().min(1).max(50).default(8).describe('How many completions to return.'),
    collections,
  }),
  reply: z.object({ completions: z.array(z.string()).describe('Complete queries, the most likely first.') }),
});

export const similar = definePublicEndpoint({
  subject: 'similar',
  summary: 'Finds pages like an indexed one. The error is `not_found` if that page is not in the index.',
  scope: 'collections',
  request: z.strictObject({
    url: webUrl.describe('The page to start from.'),
    limit: z.int().min(1).max(100).default(10).describe('How many hits to return.'),
    collections,
  }),
  reply: z.object({
    hits: z
      .array(
        z.object({
          url: z.string(),
          title: z.string(),
          snippet: z.string(),
          highlights: z.array(highlight),
          score: z.number(),
          engines: z.array(z.string()),
          ...pageMetadataFields,
        }),
      )
      .describe('As in a query reply. The page itself and its duplicates are omitted.'),
    partial: z.boolean().describe('True when a shard did not answer.'),
  }),
});

export const readPage = definePublicEndpoint({
  subject: 'page',
  summary: 'Reads the text that the index holds for a page. The error is `not_found` if it holds none.',
  scope: 'collections',
  request: z.strictObject({
    url: webUrl.describe("The page's URL, as in a hit."),
    offset: z.int().min(0).default(0).describe('Where to start, in UTF-16 code units.'),
    length: z
      .int()
      .min(2)
      .max(MAX_PAGE_TEXT)
      .default(MAX_PAGE_TEXT)
      .describe('The maximum length of the returned text.'),
  }),
  reply: z.object({
    url: z.string(),
    title: z.string(),
    text: z.string(),
    length: z.int().describe('The length of the whole text.'),
    nextOffset: z.int().optional().describe('Set when there is more text. Request it from this offset.'),
    ...pageMetadataFields,
  }),
});

export const SEARCH_API = { complete, similar, readPage };
