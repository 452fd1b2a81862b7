import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { BIN, quantile } from './cluster.js';
import { measureSeconds, printComparison } from './measure.js';

const ROUNDS = 3;

async function timeCommand(command, ...args) {
  let result;
  const elapsedSeconds = await measureSeconds(() => {
    result = spawnSync(command, args, { encoding: 'utf8', maxBuffer: 2 ** 28 });
  });
  if (result.error) throw result.error;
  return { elapsedSeconds, stdout: result.stdout };
}

/** Downloads `seeds` into `directory` with wget2. There is no politeness delay, so use only your own servers. */
export async function downloadSites(seeds, directory) {
  rmSync(directory, { recursive: true, force: true });
  return (
    await timeCommand(
      'wget2',
      '-q',
      '-r',
      '-l',
      '0',
      '--max-threads=4',
      '--follow-tags=a/href',
      '-P',
      directory,
      ...seeds,
    )
  ).elapsedSeconds;
}

export async function compareWithCrawlers({ seeds, tempDirectory, downloads, omindex, crawlee }) {
  const times = { wget2: [], kachi: [] };
  const data = join(tempDirectory, 'crawl');
  let indexed = 0;
  for (let round = 0; round < ROUNDS; round++) {
    times.wget2.push(await downloadSites(seeds, downloads));
    const { elapsedSeconds, stdout } = await timeCommand(
      process.execPath,
      BIN,
      'crawl',
      '--json',
      '--delay',
      '0',
      '--data',
      data,
      ...seeds,
    );
    times.kachi.push(elapsedSeconds);
    ({ indexed } = JSON.parse(stdout));
    rmSync(data, { recursive: true });
  }
  const files = readdirSync(downloads, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const pages = files.filter(({ name }) => name.endsWith('.html')).length;
  const formatTimes = (values) => values.map((value) => value.toFixed(1)).join(', ');
  console.log(
    `wget2: ${pages} pages in ${formatTimes(times.wget2)} s. Kachi: ${indexed} pages in ${formatTimes(times.kachi)} s.`,
  );
  assert.ok(indexed > 0.98 * pages, 'Kachi indexed fewer pages than wget2 fetched');

  const [wget2, kachi] = [times.wget2, times.kachi].map((values) => quantile(values, 0.5));
  const rows = [['wget2, download only, s', wget2, kachi]];
  if (omindex) {
    for (const { name, parentPath } of files) if (!name.endsWith('.html')) rmSync(join(parentPath, name));
    rows.push([
      'wget2 and omindex, s',
      wget2 +
        (await timeCommand('omindex', '--db', join(tempDirectory, 'xapian'), '--url', '/', downloads)).elapsedSeconds,
      kachi,
    ]);
  }
  if (crawlee) {
    const { elapsedSeconds, stdout } = await timeCommand(
      process.execPath,
      '--max-old-space-size=8192',
      join(import.meta.dirname, 'crawlee.js'),
      crawlee,
      ...seeds,
    );
    assert.ok(Number(stdout) > 0.95 * pages, `Crawlee read only ${stdout} pages`);
    rows.push(['Crawlee, no index, s', elapsedSeconds, kachi]);
  }
  printComparison('peer', rows);
}
