import { formatMessage } from '../../../../protocol/catalog/index.ts';
import { MIB } from '../../../../protocol/units.ts';
import { JobWorker, serveJobs } from '../../async/job-worker.ts';
import { getProgramPath } from '../../package.ts';
import type { Document } from '../document.ts';
import type { PdfJobs } from './worker.ts';

export interface PdfLimits {
  timeoutMs: number;
  /** The limit on the resident set size of the whole process. */
  maxRssBytes: number;
}

const WATCHDOG_INTERVAL_MS = 25;

// pdf.js runs on a worker thread, so that it cannot block the watchdog on the main thread.
const parserThread = new JobWorker<PdfJobs>(getProgramPath('pdf-worker'));

/** Rejects as soon as one of `limits` is exceeded. The parent then kills this process, which stops the parser. */
function parseWithLimits({ bytes, limits }: { bytes: Uint8Array; limits: PdfLimits }): Promise<Document> {
  const { timeoutMs, maxRssBytes } = limits;
  const deadline = performance.now() + timeoutMs;
  const { promise, resolve, reject } = Promise.withResolvers<Document>();
  const watchdog = setInterval(() => {
    if (performance.now() > deadline)
      reject(new Error(formatMessage('fetch.pdfTimeout', { seconds: timeoutMs / 1000 })));
    else if (process.memoryUsage.rss() > maxRssBytes)
      reject(new Error(formatMessage('fetch.pdfMemory', { limit: maxRssBytes / MIB })));
  }, WATCHDOG_INTERVAL_MS);
  parserThread.run('extractDocument', bytes).then(resolve, reject);
  return promise.finally(() => clearInterval(watchdog));
}

const jobs = { parseWithLimits };
export type PdfProcessJobs = typeof jobs;
serveJobs(jobs, 'process');
