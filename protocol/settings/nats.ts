import { z } from 'zod';
import { DEFAULT_PREFIX } from '../transport/subjects.ts';
import { simpleName, wholeNumber } from './values.ts';

const MIN_SECRET_LENGTH = 16;

const tlsSettings = z.strictObject({
  ca: z
    .string()
    .optional()
    .describe("The file of the authority that signed the servers' certificates. Unset: the system's."),
  cert: z.string().optional().describe("This machine's certificate file. Servers that Kachi runs need one."),
  key: z.string().optional().describe("That certificate's key file."),
});

export const natsSettings = z.strictObject({
  secret: z
    .string()
    .min(MIN_SECRET_LENGTH)
    .optional()
    .describe(
      'The secret from which the passwords of the servers in `machines` are derived. It must be the same on every machine.',
    ),
  port: wholeNumber(1, 65_535).prefault(4222).describe('The client port of those servers.'),
  routePort: wholeNumber(1, 65_535).prefault(6222).describe('The cluster route port of those servers.'),
  servers: z
    .array(z.string())
    .default([])
    .describe('URLs of an existing NATS deployment with JetStream. Empty: Kachi runs its own.'),
  user: z.string().optional().describe('The user for `servers`.'),
  password: z.string().optional().describe("That user's password."),
  token: z.string().optional().describe('A token for `servers`, in place of a user.'),
  credentials: z.string().optional().describe('A NATS credentials file for `servers`, in place of a user.'),
  queryUser: z.string().optional().describe('A user of `servers` that may only search, for `cluster.json`.'),
  queryPassword: z.string().optional().describe("The query user's password."),
  replicas: wholeNumber(1, 5)
    .optional()
    .describe("The number of replicas of the cluster's state in JetStream. Unset: 3 on a NATS cluster, else 1."),
  tls: tlsSettings.optional().describe('Enables TLS. Paths are relative to this file.'),
  prefix: simpleName.default(DEFAULT_PREFIX).describe('The first token of every subject and bucket name.'),
});
