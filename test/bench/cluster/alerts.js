// Runs watches and saved queries on their schedule against sites and a mail server of its own, and prints how late they ran.
// Usage: npm run bench -- alerts [WATCHES [PROFILES [SECONDS_BETWEEN_RUNS]]]
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { SMTPServer } from 'smtp-server';
import { getNextDueTime } from '../../../actors/alerts/scheduler.ts';
import { hashRecipient } from '../../../actors/alerts/subscriptions/subscription.ts';
import { mapConcurrent } from '../../../actors/common/async/concurrency.ts';
import { quantile, withNewCluster } from '../support/cluster.js';

const [WATCH_COUNT = 10_000, PROFILE_COUNT = 1000, INTERVAL_SECONDS = 30] = process.argv.slice(2).map(Number);
const HOST_COUNT = 50;
const CHANGED_PAGE_STRIDE = 50;
const PAGES_PER_PROFILE = 10;
const intervalMs = INTERVAL_SECONDS * 1000;
const every = `${INTERVAL_SECONDS}s`;
const createRange = (count) => Array.from({ length: count }, (_, number) => number);
const FILLER = createRange(100)
  .map((line) => `<p>Paragraph ${line} says much the same as it did before.</p>`)
  .join('');

let hasChanged = false;
/** The times of the requests for each URL. */
const requestTimes = new Map();
const servers = await Promise.all(
  createRange(HOST_COUNT).map(async () => {
    const server = createServer(({ url, headers }, response) => {
      if (url === '/robots.txt') return response.writeHead(404).end();
      requestTimes.get(`http://${headers.host}${url}`).push(Date.now());
      const version = hasChanged && Number(url.slice(1)) % CHANGED_PAGE_STRIDE === 0 ? 'second' : 'first';
      const etag = `"${version}"`;
      if (headers['if-none-match'] === etag) return response.writeHead(304).end();
      response.writeHead(200, { etag, 'content-type': 'text/html' }).end(`<p>The ${version} version.</p>${FILLER}`);
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    return server;
  }),
);
const urls = createRange(WATCH_COUNT).map((number) => {
  const { port } = servers[Math.floor((number / WATCH_COUNT) * HOST_COUNT)].address();
  return `http://127.0.0.1:${port}/${number}`;
});
for (const url of urls) requestTimes.set(url, []);

const mails = [];
const smtp = new SMTPServer({
  authOptional: true,
  disableReverseLookup: true,
  onData(stream, { envelope }, callback) {
    mails.push({ to: envelope.rcptTo[0].address, at: Date.now() });
    stream.resume().on('end', callback);
  },
});
await once(smtp.listen(0, '127.0.0.1'), 'listening');

async function importPages(client, pages) {
  const { heads } = await client.importPages({ pages });
  while (!(await client.searchable({ heads })).searchable) await sleep(20);
}

const createPage = (topic, copy) => ({
  url: `https://example.org/${topic}/${copy}`,
  title: 'News',
  text: `On topic${topic}x.`,
});
const summariseDelays = (values) => ({
  count: values.length,
  'median ms late': quantile(values, 0.5),
  'p99 ms late': quantile(values, 0.99),
  'worst ms late': quantile(values, 1),
});

const settings = { crawl: { delay: 0 }, mail: { smtp: `smtp://127.0.0.1:${smtp.server.address().port}` } };
await withNewCluster(settings, async ({ client }) => {
  await importPages(
    client,
    createRange(PROFILE_COUNT).flatMap((topic) =>
      createRange(PAGES_PER_PROFILE).map((copy) => createPage(topic, copy)),
    ),
  );
  const addingAt = Date.now();
  const subscribers = createRange(PROFILE_COUNT).map((topic) => `reader${topic}@example.org`);
  await mapConcurrent(createRange(PROFILE_COUNT), (topic) =>
    client.addProfile({ query: `topic${topic}x`, email: subscribers[topic], every }),
  );
  await mapConcurrent(createRange(WATCH_COUNT), (number) =>
    client.addWatch({ url: urls[number], email: `watcher${number}@example.org`, every }),
  );
  console.log(
    `Added ${WATCH_COUNT} watches and ${PROFILE_COUNT} profiles, with baselines, in ${(Date.now() - addingAt) / 1000} s.`,
  );
  assert.equal(mails.length, 0, 'A baseline sent mail.');

  const changedAt = Date.now();
  await importPages(
    client,
    createRange(PROFILE_COUNT).map((topic) => createPage(topic, 'new')),
  );
  hasChanged = true;
  const from = Date.now();
  const slots = urls.map((url) => getNextDueTime(url, intervalMs, from));
  const findCheckTime = (url, number) => requestTimes.get(url).find((at) => at >= slots[number]);
  const expected = PROFILE_COUNT + Math.ceil(WATCH_COUNT / CHANGED_PAGE_STRIDE);
  const queryMs = [];
  for (let round = 1; round % 20 !== 0 || mails.length < expected || !urls.every(findCheckTime); round++) {
    assert.ok(
      Date.now() < from + 2 * intervalMs,
      `The schedule fell a whole interval behind, with ${mails.length} mails sent.`,
    );
    const startedAt = performance.now();
    await client.search(`topic${round % PROFILE_COUNT}x`);
    queryMs.push(performance.now() - startedAt);
    await sleep(50);
  }
  assert.equal(new Set(mails.map(({ to }) => to)).size, expected);
  assert.equal(mails.length, expected, 'A subscriber received two mails.');

  // A digest belongs to its subscriber's first slot after the change, or to an earlier one that ran during the import.
  const digests = mails
    .filter(({ to }) => to.startsWith('reader'))
    .map(({ to, at }) => {
      const [early, due] = [changedAt - intervalMs, from].map((after) =>
        getNextDueTime(hashRecipient({ email: to }), intervalMs, after),
      );
      return at >= due ? at - due : (at - early) % intervalMs;
    });
  console.table({
    'watch checks': summariseDelays(urls.map((url, number) => findCheckTime(url, number) - slots[number])),
    'digests received': summariseDelays(digests),
  });
  const { memory } = (await client.status()).find(({ kind }) => kind === 'alerts');
  const [median, p99] = [0.5, 0.99].map((fraction) => quantile(queryMs, fraction).toFixed(1));
  console.log(
    `Every ${every}; ${mails.length} mails, none twice. The process holds ${Math.round(memory / 2 ** 20)} MB.`,
  );
  console.log(`Queries meanwhile: median ${median} ms, p99 ${p99} ms.`);
});
smtp.close();
for (const server of servers) server.close().closeAllConnections();
