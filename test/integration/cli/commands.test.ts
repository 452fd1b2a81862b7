import { existsSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { MINIMAL_SETTINGS, runKachi, runKachiJson, spawnKachi, startCluster } from '../../support/cluster.ts';
import { renderPage, serveSite } from '../../support/servers/site.ts';
import { createTempDirectory } from '../../support/temporary.ts';

const createJsonLine = (name, text) => JSON.stringify({ url: `http://a.example/${name}`, title: name, text });

test('`import` indexes valid lines and reports invalid ones, and a changed index.shards rebuilds the index', async () => {
  const lines = [
    `\ufeff${createJsonLine('a', 'first draft')}`,
    '',
    '{broken',
    '{"url":"ftp://x/","text":""}',
    '[1]',
    createJsonLine('b', 'good'),
    createJsonLine('a', 'good'),
  ];
  const latin1 = Buffer.from(`\r\n${createJsonLine('c', 'café')}`, 'latin1');
  const directory = createTempDirectory({
    'pages.jsonl': Buffer.concat([Buffer.from(lines.join('\r\n')), latin1]),
    'cluster.yaml': JSON.stringify(MINIMAL_SETTINGS),
  });
  const { status, stdout, stderr } = await runKachi(directory, 'import', 'pages.jsonl', '--json');
  expect([status, JSON.parse(stdout)]).toEqual([1, { indexed: 3, rejected: 4 }]);
  expect(stderr).toMatch(
    /pages.jsonl:3: .*JSON.*\npages.jsonl:4: "url" must start with http.*\npages.jsonl:5: .*\npages.jsonl:8: .*UTF-8/,
  );

  writeFileSync(join(directory, 'cluster.yaml'), 'index: { shards: 2 }');
  expect(await runKachiJson(directory, 'search', 'good | draft')).toMatchObject({ total: 2, partial: false });
  expect(readdirSync(join(directory, 'kachi-data/shards'))).toHaveLength(2);
});

test.each([
  [['crawl', 'example.org'], 'must start with http'],
  [['crawl', 'http://user:secret@example.org/'], 'user name or password'],
  [['crawl', 'http://example.org/', '--delay', 'soon'], '--delay must be 0 or a time'],
  [['crawl', 'http://example.org/', '--max-pages', '0'], '--max-pages must be a whole number'],
  [['import', 'absent.jsonl'], 'Cannot read absent.jsonl'],
  [['search', 'a', '--limit', '5000'], 'at most 1,000'],
  [['search', 'a', '--limt', '5'], 'Unknown option --limt'],
  [['search', 'a', '--config', 'bad.yaml'], 'bad.yaml:1: Unknown key "craw"'],
  [['actor', 'wizard'], 'The kind of actor must be'],
  [['serach'], 'Did you mean search?'],
])('%j is a usage error, and starts no cluster', async (args, message) => {
  const directory = createTempDirectory({ 'bad.yaml': 'craw: {}' });
  expect(await runKachi(directory, ...args)).toMatchObject({ status: 2, stderr: expect.stringContaining(message) });
  expect(existsSync(join(directory, 'kachi-data'))).toBe(false);
});

test('with --match all, a syntax error is printed with a caret at its position in the query', async () => {
  const directory = createTempDirectory({ 'cluster.yaml': JSON.stringify(MINIMAL_SETTINGS) });
  const result = await runKachi(directory, 'search', '까치 (nest', '--match', 'all');
  expect(result).toMatchObject({ status: 2, stderr: expect.stringContaining('  까치 (nest\n       ^\n') });
});

test('`status` starts no cluster', async () => {
  const directory = createTempDirectory();
  expect(await runKachi(directory, 'status')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('No cluster is running'),
  });
  expect(readdirSync(directory)).toEqual([]);
});

test('concurrent commands on one data directory share one cluster', async () => {
  const directory = createTempDirectory({ 'cluster.yaml': JSON.stringify(MINIMAL_SETTINGS) });
  const sites = await Promise.all([1, 2].map((host) => serveSite({ '/': renderPage('shared') }, `127.0.14.${host}`)));
  const crawls = await Promise.all(
    sites.map(({ origin }, index) => runKachiJson(directory, 'crawl', origin, '--delay', `${index}s`)),
  );
  expect(crawls).toMatchObject([
    { fetched: 1, indexed: 1, failed: 0 },
    { fetched: 1, indexed: 1, failed: 0 },
  ]);
  expect((await runKachiJson(directory, 'search', 'shared')).total).toBe(2);
});

test('`up` indexes the manual, rejects a second `up`, and accepts actors started by `kachi actor`', async () => {
  const { directory, client, output, info } = await startCluster({ manual: true });
  const second = runKachi(directory, 'up');
  await expect.poll(() => output.stderr).toMatch(/pages searchable/);
  expect(output.stderr).not.toContain('HTTP 404');
  expect((await client.search('RocksDB')).hits.map(({ url }) => url)).toContain(`${info.http}/manual/architecture`);

  const joined = [
    ['domain', 'own.example'],
    ['shard', '0'],
    ['broker', 'second'],
  ].map((words) => spawnKachi(directory, ['actor', ...words]));
  for (const actor of joined) await expect.poll(() => actor.output.stderr).toContain('has joined');
  await client.importPages({ pages: [{ url: 'http://www.own.example/', text: 'handmade' }] });
  const findJoined = (statuses) => joined.map(({ child }) => statuses.find(({ pid }) => pid === child.pid));
  const expected = [{ domains: ['own.example'], pages: 1 }, { shard: 0, state: 'ready' }, { id: 'second' }];
  await expect.poll(async () => findJoined(await client.status())).toMatchObject(expected);
  const statuses = (await runKachi(directory, 'status', '--json')).stdout
    .trim()
    .split('\n')
    .map((text) => JSON.parse(text));
  expect(findJoined(statuses)).toMatchObject(expected);
  for (let attempt = 0; attempt < 8; attempt++) expect((await client.search('handmade')).total).toBe(1);
  expect(await second).toMatchObject({ status: 1, stderr: expect.stringContaining('Another kachi') });
});
