import { getErrorMessage, KachiError } from '../../protocol/errors.ts';

/**
 * Loads RocksDB's native addon, or fails with the dynamic loader's message. Call it before importing or starting
 * anything that opens a database: a supervisor would otherwise restart processes that can never load it.
 */
export async function requireRocksDb(): Promise<void> {
  try {
    await import('rocksdb-native');
  } catch (error) {
    // The package's error names only the file. Its `cause` has the dynamic loader's message.
    const [reason] = getErrorMessage(error instanceof Error ? (error.cause ?? error) : error).split('\n');
    throw new KachiError(
      'failed',
      `Cannot load RocksDB: ${reason}. Kachi needs Linux on x64 or arm64 with glibc 2.34 and libstdc++ from GCC 12 ` +
        '(GLIBCXX_3.4.30), or later. Use a newer distribution or a container, or put a newer libstdc++.so.6 on ' +
        'LD_LIBRARY_PATH.',
      { cause: error },
    );
  }
}
