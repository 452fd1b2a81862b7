import { getUrlDomain } from '../url/domains.ts';
import type { WebResponse } from './fetcher.ts';

/** A cookie that is valid for one redirect chain. A `host` with a leading dot also matches its subdomains. */
export interface Cookie {
  name: string;
  value: string;
  host: string;
  isSecure: boolean;
}

const MAX_COOKIES = 50;

/** Returns `cookies`, updated by the Set-Cookie headers of the response from `url`. */
export async function updateCookies(url: string, { headers }: WebResponse, cookies: Cookie[] = []): Promise<Cookie[]> {
  const { parseCookie } = await import('undici');
  const { hostname } = new URL(url);
  let jar = cookies;
  for (const line of headers['set-cookie']?.split('\n') ?? []) {
    const parsed = parseCookie(line);
    if (!parsed?.name) continue;
    const host = parsed.domain ? `.${parsed.domain}` : hostname;
    if (!matchesCookieDomain(host, hostname) || host.length < getUrlDomain(url).length) continue;
    jar = jar.filter((cookie) => cookie.name !== parsed.name || cookie.host !== host);
    // `parseCookie` percent-decodes the value, but the server must receive it unchanged.
    const value = line
      .slice(line.indexOf('=') + 1)
      .split(';')[0]
      .trim();
    const isExpired = parsed.maxAge === undefined ? Number(parsed.expires) < Date.now() : parsed.maxAge <= 0;
    if (!isExpired) jar.push({ name: parsed.name, value, host, isSecure: parsed.secure === true });
  }
  return jar.slice(-MAX_COOKIES);
}

/** `headers`, with the cookies that belong to `url` added. */
export function addCookieHeader(
  url: string,
  cookies: Cookie[],
  headers: Record<string, string> = {},
): Record<string, string> {
  if (cookies.length === 0) return headers;
  const { hostname, protocol } = new URL(url);
  const pairs = cookies
    .filter(({ host, isSecure }) => matchesCookieDomain(host, hostname) && (!isSecure || protocol === 'https:'))
    .map(({ name, value }) => `${name}=${value}`);
  return pairs.length === 0 ? headers : { ...headers, cookie: [headers.cookie ?? [], pairs].flat().join('; ') };
}

function matchesCookieDomain(host: string, hostname: string): boolean {
  return host.startsWith('.') ? `.${hostname}`.endsWith(host) : host === hostname;
}
