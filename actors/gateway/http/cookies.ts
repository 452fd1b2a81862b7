import { parse, serialize } from 'hono/utils/cookie';
import { getHeader, getPublicOrigin, isProxied, type RequestContext } from './context.ts';

export function getCookie(context: RequestContext, name: string): string | undefined {
  return parse(getHeader(context, 'cookie') ?? '', name)[name];
}

/** Queues a `Set-Cookie` header for the response, including an error response. */
export function setCookie(context: RequestContext, name: string, value: string, maxAgeSeconds: number): void {
  const secure = getBrowserOrigin(context).protocol === 'https:';
  const cookie = serialize(name, value, { path: '/', httpOnly: true, sameSite: 'Lax', secure, maxAge: maxAgeSeconds });
  context.set('cookies', { ...context.get('cookies'), [name]: cookie });
}

export function deleteCookie(context: RequestContext, name: string): void {
  setCookie(context, name, '', 0);
}

/** Browsers share cookies between the ports of a host, so two clusters on one host need different names. */
export function getPortCookieName(context: RequestContext, name: string): string {
  const { port } = getBrowserOrigin(context);
  return port ? `${name}-${port}` : name;
}

/** A gateway with an HTTPS `publicUrl` may also be opened on its own port, where a `Secure` cookie would be dropped. */
function getBrowserOrigin(context: RequestContext): URL {
  const requestUrl = new URL(context.req.url);
  const publicUrl = new URL(getPublicOrigin(context));
  return publicUrl.host === requestUrl.host || isProxied(context) ? publicUrl : requestUrl;
}
