// Damages the files of a stopped process, as a failing disk would.
import { readdirSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';

/** Patterns for the path of each type of file in a store or a shard. */
export const FILE_TYPES = {
  wal: /\/\d+\.log$/,
  table: /\.(sst|blob)$/,
  manifest: /\/MANIFEST-\d+$/,
  current: /\/CURRENT$/,
  segment: /\/segments\/[^/]+$/,
};

/** The sorted paths of the non-empty files under `directory` that match `pattern`. */
export function findFiles(directory, pattern) {
  return readdirSync(directory, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name))
    .filter((path) => pattern.test(path) && statSync(path).size > 0)
    .sort();
}

/** Inverts the bit at `fraction` (0 to below 1) of the file's length, and returns its position. */
export function flipBit(path, fraction = 0.5) {
  const bytes = readFileSync(path);
  const bitIndex = Math.floor(fraction * bytes.length * 8);
  const [offset, bit] = [Math.floor(bitIndex / 8), bitIndex % 8];
  bytes[offset] ^= 1 << bit;
  writeFileSync(path, bytes, { flush: true });
  return { size: bytes.length, offset, bit };
}

/** Keeps the first `fraction` (0 to below 1) of the file, and returns the old and new sizes. */
export function truncateFile(path, fraction = 0.5) {
  const { size } = statSync(path);
  const newSize = Math.floor(fraction * size);
  truncateSync(path, newSize);
  return { size, newSize };
}

// A record in a JetStream block file starts with its length (uint32 LE; the top bit says that it has headers) and its
// sequence number (uint64 LE; the top two bits mark an erased message and a deletion record).
const RECORD_LENGTH_MASK = 0x7fff_ffff;
const SEQUENCE_OFFSET = 4;
const MIN_RECORD_BYTES = 30;

/**
 * Removes the messages up to `maxSequence` from a stopped nats-server's copy of `stream`, and returns their count.
 * Whole records are cut out and the index is deleted, so every checksum holds and the server detects no damage.
 */
export function dropOldestMessages(natsDirectory, stream, maxSequence) {
  const paths = findFiles(natsDirectory, /./).filter((path) => path.includes(`/streams/${stream}/msgs/`));
  let droppedCount = 0;
  for (const path of paths) {
    if (basename(path) === 'index.db') rmSync(path);
    if (!path.endsWith('.blk')) continue;
    const records = splitRecords(readFileSync(path));
    const kept = records.filter((record) => record.readBigUInt64LE(SEQUENCE_OFFSET) > maxSequence);
    droppedCount += records.length - kept.length;
    if (kept.length === 0) rmSync(path);
    else writeFileSync(path, Buffer.concat(kept), { flush: true });
  }
  return droppedCount;
}

/** Omits a last record that a kill left incomplete. */
function splitRecords(block) {
  const records = [];
  for (let offset = 0; offset + MIN_RECORD_BYTES <= block.length;) {
    const length = block.readUInt32LE(offset) & RECORD_LENGTH_MASK;
    if (length < MIN_RECORD_BYTES) throw new Error(`The record at offset ${offset} has the invalid length ${length}`);
    if (offset + length <= block.length) records.push(block.subarray(offset, offset + length));
    offset += length;
  }
  return records;
}
