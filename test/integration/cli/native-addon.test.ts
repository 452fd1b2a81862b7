import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { spawnKachi, startCluster } from '../../support/cluster.ts';
import { createTempDirectory } from '../../support/temporary.ts';

const ADDON = `../../../node_modules/rocksdb-native/prebuilds/linux-${process.arch}/rocksdb-native.node`;

let env;

// Redirects dlopen to a copy of the addon that needs a symbol version which no libstdc++ has.
beforeAll(() => {
  const directory = createTempDirectory();
  const [addonPath, preloadPath] = ['addon.node', 'preload.cjs'].map((name) => join(directory, name));
  const addon = readFileSync(new URL(ADDON, import.meta.url), 'latin1');
  writeFileSync(addonPath, addon.replaceAll('GLIBCXX_3.4.30', 'GLIBCXX_3.4.99'), 'latin1');
  writeFileSync(
    preloadPath,
    `const { dlopen } = process;
    process.dlopen = (module, path, ...flags) =>
      dlopen(module, path.endsWith('rocksdb-native.node') ? ${JSON.stringify(addonPath)} : path, ...flags);`,
  );
  env = { NODE_OPTIONS: `--require ${JSON.stringify(preloadPath)}` };
});

test('the README states the newest symbol versions that the addon needs', () => {
  const addon = readFileSync(new URL(ADDON, import.meta.url), 'latin1');
  const findNewestVersion = (pattern) =>
    addon
      .match(pattern)
      .sort(new Intl.Collator('en', { numeric: true }).compare)
      .at(-1);
  const readme = readFileSync(new URL('../../../README.md', import.meta.url), 'utf8');
  expect(readme).toContain(findNewestVersion(/GLIBCXX_3[\d.]+/g));
  expect(readme).toContain(findNewestVersion(/GLIBC_2[\d.]+/g).replace('GLIBC_', 'glibc '));
});

test.for(['up', 'search magpie', 'actor domain', 'actor shard 0', 'restore backup'])(
  "with an old libstdc++, `%s` fails with one message that has the loader's cause",
  async (command) => {
    const { status, stderr } = await spawnKachi(createTempDirectory(), command.split(' '), { env }).ended;
    expect(stderr).toMatch(
      /^kachi: Cannot load RocksDB: .*libstdc\+\+.*GLIBCXX_3\.4\.99' not found.*GLIBCXX_3\.4\.30.*\n$/,
    );
    expect(status).toBe(1);
  },
);

test('commands that use a running cluster do not load RocksDB', async () => {
  const { directory } = await startCluster();
  for (const args of [['status'], ['search', 'magpie'], ['remove', 'a.example']]) {
    const { status, stderr } = await spawnKachi(directory, args, { env }).ended;
    expect(status, stderr).toBe(0);
  }
});
