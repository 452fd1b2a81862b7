import { z } from 'zod';
import { flag, listenAddress, webUrl, wholeNumber } from './values.ts';

/** Parsed as an origin, without a trailing slash. */
const origin = webUrl.transform((text, context) => {
  const url = new URL(text);
  if (url.href !== `${url.origin}/`) context.addIssue('must be only a scheme, a host and a port, with no path');
  return url.origin;
});

const createQuotaSchema = (requests: number) => wholeNumber(0).prefault(requests);

const limits = z.strictObject({
  requests: createQuotaSchema(600).describe(
    'Requests of any kind, except those from this machine. 0 disables the limit.',
  ),
  verifications: createQuotaSchema(20).describe('Searches with `verify`, counted per 10 hits. 0 disables the limit.'),
  subscriptions: createQuotaSchema(5).describe(
    'Subscription requests, each of which sends mail. 0 disables the limit.',
  ),
  authenticationFailures: createQuotaSchema(60).describe(
    'Requests with an invalid key, token or session, except those from this machine. 0 disables the limit.',
  ),
});

export const httpSettings = z.strictObject({
  listen: listenAddress
    .optional()
    .describe(
      'Where the gateway listens; port 0 picks a free one. Unset: 127.0.0.1:7700, or a free port if that is taken.',
    ),
  publicUrl: origin
    .optional()
    .describe('Where visitors reach the gateway, such as `https://search.example.org`. Links in mail use it.'),
  hosts: z
    .array(
      z
        .string()
        .trim()
        .toLowerCase()
        .regex(/^[\w.-]+$/, 'must be a host name, without a scheme or port'),
    )
    .default([])
    .describe("More host names that the gateway answers to, besides `publicUrl`'s, `localhost` and IP addresses."),
  behindProxy: flag
    .default(false)
    .describe(
      "Take a visitor's address from the last entry of `X-Forwarded-For`, which a reverse proxy must set. No request then counts as from this machine.",
    ),
  limits: limits.prefault({}).describe('Rate limits per visitor and minute. The operator has no limits.'),
});

export type HttpSettings = z.output<typeof httpSettings>;
