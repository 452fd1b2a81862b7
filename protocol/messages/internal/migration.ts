import { z } from 'zod';
import type { Bus } from '../../transport/bus.ts';
import { defineEndpoint, type RequestOf } from '../../transport/endpoint.ts';
import { retryTransient } from '../../transport/retry.ts';
import { MIB } from '../../units.ts';
import { logHeads } from '../pages.ts';

// Messages that export a store's data: to the new owner of its domains, or to a backup.

export const storeHead = defineEndpoint({
  subject: 'store.*.head',
  summary: "The head of a store's change log.",
  access: 'internal',
  timeoutMs: 1000,
  request: z.object({}),
  reply: z.object({ head: z.int() }),
});

export const startMigration = defineEndpoint({
  subject: 'store.*.migrate',
  summary:
    "Starts migrating another store's domains to this store. It replies immediately, and continues in the background.",
  access: 'internal',
  request: z.object({ from: z.string() }),
  reply: z.object({}),
});

export const releaseDomains = defineEndpoint({
  subject: 'store.*.release',
  summary: "Permanently stops a draining store's fetches and writes, and then replies.",
  access: 'internal',
  timeoutMs: 120_000,
  request: z.object({}),
  reply: z.object({ head: z.int(), serial: z.int() }),
});

/** The values are in the stored encoding. A page without a document is a tombstone. */
export type MergedPage = [url: string, record: Uint8Array, document: Uint8Array | null, response: Uint8Array | null];

export const mergePages = defineEndpoint({
  subject: 'store.*.merge',
  summary: "Gives a domain's owner the pages of a former or second owner. For each URL the later write wins.",
  access: 'internal',
  maxRequestBytes: 1024 * MIB,
  timeoutMs: 60_000,
  request: z.object({
    pages: z.custom<MergedPage[]>(Array.isArray),
    /** The owner's write times are unreliable, so its existing pages are never overwritten. */
    keepsExisting: z.boolean().default(false),
  }),
  reply: z.object({ head: z.int(), mergedCount: z.int() }),
});

export const openSnapshot = defineEndpoint({
  subject: 'store.*.snapshot',
  summary: 'Opens a snapshot of the store, which expires once it is no longer read.',
  access: 'internal',
  request: z.object({}),
  reply: z.object({ snapshot: z.string() }),
});

export type RawEntry = [key: string, value: Uint8Array];

export const readStore = defineEndpoint({
  subject: 'store.*.read',
  summary: 'Returns the next batch of keys and values under a prefix, in order. An empty batch marks the end.',
  access: 'internal',
  maxRequestBytes: MIB,
  timeoutMs: 60_000,
  request: z.object({ prefix: z.string(), after: z.string().optional(), snapshot: z.string().optional() }),
  reply: z.object({ entries: z.custom<RawEntry[]>() }),
});

export const shardCursors = defineEndpoint({
  subject: 'shard.*.cursors',
  summary: "How far this replica has read each store's log.",
  access: 'internal',
  timeoutMs: 1000,
  request: z.object({}),
  reply: z.object({
    cursors: logHeads,
    /** The replica skipped some of these stores' entries before their cursors. */
    fencedStores: z.array(z.string()),
  }),
});

const indexedPage = z.object({
  collection: z.string(),
  url: z.string(),
  title: z.string(),
  text: z.string(),
  isImported: z.boolean(),
});
export type IndexedPage = z.output<typeof indexedPage>;

export const listIndexedPages = defineEndpoint({
  subject: 'shard.*.held',
  summary: "Lists one batch of this replica's pages from the given stores. `next` is the cursor of the next batch.",
  access: 'internal',
  timeoutMs: 60_000,
  request: z.object({ stores: z.array(z.string()), after: z.number().optional() }),
  reply: z.object({ pages: z.array(indexedPage), next: z.number().optional() }),
});

const RETRY_TIMEOUT_MS = 15_000;

/** Yields every key and value of a store under a prefix, in batches. */
export async function* scanStore(
  bus: Bus,
  store: string,
  request: RequestOf<typeof readStore>,
): AsyncGenerator<RawEntry[]> {
  for (let { after } = request; ;) {
    const { entries } = await retryTransient(RETRY_TIMEOUT_MS, () =>
      bus.request(readStore, { ...request, after }, { to: store }),
    );
    if (entries.length === 0) return;
    after = entries[entries.length - 1][0];
    yield entries;
  }
}
