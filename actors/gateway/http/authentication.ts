import { formatMessage } from '../../../protocol/catalog/index.ts';
import { ignoreTransientError, KachiError } from '../../../protocol/errors.ts';
import { isKey, SESSION_TTL_MS } from '../../runtime/access-control.ts';
import { AuthenticationError, createOperatorRequiredError, type Identity } from './authenticator.ts';
import { getHeader, type RequestContext, type UrlFields } from './context.ts';
import { deleteCookie, getCookie, getPortCookieName, setCookie } from './cookies.ts';
import { checkQuota, consumeQuota } from './quota.ts';

const SESSION_COOKIE = 'kachi-session';
/** With this user name, a Basic password is a credential whatever its format, so a mistyped key is an error. */
const BASIC_USER = 'apikey';
const BASIC_CHALLENGE = 'Basic realm="Kachi", charset="UTF-8"';
export function getIdentity(context: RequestContext): Identity {
  return context.get('identity') ?? context.env.gateway.authenticator.anonymous;
}

/** Sets the request's identity from its `Authorization` header, or else from its session cookie. */
export async function authenticateRequest(context: RequestContext, sessionPolicy: 'check' | 'ignore'): Promise<void> {
  const credential = parseAuthorization(getHeader(context, 'authorization') ?? '');
  if (credential !== undefined) return authenticateCredential(context, credential);
  const session = sessionPolicy === 'check' ? getSession(context) : undefined;
  if (session) return authenticateSession(context, session);
  if (isKeyRequired(context))
    throw new AuthenticationError(
      'keyRequired',
      `"auth=required" needs a key. Send it as the password of the user "${BASIC_USER}", or as a bearer token.`,
      BASIC_CHALLENGE,
    );
}

/** Many feed readers send a password only after a 401 challenge, which an anonymous search never returns. */
function isKeyRequired(context: RequestContext): boolean {
  return context.req.query('auth') === 'required';
}

/**
 * URL fields for a link to the caller's feed. They make a feed reader send the key, so that private pages are never
 * omitted.
 */
export function getFeedAuthFields(context: RequestContext): UrlFields {
  return { auth: context.get('identity') && 'required' };
}

async function authenticateSession(context: RequestContext, session: string): Promise<void> {
  if (await trySetIdentity(context, session)) return;
  deleteCookie(context, getPortCookieName(context, SESSION_COOKIE));
  throw new AuthenticationError('sessionEnded', 'The session has ended. Sign in again.');
}

/** Sets the request's identity from `credential`, or throws a 401. */
export async function authenticateCredential(context: RequestContext, credential: string): Promise<void> {
  if (await trySetIdentity(context, credential)) return;
  throw new AuthenticationError(
    'invalidCredential',
    'The key is not valid, and is not the token. It may be mistyped, or may have been revoked.',
    isKeyRequired(context) ? BASIC_CHALLENGE : undefined,
  );
}

async function trySetIdentity(context: RequestContext, credential: string): Promise<boolean> {
  const { authenticator } = context.env.gateway;
  // Once the quota is exhausted, an unknown credential is rejected without a lookup. Valid callers at the same address
  // keep their access.
  if (!authenticator.wasValid(credential)) checkQuota(context, 'authenticationFailures');
  const identity = await authenticator.findIdentity(credential);
  context.set('identity', identity);
  if (!identity) consumeQuota(context, 'authenticationFailures');
  return identity !== undefined;
}

/** Basic credentials that are not Kachi's are ignored: a reverse proxy may forward those that it has checked itself. */
function parseAuthorization(header: string): string | undefined {
  const [, scheme, value = ''] = /^(bearer|basic)(?:\s+(.*))?$/i.exec(header) ?? [];
  if (!scheme) return undefined;
  if (scheme.toLowerCase() === 'bearer') return value;
  const [user, ...passwordParts] = Buffer.from(value, 'base64').toString().split(':');
  const password = passwordParts.join(':');
  return user === BASIC_USER ? password : [password, user].find(isKey);
}

export function requireOperator(context: RequestContext): void {
  if (!getIdentity(context).caller.isOperator) throw createOperatorRequiredError();
}

export function createKeyInUrlError(): KachiError {
  return new KachiError('bad_request', formatMessage('request.keyInUrl'));
}

function getSession(context: RequestContext): string | undefined {
  return getHeader(context, 'cookie') && getCookie(context, getPortCookieName(context, SESSION_COOKIE));
}

/** Replaces the browser's session, if it has one, by one with the permissions of `credential`: a key or the token. */
export async function startSession(context: RequestContext, credential: string): Promise<void> {
  const session = await context.env.gateway.access.createSession(credential);
  await ignoreTransientError(endSession(context));
  setCookie(context, getPortCookieName(context, SESSION_COOKIE), session, SESSION_TTL_MS / 1000);
}

export async function endSession(context: RequestContext): Promise<void> {
  const session = getSession(context);
  if (!session) return;
  await context.env.gateway.access.deleteSession(session);
  deleteCookie(context, getPortCookieName(context, SESSION_COOKIE));
}
