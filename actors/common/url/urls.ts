import { isIP } from 'node:net';
import { MAX_URL_LENGTH } from '../../../protocol/units.ts';

const ESCAPE = /%[0-9a-f]{2}/gi;
const UNRESERVED = /[\w.~-]/;

/**
 * The normalised form of a URL, or undefined if it is not http(s), has credentials or exceeds `MAX_URL_LENGTH`.
 * Normalisation is idempotent.
 */
export function normaliseUrl(reference: string, base?: string): string | undefined {
  const url = URL.parse(reference, base);
  if (!url || (url.protocol !== 'http:' && url.protocol !== 'https:') || url.username || url.password) return undefined;
  let { href } = url;
  const fragment = href.indexOf('#');
  if (fragment >= 0) href = href.slice(0, fragment);
  if (href.includes('%')) href = href.replace(ESCAPE, normaliseEscape);
  return href.length <= MAX_URL_LENGTH ? href : undefined;
}

function normaliseEscape(escaped: string, offset: number, href: string): string {
  const character = String.fromCharCode(Number.parseInt(escaped.slice(1), 16));
  // After a stray `%`, a decoded digit would form an escape that was never there.
  const followsStray = href[offset - 1] === '%' || href[offset - 2] === '%';
  return UNRESERVED.test(character) && !followsStray ? character : escaped.toUpperCase();
}

const TRACKING_PARAMETER =
  /^(?:utm_\w+|gclid|gclsrc|[gw]braid|dclid|fbclid|msclkid|yclid|twclid|igshid|mc_[ce]id|_ga|_gl|_hs(?:enc|mi)|mkt_tok|napm)=/i;
/** An ambiguous parameter name, such as `session`, matches only if its value looks like a random token. */
const SESSION_PARAMETER =
  /^(?:(?:jsessionid|phpsessid|aspsessionid\w*|cfid|cftoken|oscsid|zenid)=|sess(?:ion)?[_-]?id=(?!\d{1,5}$)|(?:sid|session)=[\w-]{16,}$)/i;

/** Removes session ids and tracking parameters, which give one page many URLs, from a normalised `url`. */
export function stripTrackingParameters(url: string): string {
  const stripped = url.includes(';') ? url.replace(/;(?:jsessionid|phpsessid)=[^/?&;]*/gi, '') : url;
  const query = stripped.indexOf('?');
  if (query < 0) return stripped;
  const parameters = stripped.slice(query + 1).split('&');
  const retained = parameters.filter(
    (parameter) => !TRACKING_PARAMETER.test(parameter) && !SESSION_PARAMETER.test(parameter),
  );
  if (retained.length === parameters.length) return stripped;
  return retained.length === 0 ? stripped.slice(0, query) : `${stripped.slice(0, query)}?${retained.join('&')}`;
}

/** Percent-encodes the non-ASCII bytes of a Latin-1 string, such as a header value, whatever their real encoding. */
export function escapeBytes(text: string): string {
  return text.replace(/[\x80-\xff]/g, (byte) => `%${byte.charCodeAt(0).toString(16)}`);
}

/** The scheme, host and port of a normalised URL, without parsing it again. */
export function getOrigin(url: string): string {
  return url.slice(0, url.indexOf('/', 'https://'.length));
}

export function isIpAddress(hostname: string): boolean {
  return hostname.startsWith('[') || isIP(hostname) !== 0;
}

/** `a.example.org`, `example.org` and `org`. An IP address has only itself. */
export function listHostSuffixes(hostname: string): string[] {
  if (isIpAddress(hostname)) return [hostname];
  return hostname.split('.').map((_, index, labels) => labels.slice(index).join('.'));
}

/** The host of a normalised URL, without its port. */
export function getHostname(url: string): string {
  const origin = getOrigin(url);
  return origin.slice(origin.indexOf('//') + 2).replace(/:\d+$/, '');
}

/**
 * A key for merging the results of several engines. It ignores the scheme, `www.`, a trailing slash, the fragment and
 * tracking parameters, and is never displayed. Undefined if `address` is not an http(s) URL.
 */
export function getMergeKey(address: string): string | undefined {
  const url = normaliseUrl(address);
  if (!url) return undefined;
  const stripped = stripTrackingParameters(url);
  const queryStart = stripped.indexOf('?');
  const page = (queryStart < 0 ? stripped : stripped.slice(0, queryStart)).replace(/^https?:\/\/(?:www\.)?|\/$/g, '');
  return queryStart < 0 || queryStart === stripped.length - 1 ? page : page + stripped.slice(queryStart);
}
