// Times the analyser on one core, by CPU time, with a cold cache and with a warm one.
// Usage: npm run bench -- analysis DIR   DIR holds collections in BEIR form, as for `npm run eval`.
import { Analyser } from '../../../actors/common/analysis/analyser.ts';
import { findCollections, readCollection } from '../../eval/collections.js';

const WARM_ROUNDS = 5;
const collections = process.argv.slice(2).flatMap(findCollections).map(readCollection);
if (collections.length === 0) throw new Error('Usage: npm run bench -- analysis DIR');

function timeAnalysis(analyser, texts) {
  const before = process.cpuUsage();
  let tokens = 0;
  for (const text of texts) tokens += analyser.analyse(text).count;
  const { user, system } = process.cpuUsage(before);
  return { tokens, microseconds: user + system };
}

const rows = {};
for (const language of new Set(collections.map((collection) => collection.language))) {
  const pages = collections.flatMap((collection) => (collection.language === language ? collection.pages : []));
  const texts = pages.map(({ text }) => text);
  const bytes = texts.reduce((sum, text) => sum + Buffer.byteLength(text), 0);
  // Loading the tagger and compiling the code happen once in a process, and are no part of the rate.
  timeAnalysis(new Analyser(), texts.slice(0, 300));
  const analyser = new Analyser();
  const cold = timeAnalysis(analyser, texts);
  const warm = Array.from({ length: WARM_ROUNDS }, () => timeAnalysis(analyser, texts));
  if (warm.some(({ tokens }) => tokens !== cold.tokens)) throw new Error('The cache changed the tokens.');
  const computeRate = (microseconds) => Number((bytes / microseconds).toFixed(1));
  rows[language] = {
    MB: computeRate(1e6),
    'cold MB/s': computeRate(cold.microseconds),
    'warm MB/s': computeRate(Math.min(...warm.map(({ microseconds }) => microseconds))),
  };
}
console.table(rows);
