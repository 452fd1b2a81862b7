import { brotliCompressSync, brotliDecompressSync, constants } from 'node:zlib';

/** The first byte of a stored value is its compression level. The payload after it is uncompressed or brotli. */
const NO_COMPRESSION = 0;
export const FAST_COMPRESSION = 1;
export const HIGH_COMPRESSION = 2;
export type CompressionLevel = typeof FAST_COMPRESSION | typeof HIGH_COMPRESSION;

const { BROTLI_PARAM_QUALITY, BROTLI_PARAM_SIZE_HINT, BROTLI_PARAM_LGWIN } = constants;
/** Below this size, initialising the compressor costs more than compression saves. */
const MIN_COMPRESSIBLE_BYTES = 1024;
const MIN_CHUNK_BYTES = 8192;

/** `HIGH_COMPRESSION` takes several times as long as `FAST_COMPRESSION`, and makes text about an eighth smaller. */
export function compress(bytes: Uint8Array, level: CompressionLevel = FAST_COMPRESSION): Buffer {
  if (bytes.length < MIN_COMPRESSIBLE_BYTES) return Buffer.concat([Uint8Array.of(NO_COMPRESSION), bytes]);
  const params = {
    [BROTLI_PARAM_QUALITY]: level === HIGH_COMPRESSION ? 5 : 0,
    [BROTLI_PARAM_SIZE_HINT]: bytes.length,
    // The compressor's tables grow with its window, and are cleared for each call.
    [BROTLI_PARAM_LGWIN]: bytes.length <= 2 ** 16 ? 16 : 22,
  };
  const chunkSize = Math.max(MIN_CHUNK_BYTES, bytes.length >> 2);
  return Buffer.concat([Uint8Array.of(level), brotliCompressSync(bytes, { params, chunkSize })]);
}

/** Whether `stored` was compressed at `level` or higher. */
export function hasCompressionLevel(stored: Uint8Array, level: CompressionLevel): boolean {
  return stored[0] >= level;
}

/** An accurate `expectedBytes` lets the output buffer be allocated once. */
export function decompress(stored: Uint8Array, expectedBytes = stored.length * 5): Buffer {
  const payload = Buffer.from(stored.buffer, stored.byteOffset + 1, stored.length - 1);
  return stored[0] === NO_COMPRESSION ? payload : brotliDecompressSync(payload, { chunkSize: expectedBytes + 64 });
}
