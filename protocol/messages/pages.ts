import { z } from 'zod';
import { collectionName } from '../settings/collections.ts';
import { webUrl } from '../settings/values.ts';
import { defineEndpoint, requestId } from '../transport/endpoint.ts';
import { MAX_TEXT_LENGTH, MIB } from '../units.ts';

export const importedPage = z.object({
  url: webUrl,
  title: z.string().nullish(),
  text: z.string().max(MAX_TEXT_LENGTH),
  collection: collectionName.nullish(),
});
export type ImportedPage = z.output<typeof importedPage>;

export const importCollection = collectionName
  .optional()
  .describe(
    'The collection of pages that name none. Unset: a stored page keeps its own, and a new one gets that of its site, or `default`.',
  );

/** The head of each store's change log, by store id. */
export const logHeads = z.record(z.string(), z.int());
export type LogHeads = z.output<typeof logHeads>;

export const importPages = defineEndpoint({
  subject: 'import',
  summary: 'Stores pages without fetching them. A page replaces any earlier one with its URL.',
  access: 'operator',
  maxRequestBytes: 64 * MIB,
  timeoutMs: 60_000,
  request: z.strictObject({
    requestId,
    pages: z
      .array(z.unknown())
      .describe(
        'Each is `{url, title, text, collection}`, or in MessagePack the bytes of that as JSON. An invalid page does not fail the others.',
      ),
    collection: importCollection,
    wait: z.boolean().default(true).describe('Answer only when the pages are searchable.'),
  }),
  reply: z.object({
    indexed: z.int(),
    rejected: z.array(z.object({ index: z.int(), reason: z.string() })).describe('By position in `pages`.'),
    heads: logHeads.describe('For `searchable`, after a request that did not wait.'),
  }),
});

const pageTarget = z
  .string()
  .trim()
  .min(1)
  .describe(
    'A host name, which includes its subdomains and every port; an origin without a trailing slash, which includes only its own port; or the URL of a page.',
  );

export const removePages = defineEndpoint({
  subject: 'remove',
  summary: 'Removes a site or one page from the stores and the index, and stops any crawl of that site.',
  access: 'operator',
  timeoutMs: 600_000,
  request: z.strictObject({
    requestId,
    target: pageTarget,
    dryRun: z.boolean().default(false).describe('Remove nothing, and reply with what would be removed.'),
  }),
  reply: z.object({
    removed: z.int().describe('The number of pages removed from the index.'),
    sites: z.array(z.string()).optional().describe('The sites that the target names. Unset for a page.'),
    configured: z
      .array(z.object({ site: z.string(), setting: z.enum(['domains', 'manual']) }))
      .optional()
      .describe('Those that the next `kachi up` crawls again, with the setting that names each. Unset if none.'),
  }),
});

export const moveToCollection = defineEndpoint({
  subject: 'collection.move',
  summary: 'Moves a site or one page to a collection without fetching it, and answers when queries see the change.',
  access: 'operator',
  timeoutMs: 600_000,
  request: z.strictObject({ requestId, target: pageTarget, collection: collectionName }),
  reply: z.object({
    moved: z.int().describe('How many indexed pages changed their collection.'),
    sites: z.array(z.string()).optional().describe('The sites that it applied to. Unset for a page.'),
  }),
});

export const searchable = defineEndpoint({
  subject: 'searchable',
  summary: 'Waits up to a second for every shard to apply the given changes. It fails if their store was lost.',
  access: 'operator',
  request: z.strictObject({ heads: logHeads.describe('As `import` returned them.') }),
  reply: z.object({ searchable: z.boolean() }),
});
