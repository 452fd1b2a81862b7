import { z } from 'zod';
import type { ParsedQuery } from '../../query/tree.ts';
import { defineEndpoint } from '../../transport/endpoint.ts';
import { MIB } from '../../units.ts';
import { readableCollections } from '../access.ts';
import { highlight } from '../search.ts';

export const MAX_BATCH_PAGES = 2000;

const verdict = z.discriminatedUnion('state', [
  z.object({
    state: z.literal('live'),
    /** The final URL, after redirects. */
    url: z.string(),
    title: z.string(),
    snippet: z.string(),
    highlights: z.array(highlight),
    /** The length of the main text. */
    length: z.int(),
    /** The frequency of each query term, weighted higher in the title. */
    frequencies: z.array(z.number()),
  }),
  z.object({ state: z.enum(['dropped', 'unverified']), reason: z.string() }),
]);
export type Verdict = z.output<typeof verdict>;
export type LiveVerdict = Extract<Verdict, { state: 'live' }>;

export const verifyPages = defineEndpoint({
  subject: 'verifier.*.verify',
  summary: 'Fetches pages, and checks each against a query.',
  access: 'internal',
  maxRequestBytes: 16 * MIB,
  request: z.object({
    query: z.custom<ParsedQuery>(),
    filter: z.string().optional(),
    /** Only a hit of the local index (`isLocal`) may reach the private origins of the operator's seeds. */
    pages: z
      .array(z.object({ url: z.string(), isLocal: z.boolean(), collection: z.string().optional() }))
      .max(MAX_BATCH_PAGES),
    /** A site's credentials are sent only if its collection is among these. */
    collections: readableCollections,
    timeoutMs: z.number(),
  }),
  reply: z.object({ verdicts: z.array(verdict) }),
});

export type VerifyRequest = z.output<typeof verifyPages.request>;

export interface VerifierStatusFields {
  state: 'ready';
  /** The number of pages verified, and of those dropped. */
  pages: number;
  dropped: number;
  inFlight: number;
}
