import { pack, unpack } from '../../../protocol/transport/codec.ts';
import { decodeSubjectToken, encodeSubjectToken } from '../../../protocol/transport/subjects.ts';
import { mapConcurrent } from '../../common/async/concurrency.ts';
import type { Bucket } from './bucket.ts';

const READ_CONCURRENCY = 256;

/** Values of one type, by key, in a bucket. */
export class Table<Value> {
  readonly #bucket: Bucket;
  readonly #name: string;

  constructor(bucket: Bucket, name: string) {
    this.#bucket = bucket;
    this.#name = name;
  }

  async get(key: string): Promise<Value | undefined> {
    return (await this.#bucket.read<Value>(this.#encodeKey(key))).value;
  }

  async put(key: string, value: Value): Promise<void> {
    await this.#bucket.put(this.#encodeKey(key), value);
  }

  /**
   * Atomically replaces the value of `key` by `change(value)`, and returns the result. `change` is called again after a
   * conflict. If it returns its argument, nothing is written.
   */
  async update<Result extends Value | undefined>(
    key: string,
    change: (current: Value | undefined) => Result,
  ): Promise<Result> {
    const rowKey = this.#encodeKey(key);
    for (;;) {
      const { value, revision } = await this.#bucket.read<Value>(rowKey);
      const next = change(value);
      if (next === value || (await this.#bucket.compareAndSet(rowKey, pack(next), revision))) return next;
    }
  }

  /** Leaves a tombstone. If the message were removed instead, a killed server could bring back the value before it. */
  async delete(key: string): Promise<void> {
    await this.#bucket.put(this.#encodeKey(key), undefined);
  }

  /** Every key that has a value or a tombstone. Unlike `keys`, it reads no row. */
  async listKeysWithTombstones(): Promise<string[]> {
    await this.#bucket.verifyCopy();
    return (await this.#bucket.listKeys(`${this.#name}.`)).map(decodeSubjectToken);
  }

  async keys(predicate?: (key: string) => boolean): Promise<string[]> {
    return [...(await this.entries(predicate)).keys()];
  }

  async entries(predicate: (key: string) => boolean = () => true): Promise<Map<string, Value>> {
    const keys = (await this.listKeysWithTombstones()).filter(predicate);
    // The listing has verified the copy, so a tombstone needs no further leader probe.
    const rows = await mapConcurrent(keys, (key) => this.#bucket.getRow(this.#encodeKey(key)), READ_CONCURRENCY);
    const values = rows.map((row) => row && unpack<Value | undefined>(row.bytes));
    return new Map(keys.flatMap((key, index) => (values[index] === undefined ? [] : [[key, values[index] as Value]])));
  }

  #encodeKey(key: string): string {
    return `${this.#name}.${encodeSubjectToken(key)}`;
  }
}
