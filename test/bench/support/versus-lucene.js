import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { planQuery } from '../../../actors/broker/index/planner.ts';
import { Analyser } from '../../../actors/common/analysis/analyser.ts';
import { runToCompletion } from '../../../actors/common/async/scheduler.ts';
import { hashUrl, packDocument } from '../../../actors/common/document/document.ts';
import { buildSegment } from '../../../actors/shard/index/segment-builder.ts';
import { mergeSegments } from '../../../actors/shard/index/segment-merger.ts';
import { ShardIndex } from '../../../actors/shard/index/shard-index.ts';
import { computeStatistics, searchSegments } from '../../../actors/shard/search/search.ts';
import { parseQuery } from '../../../protocol/query/parser.ts';
import { settingsSchema } from '../../../protocol/settings/schema.ts';
import { drawQueries, formatQuery, QUERY_KINDS, writeLines } from './corpus.js';
import { printComparison } from './measure.js';

const ROUNDS = 6;
const BATCHES = 10;

/** Mean microseconds for a top 10 of each kind, over one merged segment, in the last of several rounds. */
async function timeKachi(directory, documents, queries) {
  const analyser = new Analyser();
  const writer = { build: (job) => buildSegment(job, analyser), merge: mergeSegments };
  const index = await ShardIndex.open(directory, settingsSchema.parse({}).index.cache, writer);
  const createChange = ({ url, ...page }) => [
    url,
    hashUrl(url),
    '',
    1,
    1,
    false,
    packDocument({ ...page, links: [] }).bytes,
  ];
  const size = Math.ceil(documents.length / BATCHES);
  for (let start = 0; start < documents.length; start += size)
    await index.apply([{ store: '', changes: documents.slice(start, start + size).map(createChange) }], {});
  await index.merge(0, BATCHES);
  const { segments } = index;
  const requests = queries.map((query) => {
    const plan = planQuery(parseQuery(formatQuery(query)), analyser);
    return {
      plan,
      statistics: runToCompletion(
        computeStatistics(
          segments,
          plan.rank.map(({ term }) => term),
        ),
      ),
      limit: 10,
      count: false,
    };
  });
  let means;
  for (let round = 0; round < ROUNDS; round++) {
    means = Object.fromEntries(QUERY_KINDS.map((kind) => [kind, 0]));
    for (const [queryIndex, request] of requests.entries()) {
      const startedAt = performance.now();
      runToCompletion(searchSegments(segments, request));
      means[queries[queryIndex].kind] += ((performance.now() - startedAt) * 1000 * QUERY_KINDS.length) / queries.length;
    }
  }
  await index.close();
  return means;
}

export async function compareWithLucene({ prefix, tempDirectory, corpora, seed }) {
  for (const [name, documents] of Object.entries(corpora)) {
    const queries = drawQueries(documents, 2000, seed);
    const texts = await writeLines(join(tempDirectory, 'texts'), documents, ({ title, text }) =>
      `${title} ${text}`.replace(/\s+/g, ' '),
    );
    const words = await writeLines(
      join(tempDirectory, 'queries'),
      queries,
      (query) => `${query.kind} ${query.words.join(' ')}`,
    );
    const java = [
      '--add-modules',
      'jdk.incubator.vector',
      '-cp',
      join(prefix, 'libexec/opensearch/lib/*'),
      join(import.meta.dirname, 'InProcess.java'),
    ];
    const output = execFileSync(
      join(prefix, 'bin/java'),
      [...java, join(tempDirectory, `lucene-${name}`), texts, words],
      {
        stdio: 'pipe',
      },
    );
    const luceneTimes = Object.fromEntries(
      output
        .toString()
        .trim()
        .split('\n')
        .map((line) => line.split(' ')),
    );
    const kachiTimes = await timeKachi(join(tempDirectory, `shard-${name}`), documents, queries);
    console.log(`Inside one shard, ${documents.length} ${name}:`);
    printComparison(
      'Lucene',
      QUERY_KINDS.map((kind) => [`${kind}, µs`, Number(luceneTimes[kind]), kachiTimes[kind]]),
    );
  }
}
