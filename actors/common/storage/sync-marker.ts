import { closeSync, constants, openSync, readFileSync, statSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { tryLock } from 'fs-native-extensions';
import { KachiError } from '../../../protocol/errors.ts';
import { pack, unpack } from '../../../protocol/transport/codec.ts';

/** A lower bound on what a database has made durable. */
export interface SyncState {
  syncCount: number;
  /** A prefix of RocksDB's append-only MANIFEST file. */
  manifest?: { name: string; size: number; checksum: number };
  /** A read found corruption, so the database must not be opened again. */
  isDamaged?: boolean;
}

const FILE_NAME = 'SYNCED';
/** Layout: CRC-32 of the rest (4 bytes) | payload length (1 byte) | MessagePack payload | zero padding. */
const FILE_BYTES = 256;
const CHECKSUM_BYTES = 4;
const PAYLOAD_OFFSET = CHECKSUM_BYTES + 1;

/**
 * A file in a RocksDB's directory that records the last sync and locks the directory. RocksDB treats a corrupt
 * write-ahead log or MANIFEST as truncated by a crash, and silently opens an earlier state; this file detects that. It
 * is overwritten in place and never synced, since a stale lower bound is still valid.
 */
export class SyncMarker {
  /** Undefined if the file is new or damaged. */
  state: SyncState | undefined;
  readonly #directory: string;
  readonly #descriptor: number;

  constructor(directory: string) {
    this.#directory = directory;
    this.#descriptor = openSync(join(directory, FILE_NAME), constants.O_RDWR | constants.O_CREAT, 0o600);
    if (!tryLock(this.#descriptor, { shared: false })) {
      this.close();
      throw new KachiError('unavailable', `Another process has the database in ${directory} open.`);
    }
    const bytes = readFileSync(this.#descriptor);
    if (bytes.length === FILE_BYTES && bytes.readUInt32LE(0) === crc32(bytes.subarray(CHECKSUM_BYTES)))
      this.state = unpack<SyncState>(bytes.subarray(PAYLOAD_OFFSET, PAYLOAD_OFFSET + bytes[CHECKSUM_BYTES]));
  }

  /** Whether the MANIFEST still starts with the recorded prefix. Each open creates a MANIFEST with a new name. */
  isManifestIntact(): boolean {
    const recorded = this.state?.manifest;
    if (recorded?.name !== this.#readManifestName()) return true;
    return crc32(readFileSync(join(this.#directory, recorded.name)).subarray(0, recorded.size)) === recorded.checksum;
  }

  recordSync(syncCount: number): void {
    const name = this.#readManifestName();
    const path = join(this.#directory, name);
    let manifest = this.state?.manifest;
    if (manifest?.name !== name || manifest.size !== statSync(path).size) {
      const bytes = readFileSync(path);
      manifest = { name, size: bytes.length, checksum: crc32(bytes) };
    }
    this.#write({ ...this.state, syncCount, manifest });
  }

  recordDamage(): void {
    this.#write({ syncCount: 0, isDamaged: true });
  }

  close(): void {
    closeSync(this.#descriptor);
  }

  #readManifestName(): string {
    return readFileSync(join(this.#directory, 'CURRENT'), 'utf8').trim();
  }

  #write(state: SyncState): void {
    const payload = pack(state);
    const bytes = Buffer.alloc(FILE_BYTES);
    bytes[CHECKSUM_BYTES] = payload.length;
    bytes.set(payload, PAYLOAD_OFFSET);
    bytes.writeUInt32LE(crc32(bytes.subarray(CHECKSUM_BYTES)));
    writeSync(this.#descriptor, bytes, 0, FILE_BYTES, 0);
    this.state = state;
  }
}
