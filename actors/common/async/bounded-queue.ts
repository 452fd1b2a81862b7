import { KachiError } from '../../../protocol/errors.ts';
import { Semaphore } from './concurrency.ts';

export interface BoundedQueueOptions {
  /** The maximum number of running tasks. */
  concurrency: number;
  /** The maximum number of running and waiting tasks together. */
  capacity: number;
  /** The message of the `overloaded` error. */
  overloadMessage: string;
}

/** A semaphore that sheds load: `run` rejects with `overloaded` once `capacity` tasks are running or waiting. */
export class BoundedQueue extends Semaphore {
  readonly capacity: number;
  readonly #overloadMessage: string;

  constructor({ concurrency, capacity, overloadMessage }: BoundedQueueOptions) {
    super(concurrency);
    this.capacity = capacity;
    this.#overloadMessage = overloadMessage;
  }

  override run<T>(task: () => Promise<T> | T): Promise<T> {
    if (this.load < this.capacity) return super.run(task);
    return Promise.reject(new KachiError('overloaded', this.#overloadMessage));
  }
}
