import { randomBytes } from 'node:crypto';
import { z } from 'zod';
import { KIB } from '../units.ts';

/**
 * Who may send a request: anyone with the query user's password, the operator, or only other actors.
 * The local nats-server's permissions and the protocol reference both follow from it.
 */
export type Access = 'public' | 'operator' | 'internal';

/**
 * What the reply to a public request can contain. `collections`: data from pages, which the handler limits to the
 * caller's collections. `cluster`: the cluster's configuration and totals, and nothing from a page.
 */
export type Scope = 'collections' | 'cluster';

/** One request-reply message, declared once. */
export interface Endpoint<Request extends z.ZodType = z.ZodType, Reply extends z.ZodType = z.ZodType> {
  /** The subject after the prefix. A `*` is replaced with the id of the target actor. */
  subject: string;
  summary: string;
  access: Access;
  /** Set exactly if `access` is `public`. */
  scope?: Scope;
  /** Requests are not validated. Only for a hot internal message whose schema has no defaults or transforms. */
  isTrusted?: boolean;
  request: Request;
  reply: Reply;
  maxRequestBytes: number;
  timeoutMs: number;
}

/** What a caller sends. */
export type RequestOf<E extends Endpoint> = z.input<E['request']>;
/** What a handler receives: the request, validated, with its defaults filled in. */
export type ParsedRequestOf<E extends Endpoint> = z.output<E['request']>;
export type ReplyOf<E extends Endpoint> = z.output<E['reply']>;

const DEFAULT_LIMITS = { maxRequestBytes: 64 * KIB, timeoutMs: 10_000 };

export const MAX_KEY_LENGTH = 512;

const keyField = {
  key: z.string().max(MAX_KEY_LENGTH).optional().describe('An API key. Unset: only public collections are read.'),
};

type Declaration<Request extends z.ZodType, Reply extends z.ZodType> = Pick<
  Endpoint<Request, Reply>,
  'subject' | 'summary' | 'isTrusted' | 'request' | 'reply'
> &
  Partial<typeof DEFAULT_LIMITS>;

export function defineEndpoint<Request extends z.ZodType, Reply extends z.ZodType>(
  declaration: Declaration<Request, Reply> & { access: 'operator' | 'internal' },
): Endpoint<Request, Reply> {
  return { ...DEFAULT_LIMITS, ...declaration };
}

/** Declares a request that anyone may send. It gains the field `key`. */
export function definePublicEndpoint<Shape extends z.ZodRawShape, Reply extends z.ZodType>(
  declaration: Declaration<z.ZodObject<Shape, z.core.$strict>, Reply> & { scope: Scope },
): Endpoint<z.ZodObject<Shape & typeof keyField, z.core.$strict>, Reply> {
  const request = z.strictObject({ ...declaration.request.shape, ...keyField });
  return { ...DEFAULT_LIMITS, ...declaration, access: 'public', request };
}

/** The same request on a subject that only the operator may use, where it reads every collection without a key. */
export function toOperatorEndpoint<E extends Endpoint>(original: E): E {
  return { ...original, subject: `operator.${original.subject}` };
}

/** The time in base 36, so that stores can expire idempotency records in key order, followed by random digits. */
export function createRequestId(): string {
  return Date.now().toString(36).padStart(11, '0') + randomBytes(8).toString('hex');
}

/** An idempotency key. The typed client fills in a field of this name, and reuses the value when it retries. */
export const requestId = z
  .string()
  .regex(/^[0-9a-z]{12,64}$/, 'must be 12 to 64 lower-case letters and digits')
  .default(createRequestId);
