import { formatMessage } from '../../../protocol/catalog/index.ts';
import type { RobotsCache } from '../robots/cache.ts';
import { RobotsDisallowedError } from '../robots/robots.ts';
import { getOrigin } from '../url/urls.ts';
import { addCookieHeader, type Cookie, updateCookies } from './cookies.ts';
import { getRedirectTarget, isRedirect, MAX_REDIRECTS, type WebRequest, type WebResponse } from './fetcher.ts';

/** The request headers that cannot hold a credential, and so follow a redirect to another origin. */
const CROSS_ORIGIN_HEADERS = ['accept', 'accept-language', 'content-type', 'user-agent'];

/** Sends one request. The caller applies any rate limit. */
export type SendRequest = (hop: WebRequest) => Promise<WebResponse>;

export interface FollowedResponse extends WebResponse {
  /** The URL that gave this response. */
  url: string;
  /** The redirect chain before `url`, in order. */
  redirects: { url: string; status: number }[];
}

/** The redirect chain exceeds `MAX_REDIRECTS`, or a target is not an http(s) URL. */
export class RedirectError extends Error {
  override readonly name = 'RedirectError';
}

/**
 * Fetches `request.url` and follows redirects. Cookies persist through the chain, and credentials are sent only to the
 * first origin. Each hop is checked by the address guard and, if `robots` is given, against its origin's robots.txt.
 */
export async function fetchWithRedirects(
  request: WebRequest,
  send: SendRequest,
  robots?: RobotsCache,
): Promise<FollowedResponse> {
  const redirects: FollowedResponse['redirects'] = [];
  let cookies: Cookie[] = [];
  for (let hop = request; redirects.length <= MAX_REDIRECTS;) {
    const { url, addressPolicy, route, timeoutMs } = hop;
    const rules = await robots?.get(getOrigin(url), (file) => send({ ...file, addressPolicy, route, timeoutMs }));
    if (rules && !rules.isAllowed(url)) throw new RobotsDisallowedError(url);
    const hopHeaders = getOrigin(url) === getOrigin(request.url) ? request.headers : selectCrossOriginHeaders(request);
    const response = await send({ ...hop, headers: addCookieHeader(url, cookies, hopHeaders) });
    if (!isRedirect(response)) return { ...response, url, redirects };

    const location = getRedirectTarget(url, response);
    if (!location) throw new RedirectError(formatMessage('fetch.invalidRedirect', { status: response.status }));
    redirects.push({ url, status: response.status });
    cookies = await updateCookies(url, response, cookies);
    hop = { ...hop, url: location };
    // RFC 9110 also allows a GET after 301 and 302, but a search API takes a request without its body as "match all".
    if (response.status === 303 && hop.method === 'POST') Object.assign(hop, { method: 'GET', body: undefined });
  }
  throw new RedirectError(formatMessage('fetch.tooManyRedirects', { limit: MAX_REDIRECTS }));
}

function selectCrossOriginHeaders({ headers = {} }: WebRequest): Record<string, string> {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => CROSS_ORIGIN_HEADERS.includes(name)));
}
