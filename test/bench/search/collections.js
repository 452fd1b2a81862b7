// Compares queries that a key limits to some of 20 collections with a built release's queries on the same pages.
// Both clusters run at once, and each query goes to every caller in turn.
//
//   npm run bench -- collections RELEASE_DIRECTORY SEED... [--release-path DIRECTORY] [--queries N]
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { mkdtempDisposableSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs, promisify } from 'node:util';
import { connect } from '../../../protocol/index.ts';
import { BIN, loadRelease, quantile, withNewCluster } from '../support/cluster.js';
import { drawQueries, formatQuery, readPages, writeLines } from '../support/corpus.js';
import { measureSeconds } from '../support/measure.js';
import { downloadSites } from '../support/versus-crawlers.js';

const COLLECTIONS = Array.from({ length: 20 }, (_, index) => `team${index}`);
const WARMUP_QUERY_COUNT = 1000;
/** Lets the shards finish the merges that follow an import. */
const MERGE_WAIT_MS = 20_000;

const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: { 'release-path': { type: 'string' }, queries: { type: 'string', default: '2000' } },
});
const [releaseDirectory, ...seeds] = positionals;
if (seeds.length === 0) {
  console.error(
    'Usage: npm run bench -- collections RELEASE_DIRECTORY SEED... [--release-path DIRECTORY] [--queries N]',
  );
  process.exit(2);
}

/** The median milliseconds of each caller. The order of the callers rotates, so that none always finds a warm cache. */
async function measureMedians(callers, queries) {
  const times = callers.map(() => []);
  for (const [queryIndex, query] of queries.entries()) {
    for (const offset of callers.keys()) {
      const index = (queryIndex + offset) % callers.length;
      const { client, collections } = callers[index];
      let reply;
      times[index].push(1000 * (await measureSeconds(async () => (reply = await client.search(query)))));
      assert.ok(!reply.partial && reply.hits.every((hit) => !collections || collections.includes(hit.collection)));
    }
  }
  return times.map((callerTimes) => quantile(callerTimes, 0.5));
}

async function compareScopes(released, current, pages) {
  for (const keyCollectionCount of [20, 10, 1]) {
    const collections = COLLECTIONS.slice(0, keyCollectionCount);
    const { key } = await current.client.createKey({ name: `reads ${keyCollectionCount}`, collections });
    const callers = [
      { client: await release.connectClient(released.info) },
      { client: await connect({ ...current.info, key }), collections },
    ];
    const draw = (count, seed) => drawQueries(pages, count, seed + keyCollectionCount).map(formatQuery);
    await measureMedians(callers, draw(WARMUP_QUERY_COUNT, 100));
    const [releaseMs, scopedMs] = await measureMedians(callers, draw(Number(options.queries), Date.now() % 1e6));
    console.log(
      `A key for ${keyCollectionCount} of ${COLLECTIONS.length} collections: median ${scopedMs.toFixed(2)} ms, ` +
        `against the release's ${releaseMs.toFixed(2)} ms. Ratio ${(scopedMs / releaseMs).toFixed(3)}.`,
    );
    for (const { client } of callers) await client.close();
  }
}

const release = await loadRelease(releaseDirectory, options['release-path']);
using tempDirectory = mkdtempDisposableSync(join(tmpdir(), 'kachi-bench-'));
await downloadSites(seeds, join(tempDirectory.path, 'downloads'));
const pages = await readPages(join(tempDirectory.path, 'downloads'));
// Every segment then mixes all the collections, which is the worst case. The release ignores the field.
const labelled = pages.map((page, index) => ({ ...page, collection: COLLECTIONS[index % COLLECTIONS.length] }));
const path = await writeLines(join(tempDirectory.path, 'pages.jsonl'), labelled);
const importPages = ({ directory }, { bin, env }) =>
  promisify(execFile)(process.execPath, [bin, 'import', path], { cwd: directory, env });
console.log(`${pages.length} pages`);

const settings = { collections: Object.fromEntries(COLLECTIONS.map((name) => [name, { access: 'private' }])) };
await withNewCluster(settings, async (current) => {
  await importPages(current, { bin: BIN });
  const compare = async (released) => {
    await importPages(released, release);
    await sleep(MERGE_WAIT_MS);
    await compareScopes(released, current, pages);
  };
  await withNewCluster({}, compare, release.bin, release);
});
