import { decodeHTML } from 'entities/decode';
import type { EngineSettings } from '../../../protocol/settings/engines.ts';
import type { Branch, EngineSyntax } from './query-translation.ts';

/** A request for one page of an engine's results. */
export interface PageRequest {
  branch: Branch;
  /** The zero-based page number. */
  page: number;
  /** The number of hits on earlier pages. */
  offset: number;
}

export interface EngineResult {
  url: string;
  title: string;
  snippet: string;
  /** Higher is better. Unset if the engine returns only ranks. */
  score?: number;
  date?: number;
}

export interface ResultPage {
  /** Every result that the engine returned, including those with an invalid URL. */
  results: EngineResult[];
  /** Unset if the engine does not report it. */
  hasMore?: boolean;
  total?: number;
  /** Set if the engine reports that its results are incomplete. */
  warning?: string;
}

export interface HttpRequest {
  url: string;
  headers?: Record<string, string>;
  /** Makes the request a POST. */
  json?: unknown;
}

/** Sends an HTTP request to the engine, and returns the body of a successful response. */
export type SendRequest = (request: HttpRequest) => Promise<string>;

/** Translates between Kachi and one engine's API. `adapters/index.ts` selects the adapter for an engine type. */
export interface EngineAdapter {
  syntax: EngineSyntax;
  /** The number of hits requested per page. Undefined if the engine has no such parameter. */
  pageSize: number | undefined;
  maxPages: number;
  fetchPage(pageRequest: PageRequest, send: SendRequest): Promise<ResultPage>;
}

/** A failed engine request. `kind` determines the `CircuitBreaker`'s backoff; `queryRejected` causes none. */
export class EngineError extends Error {
  override readonly name = 'EngineError';
  readonly kind: 'failed' | 'notFound' | 'rateLimited' | 'denied' | 'queryRejected';
  readonly retryAfterMs: number | undefined;

  constructor(message: string, kind: EngineError['kind'] = 'failed', retryAfterMs?: number) {
    super(message);
    this.kind = kind;
    this.retryAfterMs = retryAfterMs;
  }
}

export const DEFAULT_PAGE_SIZE = 10;
const PLACEHOLDER = /\{(\w+)\}/g;

export type PlaceholderValues = Map<string, string | number>;

/** The value of each `{placeholder}` in a request template. */
export function createPlaceholderValues(
  { branch, page, offset }: PageRequest,
  settings: EngineSettings,
  count: number | undefined,
): PlaceholderValues {
  return new Map(
    Object.entries({
      query: branch.text,
      excluded: branch.excluded ?? '',
      site: branch.site ?? '',
      page: page + 1,
      page0: page,
      offset,
      start: offset + 1,
      count: count ?? '',
      key: settings.key ?? '',
      id: settings.id ?? '',
      language: settings.language ?? '',
    }),
  );
}

export function fillTemplate(
  template: string,
  values: PlaceholderValues,
  escapeValue = (text: string): string => text,
): string {
  return template.replace(PLACEHOLDER, (placeholder, name: string) =>
    values.has(name) ? escapeValue(String(values.get(name))) : placeholder,
  );
}

/** A lone surrogate, on which `encodeURIComponent` throws, becomes U+FFFD. */
export function encodeUrlComponent(text: string): string {
  return encodeURIComponent(text.toWellFormed());
}

/** Returns 1 if `templates` has no paging placeholder, as every request would then get the first page. */
export function getMaxPages(templates: unknown, { maxPages }: EngineSettings): number {
  return /\{(?:page0?|offset|start)\}/.test(JSON.stringify(templates)) ? maxPages : 1;
}

/** Resolves a hit's URL. The query string of `requestUrl` is removed from the base, since it may contain a key. */
export function resolveUrl(reference: string, requestUrl: string): string {
  if (reference === '' || /^https?:\/\//i.test(reference)) return reference;
  return URL.parse(reference, requestUrl.split('?')[0])?.href ?? '';
}

export function stripMarkup(html: string): string {
  return decodeHTML(html.replace(/<\/?(?:br|div|li|p)\b[^<>]*>/gi, ' ').replace(/<\/?[a-z][^<>]*>/gi, ''));
}

export function parseNumber(text: string): number | undefined {
  const value = text.trim() === '' ? Number.NaN : Number(text);
  return Number.isFinite(value) ? value : undefined;
}

export function parseDate(text: string): number | undefined {
  // `Date.parse` accepts almost any number as a date.
  return (/\d{4}/.test(text) && /\D/.test(text) && Date.parse(text)) || undefined;
}
