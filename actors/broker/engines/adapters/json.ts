import { formatMessage } from '../../../../protocol/catalog/index.ts';
import type { EngineSettings, FieldPaths } from '../../../../protocol/settings/engines.ts';
import {
  createPlaceholderValues,
  DEFAULT_PAGE_SIZE,
  type EngineAdapter,
  EngineError,
  type EngineResult,
  encodeUrlComponent,
  fillTemplate,
  getMaxPages,
  type HttpRequest,
  type PageRequest,
  type PlaceholderValues,
  parseDate,
  parseNumber,
  type ResultPage,
  resolveUrl,
  stripMarkup,
} from '../adapter.ts';
import { type EngineSyntax, SYNTAXES } from '../query-translation.ts';

/** The declarative definition of a JSON search API, which `createJsonAdapter` executes. */
export interface JsonService {
  /** The URL of the public service. Its path is appended to a `url` setting that has none. */
  url: string;
  /** For software that can be installed under any path: the suffix to append to a `url` setting that lacks it. */
  endpoint?: string;
  /** Parameters and headers whose placeholder is empty are left out. */
  params?: Record<string, string>;
  headers?: Record<string, string>;
  body?: (pageRequest: PageRequest, values: PlaceholderValues) => unknown;
  syntax: EngineSyntax;
  pageSize?: number;
  maxPages?: number;
  fields: FieldPaths;
  /** Whether titles and snippets contain HTML, which must be stripped. */
  markup?: boolean;
  /** Whether the reply omits the result list when there are no hits. */
  omitsEmptyList?: boolean;
  /** The kind of an error that a reply reports at `fields.error`, if the service's error code tells. */
  classifyError?: (reply: unknown) => EngineError['kind'];
  /** Mutates `page` where field paths are not expressive enough. It may throw an `EngineError`. */
  postProcess?: (page: ResultPage, reply: unknown, pageRequest: PageRequest) => void;
  /** Encodes a value for the URL template in `fields.url`. */
  escape?: (text: string) => string;
}

/** The service that the settings of a `json` engine describe. */
export function createCustomService({ url = '', body }: EngineSettings): JsonService {
  return {
    url,
    body: body && ((_, values) => fillJson(body, values)),
    syntax: SYNTAXES.words,
    pageSize: JSON.stringify([url, body]).includes('{count}') ? DEFAULT_PAGE_SIZE : undefined,
    fields: {},
  };
}

export function createJsonAdapter(service: JsonService, settings: EngineSettings): EngineAdapter {
  const pageSize = settings.pageSize ?? service.pageSize;
  const endpointUrl = settings.type === 'json' ? service.url : resolveEndpointUrl(service, settings.url);
  const replyFormat = { ...service, markup: settings.markup ?? service.markup };
  const maxPages = settings.type === 'json' ? getMaxPages([endpointUrl, settings.body], settings) : settings.maxPages;
  return {
    syntax: service.syntax,
    pageSize,
    maxPages: Math.min(maxPages, service.maxPages ?? maxPages),
    async fetchPage(pageRequest, send) {
      const request = createRequest(
        service,
        endpointUrl,
        pageRequest,
        createPlaceholderValues(pageRequest, settings, pageSize),
        settings,
      );
      const reply = parseJson(await send(request));
      const page = parsePage(replyFormat, reply, request.url);
      service.postProcess?.(page, reply, pageRequest);
      return page;
    },
  };
}

function resolveEndpointUrl({ url: publicUrl, endpoint }: JsonService, configuredUrl: string | undefined): string {
  if (configuredUrl === undefined) return publicUrl;
  const [, origin, path, search] = /^(\w+:\/\/[^/?#]+)([^?#]*)([^#]*)/.exec(configuredUrl) ?? [];
  const basePath = path.replace(/\/+$/, '');
  if (basePath === '') return origin + new URL(publicUrl).pathname + search;
  return origin + (!endpoint || basePath.endsWith(endpoint) ? path : basePath + endpoint) + search;
}

function createRequest(
  service: JsonService,
  endpointUrl: string,
  pageRequest: PageRequest,
  values: PlaceholderValues,
  settings: EngineSettings,
): HttpRequest {
  const fillEntries = (templates: Record<string, string> = {}): [string, string][] =>
    Object.entries(templates)
      .filter(([, template]) => values.get(/\{(\w+)\}/.exec(template)?.[1] ?? '') !== '')
      .map(([name, template]) => [name, fillTemplate(template, values)]);
  const language = settings.language ?? (/\p{sc=Hangul}/u.test(pageRequest.branch.text) ? 'ko' : 'en');
  const url = new URL(fillTemplate(endpointUrl.replaceAll('{language}', language), values, encodeUrlComponent));
  // A parameter in the `url` setting takes precedence.
  for (const [name, value] of fillEntries(service.params))
    if (!url.searchParams.has(name)) url.searchParams.set(name, value);
  return {
    url: url.href,
    headers: { accept: 'application/json', ...Object.fromEntries(fillEntries(service.headers)) },
    json: service.body?.(pageRequest, values),
  };
}

/** A string that is one placeholder and nothing else keeps the value's type, so that numbers stay numbers. */
function fillJson(template: unknown, values: PlaceholderValues): unknown {
  if (typeof template === 'string')
    return values.get(/^\{(\w+)\}$/.exec(template)?.[1] ?? '') ?? fillTemplate(template, values);
  if (Array.isArray(template)) return template.map((item) => fillJson(item, values));
  if (typeof template !== 'object' || template === null) return template;
  return Object.fromEntries(Object.entries(template).map(([key, value]) => [key, fillJson(value, values)]));
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    // The parser's message would quote the reply, which may contain the API key.
    throw new EngineError(formatMessage('engine.notJson'));
  }
}

function parsePage(service: JsonService, reply: unknown, requestUrl: string): ResultPage {
  const { fields } = service;
  const error = getJsonText(reply, fields.error);
  if (error && !/^(?:ok|false|0)$/i.test(error)) {
    const kind = service.classifyError?.(reply) ?? (/limit|quota/i.test(error) ? 'rateLimited' : 'failed');
    throw new EngineError(formatMessage('engine.reportedError', { cause: error }), kind);
  }
  const found = fields.results ? getJsonValue(reply, fields.results) : reply;
  const items = found ?? (service.omitsEmptyList ? [] : undefined);
  if (!Array.isArray(items))
    throw new EngineError(formatMessage('engine.noResultList', { path: fields.results ?? '' }));
  return {
    results: items.map((item, index) => {
      // Some replies have one array per field. In such a path, `#` is the hit's index.
      const getField = (path?: string): string =>
        path?.includes('#') ? getJsonText(reply, path.replace('#', `${index}`)) : getJsonText(item, path);
      return parseResult(service, getField, requestUrl);
    }),
    total: parseNumber(getJsonText(reply, fields.total)),
    hasMore: fields.more === undefined ? undefined : Boolean(getJsonValue(reply, fields.more)),
  };
}

function parseResult(
  { fields, markup, escape: escapeValue = encodeUrlComponent }: JsonService,
  getField: (path?: string) => string,
  requestUrl: string,
): EngineResult {
  const getPlainText = (path: string | undefined): string => (markup ? stripMarkup(getField(path)) : getField(path));
  const url = fields.url?.includes('{')
    ? fields.url.replace(/\{([^{}]+)\}/g, (_, path: string) => escapeValue(getField(path)))
    : getField(fields.url);
  return {
    url: resolveUrl(url.trim(), requestUrl),
    title: getPlainText(fields.title),
    snippet: getPlainText(fields.snippet),
    score: parseNumber(getField(fields.score)),
    date: parseDate(getField(fields.date)),
  };
}

/** Resolves a path such as `data.items.0`. `a|b` gives the first that exists, and `*` maps over an array. */
export function getJsonValue(root: unknown, paths: string): unknown {
  for (const path of paths.split('|')) {
    const value = resolvePath(
      root,
      path
        .trim()
        .replace(/\[(\d+|\*)\]/g, '.$1')
        .replace(/^\$?\./, ''),
    );
    if (value !== undefined && value !== null) return value;
  }
  return undefined;
}

function resolvePath(value: unknown, path: string): unknown {
  if (typeof value !== 'object' || value === null) return undefined;
  // A key may itself contain dots.
  if (Object.hasOwn(value, path)) return (value as Record<string, unknown>)[path];
  const dot = path.indexOf('.');
  if (dot < 0) return undefined;
  const [key, rest] = [path.slice(0, dot), path.slice(dot + 1)];
  if (key === '*' && Array.isArray(value)) return value.map((item) => resolvePath(item, rest));
  return resolvePath(resolvePath(value, key), rest);
}

function getJsonText(root: unknown, path: string | undefined): string {
  const value = path === undefined ? undefined : getJsonValue(root, path);
  const values = [value].flat().filter((piece) => piece !== undefined && typeof piece !== 'object');
  return values.join(path?.includes('*') ? '' : ' ');
}
