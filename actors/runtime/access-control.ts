import { hash, randomBytes } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { formatMessage } from '../../protocol/catalog/index.ts';
import { ignoreTransientError, isTransient, KachiError } from '../../protocol/errors.ts';
import type { KeySummary } from '../../protocol/messages/access.ts';
import { listPublicCollections, requireCollection } from '../../protocol/settings/collections.ts';
import type { Settings } from '../../protocol/settings/schema.ts';
import type { Bus } from '../../protocol/transport/bus.ts';
import { getRevocationSubject } from '../../protocol/transport/subjects.ts';
import { sleep } from '../common/async/concurrency.ts';
import type { ClusterState } from './state/cluster-state.ts';
import type { Table } from './state/table.ts';
import { TABLES } from './state/tables.ts';

/** Identifies one key. A later key with the same name has another `hash`. */
export interface KeyReference {
  name: string;
  hash: string;
}

/** Who sent a request, and what they may read. */
export interface Caller {
  isOperator: boolean;
  /** Undefined for the operator, who reads all. */
  collections: string[] | undefined;
  key?: KeyReference;
}

interface KeyRecord {
  hash: string;
  collections: string[];
  createdAt: number;
}

/** A session lasts only while the key or the token that opened it is valid. */
interface SessionRecord {
  key?: KeyReference;
  tokenHash?: string;
  expiresAt: number;
}

export const OPERATOR: Caller = { isOperator: true, collections: undefined };
export const SESSION_TTL_MS = 30 * 86_400_000;

// A key is `kachi_NAME.SECRET`, with the name in base64url, and a session is `session.SECRET`. The token has no dot.
const KEY_PATTERN = /^kachi_([\w-]+)\.[\w-]+$/;
const SESSION_PREFIX = 'session.';
const SECRET_BYTES = 24;
const TOKEN_ROW = 'token';
/** The maximum time that a process which misses the revocation message still accepts a revoked credential. */
const CACHE_TTL_MS = 1000;
/** The JetStream timeout after which a cached operator credential is accepted without a lookup. */
const OPERATOR_LOOKUP_TIMEOUT_MS = 500;
const MAX_CACHED_CREDENTIALS = 10_000;
const SESSION_SWEEP_INTERVAL_MS = 3_600_000;

const createSecret = (): string => randomBytes(SECRET_BYTES).toString('base64url');
/** Secrets are random, so a fast hash is enough. Comparing hashes takes no time that depends on the secret. */
const hashSecret = (secret: string): string => hash('sha256', secret, 'base64url');

export function isKey(text: string): boolean {
  return KEY_PATTERN.test(text);
}

/** Keys, sessions and the operator's token. `authenticate` is the one way from a credential to its collections. */
export class AccessControl {
  readonly anonymous: Caller & { collections: string[] };
  readonly #bus: Bus;
  readonly #state: ClusterState;
  readonly #settings: Settings;
  readonly #keys: Table<KeyRecord>;
  readonly #sessions: Table<SessionRecord>;
  readonly #token: Table<string>;
  readonly #callers = new LRUCache<string, Promise<Caller>>({ max: MAX_CACHED_CREDENTIALS, ttl: CACHE_TTL_MS });
  /**
   * The hash of the token behind each operator credential that this process knows, by the credential's hash. They are
   * accepted while JetStream is down, when the operator most needs the cluster page. Keys fail then.
   */
  readonly #operatorHashes = new LRUCache<string, string>({ max: MAX_CACHED_CREDENTIALS });
  /** The operator's sessions that began while JetStream was down. Only this process accepts them. */
  readonly #localSessions = new LRUCache<string, SessionRecord>({ max: MAX_CACHED_CREDENTIALS });
  #tokenHash: string | undefined;
  #sweptAt = Number.NEGATIVE_INFINITY;

  constructor(bus: Bus, state: ClusterState, settings: Settings) {
    this.#bus = bus;
    this.#state = state;
    this.#settings = settings;
    this.#keys = state.table(TABLES.apiKeys);
    this.#sessions = state.table(TABLES.sessions);
    this.#token = state.table(TABLES.operatorToken);
    this.anonymous = { isOperator: false, collections: listPublicCollections(settings) };
    bus.nats.subscribe(getRevocationSubject(bus.prefix), {
      callback: (_error, message) => this.#handleRevocation(message?.string()),
    });
  }

  /** `credential` is a key, a session or the token. It throws `denied` for one that is not valid. */
  authenticate(credential: string): Promise<Caller> {
    const secretHash = hashSecret(credential);
    let caller = this.#callers.get(secretHash);
    if (!caller) {
      caller = this.#loadCaller(credential, secretHash);
      this.#callers.set(secretHash, caller);
      caller.catch(() => this.#callers.delete(secretHash));
    }
    return caller;
  }

  /** Reads the token and its sessions, so that they are accepted if JetStream goes down before their next use. */
  async loadOperatorCredentials(): Promise<void> {
    const currentHash = hashSecret(await this.getToken());
    for (const [secretHash, { tokenHash, expiresAt }] of await this.#sessions.entries())
      if (tokenHash === currentHash) this.#cacheOperatorSession(secretHash, tokenHash, expiresAt);
  }

  /** Whether `credential` is cached as the operator's token or session. It reads no state and does not authenticate. */
  isCachedOperatorCredential(credential: string): boolean {
    return this.#operatorHashes.has(hashSecret(credential));
  }

  /** Returns the current rights of `key`, or undefined if it was revoked. */
  async findKeyCaller(key: KeyReference): Promise<Caller | undefined> {
    const record = await this.#keys.get(key.name);
    if (record?.hash !== key.hash) return undefined;
    return {
      isOperator: false,
      collections: [...new Set([...this.anonymous.collections, ...record.collections])],
      key,
    };
  }

  async createKey(name: string, collections: string[]): Promise<string> {
    for (const collection of collections) requireCollection(this.#settings, collection);
    const key = `kachi_${Buffer.from(name).toString('base64url')}.${createSecret()}`;
    const record = { hash: hashSecret(key), collections, createdAt: Date.now() };
    if ((await this.#keys.update(name, (existing) => existing ?? record)).hash !== record.hash)
      throw new KachiError('bad_request', formatMessage('request.duplicateKey', { name }));
    return key;
  }

  async listKeys(): Promise<KeySummary[]> {
    return [...(await this.#keys.entries())]
      .map(([name, { collections, createdAt }]) => ({ name, collections, createdAt }))
      .sort((a, b) => a.name.localeCompare(b.name));
  }

  async revokeKey(name: string): Promise<void> {
    const record = await this.#keys.get(name);
    if (!record) throw new KachiError('not_found', formatMessage('request.unknownKey', { name }));
    await this.#keys.delete(name);
    await this.#announceRevocation(record.hash);
  }

  /** Returns the operator's token, which is created on first use. It is stored unhashed, since `kachi up` prints it. */
  async getToken(): Promise<string> {
    const token = await this.#token.update(TOKEN_ROW, (existing) => existing ?? createSecret());
    const tokenHash = hashSecret(token);
    if (this.#tokenHash !== tokenHash) this.#evictOperatorCredentials(this.#tokenHash);
    this.#tokenHash = tokenHash;
    this.#operatorHashes.set(tokenHash, tokenHash);
    return token;
  }

  async rotateToken(): Promise<string> {
    const token = createSecret();
    const oldHash = hashSecret(await this.getToken());
    await this.#token.put(TOKEN_ROW, token);
    await this.#announceRevocation(oldHash);
    return token;
  }

  /** Returns a session, which is a credential with the rights of `credential`: a key or the token. */
  async createSession(credential: string): Promise<string> {
    if (credential.startsWith(SESSION_PREFIX)) throw createDeniedError();
    const { key } = await this.authenticate(credential);
    const session = SESSION_PREFIX + createSecret();
    const parent = key ? { key } : { tokenHash: hashSecret(credential) };
    const record = { ...parent, expiresAt: Date.now() + SESSION_TTL_MS };
    const secretHash = hashSecret(session);
    try {
      await this.#sessions.put(secretHash, record);
      await this.#deleteExpiredSessions();
    } catch (error) {
      if (key || !isTransient(error)) throw error;
      this.#localSessions.set(secretHash, record);
    }
    if (parent.tokenHash) this.#cacheOperatorSession(secretHash, parent.tokenHash, record.expiresAt);
    return session;
  }

  async deleteSession(session: string): Promise<void> {
    const secretHash = hashSecret(session);
    if (this.#localSessions.delete(secretHash)) {
      // The write that timed out may still have been applied.
      await ignoreTransientError(this.#sessions.delete(secretHash));
    } else if (await this.#sessions.get(secretHash)) await this.#sessions.delete(secretHash);
    else return;
    await this.#announceRevocation(secretHash);
  }

  async #loadCaller(credential: string, secretHash: string): Promise<Caller> {
    const lookup = this.#verifyCredential(credential, secretHash);
    if (!this.#operatorHashes.has(secretHash)) return lookup;
    const caller = await Promise.race([ignoreTransientError(lookup), sleep(OPERATOR_LOOKUP_TIMEOUT_MS)]);
    return caller ?? (this.#operatorHashes.has(secretHash) ? OPERATOR : lookup);
  }

  async #verifyCredential(credential: string, secretHash: string): Promise<Caller> {
    // A JetStream replica that is partitioned from its leader would still have a revoked row.
    if (this.#state.durableBucket.isReplicated) await this.#state.durableBucket.verifyCopy();
    const caller = await this.#findCaller(credential, secretHash);
    if (caller) return caller;
    this.#operatorHashes.delete(secretHash);
    throw createDeniedError();
  }

  async #findCaller(credential: string, secretHash: string): Promise<Caller | undefined> {
    const encodedName = KEY_PATTERN.exec(credential)?.[1];
    if (encodedName)
      return this.findKeyCaller({ name: Buffer.from(encodedName, 'base64url').toString(), hash: secretHash });
    if (!credential.startsWith(SESSION_PREFIX))
      return hashSecret(await this.getToken()) === secretHash ? OPERATOR : undefined;
    const session = this.#localSessions.get(secretHash) ?? (await this.#sessions.get(secretHash));
    if (!session || session.expiresAt < Date.now()) return undefined;
    if (session.key) return this.findKeyCaller(session.key);
    if (hashSecret(await this.getToken()) !== session.tokenHash) return undefined;
    this.#cacheOperatorSession(secretHash, session.tokenHash, session.expiresAt);
    return OPERATOR;
  }

  #cacheOperatorSession(sessionHash: string, tokenHash: string, expiresAt: number): void {
    const ttl = expiresAt - Date.now();
    if (ttl > 0) this.#operatorHashes.set(sessionHash, tokenHash, { ttl });
  }

  /** `revokedHash` is that of a session, or of a token, whose sessions are evicted with it. */
  #evictOperatorCredentials(revokedHash: string | undefined): void {
    for (const [secretHash, tokenHash] of [...this.#operatorHashes.entries()])
      if (secretHash === revokedHash || tokenHash === revokedHash) this.#operatorHashes.delete(secretHash);
  }

  #handleRevocation(revokedHash: string | undefined): void {
    this.#callers.clear();
    this.#evictOperatorCredentials(revokedHash);
    // If this read fails, the new token is read on its first use.
    if (revokedHash && revokedHash === this.#tokenHash) this.getToken().catch(() => undefined);
  }

  /** Resolves when the server has the message, so a request that follows is delivered after it. */
  async #announceRevocation(revokedHash: string): Promise<void> {
    this.#handleRevocation(revokedHash);
    this.#bus.nats.publish(getRevocationSubject(this.#bus.prefix), revokedHash);
    await this.#bus.flush();
  }

  async #deleteExpiredSessions(): Promise<void> {
    if (performance.now() - this.#sweptAt < SESSION_SWEEP_INTERVAL_MS) return;
    this.#sweptAt = performance.now();
    for (const [secretHash, { expiresAt }] of await this.#sessions.entries())
      if (expiresAt < Date.now()) await this.#sessions.delete(secretHash);
  }
}

/** Intersects `requested` with the collections that the caller may read. Undefined means all collections. */
export function selectCollections({ collections }: Caller, requested: string[] | undefined): string[] | undefined {
  return requested && collections ? requested.filter((name) => collections.includes(name)) : (requested ?? collections);
}

function createDeniedError(): KachiError {
  return new KachiError('denied', formatMessage('request.invalidKey'));
}
