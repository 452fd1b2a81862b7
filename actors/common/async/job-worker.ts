import { fork } from 'node:child_process';
import type { EventEmitter } from 'node:events';
import { parentPort, Worker } from 'node:worker_threads';
import { Semaphore } from './concurrency.ts';

type Jobs = Record<string, (input: never) => unknown>;
type JobRequest = { name: string; input: unknown };
type JobReply = { result: unknown } | { error: Error; errorName: string };

/** Where a script runs. A child process can be killed at any point, and is replaced after each failed job. */
type Isolation = 'thread' | 'process';

interface JobWorkerOptions {
  isolation?: Isolation;
  idleTimeoutMs?: number;
}

/** A running worker thread or child process. `events` emits `message`, `error` and `exit`. */
interface WorkerHandle {
  events: EventEmitter;
  send(request: JobRequest): void;
  terminate(): unknown;
}

const DEFAULT_IDLE_TIMEOUT_MS = 2500;

/** The `name` of the error for a job whose worker exited before replying. */
export const WORKER_EXIT_ERROR = 'WorkerExitError';

/**
 * Runs the jobs of a script that calls `serveJobs`, one at a time. The worker starts on demand, and is terminated
 * after `idleTimeoutMs` without a job, to free its memory.
 */
export class JobWorker<Script extends Jobs> {
  readonly #scriptPath: string;
  readonly #isolation: Isolation;
  readonly #idleTimeoutMs: number;
  readonly #semaphore = new Semaphore();
  #worker: WorkerHandle | undefined;
  #idleTimer: NodeJS.Timeout | undefined;

  constructor(
    scriptPath: string,
    { isolation = 'thread', idleTimeoutMs = DEFAULT_IDLE_TIMEOUT_MS }: JobWorkerOptions = {},
  ) {
    this.#scriptPath = scriptPath;
    this.#isolation = isolation;
    this.#idleTimeoutMs = idleTimeoutMs;
  }

  async run<Name extends keyof Script & string>(
    name: Name,
    input: Parameters<Script[Name]>[0],
  ): Promise<Awaited<ReturnType<Script[Name]>>> {
    const reply = await this.#semaphore.run(() => {
      clearTimeout(this.#idleTimer);
      return this.#sendJob({ name, input }).finally(() => {
        this.#idleTimer = setTimeout(() => void this.close(), this.#idleTimeoutMs).unref();
      });
    });
    if ('error' in reply) throw Object.assign(reply.error, { name: reply.errorName });
    return reply.result as Awaited<ReturnType<Script[Name]>>;
  }

  /** Terminates the worker, which fails a running job. The next `run` starts a new worker. */
  async close(): Promise<void> {
    const worker = this.#worker;
    this.#worker = undefined;
    await worker?.terminate();
  }

  async #sendJob(request: JobRequest): Promise<JobReply> {
    this.#worker ??= this.#isolation === 'process' ? startProcess(this.#scriptPath) : startThread(this.#scriptPath);
    const worker = this.#worker;
    const { promise, resolve } = Promise.withResolvers<JobReply>();
    const onError = (error: Error): void => {
      if (this.#worker === worker) void this.close();
      resolve({ error, errorName: error.name });
    };
    const onExit = (): void => {
      const error = new Error(`The worker ${this.#isolation} exited during the job "${request.name}".`);
      onError(Object.assign(error, { name: WORKER_EXIT_ERROR }));
    };
    worker.events.on('message', resolve).on('error', onError).on('exit', onExit);
    try {
      worker.send(request);
      const reply = await promise;
      if ('error' in reply && this.#isolation === 'process') await this.close();
      return reply;
    } finally {
      worker.events.off('message', resolve).off('error', onError).off('exit', onExit);
    }
  }
}

function startThread(scriptPath: string): WorkerHandle {
  const thread = new Worker(scriptPath);
  return { events: thread, send: (request) => thread.postMessage(request), terminate: () => thread.terminate() };
}

function startProcess(scriptPath: string): WorkerHandle {
  const child = fork(scriptPath, {
    serialization: 'advanced',
    execArgv: [],
    stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
  });
  // An `error` event between jobs would otherwise be an uncaught exception.
  child.on('error', () => undefined);
  return { events: child, send: (request) => child.send(request), terminate: () => child.kill('SIGKILL') };
}

/** Serves `jobs` to the `JobWorker` that started this script. `isolation` must equal that worker's option. */
export function serveJobs(jobs: Jobs, isolation: Isolation = 'thread'): void {
  const sendReply = (reply: JobReply): unknown =>
    isolation === 'process' ? process.send?.(reply) : parentPort?.postMessage(reply);
  const handleRequest = async ({ name, input }: JobRequest): Promise<void> => {
    try {
      sendReply({ result: await jobs[name](input as never) });
    } catch (error) {
      // Structured cloning drops a custom error name, and would turn the errors of pdf.js into plain objects.
      const { name: errorName, message, stack } = error as Error;
      sendReply({ error: Object.assign(new Error(message), { stack }), errorName });
    }
  };
  if (isolation === 'thread') parentPort?.on('message', handleRequest);
  else process.on('message', handleRequest).on('disconnect', () => process.kill(process.pid, 'SIGKILL'));
}
