import { domainToASCII } from 'node:url';
import { z } from 'zod';
import { formatMessage } from '../catalog/index.ts';
import { FUSION_METHODS, LOCAL_ENGINE } from '../messages/query.ts';
import { duration, flag, hideValueInErrors, simpleName, wholeNumber } from './values.ts';

/**
 * The required settings of each engine type. A type without any is a preset.
 *
 * To add an engine, add its type here. The compiler then requires its definition in
 * `actors/broker/engines/adapters/json-services.ts`.
 */
const REQUIRED_SETTINGS = {
  searxng: ['url'],
  brave: ['key'],
  mojeek: ['key'],
  marginalia: [],
  mediawiki: ['url'],
  wikipedia: [],
  naver: ['id', 'key'],
  'naver-developers': ['id', 'key'],
  kakao: ['key'],
  yacy: ['url'],
  mwmbl: [],
  opensearch: ['url'],
  elasticsearch: ['url'],
  feed: ['url'],
  kachi: ['url'],
  json: ['url', 'fields'],
  html: ['url', 'fields'],
} as const;

export type EngineType = keyof typeof REQUIRED_SETTINGS;
const ENGINE_TYPES = Object.keys(REQUIRED_SETTINGS) as [EngineType, ...EngineType[]];
export const PRESETS = ENGINE_TYPES.filter((type) => REQUIRED_SETTINGS[type].length === 0);

export const MAX_DEPTH = 1000;
const MAX_DEADLINE_MS = 50_000;

const secret = z
  .string(hideValueInErrors('text, in quotes if it looks like a number'))
  .trim()
  .refine((text) => text !== '', 'is empty');

const headerValue = secret.refine((text) => /^[ -~]*$/.test(text), 'must be printable ASCII on one line');

const engineUrl = secret.superRefine((text, context) => {
  const url = /^https?:\/\//i.test(text) ? URL.parse(text.replaceAll('{language}', 'en')) : null;
  if (!url) context.addIssue('must be a URL that starts with http:// or https://');
  else if (url.username || url.password) context.addIssue('must not hold credentials. Give `user` and `password`');
  else if (url.host.includes('{')) context.addIssue('must not have a placeholder in its host');
});

const factor = z
  .union([z.number(), z.string().trim().min(1).transform(Number)], { error: 'must be a number' })
  .refine((value) => value > 0 && value <= 1000, 'must be a number over 0 and at most 1,000');

const deadline = duration.refine((ms) => ms > 0 && ms <= MAX_DEADLINE_MS, 'must be over 0 and at most 50s');

const fields = z.strictObject({
  results: z.string().optional().describe('The location of the hits: a path in JSON, or a CSS selector in HTML.'),
  url: z.string().optional().describe("The location of a hit's URL."),
  title: z.string().optional().describe("The location of a hit's title."),
  snippet: z.string().optional().describe("The location of a hit's text."),
  score: z.string().optional().describe("The location of a hit's score; higher is better. Unset: ranks are used."),
  date: z.string().optional().describe("The location of a hit's date."),
  total: z.string().optional().describe('The location of the total number of hits.'),
  more: z
    .string()
    .optional()
    .describe('The location of a value that is present, and not false, only if a next page exists.'),
  error: z.string().optional().describe('The location of a value that is present only if the search failed.'),
});

const engineShape = z.strictObject({
  name: simpleName.describe("The engine's name in queries and replies. Unset: its type."),
  type: z
    .enum(ENGINE_TYPES)
    .describe(`One of ${ENGINE_TYPES.map((type) => `\`${type}\``).join(', ')}. Unset: its name.`),
  url: engineUrl.optional().describe("The engine's address. Unset: the public service of that type."),
  weight: factor.prefault(1).describe("Multiplies the engine's normalised scores in fusion."),
  enabled: flag.default(true).describe('If false, it is searched only when the operator names it on the command line.'),
  key: headerValue.optional().describe('Its API key or secret.'),
  id: headerValue.optional().describe("The id that goes with the key, for Naver's two types."),
  user: secret.optional().describe('The user for HTTP Basic authentication.'),
  password: secret.optional().describe('The password for HTTP Basic authentication.'),
  language: simpleName.optional().describe('The language of the results to request, such as `ko`.'),
  pageSize: wholeNumber(1, MAX_DEPTH)
    .optional()
    .describe('The number of hits per request. Unset: the default of its type.'),
  maxPages: wholeNumber(1, MAX_DEPTH)
    .prefault(20)
    .describe('The maximum number of result pages to fetch for one query or branch.'),
  syntax: z
    .enum(['words', 'web', 'boolean'])
    .optional()
    .describe(
      'The operators that it supports. `words`: none. `web`: quotes, `-` and `site:`. `boolean`: quotes, AND, OR, NOT and brackets.',
    ),
  headers: z
    .record(simpleName, headerValue, hideValueInErrors('a map of header names to values'))
    .default({})
    .describe('Additional request headers.'),
  body: z
    .record(z.string(), z.json(), hideValueInErrors(formatMessage('validation.object')))
    .optional()
    .describe('For `json`: a body to POST, with placeholders.'),
  fields: fields.optional().describe("Where each field is in the engine's replies."),
  markup: flag.optional().describe('For `json`: titles and snippets contain HTML.'),
});

export type EngineSettings = z.output<typeof engineShape>;
export type FieldPaths = z.output<typeof fields>;

function checkEngine(engine: EngineSettings, context: z.RefinementCtx): void {
  const addIssue = (message: string, ...path: string[]): void => context.addIssue({ code: 'custom', message, path });
  const { name, type, url, body } = engine;
  if (name === LOCAL_ENGINE) addIssue("is taken by the cluster's own index", 'name');
  for (const key of REQUIRED_SETTINGS[type])
    if (engine[key] === undefined) addIssue(`is missing, and type ${type} needs it`, key);
  if (type !== 'json' && type !== 'html') return;
  if (url && !JSON.stringify([url, body]).includes('{query}'))
    addIssue('must have {query} where the query goes', 'url');
  for (const key of type === 'json' ? (['url'] as const) : (['results', 'url'] as const)) {
    if (engine.fields && !engine.fields[key]) addIssue(`is missing, and type ${type} needs it`, 'fields', key);
  }
}

/** `name` and `type` default to each other, and a string entry sets both. */
function fillNameAndType(entry: unknown): unknown {
  if (typeof entry === 'string') return { name: entry, type: entry };
  if (typeof entry !== 'object' || entry === null) return entry;
  const { name, type } = entry as Record<string, unknown>;
  return { ...entry, name: name ?? type, type: type ?? name };
}

export const engineSettings = z.preprocess(fillNameAndType, engineShape.superRefine(checkEngine));

const engineList = z.array(engineSettings).superRefine((engines, context) => {
  for (const [index, { name }] of engines.entries()) {
    if (engines.findIndex((engine) => engine.name === name) === index) continue;
    context.addIssue({ code: 'custom', message: 'is the name of an earlier engine too', path: [index, 'name'] });
  }
});

const normaliseHost = (text: string): string =>
  domainToASCII(text.trim().replace(/^(https?:\/\/)?(\*?\.)?|\.?\/?$/gi, ''));
const isHost = (text: string): boolean => /^[\w.-]+$/.test(normaliseHost(text)) && !/[^/:]\/./.test(text);
const INVALID_HOST_MESSAGE = 'must be a domain such as example.org';

const fusionSettings = z.strictObject({
  method: z.enum(FUSION_METHODS).default('combsum').describe('How lists are merged: `combsum`, `combmnz` or `rrf`.'),
  depth: wholeNumber(1, MAX_DEPTH)
    .optional()
    .describe("How many of each engine's hits are normalised. Unset: their first pages, cut to 10 to 100."),
  localWeight: factor.prefault(1).describe("The weight of the cluster's own index."),
  deadline: deadline.prefault('4s').describe('How long a query waits for external engines.'),
  cache: duration.prefault('2m').describe("How long external engines' replies are cached."),
  block: z
    .array(z.string().refine(isHost, INVALID_HOST_MESSAGE).transform(normaliseHost))
    .default([])
    .describe('Domains whose pages are never shown, with their subdomains.'),
  boost: z
    .record(z.string(), factor)
    .superRefine((boosts, context) => {
      for (const key of Object.keys(boosts)) {
        if (!isHost(key)) context.addIssue({ code: 'custom', message: INVALID_HOST_MESSAGE, path: [key] });
      }
    })
    .transform((boosts) =>
      Object.fromEntries(Object.entries(boosts).map(([key, value]) => [normaliseHost(key), value])),
    )
    .prefault({})
    .describe('A factor for the fused scores of each domain: over 1 raises it, under 1 lowers it.'),
});

export type FusionSettings = z.output<typeof fusionSettings>;

const verifySettings = z.strictObject({
  processes: wholeNumber(1, 64).prefault(1).describe('Verifier processes on a machine.'),
  deadline: deadline.prefault('6s').describe('How long a query waits for live pages. Slower ones stay unverified.'),
});

export const engineSections = {
  engines: engineList.default([]).describe('The external search engines that queries are sent to.'),
  fusion: fusionSettings.prefault({}),
  verify: verifySettings.prefault({}),
};
