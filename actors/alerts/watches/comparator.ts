import { formatMessage } from '../../../protocol/catalog/index.ts';
import { getErrorMessage } from '../../../protocol/errors.ts';
import { Semaphore } from '../../common/async/concurrency.ts';
import { JobWorker } from '../../common/async/job-worker.ts';
import { getProgramPath } from '../../common/package.ts';
import type { ComparisonRequest, ComparisonResult } from './comparison.ts';
import type { ComparisonJobs } from './worker.ts';

const COMPARISON_TIMEOUT_MS = 30_000;

/** Compares pages on a worker thread, so that no page or pattern can block the queries in this process. */
export class PageComparator {
  readonly #worker = new JobWorker<ComparisonJobs>(getProgramPath('watch-worker'));
  /** Excludes the time in the queue from `COMPARISON_TIMEOUT_MS`. */
  readonly #semaphore = new Semaphore();

  getSelectorError(selector: string): Promise<string | undefined> {
    return this.#semaphore.run(() => this.#worker.run('getSelectorError', selector));
  }

  compare(comparison: ComparisonRequest): Promise<ComparisonResult> {
    return this.#semaphore.run(async () => {
      let timeoutMessage: string | undefined;
      const timer = setTimeout(() => {
        timeoutMessage = formatMessage('alerts.readTimeout', { seconds: COMPARISON_TIMEOUT_MS / 1000 });
        void this.close();
      }, COMPARISON_TIMEOUT_MS);
      try {
        return await this.#worker.run('comparePage', comparison);
      } catch (error) {
        return {
          problem: formatMessage('alerts.unreadablePage', { cause: timeoutMessage ?? getErrorMessage(error) }),
          isAbsent: false,
        };
      } finally {
        clearTimeout(timer);
      }
    });
  }

  close(): Promise<void> {
    return this.#worker.close();
  }
}
