// Fuses TREC runs, checks MinMax + CombSUM against independent scores, and prints nDCG@10 for each method.
// Usage: npm run bench -- fusion DIRECTORY   It holds top100/*.run, qrels.txt.gz and expected-minmax-combsum-top100.run.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { fuseRuns } from '../../../actors/broker/fusion/score-fusion.ts';
import { sumBy } from '../../../actors/common/arrays.ts';

const [directory] = process.argv.slice(2);
const groupRowsByTopic = (text) =>
  Map.groupBy(
    text
      .trim()
      .split('\n')
      .map((line) => line.trim().split(/\s+/)),
    ([topic]) => topic,
  );

function readRun(path) {
  const parseHits = (rows) =>
    rows
      .map(([, , key, , score]) => ({ key, score: Number(score) }))
      .sort((a, b) => b.score - a.score)
      .map((hit, index) => ({ ...hit, rank: index + 1 }));
  return new Map([...groupRowsByTopic(readFileSync(path, 'utf8'))].map(([topic, rows]) => [topic, parseHits(rows)]));
}

const names = readdirSync(join(directory, 'top100')).sort();
const runs = names.map((name) => readRun(join(directory, 'top100', name)));
const expected = readRun(join(directory, 'expected-minmax-combsum-top100.run'));
const judgements = groupRowsByTopic(gunzipSync(readFileSync(join(directory, 'qrels.txt.gz'))).toString());
const grades = new Map(
  [...judgements].map(([topic, rows]) => [topic, new Map(rows.map(([, , key, grade]) => [key, Number(grade)]))]),
);

function computeNdcg(getHits) {
  const computeDcg = (values) => sumBy(values.slice(0, 10).entries(), ([index, grade]) => grade / Math.log2(index + 2));
  const computeTopicNdcg = (topic) => {
    const valuesByKey = grades.get(topic);
    return (
      computeDcg(getHits(topic).map(({ key }) => valuesByKey.get(key) ?? 0)) /
      computeDcg([...valuesByKey.values()].sort((a, b) => b - a))
    );
  };
  return sumBy(expected.keys(), computeTopicNdcg) / expected.size;
}

/** `rankOnly` has a bit for each run that loses its scores. */
const createFuser =
  (method, rankOnly = 0, depth = 100) =>
  (topic) =>
    fuseRuns(
      runs.map((run, index) => ({
        name: names[index],
        weight: 1,
        hits: run
          .get(topic)
          .slice(0, depth)
          .map((hit) => (rankOnly & (1 << index) ? { ...hit, score: undefined } : hit)),
      })),
      method,
    );

const errors = [...expected].flatMap(([topic, hits]) => {
  const valuesByKey = new Map(createFuser('combsum')(topic).map(({ key, score }) => [key, score]));
  return hits.map(({ key, score }) => Math.abs(valuesByKey.get(key) - score));
});
const bestSingle = Math.max(...runs.map((run) => computeNdcg((topic) => run.get(topic))));
const allRunsMask = 2 ** runs.length - 1;
const halves = Array.from({ length: allRunsMask }, (_, bits) => bits)
  .filter((bits) => bits.toString(2).replaceAll('0', '').length === runs.length >> 1)
  .map((bits) => computeNdcg(createFuser('combsum', bits)));

console.log(`${errors.length} expected scores, largest difference ${Math.max(...errors).toExponential(1)}`);
const metrics = {
  'best single run': bestSingle,
  combsum: computeNdcg(createFuser('combsum')),
  combmnz: computeNdcg(createFuser('combmnz')),
  rrf: computeNdcg(createFuser('rrf')),
  [`combsum, half the runs ranks only, worst of ${halves.length} halves`]: Math.min(...halves),
  'combsum, all ranks only': computeNdcg(createFuser('combsum', allRunsMask)),
  'combsum, depth 20': computeNdcg(createFuser('combsum', 0, 20)),
  'combsum, depth 10': computeNdcg(createFuser('combsum', 0, 10)),
};
for (const [name, value] of Object.entries(metrics)) console.log(`nDCG@10 ${value.toFixed(3)}  ${name}`);
assert(errors.every((error) => error < 1e-6));
assert(Math.min(metrics.combsum, ...halves) > bestSingle);
