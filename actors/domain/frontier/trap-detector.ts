import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { formatMessage } from '../../../protocol/catalog/index.ts';
import type { FoundLink } from '../../../protocol/messages/internal/store-crawl.ts';
import type { Document } from '../../common/document/document.ts';
import { detachString } from '../../common/document/text-builder.ts';
import type { Site } from '../store/schema.ts';
import { getPathAndQuery } from './scope.ts';

const MAX_SEGMENTS = 32;
const MAX_SEGMENT_REPEATS = 4;
const MAX_PARAMETERS = 32;
/** Consecutive pages of one URL pattern without new content, after which links within that pattern are not followed. */
const MAX_REDUNDANT_PAGES = { suspect: 120, plain: 1000 };
/** Maximum number of consecutive links within one URL pattern. Only an endless counter exceeds it. */
const MAX_CHAIN_LENGTH = 10_000;
const MAX_PARAMETER_SETS = 16;
const REPEATED_SEGMENTS = 'repeated-segments';
const MAX_WORDS = 5000;
const MAX_SAMPLE_LENGTH = 20_000;

const CALENDAR =
  /calend|(?<![a-z])(?:cal|agenda|year|month|week|day|date|ym|ymd)(?![a-z])|[/=]\d{4}[-/]\d\d?(?!\d)|=20\d\d[01]\d[0-3]\d$/i;
const CALENDAR_TITLE =
  /calendar|달력|\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]* \d{4}|\d{4}(?:년 ?\d+월|-\d\d\b)/i;
/** A query parameter that identifies one database record. */
const RECORD_ID = /[?&](?:\w*id|\w*idx|\w*no|\w*num|\w*seq|\w*srl|p|item|article|post)=/i;
/** A word starts with a letter, so numbers, also with a Korean unit, do not count as new content. */
const WORD = /(?<![\p{L}\p{N}])\p{L}[\p{L}\p{N}]*/gu;

interface PatternState {
  redundantCount: number;
  words: Set<string>;
  lastPageHash?: string;
}

/** Why the structure of `url` alone marks it as a trap, or undefined. */
export function detectTrapUrl(url: string): string | undefined {
  const [path, query = ''] = getPathAndQuery(url).split('?');
  const segments = path.split('/');
  if (segments.length > MAX_SEGMENTS + 1) return formatMessage('crawl.trapLongPath', { limit: MAX_SEGMENTS });
  if (countMaxRepeats(segments) > MAX_SEGMENT_REPEATS) return formatMessage('crawl.trapRepeatedSegments');
  if (query.split('&').length > MAX_PARAMETERS) return formatMessage('crawl.trapParameters', { limit: MAX_PARAMETERS });
  return undefined;
}

/** The highest count of one path segment. Numeric segments are ignored, as in `/0/0/0/0/0/file`. */
function countMaxRepeats(segments: string[]): number {
  const nonNumeric = segments.filter((segment) => /\D/.test(segment));
  return Math.max(0, ...nonNumeric.map((segment) => nonNumeric.filter((other) => other === segment).length));
}

/**
 * URLs that differ only in digits and query share a pattern. All URLs with a repeated segment share
 * `REPEATED_SEGMENTS`.
 */
function getUrlPattern(url: string): string {
  const [path] = getPathAndQuery(url).split('?');
  if (countMaxRepeats(path.split('/')) > 1) return REPEATED_SEGMENTS;
  return path.replace(/\d+/g, '0') + (url.includes('?') ? '?' : '');
}

/**
 * Returns a function that gives the `chain` of a link on this page, or undefined if the link has another URL pattern.
 */
export function createChainCounter({ url, chain = 0 }: FoundLink): (link: string) => number | undefined {
  let urlPattern: string | undefined;
  return (link) => {
    urlPattern ??= getUrlPattern(url);
    const isSamePattern =
      getUrlPattern(link) === urlPattern &&
      (urlPattern !== REPEATED_SEGMENTS || link.split('/').length > url.split('/').length);
    return isSamePattern ? chain + 1 : undefined;
  };
}

function isParameterCombination(url: string): boolean {
  return url.split('&').length > (RECORD_ID.test(url) ? 3 : 2);
}

/**
 * Whether a page must have new words: calendars, parameter combinations and repeated segments. Other pages need only
 * differ.
 */
function isSuspect(url: string, urlPattern: string, title: string): boolean {
  const parameters = url.split('&').length;
  if (RECORD_ID.test(url) && parameters <= 3 && !/calend/i.test(url)) return false;
  return (
    urlPattern === REPEATED_SEGMENTS ||
    parameters > 1 ||
    CALENDAR.test(getPathAndQuery(url)) ||
    CALENDAR_TITLE.test(title)
  );
}

/**
 * Detects crawler traps: URL patterns with endless pages and no new content. It blocks only links within such a
 * pattern, so a page that is linked from elsewhere or listed in a sitemap is still fetched.
 */
export class TrapDetector {
  readonly #patternStates = new LRUCache<string, PatternState>({
    maxSize: 400_000,
    sizeCalculation: ({ words }) => 20 + words.size,
  });
  readonly #blockedPatterns = new LRUCache<string, true>({ max: 10_000 });

  /** For each URL pattern, the hashes of the parameter name sets that are tracked separately. */
  readonly #parameterSets = new LRUCache<string, string[]>({ max: 10_000 });

  /** Records a page that was linked from its own URL pattern. */
  observePage(site: Site, url: string, { title, text }: Document): void {
    const name = getUrlPattern(url);
    const key = this.#getPatternKey(site, url);
    const urlPattern = this.#patternStates.get(key) ?? { redundantCount: 0, words: new Set<string>() };
    const kind = isSuspect(url, name, title) ? 'suspect' : 'plain';
    const sample = `${title} ${text.slice(0, MAX_SAMPLE_LENGTH)}`;
    const pageHash = hash('sha1', sample);
    const isNew =
      kind === 'suspect' ? addNewWords(urlPattern.words, sample, url) : pageHash !== urlPattern.lastPageHash;
    const redundantCount = isNew ? 0 : urlPattern.redundantCount + 1;
    this.#patternStates.set(key, { words: urlPattern.words, redundantCount, lastPageHash: pageHash });
    if (redundantCount >= MAX_REDUNDANT_PAGES[kind]) this.#blockedPatterns.set(key, true);
  }

  /** Why `url`, which `chain` consecutive links within its pattern lead to, is skipped, or undefined. */
  getSkipReason(site: Site, url: string, chain: number): string | undefined {
    if (chain > MAX_CHAIN_LENGTH)
      return formatMessage('crawl.trapChain', { pageCount: MAX_CHAIN_LENGTH.toLocaleString('en') });
    if (chain === 0 || !this.#blockedPatterns.has(this.#getPatternKey(site, url))) return undefined;
    return formatMessage('crawl.trapNoNewContent');
  }

  /**
   * One script may serve both articles and forms, so the first `MAX_PARAMETER_SETS` sets of parameter names get
   * separate keys.
   */
  #getPatternKey(site: Site, url: string): string {
    const urlPattern = `${site.pass} ${getUrlPattern(url)}`;
    if (!url.includes('?') || isParameterCombination(url)) return urlPattern;
    const names = hash('sha1', [...new URL(url).searchParams.keys()].sort().join());
    const known = this.#parameterSets.get(urlPattern) ?? [];
    if (!known.includes(names) && known.length < MAX_PARAMETER_SETS) {
      known.push(names);
      this.#parameterSets.set(urlPattern, known);
    }
    return known.includes(names) ? `${urlPattern} ${names}` : urlPattern;
  }
}

/** Adds the words of `text` to `known`, and returns whether any was new. Words that occur in `url` are ignored. */
function addNewWords(known: Set<string>, text: string, url: string): boolean {
  if (known.size > MAX_WORDS) known.clear();
  const before = known.size;
  for (const word of text.match(WORD) ?? []) if (!known.has(word) && !url.includes(word)) known.add(detachString(word));
  return known.size > before;
}
