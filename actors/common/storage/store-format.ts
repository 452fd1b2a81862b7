/**
 * Format version of a domain store's RocksDB, whose keys and records are declared in `domain/store/schema.ts`.
 * `kachi restore` also needs it, to create stores from a backup.
 */
export const STORE_FORMAT = 2;
