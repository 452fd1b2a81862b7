import type { HttpBindings } from '@hono/node-server';
import type { Context, Hono } from 'hono';
import type { Logger } from 'pino';
import type { Settings } from '../../../protocol/settings/schema.ts';
import type { AccessControl } from '../../runtime/access-control.ts';
import type { EngineNameCache, PageCountCache } from '../caches.ts';
import type { ClusterMonitor } from '../cluster-monitor.ts';
import type { Authenticator, Identity } from './authenticator.ts';
import type { RateLimiter } from './rate-limiter.ts';

/** Counts the HTTP requests to this gateway. */
export class RequestMetrics {
  requestCount = 0;
  /** Set by the first scrape of `/metrics`, so that an unmonitored gateway records no latencies. */
  observer: ((route: string, status: number, seconds: number) => void) | undefined;
}

/** The services that all route handlers share. */
export interface GatewayContext {
  settings: Settings;
  log: Logger;
  access: AccessControl;
  authenticator: Authenticator;
  rateLimiter: RateLimiter;
  engines: EngineNameCache;
  pageCounts: PageCountCache;
  monitor: ClusterMonitor;
  requestMetrics: RequestMetrics;
}

interface Environment {
  Bindings: HttpBindings & { gateway: GatewayContext };
  Variables: {
    /** Unset for an anonymous request. */
    identity?: Identity;
    /** The `Set-Cookie` values of the response, by cookie name. */
    cookies?: Record<string, string>;
  };
}

const LOOPBACK_ADDRESS = /^(127\.|::ffff:127\.|::1$)/;
const LOOPBACK_HOST = /^(?:localhost|127\.[\d.]+|0\.0\.0\.0|\[::1\])(?::(\d+))?$/i;
const PROXY_HEADERS = ['forwarded', 'via', 'x-forwarded-for', 'x-forwarded-host', 'x-forwarded-proto', 'x-real-ip'];

export type App = Hono<Environment>;
/** Hono's context of one HTTP request. */
export type RequestContext = Context<Environment>;

/** Reads Node's raw headers, which avoids allocating a `Headers` object per request. */
export function getHeader(context: RequestContext, name: string): string | undefined {
  return context.env.incoming.headers[name]?.toString();
}

/** Whether the request came through a reverse proxy. By default nginx adds no header, but uses HTTP/1.0. */
export function isProxied({ env: { incoming } }: RequestContext): boolean {
  return incoming.httpVersion === '1.0' || PROXY_HEADERS.some((name) => name in incoming.headers);
}

/**
 * Whether the request originates on this machine. A local reverse proxy also connects from loopback, and is detected by
 * its headers or by a `Host` other than the gateway's. That detection can fail, so with `behindProxy` no request is
 * local.
 */
export function isLocalRequest(context: RequestContext): boolean {
  const { remoteAddress = '', localPort } = context.env.incoming.socket;
  if (context.env.gateway.settings.http.behindProxy || !LOOPBACK_ADDRESS.test(remoteAddress)) return false;
  const host = LOOPBACK_HOST.exec(getHeader(context, 'host') ?? '');
  return host !== null && Number(host[1] ?? 80) === localPort && !isProxied(context);
}

/** The origin at which the client reaches the gateway, for absolute URLs. */
export function getPublicOrigin(context: RequestContext): string {
  const { publicUrl, behindProxy } = context.env.gateway.settings.http;
  if (publicUrl) return publicUrl;
  const scheme = behindProxy && getHeader(context, 'x-forwarded-proto') === 'https' ? 'https' : 'http';
  return `${scheme}://${new URL(context.req.url).host}`;
}

export type UrlFields = Record<string, string | number | false | undefined>;

/** `path` with `fields` as its query string. Falsy fields are omitted. */
export function buildPath(path: string, fields: UrlFields): string {
  const entries = Object.entries(fields).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return entries.length > 0 ? `${path}?${new URLSearchParams(entries as [string, string][])}` : path;
}

/** Returns `path` if it is same-origin, or else `fallback`. This prevents open redirects. */
export function sanitizeRedirectPath(path: string | null | undefined, fallback = '/'): string {
  return path && /^\/(?![/\\])[\x21-\x7e]*$/.test(path) ? path : fallback;
}
