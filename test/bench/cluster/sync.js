// Measures the cost of synced writes: compares this build's imports with a built release's, in interleaved rounds.
//
//   npm run bench -- sync RELEASE_DIRECTORY [--rounds N]
//       [--release-path DIRECTORY]   goes first on the release's PATH, to give it its own nats-server
//       [--scale FACTOR]             multiplies the number of documents and of one-page imports
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs, promisify } from 'node:util';
import { connectToNats } from '../../../protocol/transport/connection.ts';
import { createSeededRandom } from '../../support/generators/random.js';
import { BIN, loadRelease, quantile, withNewCluster } from '../support/cluster.js';
import { writeLines } from '../support/corpus.js';
import { measureLatency, measureSeconds } from '../support/measure.js';

const CORPORA = [
  { name: 'passages', documentCount: 100_000, wordCount: 60 },
  { name: 'pages', documentCount: 10_000, wordCount: 1200 },
];
const VOCABULARY_SIZE = 50_000;
const DOMAIN_COUNT = 20;
const SINGLE_IMPORT_COUNT = 60;
/** Enough new domains to start every domain process before the measurement. */
const WARMUP_IMPORT_COUNT = 20;

const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    rounds: { type: 'string', default: '3' },
    scale: { type: 'string', default: '1' },
    'release-path': { type: 'string' },
  },
});
const [roundCount, scale] = [Number(options.rounds), Number(options.scale)];
if (positionals.length !== 1 || !(roundCount >= 1 && scale > 0)) {
  console.error(
    'Usage: npm run bench -- sync RELEASE_DIRECTORY [--rounds N] [--release-path DIRECTORY] [--scale FACTOR]',
  );
  process.exit(2);
}
const scaleCount = (count) => Math.ceil(count * scale);

/** Word frequencies follow Zipf's law. */
function generateDocuments({ documentCount, wordCount }) {
  const random = createSeededRandom(1);
  const vocabulary = Array.from({ length: VOCABULARY_SIZE }, (_, rank) =>
    (rank * 37 + 700).toString(26).replace(/\d/g, (digit) => 'qrstuvwxyz'[digit]),
  );
  const generateText = (length) =>
    Array.from({ length }, () => vocabulary[Math.floor(VOCABULARY_SIZE ** random()) - 1]).join(' ');
  return Array.from({ length: scaleCount(documentCount) }, (_, index) => ({
    url: `https://site${index % DOMAIN_COUNT}.example/${index}`,
    title: generateText(6),
    text: generateText(wordCount),
  }));
}

/** Seconds for `kachi import`, which ends when the documents are searchable. */
function measureBulkImport(build, { path, documentCount }) {
  const importFile = ({ directory }) =>
    measureSeconds(async () => {
      const args = [build.bin, '--json', 'import', path];
      const { stdout } = await promisify(execFile)(process.execPath, args, { cwd: directory, env: build.env });
      assert.equal(JSON.parse(stdout).indexed, scaleCount(documentCount));
    });
  return withNewCluster({ manual: false }, importFile, build.bin, build);
}

/** Median milliseconds for an import of one page that waits until it is searchable. */
function measureSingleImports(build) {
  const importPages = async ({ client }) => {
    const measureMedian = async (count, createUrl) => {
      const urls = Array.from({ length: count }, (_, index) => createUrl(index));
      return (await measureLatency(urls, (url) => client.importPages({ pages: [{ url, text: 'magpie' }] }))).median;
    };
    const count = scaleCount(SINGLE_IMPORT_COUNT);
    await measureMedian(WARMUP_IMPORT_COUNT, (index) => `https://known${index}.example/`);
    const medians = {
      'one page, known domain (ms)': await measureMedian(count, (index) => `https://known0.example/${index}`),
      'one page, new domain (ms)': await measureMedian(count, (index) => `https://new${index}.example/`),
    };
    assert.equal((await client.search('magpie')).total, WARMUP_IMPORT_COUNT + 2 * count);
    return medians;
  };
  return withNewCluster({ manual: false }, importPages, build.bin, build);
}

function readNatsVersion(build) {
  const readVersion = async ({ operator }) => {
    const nats = await connectToNats(operator, '_INBOX');
    const { version } = nats.info;
    await nats.close();
    return version;
  };
  return withNewCluster({ manual: false }, readVersion, build.bin, build);
}

function printRatios(samples) {
  const round = (value) => Number(value.toPrecision(3));
  const rows = [...Map.groupBy(samples, ({ metric }) => metric)].map(([metric, group]) => {
    const [releaseTimes, currentTimes] = builds.map((build) =>
      group.filter((sample) => sample.build === build).map(({ time }) => time),
    );
    const ratios = currentTimes.map((time, index) => time / releaseTimes[index]);
    const columns = {
      release: round(quantile(releaseTimes, 0.5)),
      'this build': round(quantile(currentTimes, 0.5)),
      ratio: round(quantile(ratios, 0.5)),
      'min ratio': round(Math.min(...ratios)),
      'max ratio': round(Math.max(...ratios)),
    };
    return [metric, columns];
  });
  console.log(`Medians of ${roundCount} rounds. A ratio above 1 means that this build is slower.`);
  console.table(Object.fromEntries(rows));
}

const builds = [await loadRelease(positionals[0], options['release-path']), { name: 'this build', bin: BIN }];
const tempDirectory = mkdtempSync(join(tmpdir(), 'kachi-bench-'));
try {
  for (const build of builds) console.log(`${build.name}: nats-server ${await readNatsVersion(build)}`);
  const benchmarks = [measureSingleImports];
  for (const corpus of CORPORA) {
    const path = join(tempDirectory, `${corpus.name}.jsonl`);
    await writeLines(path, generateDocuments(corpus));
    const metric = `${scaleCount(corpus.documentCount)} ${corpus.name} (s)`;
    benchmarks.push(async (build) => ({ [metric]: await measureBulkImport(build, { ...corpus, path }) }));
  }
  const samples = [];
  for (let round = 0; round < roundCount; round++) {
    for (const measure of benchmarks) {
      for (const build of round % 2 === 0 ? builds : builds.toReversed())
        for (const [metric, time] of Object.entries(await measure(build))) samples.push({ build, metric, time });
    }
  }
  printRatios(samples);
} finally {
  rmSync(tempDirectory, { recursive: true, force: true });
}
