import { LRUCache } from 'lru-cache';
import { createClient, type KachiClient } from '../../../protocol/client.ts';
import { KachiError } from '../../../protocol/errors.ts';
import { API } from '../../../protocol/messages/api.ts';
import type { Endpoint } from '../../../protocol/transport/endpoint.ts';
import type { Caller } from '../../runtime/access-control.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { HttpError } from './errors.ts';

/** Retry timeout for transient errors, such as a broker restart. It is short because an HTTP client is waiting. */
const RETRY_TIMEOUT_MS = 3000;
const MAX_CACHED_CLIENTS = 1000;
/** Operator endpoints that the pages call for any visitor. `subscribe` emails a token, which authorises the others. */
const VISITOR_METHODS = new Set(['subscribe', 'describeToken', 'confirmSubscription', 'unsubscribe', 'noticeFeed']);

/** The caller of one HTTP request. */
export interface Identity {
  caller: Caller;
  /** A key, a session or the operator's token. Undefined for an anonymous request. */
  credential: string | undefined;
  /** A client with the permissions of `caller`. */
  client: KachiClient;
}

/** A 401. `reason` selects the notice on the sign-in page. */
export class AuthenticationError extends HttpError {
  readonly reason: 'operatorRequired' | 'keyRequired' | 'invalidCredential' | 'sessionEnded';

  constructor(reason: AuthenticationError['reason'], message: string, challenge = 'Bearer') {
    super('denied', message, { status: 401, headers: { 'www-authenticate': challenge } });
    this.reason = reason;
  }
}

/** Resolves a credential to an `Identity`. The actors validate a key again, and enforce its read permissions. */
export class Authenticator {
  readonly anonymous: Identity;
  readonly #runtime: Pick<Runtime, 'bus' | 'access'>;
  /** It sends no credential, so the operator's requests do not depend on JetStream. */
  readonly #operatorClient: KachiClient;
  /** By credential, for the keys and sessions that were valid at their last use. */
  readonly #clients = new LRUCache<string, KachiClient>({
    max: MAX_CACHED_CLIENTS,
    memoMethod: (credential) => this.#createVisitorClient(credential),
  });

  constructor(runtime: Pick<Runtime, 'bus' | 'access'>) {
    this.#runtime = runtime;
    this.#operatorClient = createClient(runtime.bus, { asOperator: true, retryTimeoutMs: RETRY_TIMEOUT_MS });
    this.anonymous = { caller: runtime.access.anonymous, credential: undefined, client: this.#createVisitorClient() };
  }

  /** Undefined if `credential` is not valid. */
  async findIdentity(credential: string): Promise<Identity | undefined> {
    try {
      const caller = await this.#runtime.access.authenticate(credential);
      const client = caller.isOperator ? this.#operatorClient : this.#clients.memo(credential);
      return { caller, credential, client };
    } catch (error) {
      if (!(error instanceof KachiError && error.code === 'denied')) throw error;
      this.#clients.delete(credential);
      return undefined;
    }
  }

  wasValid(credential: string): boolean {
    return this.#clients.has(credential) || this.#runtime.access.isCachedOperatorCredential(credential);
  }

  /** The gateway's NATS user may send operator requests, so this client rejects them itself. */
  #createVisitorClient(key?: string): KachiClient {
    const client = createClient(this.#runtime.bus, { key, retryTimeoutMs: RETRY_TIMEOUT_MS });
    return Object.assign(client, REJECTED_METHODS);
  }
}

const REJECTED_METHODS = Object.fromEntries(
  Object.entries<Endpoint>(API)
    .filter(([name, { access }]) => access !== 'public' && !VISITOR_METHODS.has(name))
    .map(([name]) => [name, () => Promise.reject(createOperatorRequiredError())]),
);

export function createOperatorRequiredError(): AuthenticationError {
  return new AuthenticationError(
    'operatorRequired',
    'This needs the operator\'s token, which "kachi up" prints. Send it as "Authorization: Bearer TOKEN".',
  );
}
