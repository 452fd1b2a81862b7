/** The part of rocksdb-native that Kachi uses. The package ships no types. */
declare module 'rocksdb-native' {
  interface Batch {
    flush(): Promise<void>;
    destroy(): void;
  }

  export default class RocksDB {
    constructor(path: string, options: Record<string, number | boolean>);
    ready(): Promise<void>;
    close(options?: { force: boolean }): Promise<void>;
    flush(): Promise<void>;
    flushWAL(): Promise<void>;
    get(key: string): Promise<Buffer | null>;
    put(key: string, value: Uint8Array): Promise<void>;
    snapshot(): RocksDB;
    read(options: { capacity: number }): Batch & { get(key: string): Promise<Buffer | null> };
    write(options: { capacity: number }): Batch & {
      tryPut(key: string, value: Uint8Array): void;
      tryDelete(key: string): void;
      tryDeleteRange(start: string, end: string): void;
    };
    iterator(range: {
      gt?: string;
      gte?: string;
      lt: string;
      limit: number;
      capacity: number;
    }): AsyncIterable<{ key: Buffer; value: Buffer }>;
  }
}
