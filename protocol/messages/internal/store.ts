import { z } from 'zod';
import { defineEndpoint } from '../../transport/endpoint.ts';
import { MIB } from '../../units.ts';
import { logHeads } from '../pages.ts';

/** The store that owns a domain. Of two claims, the one with the greater `(epoch, store)` wins. */
export const ownership = z.object({
  store: z.string(),
  epoch: z.number(),
  /** The previous owners, oldest first, until the domain's pages have been migrated from them. */
  from: z.array(z.string()).optional(),
});
export type Ownership = z.output<typeof ownership>;

export const claimDomains = defineEndpoint({
  subject: 'store.*.claim',
  summary: 'Asks a store to own those of these domains that have no owner.',
  access: 'internal',
  maxRequestBytes: 16 * MIB,
  timeoutMs: 30_000,
  request: z.object({
    domains: z.array(z.string()),
    /** `alone` and `dedicated` are refused by a store that already has a domain. */
    as: z.enum(['shared', 'alone', 'dedicated']),
  }),
  reply: z.object({ claimed: z.boolean() }),
});

export const auditClaims = defineEndpoint({
  subject: 'store.*.audit',
  summary:
    "Compares a store's claims to these domains with JetStream now, and returns the domains that it has data for.",
  access: 'internal',
  maxRequestBytes: 16 * MIB,
  timeoutMs: 1500,
  request: z.object({ domains: z.array(z.string()) }),
  reply: z.object({ heldDomains: z.array(z.string()) }),
});

export const resolveFences = defineEndpoint({
  subject: 'store.*.fences',
  summary:
    "Tells a store that a shard skipped its changes to these domains for a later epoch. It fails until they are in an owner's log again.",
  access: 'internal',
  maxRequestBytes: 16 * MIB,
  timeoutMs: 600_000,
  request: z.object({ epochs: z.array(z.tuple([z.string(), z.number()])) }),
  /** The log heads of the domains' current owners. */
  reply: z.object({ heads: logHeads }),
});

export type PackedPage = [url: string, digest: string, document: Uint8Array, collection?: string | null];

export const putPages = defineEndpoint({
  subject: 'store.*.put',
  summary: 'Stores imported pages, which are already checked and packed.',
  access: 'internal',
  maxRequestBytes: 80 * MIB,
  timeoutMs: 30_000,
  request: z.object({
    requestId: z.string(),
    pages: z.custom<PackedPage[]>(Array.isArray),
  }),
  reply: z.object({ head: z.int() }),
});

export const dropPages = defineEndpoint({
  subject: 'store.*.drop',
  summary: 'Removes a site or a page that this store owns.',
  access: 'internal',
  timeoutMs: 600_000,
  request: z.object({
    requestId: z.string(),
    domain: z.string(),
    site: z.string().optional(),
    url: z.string().optional(),
    dryRun: z.boolean(),
  }),
  reply: z.object({ removed: z.int(), sites: z.array(z.string()).optional(), heads: logHeads }),
});

export const movePages = defineEndpoint({
  subject: 'store.*.collection',
  summary: 'Moves a site or a page that this store owns to a collection.',
  access: 'internal',
  timeoutMs: 600_000,
  request: dropPages.request.omit({ dryRun: true }).extend({ collection: z.string() }),
  reply: z.object({ moved: z.int(), sites: z.array(z.string()).optional(), heads: logHeads }),
});

/** A position in a change log. `run` identifies the opening of the store that wrote entry `sequence`. */
export const logCursor = z.object({ run: z.number(), sequence: z.int() });
export type LogCursor = z.output<typeof logCursor>;

/**
 * A change log entry. It is a tuple because an import has millions. `key` is the hash of the URL. An imported page
 * cannot be recovered by crawling. `document` is packed, and null for a removed page.
 */
export type Change = [
  url: string,
  key: number,
  domain: string,
  epoch: number,
  sequence: number,
  isImported: boolean,
  document: Uint8Array | null,
];

/** The epoch that logs a page as merged into another store. Shards ignore it; the link index drops the page. */
export const HANDED_OVER_EPOCH = 0;

export const readChanges = defineEndpoint({
  subject: 'store.*.changes',
  summary: "A shard's changes since a cursor. With none, the reply waits up to `waitMs`.",
  access: 'internal',
  request: z.object({
    reader: z.string(),
    shard: z.int(),
    shards: z.int().min(1),
    since: logCursor,
    waitMs: z.int().max(5000),
  }),
  reply: z.object({
    changes: z.custom<Change[]>(),
    next: logCursor,
    head: z.int(),
  }),
});
export type ChangesRequest = z.output<typeof readChanges.request>;
export type ChangesReply = z.output<typeof readChanges.reply>;
