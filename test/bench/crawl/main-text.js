// Scores main-text extraction against labelled articles, by the F1 of four-word shingles averaged over pages.
// Usage: npm run bench -- main-text DIRECTORY   It holds articles.jsonl ({file, url, articleBody}) and the gzipped pages.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { parseTextResponse } from '../../../actors/common/document/parser.ts';

const MIN_F1 = 0.85;
const [directory] = process.argv.slice(2);

function countShingles(text) {
  const words = text.match(/[\p{L}\p{N}_]+/gu) ?? [];
  const counts = new Map();
  for (let index = 0; index < Math.max(Math.min(1, words.length), words.length - 3); index++) {
    const shingle = words.slice(index, index + 4).join(' ');
    counts.set(shingle, (counts.get(shingle) ?? 0) + 1);
  }
  return counts;
}

const sum = (values) => [...values].reduce((total, value) => total + value, 0);

function scoreText(actual, expected) {
  const [actualShingles, expectedShingles] = [countShingles(actual), countShingles(expected)];
  const shared = sum(
    [...actualShingles].map(([shingle, count]) => Math.min(count, expectedShingles.get(shingle) ?? 0)),
  );
  return {
    precision: shared / (sum(actualShingles.values()) || 1),
    recall: shared / (sum(expectedShingles.values()) || 1),
  };
}

function summariseScores(scores) {
  const [precision, recall] = ['precision', 'recall'].map(
    (name) => sum(scores.map((pageScore) => pageScore[name])) / scores.length,
  );
  const round = (value) => Number(value.toFixed(3));
  return {
    precision: round(precision),
    recall: round(recall),
    F1: round((2 * precision * recall) / (precision + recall)),
  };
}

const pages = readFileSync(join(directory, 'articles.jsonl'), 'utf8')
  .trim()
  .split('\n')
  .map((line) => {
    const { file, url, articleBody } = JSON.parse(line);
    const body = gunzipSync(readFileSync(join(directory, file)));
    const { text, aside = '' } = parseTextResponse(url, {
      headers: { 'content-type': 'text/html; charset=utf-8' },
      body,
    }).document;
    return { main: scoreText(text, articleBody), all: scoreText(`${text}\n${aside}`, articleBody) };
  });
const main = summariseScores(pages.map((page) => page.main));
console.log(`${pages.length} articles`);
console.table({ 'main text': main, 'all text': summariseScores(pages.map((page) => page.all)) });
if (main.F1 < MIN_F1) process.exitCode = 1;
