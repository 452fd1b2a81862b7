import type { ActorKind } from '../../protocol/messages/status.ts';
import type { ProcessSpec } from '../runtime/runtime.ts';

/**
 * By default glibc has an arena for each thread and thresholds that only rise, and retains half of a cluster's peak
 * memory. An mmap threshold of 64 KB rather than 128 saves a sixth of the remainder, and slows an import of short
 * passages by an eighth. At 32 KB it would slow whole pages too.
 */
const ALLOCATOR_ENV = { MALLOC_ARENA_MAX: '1', MALLOC_TRIM_THRESHOLD_: '4194304', MALLOC_MMAP_THRESHOLD_: '65536' };

/**
 * Pages are large and short-lived. With V8's small initial heap, garbage collection takes a seventh of a crawl's time.
 */
const LARGE_HEAP_FLAGS = ['--max-semi-space-size=32', '--initial-old-space-size=128'];
/** Each domain process JIT-compiles the same code, and with deep inlining that takes an eighth of a crawl's time. */
const SHALLOW_INLINING_FLAGS = ['--max-inlined-bytecode-size-cumulative=80', '--max-inlined-bytecode-size=120'];
/** Any V8 flag invalidates the code cache of Node's built-in modules, so a process that gains little gets none. */
const V8_FLAGS: Partial<Record<ActorKind, string[]>> = {
  domain: [...LARGE_HEAP_FLAGS, ...SHALLOW_INLINING_FLAGS],
  broker: ['--max-semi-space-size=8'],
  shard: ['--max-semi-space-size=8', '--initial-old-space-size=64', '--max-inlined-bytecode-size-cumulative=300'],
};

/** Returns Node's flags and the environment for an actor process. The operator's own values take precedence. */
export function getProcessTuning({ actors }: ProcessSpec): { execArgv: string[]; env: NodeJS.ProcessEnv } {
  const [{ kind }] = actors;
  // A verifier resolves hundreds of names at once, and each look-up holds one of libuv's threads.
  const threads = kind === 'verifier' ? { UV_THREADPOOL_SIZE: '32' } : {};
  return {
    execArgv: [...(V8_FLAGS[kind] ?? []), ...process.execArgv],
    env: { ...ALLOCATOR_ENV, ...threads, ...process.env },
  };
}
