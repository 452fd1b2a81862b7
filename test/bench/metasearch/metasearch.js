// Verifies 1,000 slow pages from 10 engines while plain queries run, and measures what the broker adds to an engine.
// Usage: npm run bench -- metasearch [VERIFIER_PROCESSES]   Needs the whole of 127.0.0.0/8 on loopback, as Linux has.
import assert from 'node:assert/strict';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from '../../../protocol/index.ts';
import { quantile, withNewCluster } from '../support/cluster.js';

const WEB = { engines: 10, hosts: 200, pages: 1000, pageBytes: 15_000, stallMs: 3000 };
const ROUNDS = 3;
const MAX_ENGINE_DELAY_MS = 100;

const web = fork(join(import.meta.dirname, '../support/slow-web.js'), [JSON.stringify(WEB)]);
const [urls] = await once(web, 'message');
const settings = {
  engines: urls.map((url, index) => ({ name: `engine${index}`, type: 'searxng', url })),
  crawl: { allowAddresses: ['127.0.7.0/24'] },
  verify: { processes: process.argv[2] },
};

async function timeOperation(work) {
  const startedAt = performance.now();
  const result = await work();
  return [performance.now() - startedAt, result];
}

async function collectTimes(work, shouldContinue) {
  const times = [];
  while (shouldContinue(times.length)) {
    times.push((await timeOperation(() => work(times.length)))[0]);
    await sleep(10);
  }
  return times;
}

const formatQuantiles = (times) =>
  `median ${quantile(times, 0.5).toFixed(1)} ms, p99 ${quantile(times, 0.99).toFixed(1)} ms`;

await withNewCluster(settings, async ({ client, info }) => {
  const pages = Array.from({ length: 2000 }, (_, index) => ({
    url: `https://local.example/${index}`,
    text: `Note ${index} on the heron, kind${index % 50} of place${index % 37}.`,
  }));
  await client.importPages({ pages });
  const otherClient = await connect(info);
  const sendLocalQuery = async (iteration) =>
    assert.equal((await otherClient.search(`heron kind${iteration % 50}`, { engines: ['local'] })).hits.length, 10);
  await collectTimes(sendLocalQuery, (iteration) => iteration < 200);
  console.log(
    `plain queries, idle: ${formatQuantiles(await collectTimes(sendLocalQuery, (iteration) => iteration < 200))}`,
  );

  for (let round = 1; round <= ROUNDS; round++) {
    let isDone = false;
    const concurrentTimes = collectTimes(sendLocalQuery, () => !isDone);
    const [ms, reply] = await timeOperation(() =>
      client.search('magpie', { limit: WEB.pages, verify: true, fresh: true }),
    ).finally(() => {
      isDone = true;
    });
    const verified = reply.hits.filter((hit) => hit.verified).length;
    console.log(
      `round ${round}: ${verified} hits verified in ${(ms / 1000).toFixed(2)} s; plain queries meanwhile: ${formatQuantiles(await concurrentTimes)}`,
    );
    assert.equal(verified, WEB.pages, reply.hits.find((hit) => !hit.verified)?.unverifiedReason);
  }

  const sendFusedQuery = async (iteration) =>
    assert.equal((await client.search(`magpie wait${MAX_ENGINE_DELAY_MS} turn${iteration}`)).partial, false);
  const queryEngine = async () => (await fetch(`${urls.at(-1)}/search?q=wait${MAX_ENGINE_DELAY_MS}&pageno=1`)).json();
  const [brokerTimes, directTimes] = [
    await collectTimes(sendFusedQuery, (iteration) => iteration < 60),
    await collectTimes(queryEngine, (iteration) => iteration < 30),
  ];
  console.log(`the slowest of ${WEB.engines} engines, asked directly: ${formatQuantiles(directTimes)}`);
  console.log(`all of them and the index, through the broker: ${formatQuantiles(brokerTimes)}`);
  console.log(`the broker adds ${(quantile(brokerTimes, 0.5) - quantile(directTimes, 0.5)).toFixed(1)} ms`);
  await otherClient.close();
}).finally(() => web.disconnect());
