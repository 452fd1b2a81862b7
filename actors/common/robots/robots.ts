import { formatMessage } from '../../../protocol/catalog/index.ts';
import { getErrorMessage } from '../../../protocol/errors.ts';
import { KIB, MIB } from '../../../protocol/units.ts';
import { PrivateAddressError } from '../http/address-guard.ts';
import {
  getRedirectTarget,
  isRedirect,
  isSuccess,
  NotSentError,
  ROBOT_NAME,
  type WebRequest,
  type WebResponse,
} from '../http/fetcher.ts';
import { normalisePatternEscapes, normaliseUrlEscapes } from '../url/patterns.ts';
import { escapeBytes, getOrigin, normaliseUrl } from '../url/urls.ts';
import { createPathMatcher, type RobotsRule } from './path-matcher.ts';

/** RFC 9309 requires parsing at least 500 KiB and following at least five redirects. */
export const MAX_ROBOTS_BYTES = 512 * KIB;
const MAX_REDIRECTS = 5;
/** A truncated compressed body cannot be decompressed, so this limit is higher than `MAX_ROBOTS_BYTES`. */
const MAX_FETCHED_BYTES = 8 * MIB;
const MAX_SITEMAPS = 1000;

export interface Robots {
  isAllowed(url: string): boolean;
  crawlDelayMs: number;
  sitemaps: string[];
  /** The number of bytes that were parsed. */
  length: number;
  /** The reason that the file is treated as absent, if it is other than a plain HTTP error. */
  ignoredReason?: string;
}

export type FetchFile = (request: Omit<WebRequest, 'addressPolicy'>) => Promise<WebResponse>;

export class RobotsDisallowedError extends Error {
  override readonly name = 'ForbiddenError';

  constructor(url: string) {
    super(formatMessage('fetch.disallowedUrl', { url }));
  }
}

/** robots.txt could not be fetched, so the whole origin is temporarily disallowed. */
export class RobotsUnavailableError extends Error {
  override readonly name = 'RobotsUnavailableError';
  /** The HTTP status. Unset if the server did not respond. */
  status?: number;
}

const NO_RULES: Robots = { isAllowed: () => true, crawlDelayMs: 0, sitemaps: [], length: 0 };

/** Parses `file`, and returns the rules for the user agent `robot`. */
export function parseRobotsTxt(origin: string, file: Buffer, robot = ROBOT_NAME): Robots {
  const [ownGroup, wildcardGroup] = [createGroup(robot.toLowerCase()), createGroup('*')];
  const sitemaps: string[] = [];
  let activeGroups: Group[] = [];
  let hasRules = false;
  for (const [field, value] of parseDirectives(file)) {
    if (field === 'sitemap') sitemaps.push(value);
    else if (field === 'user-agent') {
      if (hasRules) [activeGroups, hasRules] = [[], false];
      const name = /^(?:\*(?!\S)|[a-z_-]+)/.exec(value.toLowerCase())?.[0];
      activeGroups = [ownGroup, wildcardGroup].filter((group) => group.name === name || activeGroups.includes(group));
      for (const group of activeGroups) group.isPresent = true;
    } else {
      hasRules ||= field !== 'crawl-delay';
      for (const group of activeGroups) addDirective(group, field, value);
    }
  }
  const { rules, delayMs } = ownGroup.isPresent ? ownGroup : wildcardGroup;
  const matchPath = createPathMatcher(rules);
  return {
    isAllowed(url) {
      const path = url.slice(getOrigin(url).length);
      return path === '/robots.txt' || matchPath(normaliseUrlEscapes(path));
    },
    crawlDelayMs: delayMs ?? 0,
    sitemaps: sitemaps.slice(0, MAX_SITEMAPS).flatMap((url) => normaliseUrl(url, origin) ?? []),
    length: Math.min(file.length, MAX_ROBOTS_BYTES),
  };
}

interface Group {
  name: string;
  isPresent: boolean;
  rules: RobotsRule[];
  delayMs?: number;
}

function createGroup(name: string): Group {
  return { name, isPresent: false, rules: [] };
}

function addDirective(group: Group, field: string, value: string): void {
  if (field !== 'crawl-delay') {
    if (value !== '') group.rules.push({ pattern: normalisePatternEscapes(value), isAllowed: field === 'allow' });
  } else if (/^\d*\.?\d/.test(value)) group.delayMs ??= Number.parseFloat(value) * 1000;
}

/** Matches a directive's name, including common misspellings and a missing colon, and its value up to any comment. */
const DIRECTIVE = /^\s*(?:(user[- ]?agent)|(allow)|(diss?all?ow)|(site-?map)|(crawl-delay))(?:\s*:|\s)([^#]*)/i;
const DIRECTIVE_NAMES = ['user-agent', 'allow', 'disallow', 'sitemap', 'crawl-delay'];

function* parseDirectives(file: Buffer): Generator<[field: string, value: string]> {
  const lines = file
    .toString('latin1', 0, MAX_ROBOTS_BYTES)
    .replace(/^\xef\xbb?\xbf?/, '')
    .split(/[\r\n]+/);
  // Drop the truncated last line, which could match more paths than the complete rule.
  if (file.length > MAX_ROBOTS_BYTES) lines.pop();
  for (const line of lines) {
    const match = DIRECTIVE.exec(line);
    if (match) yield [DIRECTIVE_NAMES.find((_, index) => match[index + 1]) as string, escapeBytes(match[6]).trim()];
  }
}

export async function fetchRobots(origin: string, fetch: FetchFile): Promise<Robots> {
  let url = `${origin}/robots.txt`;
  for (let redirectCount = 0; redirectCount <= MAX_REDIRECTS; redirectCount++) {
    const response = await fetch({ url, maxBytes: MAX_FETCHED_BYTES }).catch((cause: unknown) => {
      if (cause instanceof PrivateAddressError || cause instanceof NotSentError) throw cause;
      throw new RobotsUnavailableError(formatMessage('fetch.unreachable', { cause: getErrorMessage(cause) }), {
        cause,
      });
    });
    const { status, body, isTruncated } = response;
    if (status >= 500 || status === 429 || (isTruncated && body.length === 0)) {
      const reason = isTruncated
        ? formatMessage('fetch.robotsTooLarge', { limit: MAX_FETCHED_BYTES / MIB })
        : formatMessage('fetch.robotsStatus', { status });
      throw Object.assign(new RobotsUnavailableError(formatMessage('fetch.robotsUnavailable', { cause: reason })), {
        status,
      });
    }
    if (isSuccess(response)) return parseRobotsTxt(origin, body);
    const location = isRedirect(response) && getRedirectTarget(url, response);
    if (!location) return NO_RULES;
    url = location;
  }
  return { ...NO_RULES, ignoredReason: formatMessage('fetch.robotsRedirects', { limit: MAX_REDIRECTS }) };
}
