import { hostname as machineName } from 'node:os';
import { formatMessage } from '../../../protocol/catalog/index.ts';
import { KachiError } from '../../../protocol/errors.ts';
import type { HttpSettings } from '../../../protocol/settings/http.ts';
import { isIpAddress } from '../../common/url/urls.ts';
import { getHeader, type RequestContext } from './context.ts';

/** Names that public DNS cannot resolve. A container reaches its host by the last two. */
const LOCAL_HOST_NAMES = ['localhost', 'host.docker.internal', 'host.containers.internal'];

/** Rejects DNS rebinding and cross-site requests (CSRF). */
export class OriginGuard {
  readonly #allowedHosts: Set<string>;
  readonly #publicUrl: string | undefined;

  constructor({ listen, publicUrl, hosts }: HttpSettings) {
    const ownHosts = [machineName(), listen?.host, publicUrl && new URL(publicUrl).hostname];
    this.#allowedHosts = new Set([
      ...LOCAL_HOST_NAMES,
      ...hosts,
      ...ownHosts.flatMap((name) => name?.toLowerCase() ?? []),
    ]);
    this.#publicUrl = publicUrl;
  }

  checkRequest(context: RequestContext): void {
    const host = getHeader(context, 'host')?.toLowerCase() ?? '';
    const name = host.replace(/:\d*$/, '');
    // DNS rebinding: a site that resolves its own name to this address would be same-origin.
    if (!this.#allowedHosts.has(name) && !isIpAddress(name)) {
      throw new KachiError('denied', formatMessage('request.unknownHost'));
    }
    if (this.#isCrossOrigin(context, host) && !isTopLevelNavigation(context)) {
      throw new KachiError('denied', formatMessage('request.crossSite'));
    }
  }

  /**
   * Browsers send `Sec-Fetch-Site` only over HTTPS and to loopback, so `Origin` is the fallback. Other clients send
   * neither.
   */
  #isCrossOrigin(context: RequestContext, host: string): boolean {
    if (getHeader(context, 'sec-fetch-site')) return isCrossSiteRequest(context);
    const origin = getHeader(context, 'origin');
    return origin !== undefined && origin !== this.#publicUrl && URL.parse(origin)?.host !== host;
  }
}

/** Another port of the same host counts as cross-site. */
export function isCrossSiteRequest(context: RequestContext): boolean {
  return getHeader(context, 'sec-fetch-site')?.endsWith('-site') ?? false;
}

function isTopLevelNavigation(context: RequestContext): boolean {
  return context.req.method === 'GET' && getHeader(context, 'sec-fetch-dest') === 'document';
}
