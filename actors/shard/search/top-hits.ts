import { compareHits, type ShardHit } from '../../../protocol/messages/internal/shard.ts';
import { sortInSteps, type Task } from '../../common/async/scheduler.ts';
import type { Segment } from '../segment/segment.ts';

export interface ScoreDoc extends ShardHit {
  segment: Segment;
  document: number;
}

/** The top `limit` hits so far, in a min-heap. */
export class TopHits {
  readonly #heap: ScoreDoc[] = [];
  readonly #limit: number;

  constructor(limit: number) {
    this.#limit = limit;
  }

  /** The minimum score that a new hit needs to enter the heap. */
  get minCompetitiveScore(): number {
    if (this.#limit === 0) return Number.POSITIVE_INFINITY;
    return this.#heap.length < this.#limit ? 0 : this.#heap[0].score;
  }

  insertHit(segment: Segment, document: number, score: number): void {
    const id = segment.columns.ids[document];
    // The URL's hash breaks ties between equal scores.
    const key = segment.columns.keys[document];
    const heap = this.#heap;
    if (heap.length < this.#limit) {
      const hit = { id, key, score, segment, document };
      let at = heap.length;
      for (; at > 0 && compareHits(heap[(at - 1) >> 1], hit) < 0; at = (at - 1) >> 1) heap[at] = heap[(at - 1) >> 1];
      heap[at] = hit;
      return;
    }
    if (score < this.minCompetitiveScore || (score === heap[0].score && key >= heap[0].key)) return;
    const hit = { id, key, score, segment, document };
    let at = 0;
    for (let child = 1; child < heap.length; child = at * 2 + 1) {
      if (child + 1 < heap.length && compareHits(heap[child + 1], heap[child]) > 0) child++;
      if (compareHits(heap[child], hit) <= 0) break;
      heap[at] = heap[child];
      at = child;
    }
    heap[at] = hit;
  }

  getSortedHits(): Task<ScoreDoc[]> {
    return sortInSteps(this.#heap, compareHits);
  }
}
