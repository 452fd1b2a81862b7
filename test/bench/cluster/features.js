// Times each feature through each interface, on the first site alone and then on all of them.
// Usage: npm run bench -- features SEED...   The sites must be your own, and should include Korean ones.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { connect } from '@nats-io/transport-node';
import { API } from '../../../protocol/messages/api.ts';
import { createPdf } from '../../support/generators/pdf.js';
import { BIN, quantile, withNewCluster } from '../support/cluster.js';
import { measureSeconds } from '../support/measure.js';
import { waitForMerges } from '../support/versus-opensearch.js';

const seeds = process.argv.slice(2);
const [site] = seeds;

async function measureMedianMs(work, times = 9) {
  const samples = [];
  for (let count = 0; count < times; count++) samples.push(1000 * (await measureSeconds(work)));
  return Number(quantile(samples, 0.5).toPrecision(2));
}

/** Requests as `[method, request, the command's words]`. */
function createRequests(words) {
  const search = (query, options = {}, ...flags) => ['query', { query, ...options }, ['search', query, ...flags]];
  return {
    'two words': search('file name'),
    Korean: search('파일 설정을'),
    prefix: search('con*'),
    'offset 5,000': search('the', { offset: 5000 }, '--offset', '5000'),
    '1,000 hits': search('the', { limit: 1000 }, '--limit', '1000'),
    '100 words': search(words.join(' ')),
    'exact count': search('the | of', { count: true }, '--count'),
    completion: ['complete', { query: 'conf' }],
    similar: ['similar', { url: site }],
    'stored page': ['readPage', { url: site }],
    backlinks: ['backlinks', { target: site }, ['backlinks', site]],
    explain: ['explain', { url: site }, ['explain', site]],
    statistics: ['stats', {}, ['stats']],
  };
}

/** Milliseconds from its seed to searchable, for one PDF of this many lines. The reader's process has to start too. */
async function timePdf(client, lines) {
  const createLine = (number) => `1 0 0 1 72 ${700 - (number % 50) * 12} Tm (magpie line${number} of a long report) Tj`;
  const content = Buffer.from(
    `BT /F1 12 Tf ${Array.from({ length: lines }, (_, index) => createLine(index)).join(' ')} ET`,
  );
  const body = createPdf('Report', '', content);
  const server = createServer(({ url }, response) =>
    response.writeHead(url === '/a.pdf' ? 200 : 404, { 'content-type': 'application/pdf' }).end(body),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const elapsedMs = await measureMedianMs(
    () => client.crawl({ sites: [{ seed: `http://127.0.0.1:${server.address().port}/a.pdf` }] }),
    1,
  );
  server.close();
  assert.equal((await client.search(`type:pdf line${lines - 1}`)).total, 1);
  return elapsedMs;
}

async function measureFeatures({ client, directory, operator, info }, crawled) {
  await client.crawl({ sites: crawled.map((seed) => ({ seed, delay: 0 })) });
  await waitForMerges(directory);
  const runCli = (...args) =>
    promisify(execFile)(process.execPath, [BIN, '--json', ...args], { cwd: directory, maxBuffer: 2 ** 28 });
  const nats = await connect({ servers: operator.nats, user: operator.user, pass: operator.password });
  const mcp = new Client({ name: 'bench', version: '0' });
  await mcp.connect(new StreamableHTTPClientTransport(new URL('/mcp', info.http)));
  const snippets = (await client.search('the', { limit: 100 })).hits.map(({ snippet }) => snippet);
  const words = [...new Set(snippets.join(' ').match(/\b[a-z]{4,}\b/g))].slice(0, 100);

  const rows = {};
  for (const [name, [method, request, command]] of Object.entries(createRequests(words))) {
    const { subject, access } = API[method];
    const body = JSON.stringify(request);
    const row = { client: await measureMedianMs(() => client[method](request)) };
    row.NATS = await measureMedianMs(async () =>
      assert.ok(!(await nats.request(`kachi.${subject}`, body, { timeout: 60_000 })).json().error),
    );
    if (access === 'public')
      row.HTTP = await measureMedianMs(async () =>
        assert.ok(!(await (await fetch(`${info.http}/api/${method}`, { method: 'POST', body })).json()).error),
      );
    const tool = { query: 'search', readPage: 'read_page' }[method];
    if (tool && !request.count && !request.limit)
      row.MCP = await measureMedianMs(async () =>
        assert.ok(!(await mcp.callTool({ name: tool, arguments: request })).isError),
      );
    if (command) row.CLI = await measureMedianMs(() => runCli(...command), 3);
    rows[name] = row;
  }
  const commands = {
    'verify 10 hits': ['search', 'file', '--verify'],
    'dead links': ['deadlinks', site, '--no-outside'],
    mirror: ['mirror', site, join(directory, 'mirror'), '--no-outside'],
    'WARC export': ['export', site, join(directory, 'site.warc.gz')],
    backup: ['backup', join(directory, 'backup')],
    reindex: ['reindex'],
  };
  for (const [name, command] of Object.entries(commands))
    rows[name] = { CLI: await measureMedianMs(() => runCli(...command), 1) };
  const lines = crawled.length === 1 ? 50 : 25_000;
  rows[`PDF of ${lines} lines`] = { client: await timePdf(client, lines) };
  console.log(`${crawled.length} sites, median milliseconds:`);
  console.table(rows);
  await Promise.all([nats.close(), mcp.close()]);
}

for (const crawled of [[site], seeds])
  await withNewCluster({ crawl: { delay: 0 } }, (cluster) => measureFeatures(cluster, crawled));
