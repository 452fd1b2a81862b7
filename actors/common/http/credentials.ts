export interface Credentials {
  headers?: Record<string, string>;
  auth?: { user: string; password: string };
}

/** Converts one origin's `headers` and `auth` to request headers with lower-case names. */
export function createCredentialHeaders({ headers = {}, auth }: Credentials): Record<string, string> {
  const result = Object.fromEntries(Object.entries(headers).map(([name, value]) => [name.toLowerCase(), value]));
  if (auth) result.authorization = `Basic ${Buffer.from(`${auth.user}:${auth.password}`).toString('base64')}`;
  return result;
}

const ANONYMOUS_HEADER = /^(?:accept|accept-language|user-agent)$/i;

/** Whether `headers` or `auth` could give a request more access than an anonymous one has. */
export function hasCredentials({ headers = {}, auth }: Credentials = {}): boolean {
  return auth !== undefined || Object.keys(headers).some((name) => !ANONYMOUS_HEADER.test(name));
}

/** Those of `headers` that are not credentials, or undefined if there are none. */
export function selectAnonymousHeaders({ headers = {} }: Credentials): Credentials['headers'] {
  const entries = Object.entries(headers).filter(([name]) => ANONYMOUS_HEADER.test(name));
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}
