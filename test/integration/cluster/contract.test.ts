import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { collectContract } from '../../fixtures/contract.js';

// Each contract-VERSION.json lists the names that a release documented. Additions pass; removals and renames fail.
const PACKAGE_DIRECTORY = join(import.meta.dirname, '../../..');
const FIXTURE_DIRECTORY = join(import.meta.dirname, '../../fixtures');
/** Covers a cluster start and one `--help` process for each command, on a loaded machine. */
const COLLECTION_TIMEOUT_MS = 240_000;

let currentContract;

beforeAll(async () => {
  currentContract = await collectContract(PACKAGE_DIRECTORY);
}, COLLECTION_TIMEOUT_MS);

describe.each(readdirSync(FIXTURE_DIRECTORY).filter((name) => /^contract-.*\.json$/.test(name)))('%s', (fileName) => {
  const releasedContract = JSON.parse(readFileSync(join(FIXTURE_DIRECTORY, fileName), 'utf8'));

  test.each(Object.keys(releasedContract))('nothing in %s is removed or changed', (section) => {
    const releasedLines = new Set(releasedContract[section]);
    expect(releasedLines.size).toBeGreaterThan(0);
    expect([...releasedLines.difference(new Set(currentContract[section]))]).toEqual([]);
  });
});

test('the type declarations keep the released exports, client options, status fields and states', () => {
  const options = [
    '--ignoreConfig',
    '--noEmit',
    '--strict',
    '--skipLibCheck',
    '--module',
    'nodenext',
    '--types',
    'node',
  ];
  const { status, stdout } = spawnSync(
    join(PACKAGE_DIRECTORY, 'node_modules/.bin/tsc'),
    [...options, join(FIXTURE_DIRECTORY, 'contract-types.ts')],
    { cwd: PACKAGE_DIRECTORY, encoding: 'utf8' },
  );
  expect({ status, stdout }).toEqual({ status: 0, stdout: '' });
});
