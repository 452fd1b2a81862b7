import { z } from 'zod';
import { defineEndpoint, definePublicEndpoint } from '../transport/endpoint.ts';
import type { Status } from './status.ts';

export const addStores = defineEndpoint({
  subject: 'machine.*.stores',
  summary: "Asks a machine's supervisor for more domain processes. It starts as many as its cap allows.",
  access: 'internal',
  timeoutMs: 30_000,
  request: z.object({ count: z.int().min(1), dedicated: z.boolean() }),
  reply: z.object({ stores: z.array(z.string()) }),
});

export const closeMachine = defineEndpoint({
  subject: 'machine.*.close',
  summary: 'Tells a supervisor to start no more domain processes until it is restarted.',
  access: 'internal',
  request: z.object({}),
  reply: z.object({}),
});

export const ping = defineEndpoint({
  subject: 'ping.*',
  summary: 'A liveness probe for the actor whose `kind.id` is in the subject.',
  access: 'internal',
  timeoutMs: 500,
  request: z.object({}),
  reply: z.object({}),
});

export type Health = 'up' | 'slow' | 'down';
export type ActorHealth = Status & { health: Health };

export const repair = z.object({
  at: z.number().describe('In milliseconds since 1970.'),
  machine: z.string(),
  kind: z.enum([
    // Rows that JetStream lost were restored from a machine's snapshot.
    'state-restored',
    // JetStream lost the owner of a domain, and its store claimed it again.
    'claim-restored',
    // Two stores claimed one domain. Its pages are merged into the store with the later claim.
    'double-claim',
    // A damaged store was quarantined by renaming its directory.
    'store-damaged',
    // A store restarted after other stores had adopted its domains, and was quarantined.
    'store-set-aside',
    // The pages of a lost store were recovered from the shards.
    'store-recovered',
    // The changes in a quarantined store were merged into the current stores.
    'store-merged',
    // A damaged shard index was deleted, and is rebuilt from the stores.
    'index-rebuilt',
    // A damaged file or state snapshot in the data directory was written again.
    'file-rebuilt',
  ]),
  subject: z.string().describe('A path in the data directory, a domain, or the id of a store.'),
  count: z.int().optional().describe('The number of rows, domains or pages.'),
});
export type Repair = z.output<typeof repair>;

export const processExit = z.object({
  at: z.number().describe('In milliseconds since 1970.'),
  machine: z.string(),
  // `front` is the process that the broker, the gateway and the alerts actor share.
  process: z.string().describe('Such as `front`, `domain shared-1` or `nats-server`.'),
  actors: z.array(z.string()).describe('The `kind.id` of each actor that ran in it.'),
  signal: z.string().optional().describe('The signal that ended it.'),
  status: z.int().optional().describe('Its exit status, if no signal ended it.'),
  cause: z.string().optional().describe('The error with which it failed to start. Only the operator gets it.'),
});
export type ProcessExit = z.output<typeof processExit>;

export const overview = definePublicEndpoint({
  subject: 'overview',
  summary: 'The last status of every actor that should be running.',
  scope: 'cluster',
  request: z.strictObject({}),
  reply: z.object({
    actors: z
      .array(z.custom<ActorHealth>())
      .describe(
        'Status messages, each with a `health`: `up`; `slow`, if the actor is connected but its status is overdue; or `down`.',
      ),
    problem: z
      .string()
      .optional()
      .describe(
        "Set while JetStream has no leader, one of its servers' copies is behind, domains are moving, or a machine runs an incompatible version.",
      ),
    repairs: z.array(repair).describe('What the cluster has repaired or quarantined in the last 7 days, oldest first.'),
    exits: z.array(processExit).describe('Processes that ended unexpectedly in the last 7 days, oldest first.'),
  }),
});

export type Overview = z.output<typeof overview.reply>;

export const reindex = defineEndpoint({
  subject: 'reindex',
  summary:
    'Starts building a new index from the stores. The current index serves queries until the new one is complete.',
  access: 'operator',
  maxRequestBytes: 1024 * 1024,
  request: z.strictObject({
    id: z
      .string()
      .max(64)
      .optional()
      .describe('An idempotency key of your choice, which makes the request safe to retry.'),
    shards: z.int().min(1).max(256).optional().describe('The new number of shards. Unset: no change.'),
    analysis: z
      .looseObject({ version: z.int() })
      .optional()
      .describe('As `kachi reindex` reads it from the settings. Unset: no change.'),
  }),
  reply: z.object({ layout: z.int().describe("The `layout` in the new shards' status."), shards: z.int() }),
});

export const drain = defineEndpoint({
  subject: 'drain',
  summary:
    'Migrates the domains and data of domain processes to other processes. Repeat the request to poll its progress.',
  access: 'operator',
  request: z.strictObject({ target: z.string().describe("A machine's name, or one domain process's id.") }),
  reply: z.object({ remaining: z.int().describe('Processes that have yet to finish.') }),
});

export const CLUSTER_API = { overview, reindex, drain };
