import { pipeline, Readable } from 'node:stream';
import { constants, createGzip, gzipSync } from 'node:zlib';
import type { html } from 'hono/html';
import { getHeader, isLocalRequest, type RequestContext } from './context.ts';
import type { ResponseOptions } from './errors.ts';

/** Markup whose interpolated text has been escaped. */
export type Html = ReturnType<typeof html>;

export const HTML_TYPE = 'text/html; charset=utf-8';
export const TEXT_TYPE = 'text/plain; charset=utf-8';
const JSON_TYPE = 'application/json';

const CONTENT_SECURITY_POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "form-action 'self'",
  "base-uri 'none'",
  "frame-ancestors 'none'",
].join('; ');

const STANDARD_HEADERS = {
  'content-security-policy': CONTENT_SECURITY_POLICY,
  'x-content-type-options': 'nosniff',
  'cross-origin-resource-policy': 'same-origin',
  'cross-origin-opener-policy': 'same-origin',
  // `no-referrer` would also set `Origin: null` on the gateway's own forms, which `OriginGuard` would reject.
  'referrer-policy': 'same-origin',
  vary: 'accept-encoding',
};

/** A shorter body fits in one packet uncompressed. */
const MIN_GZIP_LENGTH = 1400;
/** The broker shares this event loop, so compression speed matters more than ratio. */
const GZIP_OPTIONS = { level: constants.Z_BEST_SPEED };

/** Every response is created here or in `streamHtml`, so that all have the standard headers. */
export function sendResponse(
  context: RequestContext,
  contentType: string,
  body: string | Uint8Array,
  options: ResponseOptions = {},
): Response {
  const headers: Record<string, string> = { 'content-type': contentType, ...options.headers };
  const isCompressed =
    typeof body === 'string' && body.length >= MIN_GZIP_LENGTH && shouldCompress(context, contentType);
  if (isCompressed) headers['content-encoding'] = 'gzip';
  return new Response(isCompressed ? gzipSync(body, GZIP_OPTIONS) : body, {
    status: options.status,
    headers: addStandardHeaders(context, headers),
  });
}

export function sendJson(context: RequestContext, value: unknown, options?: ResponseOptions): Response {
  return sendResponse(context, JSON_TYPE, JSON.stringify(value), options);
}

export function sendRedirect(context: RequestContext, location: string): Response {
  return sendResponse(context, TEXT_TYPE, '', { status: 303, headers: { location } });
}

/** Flushes each of `chunks` as soon as it is available. */
export function streamHtml(context: RequestContext, chunks: AsyncIterable<string>): Response {
  // `x-accel-buffering` disables response buffering in nginx.
  const headers: Record<string, string> = { 'content-type': HTML_TYPE, 'x-accel-buffering': 'no' };
  let body = Readable.from(chunks, { objectMode: false });
  if (shouldCompress(context, HTML_TYPE)) {
    headers['content-encoding'] = 'gzip';
    // A failure destroys the last stream, and so ends the response.
    body = pipeline(body, createGzip({ ...GZIP_OPTIONS, flush: constants.Z_SYNC_FLUSH }), () => undefined);
  }
  return new Response(Readable.toWeb(body) as ReadableStream, { headers: addStandardHeaders(context, headers) });
}

function addStandardHeaders(
  context: RequestContext,
  ownHeaders: Record<string, string>,
): Record<string, string> | [string, string][] {
  // `no-store` also excludes an authenticated caller's pages from the browser's history cache.
  const cacheControl = context.get('identity') ? 'private, no-store' : 'private, no-cache';
  const headers = { ...STANDARD_HEADERS, 'cache-control': cacheControl, ...ownHeaders };
  const cookies = context.get('cookies');
  if (!cookies) return headers;
  return [
    ...Object.entries(headers),
    ...Object.values(cookies).map((value): [string, string] => ['set-cookie', value]),
  ];
}

function shouldCompress(context: RequestContext, contentType: string): boolean {
  // Over loopback, compression only adds latency.
  if (contentType === JSON_TYPE && isLocalRequest(context)) return false;
  return /\bgzip\b(?!\s*;\s*q=0(\.0*)?\s*(,|$))/.test(getHeader(context, 'accept-encoding') ?? '');
}

/** Whether `url` is safe as a link target: only the http and https schemes are. */
export function isWebUrl(url: string): boolean {
  return /^https?:\/\//i.test(url);
}
