import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll } from 'vitest';

const cleanups = [];

/** Registers `cleanup` to run when the test file ends, in reverse order of registration. */
export function registerCleanup(cleanup) {
  cleanups.unshift(cleanup);
}

afterAll(async () => {
  for (const cleanup of cleanups) await cleanup();
});

/** Creates a directory with `files` (content by name), which is deleted when the test file ends. */
export function createTempDirectory(files = {}) {
  const directory = mkdtempSync(join(tmpdir(), 'kachi-test-'));
  registerCleanup(() => rmSync(directory, { recursive: true, force: true }));
  for (const [name, content] of Object.entries(files)) writeFileSync(join(directory, name), content);
  return directory;
}
