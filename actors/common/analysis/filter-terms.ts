import type { Clause } from '../../../protocol/messages/internal/shard.ts';
import { collectionName, DEFAULT_COLLECTION } from '../../../protocol/settings/collections.ts';
import { listHostSuffixes, normaliseUrl } from '../url/urls.ts';
import { createPrefixRange, FILTER_PREFIX } from './terms.ts';

/** Filters are ordinary terms. Each filter has a scope, which is the prefix of its terms. */
export const SCOPES = {
  site: `${FILTER_PREFIX}s`,
  path: `${FILTER_PREFIX}p`,
  title: `${FILTER_PREFIX}t`,
  url: `${FILTER_PREFIX}u`,
  link: `${FILTER_PREFIX}l`,
  lang: `${FILTER_PREFIX}g`,
  type: `${FILTER_PREFIX}y`,
  day: `${FILTER_PREFIX}d`,
  /** The full ISO 8601 timestamp. It is searched only within the day of a bound that has a time. */
  time: `${FILTER_PREFIX}m`,
  collection: `${FILTER_PREFIX}c`,
};

/** The term of a page without a date. */
export const UNDATED = `${FILTER_PREFIX}n`;
/** Marks a `site:` value as one exact host and port. */
const EXACT_HOST = '=';

const MAX_PATH_DEPTH = 32;
const TYPES: Record<string, string> = { html: 'html', htm: 'html', text: 'text', txt: 'text', pdf: 'pdf' };
const DATE = /^(\d{4})(?:[-/.](\d{1,2})(?:[-/.](\d{1,2}))?)?\.?$/;
const TIME = /^(\d{4}-\d\d-\d\d)T\d\d:\d\d(?::\d\d(?:\.\d+)?)?(Z|[+-]\d\d:\d\d)?$/;
/** Sorts after every date and time. */
const MAX_DATE = '~';

const createTermClause = (scope: string, value: string): Clause => ({ type: 'term', term: scope + value });

/** The values that a URL is indexed under in the scope `site`. */
export function listSiteValues({ host, hostname, port }: URL): string[] {
  return [EXACT_HOST + host, ...listHostSuffixes(hostname), ...(port ? [`:${port}`] : [])];
}

/** The values that a URL is indexed under in the scope `path`: its path prefixes, shortest first. */
export function listPathValues({ pathname }: URL): string[] {
  let path = '';
  return pathname
    .split('/', MAX_PATH_DEPTH)
    .filter(Boolean)
    .map((segment) => {
      path += `/${segment}`;
      return path;
    });
}

/** The text that `url:` searches: `address` without its scheme, percent-decoded. */
export function getSearchableUrl(address: string): string {
  const stripped = address.replace(/^https?:\/\//i, '');
  if (!stripped.includes('%')) return stripped;
  return stripped.replace(/(?:%[0-9a-f]{2})+/gi, (run) => Buffer.from(run.replaceAll('%', ''), 'hex').toString());
}

/** `2026-01-31` in UTC, or undefined for a time that is not in the years 0 to 9999. */
export function formatUtcDay(time: number | undefined): string | undefined {
  if (time === undefined) return undefined;
  const date = new Date(time);
  const year = date.getUTCFullYear();
  return year >= 0 && year <= 9999 ? date.toISOString().slice(0, 10) : undefined;
}

// The following clause factories return undefined for an invalid filter value.

export function createSiteClause(site: string): Clause | undefined {
  const stripped = site.replace(/^(?:=|\*?\.)/, '');
  const address = normaliseUrl(stripped.includes('://') ? stripped : `http://${stripped}`);
  if (!address) return undefined;
  const url = new URL(address);
  // Under the assumed scheme, the URL drops the port of `https://host:80`.
  const host = /^[^/]*:80(?:\/|$)/.test(stripped) ? `${url.host}:80` : url.host;
  const values = site.startsWith(EXACT_HOST)
    ? [EXACT_HOST + host]
    : [url.hostname, ...(url.port ? [`:${url.port}`] : [])];
  const clauses = values.map((value) => createTermClause(SCOPES.site, value));
  for (const path of listPathValues(url).slice(-1)) clauses.push(createTermClause(SCOPES.path, path));
  return { type: 'and', clauses };
}

export function createLinkClause(target: string): Clause | undefined {
  const candidates = target.includes('://') ? [target] : [`http://${target}`, `https://${target}`];
  const urls = candidates.flatMap((candidate) => normaliseUrl(candidate) ?? []);
  return urls.length > 0 ? { type: 'or', clauses: urls.map((url) => createTermClause(SCOPES.link, url)) } : undefined;
}

export function createLanguageClause(tag: string): Clause | undefined {
  const language = /^([a-z]{2,3})(?:[-_][a-z\d]+)*$/.exec(tag.toLowerCase())?.[1];
  return language ? createTermClause(SCOPES.lang, language) : undefined;
}

export function createTypeClause(name: string): Clause | undefined {
  const type = name.toLowerCase().replace(/^\./, '');
  return Object.hasOwn(TYPES, type) ? createTermClause(SCOPES.type, TYPES[type]) : undefined;
}

/** A page of the default collection has no term in the scope `collection`. */
export function createCollectionClause(text: string): Clause | undefined {
  const name = collectionName.safeParse(text).data;
  if (name === DEFAULT_COLLECTION)
    return { type: 'not', clause: { type: 'range', ...createPrefixRange(SCOPES.collection) } };
  return name === undefined ? undefined : createTermClause(SCOPES.collection, name);
}

/** `after` is inclusive and `before` is exclusive, so for one `date` they partition the dated pages. */
export function createDateClause(bound: 'after' | 'before', date: string): Clause | undefined {
  const createRange = (scope: string, from: string, to: string): Clause => ({
    type: 'range',
    from: scope + from,
    to: scope + to,
  });
  const [isTime, localDay, zone] = TIME.exec(date) ?? [];
  const [, year, month = '1', dayOfMonth = '1'] = DATE.exec(localDay ?? date) ?? [];
  const day = `${year}-${month.padStart(2, '0')}-${dayOfMonth.padStart(2, '0')}`;
  if (formatUtcDay(Date.parse(day)) !== day) return undefined;
  if (!isTime) return bound === 'after' ? createRange(SCOPES.day, day, MAX_DATE) : createRange(SCOPES.day, '', day);

  const timestamp = Date.parse(zone ? date : `${date}Z`);
  const utcDay = formatUtcDay(timestamp);
  if (!utcDay) return undefined;
  const [time, endOfDay] = [new Date(timestamp).toISOString(), utcDay + MAX_DATE];
  const clauses =
    bound === 'after'
      ? [createRange(SCOPES.time, time, endOfDay), createRange(SCOPES.day, endOfDay, MAX_DATE)]
      : [createRange(SCOPES.time, utcDay, time), createRange(SCOPES.day, '', utcDay)];
  return { type: 'or', clauses };
}

/** Matches the pages that `match` excludes only because they have no date. Undefined if `match` has no date range. */
export function createUndatedClause(match: Clause): Clause | undefined {
  const undated = createTermClause(UNDATED, '');
  let hasDateRange = false;
  const replaceRanges = (clause: Clause): Clause => {
    if ('clauses' in clause) return { type: clause.type, clauses: clause.clauses.map(replaceRanges) };
    if (clause.type !== 'range' || !clause.from.startsWith(SCOPES.day)) return clause;
    hasDateRange = true;
    return undated;
  };
  const clauses: Clause[] = [undated, replaceRanges(match), { type: 'not', clause: match }];
  return hasDateRange ? { type: 'and', clauses } : undefined;
}
