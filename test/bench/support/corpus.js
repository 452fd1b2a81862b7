import { once } from 'node:events';
import { createWriteStream, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseTextResponse } from '../../../actors/common/document/parser.ts';
import { createSeededRandom } from '../../support/generators/random.js';

const PASSAGE_WORDS = 50;
const MAX_PASSAGES = 500_000;
/** Lucene's English analyser drops these, so a query with one would not be the same work on both sides. */
const STOP_WORDS =
  /^(a|an|and|are|as|at|be|but|by|for|if|in|into|is|it|no|not|of|on|or|such|that|the|their|then|there|these|they|this|to|was|will|with)$/;

export const QUERY_KINDS = ['term', 'and', 'or', 'phrase', 'not'];

/** All the visible text of the HTML files in a download such as wget2's, which has a directory for each host. */
export async function readPages(directory) {
  const pages = [];
  for (const name of readdirSync(directory, { recursive: true })
    .filter((file) => file.endsWith('.html'))
    .sort()) {
    const url = new URL(`http://${name}`).href;
    const { document } = await parseTextResponse(url, {
      status: 200,
      headers: {},
      body: readFileSync(join(directory, name)),
    });
    pages.push({ url, title: document.title, text: `${document.text}\n${document.aside ?? ''}` });
  }
  return pages;
}

/** The same text, cut every 50 words. */
export function splitPassages(pages) {
  const passages = [];
  for (const { url, text } of pages) {
    const words = text.split(/\s+/);
    for (let offset = 0; offset < words.length && passages.length < MAX_PASSAGES; offset += PASSAGE_WORDS) {
      passages.push({
        url: `${url}?p=${offset / PASSAGE_WORDS}`,
        title: '',
        text: words.slice(offset, offset + PASSAGE_WORDS).join(' '),
      });
    }
  }
  return passages;
}

/** Queries as `{kind, words}`, of each kind in turn, made of adjacent words drawn from the documents. */
export function drawQueries(documents, count, seed) {
  const random = createSeededRandom(seed);
  const queries = [];
  while (queries.length < count) {
    const { text } = documents[Math.floor(random() * documents.length)];
    const start = Math.floor(random() * text.length);
    const kind = QUERY_KINDS[queries.length % QUERY_KINDS.length];
    const length = { term: 1, or: 3 }[kind] ?? 2;
    const words = text
      .slice(start, start + 200)
      .toLowerCase()
      .split(/\s+/)
      .slice(1, -1)
      .slice(0, length);
    if (new Set(words).size === length && words.every((word) => /^[a-z]{2,}$/.test(word) && !STOP_WORDS.test(word)))
      queries.push({ kind, words });
  }
  return queries;
}

export function formatQuery({ kind, words }) {
  return kind === 'phrase' ? `"${words.join(' ')}"` : words.join({ or: ' | ', not: ' -' }[kind] ?? ' ');
}

export async function writeLines(path, items, formatLine = JSON.stringify) {
  const file = createWriteStream(path);
  for (const item of items) if (!file.write(`${formatLine(item)}\n`)) await once(file, 'drain');
  await once(file.end(), 'close');
  return path;
}
