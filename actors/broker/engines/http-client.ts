import { unescape as unescapePercents } from 'node:querystring';
import { decodeBuffer } from 'encoding-sniffer';
import { formatMessage } from '../../../protocol/catalog/index.ts';
import type { EngineSettings } from '../../../protocol/settings/engines.ts';
import { MIB } from '../../../protocol/units.ts';
import { createCredentialHeaders } from '../../common/http/credentials.ts';
import {
  type Fetcher,
  isSuccess,
  type RouteOptions,
  retryAfterReset,
  type WebRequest,
  type WebResponse,
} from '../../common/http/fetcher.ts';
import { fetchWithRedirects } from '../../common/http/redirects.ts';
import { getOrigin } from '../../common/url/urls.ts';
import { EngineError, fillTemplate, type SendRequest } from './adapter.ts';

const MAX_REPLY_BYTES = 8 * MIB;
/** Statuses that reject one request, and do not indicate an engine failure. */
const REQUEST_ERROR_STATUSES = [400, 413, 414, 422];

export interface NetworkOptions {
  fetcher: Fetcher;
  route: RouteOptions;
  /** The private address ranges that a redirect or an OpenSearch description may lead to. */
  ranges: string[];
  timeoutMs: number;
}

/** Creates one engine's HTTP client. Its origin may be a private address, since the operator configured it. */
export function createSender(
  settings: EngineSettings,
  { fetcher, route, ranges, timeoutMs }: NetworkOptions,
): SendRequest {
  const configuredOrigin = settings.url && URL.parse(settings.url)?.origin;
  const credentials = createEngineHeaders(settings);
  return async ({ url: requestUrl, headers, json }) => {
    const url = new URL(requestUrl).href.split('#')[0];
    // The adapter fills in a `{language}` in the host.
    const engineOrigin = configuredOrigin && !configuredOrigin.includes('{') ? configuredOrigin : getOrigin(url);
    const request: WebRequest = {
      url,
      addressPolicy: { origins: new Set([engineOrigin]), ranges },
      // An engine with a configured `url` is usually on the local network, so it bypasses `crawl.proxy`.
      route: configuredOrigin ? { ...route, proxy: undefined } : route,
      headers: { ...headers, ...(getOrigin(url) === engineOrigin ? credentials : {}) },
      shouldReadBody: (response) => isSuccess(response) || REQUEST_ERROR_STATUSES.includes(response.status),
      maxBytes: MAX_REPLY_BYTES,
      timeoutMs,
    };
    if (json !== undefined) {
      Object.assign(request, { method: 'POST', body: JSON.stringify(json) });
      request.headers = { 'content-type': 'application/json', ...request.headers };
    }
    const response = await fetchWithRedirects(request, async (hop) => {
      const origin = getOrigin(hop.url);
      if (origin !== engineOrigin && mayContainSecret(hop, settings)) {
        throw new EngineError(formatMessage('engine.crossOriginRedirect', { origin }));
      }
      return retryAfterReset(() => fetcher.fetch(hop));
    });
    if (!isSuccess(response)) throw createHttpError(response, settings);
    if (response.isTruncated)
      throw new EngineError(formatMessage('engine.replyTooLarge', { limit: MAX_REPLY_BYTES / MIB }), 'queryRejected');
    return headers?.accept === 'application/json' ? new TextDecoder().decode(response.body) : decodeMarkup(response);
  };
}

/** Whether the URL has one of the engine's secrets, or the body comes from the `body` setting, which may hold any. */
function mayContainSecret({ url, body }: WebRequest, settings: EngineSettings): boolean {
  if (body !== undefined && settings.body) return true;
  // In a query string, a space may be encoded as "+".
  const decodedUrls = [url, url.replaceAll('+', ' ')].map((text) => unescapePercents(text));
  const { key, id, password } = settings;
  return [key, id, password].some((secret) => secret && decodedUrls.some((text) => text.includes(secret)));
}

function decodeMarkup({ headers, body }: WebResponse): string {
  const label = /charset\s*=\s*"?([^\s";]+)/i.exec(headers['content-type'] ?? '')?.[1];
  return decodeBuffer(body, { transportLayerEncodingLabel: label, defaultEncoding: 'utf-8' });
}

function createEngineHeaders({
  user,
  password = '',
  headers,
  key = '',
  id = '',
}: EngineSettings): Record<string, string> {
  const values = new Map(Object.entries({ key, id }));
  const configuredHeaders = Object.entries(headers).map(([name, value]) => [name, fillTemplate(value, values)]);
  return createCredentialHeaders({
    headers: Object.fromEntries(configuredHeaders),
    auth: user ? { user, password } : undefined,
  });
}

/** The body is never quoted, since it may repeat a key. */
function createHttpError({ status, headers, body }: WebResponse, { type }: EngineSettings): EngineError {
  if (status === 429)
    return new EngineError(formatMessage('engine.rateLimited'), 'rateLimited', parseRetryAfterMs(headers));
  if (status === 403 && type === 'searxng') {
    return new EngineError(formatMessage('engine.jsonDisabled'), 'denied');
  }
  if (status === 400 && body.includes('unknown field [max_analyze')) {
    return new EngineError(formatMessage('engine.wrongType'));
  }
  // Brave answers 422 both for a wrong key and for a bad parameter.
  const isDenied = status === 401 || status === 403 || body.includes('SUBSCRIPTION_TOKEN_INVALID');
  if (isDenied) return new EngineError(formatMessage('engine.keyRejected', { status }), 'denied');
  if (REQUEST_ERROR_STATUSES.includes(status))
    return new EngineError(formatMessage('engine.requestRejected', { status }), 'queryRejected');
  return new EngineError(
    formatMessage('engine.httpError', { status }),
    status === 404 ? 'notFound' : 'failed',
    parseRetryAfterMs(headers),
  );
}

function parseRetryAfterMs(headers: WebResponse['headers']): number | undefined {
  // Brave lists a per-second and a per-month quota. Use the reset time of the last exhausted one.
  const exhaustedIndex =
    headers['x-ratelimit-remaining']?.split(',').findLastIndex((remaining) => Number(remaining) === 0) ?? -1;
  const value = (headers['retry-after'] ?? headers['x-ratelimit-reset']?.split(',')[exhaustedIndex] ?? '').trim();
  const ms = /^\d+$/.test(value) ? Number(value) * 1000 : Date.parse(value) - Date.now();
  return ms >= 0 ? ms : undefined;
}

const MIN_POSSIBLE_SECRET_LENGTH = 6;

/** Returns a function that masks an engine's secrets, and any value in its URL, headers or body that may be one. */
export function createRedactor({
  key,
  id,
  password,
  headers,
  url = '',
  body,
}: EngineSettings): (text: string) => string {
  const urlValues = [...new URLSearchParams(url.split('?')[1]).values()];
  const bodyValues = JSON.stringify(Object.values(body ?? {})).split('"');
  const possibleSecrets = [...Object.values(headers).flatMap((value) => value.split(' ')), ...urlValues, ...bodyValues];
  const secrets = [key, id, password, ...possibleSecrets.filter((text) => text.length >= MIN_POSSIBLE_SECRET_LENGTH)]
    .flatMap((secret) => (secret ? [secret, encodeURIComponent(secret)] : []))
    .sort((a, b) => b.length - a.length);
  return (text) => secrets.reduce((redacted, secret) => redacted.replaceAll(secret, '***'), text);
}
