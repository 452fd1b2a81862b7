// Serves saved replies of real engines on loopback, and checks what a cluster reads from each.
// Usage: npm run bench -- engines DIRECTORY   It holds the files named below.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { withNewCluster } from '../support/cluster.js';

const [directory] = process.argv.slice(2);
const feed = { type: 'feed', search: '?q={searchTerms}' };
const createCustomEngine = (type, fields) => ({ type, search: '?q={query}', fields });

/** Each file's engine, and the title of its first hit. */
const REPLIES = {
  'searxng.json': [{ type: 'searxng' }, /^What other shows/],
  'brave-1.json': [{ type: 'brave', key: 'none' }, /^Laravel News$/],
  'brave-2.json': [{ type: 'brave', key: 'none' }, /^Laravel - The PHP/],
  'mediawiki-search.json': [{ type: 'mediawiki' }, /^Retrieval-augmented generation$/],
  'mediawiki-opensearch.json': [
    createCustomEngine('json', { results: '3', url: '3.#', title: '1.#', snippet: '2.#' }),
    /^New York$/,
  ],
  'naver-blog.json': [{ type: 'naver', id: 'none', key: 'none' }, /^SPAC TEST 결과$/],
  'naver-webkr-rss.xml': [feed, /^주식$/],
  'kakao-blog.json': [{ type: 'kakao', key: 'none' }, /^NestJS — Test Driven/],
  'opensearch-atom-arxiv.xml': [feed, /^RDD: .* in Long-Horizon Tasks$/],
  'opensearch-atom-arxiv-empty.xml': [feed, undefined],
  'mojeek.html': [
    createCustomEngine('html', { results: '.results-standard > li', url: 'a.title', snippet: 'p.s' }),
    /^The Modern JavaScript Tutorial$/,
  ],
};

const server = createServer(({ url }, response) => response.end(readFileSync(join(directory, url.split(/[/?]/)[1]))));
await once(server.listen(0, '127.0.0.1'), 'listening');
const getEngineName = (file) => file.replace('.', '-');
const engines = Object.entries(REPLIES).map(([file, [{ search = '', ...engine }]]) => ({
  ...engine,
  name: getEngineName(file),
  url: `http://127.0.0.1:${server.address().port}/${file}${search}`,
}));

await withNewCluster({ engines }, async ({ client }) => {
  for (const [file, [, title]] of Object.entries(REPLIES)) {
    const { hits, missing } = await client.search('test', { engines: [getEngineName(file)], limit: 100 });
    console.log(`${String(hits.length).padStart(3)} hits  ${file}  ${hits[0]?.url.slice(0, 70) ?? ''}`);
    assert.deepEqual(missing, []);
    if (!title) assert.equal(hits.length, 0);
    else assert.match(hits[0].title, title);
    assert(hits.length === 0 || hits[0].snippet !== '');
    for (const { snippet } of hits) assert.doesNotMatch(snippet, /<\/(?:b|span|strong)>|&[#\w]+;/);
  }
}).finally(() => server.close());
