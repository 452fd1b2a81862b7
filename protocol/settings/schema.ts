import { z } from 'zod';
import { alertsSections } from './alerts.ts';
import { checkCollection, collectionsSettings } from './collections.ts';
import { crawlSettings, domainSettings } from './crawl.ts';
import { engineSections } from './engines.ts';
import { httpSettings } from './http.ts';
import { checkMachines, machineSettings } from './machines.ts';
import { natsSettings } from './nats.ts';
import { duration, flag, size, wholeNumber } from './values.ts';

const dictionaryWord = z
  .string()
  .trim()
  .normalize('NFKC')
  .toLowerCase()
  .regex(/^([가-힣]{2,32}|[a-z]{2,64})$/, 'must be one word of 2 or more letters, all Hangul or all a to z');

const analysisSettings = z.strictObject({
  dictionary: z
    .array(dictionaryWord)
    .max(20_000)
    .default([])
    .describe('Your own words, which are never split, stripped or stemmed. Changing it rebuilds the index.'),
});

export const searchSections = { analysis: analysisSettings.prefault({}) };

export const MAX_SHARDS = 256;

const indexSettings = z.strictObject({
  shards: wholeNumber(1, MAX_SHARDS)
    .optional()
    .describe('Partitions of the index. Changing it rebuilds the index. Unset: as many as it has, or 2 for a new one.'),
  replicas: wholeNumber(1, 16).prefault(1).describe('The number of replicas of each shard.'),
  cache: size.prefault('48MB').describe('The maximum amount of index data that one shard process caches in memory.'),
});

/** cluster.yaml. */
export const settingsSchema = z
  .strictObject({
    data: z.string().min(1).optional().describe('The data directory, relative to this file. Unset: `./kachi-data`.'),
    log: z.enum(['debug', 'info', 'warn', 'error', 'silent']).default('warn').describe('The minimum log level.'),
    manual: flag.default(false).describe("Have `up` crawl Kachi's own manual when it is given no URL and no domain."),
    http: httpSettings.prefault({}),
    index: indexSettings.prefault({}),
    collections: collectionsSettings,
    crawl: crawlSettings.prefault({}),
    domains: z
      .array(domainSettings)
      .default([])
      .describe('Sites that `up` crawls. Each takes any `crawl` setting but `perAddress` and `processes`.'),
    ...searchSections,
    ...engineSections,
    ...alertsSections,
    machines: z.array(machineSettings).default([]).describe('The machines of the cluster. Empty: just this one.'),
    nats: natsSettings.prefault({}),
    adoptAfter: duration
      .prefault('5m')
      .describe("How long after a domain process's lease expires its domains migrate to other processes."),
    diskReserve: size
      .prefault('200MB')
      .describe('Crawling, importing and indexing pause while less than this is free.'),
  })
  .superRefine(
    (settings, context) => {
      const checkName = ({ collection }: { collection?: string }, ...path: PropertyKey[]): void => {
        if (!checkCollection(settings, collection)) return;
        const message = `names "${collection}", which is not declared under "collections"`;
        context.addIssue({ code: 'custom', path: [...path, 'collection'], message });
      };
      checkName(settings.crawl, 'crawl');
      for (const [index, entry] of settings.domains.entries()) checkName(entry, 'domains', index);
    },
    { when: ({ issues }) => issues.length === 0 },
  )
  .superRefine(checkMachines, { when: ({ issues }) => issues.length === 0 });

export type Settings = z.output<typeof settingsSchema>;
