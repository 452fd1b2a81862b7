import { type ChildProcess, fork, spawn } from 'node:child_process';
import { once } from 'node:events';
import type { Logger } from 'pino';
import { formatMessage } from '../../protocol/catalog/index.ts';
import { type ErrorBody, getErrorMessage, KachiError } from '../../protocol/errors.ts';
import { getBackoffMs } from '../../protocol/transport/retry.ts';
import { sleep } from '../common/async/concurrency.ts';
import { getProgramPath } from '../common/package.ts';
import { type ProcessSpec, RETIRED_EXIT_CODE } from '../runtime/runtime.ts';
import type { ExitLog } from './exit-log.ts';
import { getProcessTuning } from './tuning.ts';

/** The one IPC message that an actor process sends to its supervisor. */
export type StartReport = { actors: string[] } | { error: ErrorBody };

/** One run of a child: its process, and a promise that it has become ready. */
export interface Launch<Ready> {
  process: ChildProcess;
  ready: Promise<Ready>;
  /** `kind.id` of the actors that it last ran. */
  listActors?(): string[];
}

export interface Child<Ready> {
  /** Settles when the child is first ready, or has permanently failed to start. */
  ready: Promise<Ready>;
  /** Resolves when it will not be started again. */
  ended: Promise<void>;
  restart(): void;
  stop(): Promise<void>;
}

const MIN_BACKOFF_MS = 100;
const MAX_BACKOFF_MS = 5000;
/** After a child has run this long, its backoff is reset. */
const MIN_HEALTHY_UPTIME_MS = 10_000;
const MAX_START_ATTEMPTS = 4;
const STOP_TIMEOUT_MS = 5000;

/**
 * Reads lines of process ids, and kills those of the last line at end of input, which means that the supervisor has
 * exited.
 */
const REAPER_SCRIPT = 'while read -r line; do pids=$line; done; [ -z "$pids" ] || kill -9 $pids';

/** Restarts child processes with exponential backoff, and leaves no orphan even if this process is killed. */
export class Supervisor {
  readonly #log: Logger;
  readonly #exitLog: ExitLog;
  readonly #running = new Set<ChildProcess>();
  #reaper: ChildProcess | undefined;

  constructor(log: Logger, exitLog: ExitLog) {
    this.#log = log;
    this.#exitLog = exitLog;
    this.#startReaper();
  }

  supervise<Ready>(name: string, launch: () => Launch<Ready>): Child<Ready> {
    const stopping = new AbortController();
    let latest: Launch<Ready> | undefined;
    const relaunch = (): Launch<Ready> => {
      latest = launch();
      return latest;
    };
    const { promise: ready, resolve, reject } = Promise.withResolvers<Ready>();
    const ended = this.#runRestartLoop(stopping.signal, name, relaunch, resolve).catch(reject);
    return {
      ready,
      ended,
      restart: () => latest?.process.kill('SIGKILL'),
      stop: () => {
        stopping.abort();
        return ended;
      },
    };
  }

  /** Runs actors in a process of their own. It reads the spec from its parent, and answers with a `StartReport`. */
  superviseActors(spec: ProcessSpec, onReady: (actors: string[]) => void): Child<string[]> {
    let launchCount = 0;
    let actors: string[] = [];
    return this.supervise(spec.name, () => {
      // Detached, so that Ctrl-C reaches the supervisor alone and it can stop children in order.
      const child = fork(getProgramPath('actor'), [spec.name], {
        detached: true,
        stdio: ['ignore', 2, 2, 'ipc'],
        serialization: 'advanced',
        ...getProcessTuning(spec),
      });
      // Passwords are sent by IPC, since every user can read a process's arguments.
      child.send({ ...spec, restarts: launchCount++ } satisfies ProcessSpec, () => undefined);
      const ready = once(child, 'message').then(([report]: StartReport[]) => {
        if ('error' in report) throw new KachiError(report.error.code, report.error.message);
        actors = report.actors;
        onReady(actors);
        return actors;
      });
      return { process: child, ready, listActors: () => actors };
    });
  }

  /** Call after stopping every child. */
  async close(): Promise<void> {
    const reaper = this.#reaper;
    this.#reaper = undefined;
    reaper?.stdin?.end();
    if (reaper) await once(reaper, 'exit');
  }

  async #runRestartLoop<Ready>(
    signal: AbortSignal,
    name: string,
    launch: () => Launch<Ready>,
    onReady: (ready: Ready) => void,
  ): Promise<void> {
    let hasBeenReady = false;
    for (let failureCount = 0; !signal.aborted; failureCount++) {
      const startedAt = performance.now();
      const { process: child, ready, listActors } = launch();
      let startError: unknown;
      ready.then(
        (value) => {
          hasBeenReady = true;
          onReady(value);
        },
        (error: unknown) => {
          startError = error;
        },
      );
      const exit = await this.#waitForExit(child, signal);
      if (signal.aborted) break;
      if (child.exitCode === RETIRED_EXIT_CODE) throw new KachiError('not_found', `${name} has retired.`);
      this.#exitLog.record({
        process: name,
        actors: listActors?.() ?? [],
        signal: child.signalCode ?? undefined,
        status: child.exitCode ?? undefined,
        cause: startError === undefined ? undefined : getErrorMessage(startError),
      });
      const isPermanentFailure =
        failureCount + 1 >= MAX_START_ATTEMPTS ||
        (startError instanceof KachiError && startError.code === 'bad_setting');
      if (!hasBeenReady && isPermanentFailure)
        throw startError ?? new KachiError('failed', `${name} ended with ${exit} while starting.`);
      if (performance.now() - startedAt > MIN_HEALTHY_UPTIME_MS) failureCount = 0;
      const delayMs = getBackoffMs(failureCount, MIN_BACKOFF_MS, MAX_BACKOFF_MS);
      this.#log[child.killed ? 'info' : 'warn'](
        { child: name, exit, delayMs, err: startError },
        'process ended; restarting it',
      );
      await sleep(delayMs, signal);
    }
    throw new KachiError('failed', `${name} was stopped while starting.`);
  }

  /**
   * Resolves with the exit signal or code. When `signal` aborts, it sends SIGTERM, and SIGKILL after `STOP_TIMEOUT_MS`.
   */
  async #waitForExit(child: ChildProcess, signal: AbortSignal): Promise<string> {
    let timer: NodeJS.Timeout | undefined;
    const stop = (): void => {
      child.kill('SIGTERM');
      timer = setTimeout(() => child.kill('SIGKILL'), STOP_TIMEOUT_MS);
    };
    signal.addEventListener('abort', stop);
    this.#running.add(child);
    this.#sendPidsToReaper();
    const exit = await once(child, 'close').then(
      ([code, killedBy]) => killedBy ?? formatMessage('cluster.exitStatus', { code }),
      String,
    );
    this.#running.delete(child);
    this.#sendPidsToReaper();
    signal.removeEventListener('abort', stop);
    clearTimeout(timer);
    return exit;
  }

  #startReaper(): void {
    const reaper = spawn('/bin/sh', ['-c', REAPER_SCRIPT, 'kachi-reaper'], {
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    reaper.stdin.on('error', () => undefined);
    reaper.on('exit', () => this.#reaper === reaper && this.#startReaper());
    this.#reaper = reaper;
    this.#sendPidsToReaper();
  }

  #sendPidsToReaper(): void {
    this.#reaper?.stdin?.write(`${[...this.#running].flatMap(({ pid }) => pid ?? []).join(' ')}\n`);
  }
}
