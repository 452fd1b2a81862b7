import { z } from 'zod';
import { defineEndpoint, type Endpoint } from '../../transport/endpoint.ts';
import { MIB } from '../../units.ts';
import { readableCollections } from '../access.ts';
import {
  archivedResponse,
  backlink,
  importResponses,
  lastCrawl,
  REPORT_TIMEOUT_MS,
  stats,
  storedPages,
  whatsNew,
} from '../reports.ts';
import { checkUrl } from '../url-check.ts';

/** The internal form of `original`, with which a domain process forwards the request to one store. */
export function toStoreEndpoint<E extends Endpoint>(original: E): E & { access: 'internal' } {
  return { ...original, subject: `store.*.${original.subject}`, access: 'internal', scope: undefined };
}

export const storeCheckUrl = toStoreEndpoint(checkUrl);
export const storeStats = toStoreEndpoint(stats);
export const storeStoredPages = toStoreEndpoint(storedPages);
export const storeLastCrawl = toStoreEndpoint(lastCrawl);

export const storeWhatsNew = defineEndpoint({
  ...toStoreEndpoint(whatsNew),
  request: whatsNew.request.extend({ collections: readableCollections }),
});

export const storeImportResponses = defineEndpoint({
  ...toStoreEndpoint(importResponses),
  summary: "Stores archived responses with normalised URLs. `index` is each one's position in the original request.",
  request: z.object({
    responses: z.array(archivedResponse.extend({ index: z.int() })),
    collection: z.string().optional(),
  }),
  reply: importResponses.reply.omit({ heads: true }).extend({ head: z.int() }),
});

export const storeBacklinks = defineEndpoint({
  subject: 'store.*.backlinks',
  summary: "The links on one store's pages to a site, or to some pages, or to URLs that redirect to those.",
  access: 'internal',
  maxRequestBytes: 16 * MIB,
  timeoutMs: REPORT_TIMEOUT_MS,
  request: z.object({
    site: z.string().optional(),
    pages: z.array(z.string()),
    aliases: z.array(z.string()),
    collections: readableCollections,
    limit: z.int(),
  }),
  reply: z.object({ links: z.array(backlink), total: z.int(), redirects: z.array(z.string()) }),
});
