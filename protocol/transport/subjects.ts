import type { Endpoint } from './endpoint.ts';

export const DEFAULT_PREFIX = 'kachi';

export function getEndpointSubject(prefix: string, endpoint: Endpoint, target?: string): string {
  return `${prefix}.${target === undefined ? endpoint.subject : endpoint.subject.replace('*', target)}`;
}

export function getStatusSubject(prefix: string, kind = '*', id = '*'): string {
  return `${prefix}.status.${kind}.${id}`;
}

/** The status request ("roll call"): an empty message here makes every actor publish its status immediately. */
export function getStatusRequestSubject(prefix: string): string {
  return `${prefix}.rollcall`;
}

/** An empty message here makes every process drop the credentials that it has cached. */
export function getRevocationSubject(prefix: string): string {
  return `${prefix}.revocation`;
}

/** Actors receive replies outside `_INBOX`, which the query user can read. */
export function getActorInboxPrefix(prefix: string): string {
  return `_${prefix}_inbox`;
}

/** Encodes any name as one subject token or key-value key: `example.org` becomes `example=2eorg`. */
export function encodeSubjectToken(name: string): string {
  return name.replace(/[^A-Za-z0-9_-]/gu, (character) => Buffer.from(character).toString('hex').replace(/../g, '=$&'));
}

export function decodeSubjectToken(token: string): string {
  return decodeURIComponent(token.replaceAll('=', '%'));
}
