import {
  type ClusterInfo,
  JetStreamApiCodes,
  JetStreamApiError,
  type JetStreamManager,
  jetstream,
  jetstreamManager,
  type MsgRequest,
  type NextMsgRequest,
} from '@nats-io/jetstream';
import { Kvm } from '@nats-io/kv';
import { headers, type NatsConnection } from '@nats-io/transport-node';
import { formatMessage } from '../../../protocol/catalog/index.ts';
import { getErrorMessage, KachiError } from '../../../protocol/errors.ts';
import { pack, unpack } from '../../../protocol/transport/codec.ts';
import { coalesceCalls } from '../../common/async/concurrency.ts';
import { TABLES } from './tables.ts';

/** The table of rows that describe the bucket itself. No snapshot or backup holds them. */
export const PROBE_TABLE = TABLES.probe;
export const WATERMARK_KEY = `${PROBE_TABLE}.row.count`;
const LEADER_PROBE_KEY = `${PROBE_TABLE}.leader`;
const WRITTEN_AT_HEADER = 'Kachi-Written-At';
const CLIENT_OPTIONS = { timeout: 2000, checkAPI: false };
/** The second code is returned while another write to the key is being replicated. */
const CONFLICT_CODES: number[] = [
  JetStreamApiCodes.StreamWrongLastSequence,
  JetStreamApiCodes.StreamWrongLastSequenceUnknown,
];
const TOMBSTONE = Buffer.from(pack(undefined));

/** The last message of a key. */
export interface Row {
  key: string;
  bytes: Uint8Array;
  revision: number;
  /** By the server's clock. A restored row keeps the time of its original write. */
  writtenAt: number;
  isRestored: boolean;
}

/** A durable bucket never drops a key outside a compaction, so a copy with fewer rows than this has lost some. */
export interface Watermark {
  rowCount: number;
  /** Rows that were deleted before this time may have left no tombstone. Unset until the first compaction. */
  compactedBefore?: number;
}

export interface BucketInfo {
  createdAt: string;
  /** Tombstones and probe rows count too. */
  rowCount: number;
  lastRevision: number;
  /** Changes whenever reads may have moved to another copy (JetStream replica) of the bucket. */
  copyId: string;
  cluster: ClusterInfo | undefined;
}

export interface BucketOptions {
  name: string;
  replicas: number;
  /** Rows expire after this time. Without it the bucket is durable. */
  ttlMs?: number;
}

export function isProbeKey(key: string): boolean {
  return key.startsWith(`${PROBE_TABLE}.`);
}

export function isTombstone({ bytes }: Pick<Row, 'bytes'>): boolean {
  return TOMBSTONE.equals(bytes);
}

/** JetStream fails while it restarts or elects a leader, so every failure is transient. */
async function callJetStream<T>(call: () => Promise<T>): Promise<T> {
  try {
    return await call();
  } catch (cause) {
    throw new KachiError(
      'unavailable',
      formatMessage('cluster.jetStreamUnavailable', { cause: getErrorMessage(cause) }),
      {
        cause,
      },
    );
  }
}

/** A JetStream key-value bucket that does not report a key as absent while a stale or incomplete copy answers. */
export class Bucket {
  /** Throws unless the copy that answers has the latest write and at least the watermark's number of rows. */
  readonly verifyCopy = coalesceCalls(async (): Promise<void> => {
    const isDurable = this.#options.ttlMs === undefined;
    await Promise.all([this.isReplicated && this.#probeLeader(), isDurable && this.#checkWatermark()]);
  });
  readonly #nats: NatsConnection;
  readonly #options: BucketOptions;
  readonly #manager: JetStreamManager;
  readonly #stream: string;
  readonly #subjectPrefix: string;

  static async open(nats: NatsConnection, options: BucketOptions): Promise<Bucket> {
    const bucket = new Bucket(nats, options, await jetstreamManager(nats, CLIENT_OPTIONS));
    await bucket.createIfMissing();
    return bucket;
  }

  private constructor(nats: NatsConnection, options: BucketOptions, manager: JetStreamManager) {
    this.#nats = nats;
    this.#options = options;
    this.#manager = manager;
    this.#stream = `KV_${options.name}`;
    this.#subjectPrefix = `$KV.${options.name}.`;
  }

  get isReplicated(): boolean {
    return this.#options.replicas > 1;
  }

  async createIfMissing(): Promise<void> {
    const { name, replicas, ttlMs } = this.#options;
    // Direct reads can be stale.
    const options = { ttl: ttlMs, replicas, history: 1, allow_direct: false };
    await callJetStream(() => new Kvm(jetstream(this.#nats, CLIENT_OPTIONS)).create(name, options));
  }

  /** The value is undefined for a deleted key, and for one that was never written, whose revision is 0. */
  async read<Value>(key: string): Promise<{ value: Value | undefined; revision: number }> {
    let row = await this.getRow(key);
    if (!row || (this.isReplicated && isTombstone(row))) {
      await this.verifyCopy();
      row = await this.getRow(key);
    }
    return { value: row && unpack<Value>(row.bytes), revision: row?.revision ?? 0 };
  }

  /** Unlike `read`, this does not verify the copy that answers. */
  getRow(key: string): Promise<Row | undefined> {
    return this.#getMessage({ last_by_subj: this.#subjectPrefix + key });
  }

  getNextRow(afterRevision: number): Promise<Row | undefined> {
    return this.#getMessage({ seq: afterRevision + 1, next_by_subj: `${this.#subjectPrefix}>` });
  }

  /** Returns the new revision. The value `undefined` is a tombstone. */
  async put(key: string, value: unknown): Promise<number> {
    return (await callJetStream(() => this.#manager.jetstream().publish(this.#subjectPrefix + key, pack(value)))).seq;
  }

  /** Writes `bytes` unless the key's revision differs from `revision`. A `writtenAt` marks the row as restored. */
  compareAndSet(key: string, bytes: Uint8Array, revision: number, writtenAt?: number): Promise<boolean> {
    const options = { headers: headers(), expect: { lastSubjectSequence: revision } };
    if (writtenAt !== undefined) options.headers.set(WRITTEN_AT_HEADER, String(writtenAt));
    return callJetStream(async () => {
      try {
        await this.#manager.jetstream().publish(this.#subjectPrefix + key, bytes, options);
        return true;
      } catch (error) {
        if (error instanceof JetStreamApiError && CONFLICT_CODES.includes(error.code)) return false;
        throw error;
      }
    });
  }

  /**
   * Lists the keys under `prefix`, without it, tombstones included. Unlike a consumer, this cannot hang when the server
   * restarts.
   */
  async listKeys(prefix: string): Promise<string[]> {
    const subjectPrefix = this.#subjectPrefix + prefix;
    const filter = { subjects_filter: `${subjectPrefix}>` };
    const { state } = await callJetStream(() => this.#manager.streams.info(this.#stream, filter));
    return Object.keys(state.subjects ?? {}).map((subject) => subject.slice(subjectPrefix.length));
  }

  async getInfo(): Promise<BucketInfo> {
    const { created, state, cluster } = await callJetStream(() => this.#manager.streams.info(this.#stream));
    return {
      createdAt: created,
      rowCount: state.messages,
      lastRevision: state.last_seq,
      copyId: `${this.#nats.info?.server_id} ${cluster?.leader} ${cluster?.leader_since}`,
      cluster,
    };
  }

  async getWatermark(): Promise<{ watermark: Watermark | undefined; revision: number }> {
    const row = await this.getRow(WATERMARK_KEY);
    return { watermark: row && unpack<Watermark>(row.bytes), revision: row?.revision ?? 0 };
  }

  /** Removes every message up to `revision`. A key's older values precede its tombstone, so none can outlive that. */
  async truncate(revision: number): Promise<void> {
    await callJetStream(() => this.#manager.streams.purge(this.#stream, { seq: revision + 1 }));
  }

  async #getMessage(request: MsgRequest | NextMsgRequest): Promise<Row | undefined> {
    const message = await callJetStream(() => this.#manager.streams.getMessage(this.#stream, request as MsgRequest));
    if (!message) return undefined;
    const originalTime = message.header?.get(WRITTEN_AT_HEADER);
    return {
      key: message.subject.slice(this.#subjectPrefix.length),
      bytes: message.data,
      revision: message.seq,
      writtenAt: originalTime ? Number(originalTime) : message.time.getTime(),
      isRestored: Boolean(originalTime),
    };
  }

  /**
   * A write needs a quorum, so it shows that there is a current leader. A former leader that has just been resumed
   * answers reads beside it for a moment, so the write is read back.
   */
  async #probeLeader(): Promise<void> {
    const revision = await this.put(LEADER_PROBE_KEY, 0);
    if (((await this.getRow(LEADER_PROBE_KEY))?.revision ?? 0) < revision)
      throw new KachiError('unavailable', formatMessage('cluster.staleRead'));
  }

  async #checkWatermark(): Promise<void> {
    const [{ watermark }, { rowCount }] = await Promise.all([this.getWatermark(), this.getInfo()]);
    if (!watermark || rowCount < watermark.rowCount)
      throw new KachiError('unavailable', formatMessage('cluster.restoringState'));
  }
}
