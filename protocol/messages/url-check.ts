import { z } from 'zod';
import { webUrl } from '../settings/values.ts';
import { defineEndpoint } from '../transport/endpoint.ts';

export const bytes = z.custom<Uint8Array>((value) => value instanceof Uint8Array);

export const checkedUrl = z.object({
  url: z.string().describe('The final URL, after redirects.'),
  status: z.int().describe('0 if there is a `failure`.'),
  headers: z.record(z.string(), z.string().optional()).describe('Lower-case names.'),
  body: bytes.describe('Decompressed. Empty unless a GET succeeded.'),
  isCut: z.boolean().describe('The body was truncated at the size limit.'),
  failure: z
    .object({
      kind: z
        .enum(['robots', 'private', 'unresolved', 'refused', 'redirects', 'network'])
        .describe(
          '`unresolved`: the host name does not resolve. `refused`: the connection was refused. `redirects`: the redirects are invalid or too many.',
        ),
      message: z.string(),
    })
    .optional()
    .describe('Why there was no response.'),
});
export type CheckedUrl = z.output<typeof checkedUrl>;

export const checkUrl = defineEndpoint({
  subject: 'check',
  summary: "Fetches a URL within its host's rate limit, and follows its redirects. Nothing is stored or crawled.",
  access: 'operator',
  // A host's queue may be long. Heartbeats detect a dead actor long before this timeout.
  timeoutMs: 900_000,
  request: z.strictObject({
    url: webUrl.describe('The URL to fetch.'),
    method: z.enum(['HEAD', 'GET']).default('GET').describe('HEAD or GET.'),
    headers: z.record(z.string(), z.string()).default({}).describe('Such as `if-none-match`.'),
    isNamed: z.boolean().default(false).describe("Allow this URL's origin even if it is private, but no other."),
    isPublicOnly: z.boolean().default(false).describe('Reject private addresses, even those that the settings allow.'),
    wantsBody: z.boolean().default(true).describe('If false, a GET returns only the status and headers.'),
  }),
  reply: checkedUrl,
});
