import { JetStreamApiCodes, jetstreamManager } from '@nats-io/jetstream';
import { unpack } from '../../protocol/transport/codec.ts';
import { connectToNats } from '../../protocol/transport/connection.ts';
import { electStateLeader } from '../support/stream-leader.js';
import { waitUntil } from './hosts.js';

export const STATE_STREAM = 'KV_kachi-state';
const SUBJECT_PREFIX = '$KV.kachi-state.';
const READ_CONCURRENCY = 64;
const RETRY_TIMEOUT_MS = 90_000;

/** Repeats `attempt` through restarts and elections. */
async function withRetry(description, attempt) {
  let result;
  let cause;
  const hasSucceeded = async () => {
    try {
      result = await attempt();
      return true;
    } catch (error) {
      cause = error;
      return false;
    }
  };
  await waitUntil(description, hasSucceeded, RETRY_TIMEOUT_MS).catch(({ message }) => {
    throw new Error(message, { cause });
  });
  return result;
}

/**
 * The cluster's durable state, read without the product's own classes. A row is `{key, revision, writtenAt, value}`,
 * and a tombstone has no `value`. The `probe` table is bookkeeping, and is left out.
 */
export class StateStream {
  #nats;
  #streams;

  static async connect(connection) {
    const stream = new StateStream();
    stream.#nats = await connectToNats(connection, '_INBOX');
    stream.#streams = (await jetstreamManager(stream.#nats, { timeout: 2000, checkAPI: false })).streams;
    return stream;
  }

  /** The leader's rows, oldest first. */
  readRows() {
    return withRetry('the rows of the state stream', () => this.#readRows());
  }

  /** Makes `server` the leader, and reads its copy once that has reached `minSequence`. */
  readCopy(server, minSequence = 0) {
    const requireLeader = async () => {
      const { cluster, state } = await this.#streams.info(STATE_STREAM);
      if (cluster?.leader !== server || state.last_seq < minSequence)
        throw new Error(`The leader is ${cluster?.leader}, at sequence ${state.last_seq}`);
    };
    return withRetry(`the copy on ${server}`, async () => {
      await electStateLeader(this.#nats, server);
      await requireLeader();
      const rows = await this.#readRows();
      await requireLeader();
      return rows;
    });
  }

  getLastSequence() {
    return withRetry('the state stream', async () => (await this.#streams.info(STATE_STREAM)).state.last_seq);
  }

  /** The `keys` that have neither a value nor a tombstone on the leader. */
  async findMissingKeys(keys) {
    const presentKeys = new Set(await withRetry('the keys of the state stream', () => this.#listKeys()));
    return keys.filter((key) => !presentKeys.has(key));
  }

  /** Deletes the row's message from every copy, and leaves no tombstone. */
  eraseRow({ key, revision }) {
    return withRetry(`the deletion of ${key}`, async () => {
      if ((await this.#readRow(key))?.revision === revision)
        await this.#streams.deleteMessage(STATE_STREAM, revision, false);
    });
  }

  async #listKeys() {
    const { state } = await this.#streams.info(STATE_STREAM, { subjects_filter: `${SUBJECT_PREFIX}>` });
    return Object.keys(state.subjects ?? {})
      .map((subject) => subject.slice(SUBJECT_PREFIX.length))
      .filter((key) => !key.startsWith('probe.'));
  }

  async #readRows() {
    const rows = [];
    for (const keys = await this.#listKeys(); keys.length > 0;)
      rows.push(...(await Promise.all(keys.splice(0, READ_CONCURRENCY).map((key) => this.#readRow(key)))));
    return rows.filter(Boolean).sort((a, b) => a.revision - b.revision);
  }

  async #readRow(key) {
    const message = await this.#streams
      .getMessage(STATE_STREAM, { last_by_subj: SUBJECT_PREFIX + key })
      .catch((error) => {
        if (error.code !== JetStreamApiCodes.NoMessageFound) throw error;
      });
    if (!message) return undefined;
    const value = message.data.length > 0 ? unpack(message.data) : undefined;
    return { key, revision: message.seq, writtenAt: message.time, value };
  }
}
