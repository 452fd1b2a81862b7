import { z } from 'zod';
import { formatMessage } from '../catalog/index.ts';
import { collectionName } from '../settings/collections.ts';
import { defineEndpoint, definePublicEndpoint } from '../transport/endpoint.ts';

export const MAX_NAMED_COLLECTIONS = 1000;

/** The collections that the original caller may read, as one actor passes them to another. Unset: all. */
export const readableCollections = z.array(z.string()).optional();

const keyName = z
  .string()
  .trim()
  .normalize()
  .regex(/^[\p{L}\p{N}][\p{L}\p{N}_.@ -]{0,63}$/u, formatMessage('validation.keyName'));

const keySummary = z.object({
  name: z.string(),
  collections: z.array(z.string()),
  createdAt: z.number().describe('In milliseconds since 1970.'),
});
export type KeySummary = z.output<typeof keySummary>;

export const createKey = defineEndpoint({
  subject: 'key.create',
  summary: 'Creates an API key. Only its hash is stored, so it cannot be shown again.',
  access: 'operator',
  request: z.strictObject({
    name: keyName.describe('A unique name for the key.'),
    collections: z
      .array(collectionName)
      .max(MAX_NAMED_COLLECTIONS)
      .describe('The collections that the key can read, in addition to the public ones.'),
  }),
  reply: z.object({ name: z.string(), key: z.string(), collections: z.array(z.string()) }),
});

export const listKeys = defineEndpoint({
  subject: 'key.list',
  summary: 'Lists the API keys in the order of their names.',
  access: 'operator',
  request: z.strictObject({}),
  reply: z.object({ keys: z.array(keySummary) }),
});

export const revokeKey = defineEndpoint({
  subject: 'key.revoke',
  summary: 'Revokes an API key, and ends the sessions that were opened with it.',
  access: 'operator',
  request: z.strictObject({ name: keyName.describe("The key's name.") }),
  reply: z.object({ name: z.string() }),
});

export const rotateToken = defineEndpoint({
  subject: 'token.rotate',
  summary: "Replaces the operator's token, and ends the operator's sessions.",
  access: 'operator',
  request: z.strictObject({}),
  reply: z.object({ token: z.string() }),
});

export const listReadableCollections = definePublicEndpoint({
  subject: 'collections',
  summary: 'Lists the collections that the caller may read.',
  scope: 'collections',
  request: z.strictObject({}),
  reply: z.object({ collections: z.array(z.object({ name: z.string(), access: z.enum(['public', 'private']) })) }),
});

export const ACCESS_API = { listCollections: listReadableCollections, createKey, listKeys, revokeKey, rotateToken };
