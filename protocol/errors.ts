import { formatMessage, type MessageId } from './catalog/index.ts';
import { parseMessage } from './catalog/parse.ts';

/** The error codes, each with its description for the protocol reference. */
export const ERROR_CODES = {
  syntax: 'The query cannot be parsed. `position` is the zero-based offset of the error.',
  bad_request: 'The request is malformed or has an invalid field. Do not retry it.',
  bad_setting: 'cluster.yaml or a command-line option is invalid.',
  too_large: 'The request, or its reply, is over a stated limit.',
  not_found: 'The resource that the request names does not exist.',
  denied: 'The key is not valid, NATS refused the credentials, or this user may not send that request.',
  overloaded: "The actor's mailbox is full. Try again shortly.",
  unavailable: 'No actor that answers this request is running or ready. Try again shortly.',
  timeout: 'An actor received the request, but did not reply in time.',
  not_owner: 'The domain has moved to another store. Look its owner up again.',
  failed: 'The request failed. The message gives the cause.',
} as const;

export type ErrorCode = keyof typeof ERROR_CODES;

export interface ErrorBody {
  code: ErrorCode;
  message: string;
  position?: number;
  /** The catalog entry of `message`, if it has one. */
  id?: MessageId;
  parameters?: Record<string, string>;
}

const TRANSIENT_CODES: ReadonlySet<ErrorCode> = new Set(['overloaded', 'unavailable', 'timeout', 'not_owner']);

export class KachiError extends Error {
  override readonly name = 'KachiError';
  readonly code: ErrorCode;
  readonly position: number | undefined;

  constructor(code: ErrorCode, message: string, options: { position?: number; cause?: unknown } = {}) {
    super(message, options.cause === undefined ? undefined : { cause: options.cause });
    this.code = code;
    this.position = options.position;
  }

  static from(error: unknown): KachiError {
    return error instanceof KachiError ? error : new KachiError('failed', getErrorMessage(error), { cause: error });
  }

  toJSON(): ErrorBody {
    return { code: this.code, message: this.message, position: this.position, ...parseMessage(this.message) };
  }
}

/** NATS reported that nobody subscribes to the request's subject. */
export class NoRespondersError extends KachiError {
  constructor(subject: string) {
    super('unavailable', formatMessage('request.noResponders', { subject }));
  }
}

/** Whether the same request may succeed if it is sent again. */
export function isTransient(error: unknown): boolean {
  return error instanceof KachiError && TRANSIENT_CODES.has(error.code);
}

/** Resolves to undefined if `attempt` rejects with a transient error. */
export function ignoreTransientError<T>(attempt: Promise<T>): Promise<T | undefined> {
  return attempt.catch((error: unknown) => {
    if (!isTransient(error)) throw error;
    return undefined;
  });
}

export function ignoreNotFound(error: unknown): undefined {
  if (!(error instanceof KachiError && error.code === 'not_found')) throw error;
  return undefined;
}

export function getErrorMessage(error: unknown): string {
  if (error instanceof AggregateError && !error.message) return getErrorMessage(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}
