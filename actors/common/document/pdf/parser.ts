import { formatMessage } from '../../../../protocol/catalog/index.ts';
import { getErrorMessage } from '../../../../protocol/errors.ts';
import { MIB } from '../../../../protocol/units.ts';
import { JobWorker, WORKER_EXIT_ERROR } from '../../async/job-worker.ts';
import { getProgramPath } from '../../package.ts';
import type { Document } from '../document.ts';
import type { PdfLimits, PdfProcessJobs } from './process.ts';

const DEFAULT_LIMITS: PdfLimits = { timeoutMs: 60_000, maxRssBytes: 480 * MIB };
const IDLE_TIMEOUT_MS = 5000;

let pdfProcess: JobWorker<PdfProcessJobs> | undefined;

/**
 * Parses a PDF in a child process, one at a time. A worker thread would not suffice: its memory limit excludes
 * buffers, which is where a decompression bomb allocates.
 */
export async function parsePdf(bytes: Uint8Array, limits = DEFAULT_LIMITS): Promise<Document> {
  pdfProcess ??= new JobWorker(getProgramPath('pdf-process'), { isolation: 'process', idleTimeoutMs: IDLE_TIMEOUT_MS });
  try {
    return await pdfProcess.run('parseWithLimits', { bytes, limits });
  } catch (error) {
    const hasExited = (error as Error).name === WORKER_EXIT_ERROR;
    const cause = hasExited ? formatMessage('fetch.pdfReaderExited') : getErrorMessage(error);
    throw new Error(formatMessage('fetch.unreadablePdf', { cause }));
  }
}
