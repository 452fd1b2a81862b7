import { formatMessage } from '../../../protocol/catalog/index.ts';
import { KachiError } from '../../../protocol/errors.ts';
import { LOCAL_ENGINE, type QueryRequest } from '../../../protocol/messages/query.ts';
import { formatMismatch } from '../../../protocol/validation.ts';
import { getFeedAuthFields } from './authentication.ts';
import type { Form } from './body.ts';
import { buildPath, type RequestContext, type UrlFields } from './context.ts';
import { isCrossSiteRequest } from './origin-guard.ts';

const DAY_MS = 86_400_000;
/** SearXNG's `time_range` values, and their lengths in days. */
export const TIME_RANGE_DAYS = { day: 1, week: 7, month: 31, year: 365 };
export type TimeRange = keyof typeof TIME_RANGE_DAYS;

/** Converts the fields of a search URL to a query request, for any response format. */
export function createQueryRequest(context: RequestContext, form: Form, now = Date.now()): QueryRequest {
  const { site, host, collection } = form;
  const filters = [
    site && `site:${requireHostName('site', site)}`,
    host && `site:=${requireHostName('host', host)}`,
    createTimeFilter(form, now),
  ].filter(Boolean);
  return {
    query: form.q ?? '',
    match: form.match as QueryRequest['match'],
    searchId: form.search_id,
    // A cross-site link must not make the cluster fetch pages.
    verify: !isCrossSiteRequest(context) && ['1', 'true', 'on'].includes(form.verify ?? ''),
    collections: collection?.split(','),
    ...(filters.length > 0 && { filter: filters.join(' ') }),
    // Site facets and collections apply only to the local index.
    ...((site || host || collection) && { engines: [LOCAL_ENGINE] }),
  };
}

function requireHostName(fieldName: string, value: string): string {
  if (/[\s"()|&]/.test(value.normalize('NFKC')))
    throw new KachiError('bad_request', formatMismatch(fieldName, formatMessage('validation.hostName'), value));
  return value;
}

function getTimeRange({ time_range: range }: Form): TimeRange | undefined {
  if (range === undefined || range === 'None') return undefined;
  if (Object.hasOwn(TIME_RANGE_DAYS, range)) return range as TimeRange;
  throw new KachiError('bad_request', formatMismatch('time_range', formatMessage('validation.timeRange'), range));
}

/** The end of the time range: `until`, which pins the range across result pages, or else `now`. */
function getRangeEnd({ until }: Form, now: number): number {
  if (until === undefined) return now;
  if (/^\d{1,15}$/.test(until)) return Math.min(Number(until), now);
  throw new KachiError('bad_request', formatMismatch('until', formatMessage('validation.timestamp'), until));
}

function createTimeFilter(form: Form, now: number): string | undefined {
  const range = getTimeRange(form);
  if (!range) return undefined;
  const end = getRangeEnd(form, now);
  return `after:${new Date(end - TIME_RANGE_DAYS[range] * DAY_MS).toISOString()} before:${new Date(end).toISOString()}`;
}

/** The filter fields of a search, which a new query preserves. */
export function getFilterFields(form: Form) {
  return { collection: form.collection, site: form.site, host: form.host, time_range: getTimeRange(form) };
}

/** The fields that a later result page needs to continue the search that started at `now`. */
export function getPagingFields(form: Form, searchId: string | undefined, now: number): UrlFields {
  return { search_id: searchId, until: getTimeRange(form) && getRangeEnd(form, now) };
}

/** The path of this search's first result page, with `overrides` applied to its fields. */
export function getSearchPath({ form }: { form: Form }, overrides: UrlFields = {}): string {
  return buildPath('/search', { q: form.q, ...getFilterFields(form), match: form.match, ...overrides });
}

export function getFeedPath(view: { context: RequestContext; form: Form }): string {
  return getSearchPath(view, { format: 'atom', ...getFeedAuthFields(view.context) });
}
