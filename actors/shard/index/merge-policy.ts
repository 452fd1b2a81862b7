import { MIB } from '../../../protocol/units.ts';
import { sumBy } from '../../common/arrays.ts';

export interface SegmentSize {
  bytes: number;
  documentCount: number;
  deletedCount: number;
}

const MERGE_FACTOR = 10;
/** Segments below this size all count as the lowest tier. */
const FLOOR_SEGMENT_BYTES = MIB / 4;
/** This keeps a merged segment within the format's 31-bit offsets. */
const MAX_MERGED_BYTES = 2000 * MIB;
/** Queries wait while a segment's columns are read, about 0.2 s for each million documents. */
const MAX_MERGED_DOCUMENTS = 1_500_000;
/** Segments whose sizes are within `MERGE_FACTOR ** TIER_SPAN` of the largest form one tier. */
const TIER_SPAN = 0.75;
/** A segment with more deleted documents than this is rewritten by itself. */
const MAX_DELETED_FRACTION = 0.3;

/**
 * The range `[start, end)` of adjacent `segments` (oldest first) to merge next, if any, as in Lucene's LogMergePolicy.
 * `MERGE_FACTOR` segments of a tier become one, so a byte is rewritten once for each tenfold growth. If `isIdle`, small
 * recent segments are merged too, since each segment adds to the cost of every query.
 */
export function findMerge(segments: SegmentSize[], isIdle: boolean): [number, number] | undefined {
  const sparseIndex = segments.findIndex(
    ({ deletedCount, documentCount }) => deletedCount > documentCount * MAX_DELETED_FRACTION,
  );
  if (sparseIndex >= 0) return [sparseIndex, sparseIndex + 1];
  return findFullTier(segments) ?? (isIdle ? findUnbalancedTail(segments) : undefined);
}

function findFullTier(segments: SegmentSize[]): [number, number] | undefined {
  const tiers = segments.map(({ bytes }) => Math.log(Math.max(bytes, FLOOR_SEGMENT_BYTES)) / Math.log(MERGE_FACTOR));
  for (let start = 0; start < segments.length;) {
    const maxTier = Math.max(...tiers.slice(start));
    const end = tiers.findLastIndex((tier) => tier >= maxTier - TIER_SPAN) + 1;
    for (; start + MERGE_FACTOR <= end; start++) {
      if (isWithinLimits(segments.slice(start, start + MERGE_FACTOR))) return [start, start + MERGE_FACTOR];
    }
    start = end;
  }
  return undefined;
}

/** The longest suffix of `segments` whose first segment would grow by half or more if it were merged. */
function findUnbalancedTail(segments: SegmentSize[]): [number, number] | undefined {
  const start = segments.findIndex(({ bytes }, index) => {
    const tail = segments.slice(index);
    return (
      tail.length > 1 && isWithinLimits(tail) && bytes <= Math.max(FLOOR_SEGMENT_BYTES, 2 * (sumBytes(tail) - bytes))
    );
  });
  return start < 0 ? undefined : [start, segments.length];
}

function sumBytes(segments: SegmentSize[]): number {
  return sumBy(segments, ({ bytes }) => bytes);
}

function isWithinLimits(segments: SegmentSize[]): boolean {
  return (
    sumBytes(segments) <= MAX_MERGED_BYTES &&
    sumBy(segments, ({ documentCount }) => documentCount) <= MAX_MERGED_DOCUMENTS
  );
}
