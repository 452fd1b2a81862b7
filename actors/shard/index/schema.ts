// The keys and records of a shard's RocksDB. Values are MessagePack, which stores property names, so renaming a
// property here changes the format.
//
//   manifest                    → Manifest
//   d \0 segment file name      → the segment's deletion bitmap, with one bit for each document
//   e \0 domain                 → the highest ownership epoch seen for the domain
//   f \0 store id \0 domain     → Fence
import type { LogCursor } from '../../../protocol/messages/internal/store.ts';

/** The version of this schema and of the segment format. */
export const INDEX_FORMAT = 3;

export const MANIFEST_KEY = 'manifest';
export const DELETIONS_PREFIX = 'd\0';
export const EPOCH_PREFIX = 'e\0';
export const FENCE_PREFIX = 'f\0';

/** The commit point of an index. */
export interface Manifest {
  /** File names of the live segments, oldest first. */
  segments: string[];
  /** The number in the name of the next segment file. */
  nextSegment: number;
  /** The id of the next document. */
  nextId: number;
  /** Ids of the stores that documents came from. A segment's `stores` column holds indexes in this array. */
  stores: string[];
  /** By store id, the position in its change log up to which the changes are in `segments`. */
  cursors: Record<string, LogCursor>;
  /** Whether the initial build has finished, by catching up with every store once. */
  isComplete: boolean;
}

/** Records that a change from `store` was skipped, because `domain` has since been claimed under the higher `epoch`. */
export interface Fence {
  store: string;
  domain: string;
  epoch: number;
}

export function createManifest(): Manifest {
  return { segments: [], nextSegment: 0, nextId: 0, stores: [], cursors: {}, isComplete: false };
}

/** The part of the key after `FENCE_PREFIX`. */
export function getFenceKey({ store, domain }: Fence): string {
  return `${store}\0${domain}`;
}
